import subprocess
from pathlib import Path

import numpy as np
import pytest

from bench.common import CARINA
from tests.cli import models


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in its own folder, which holds model.tflite."""
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(models.classifier())
    return tmp_path


@pytest.fixture
def images():
    return np.random.default_rng(1).integers(-128, 128, (6, 32, 32, 3), np.int8)


@pytest.fixture
def sh():
    """Runs `carina WORDS`, and checks its exit status."""

    def run(words, status=0, **options):
        command = [CARINA, *(words.split() if isinstance(words, str) else words)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
