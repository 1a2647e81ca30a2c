"""The demo, the examples, the installed CMake package and the manual's commands all run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.common import CARINA, ROOT

DIGITS = ROOT / "examples/digits/digits.tflite"
TOOLS = {
    "PATH": os.pathsep.join([str(CARINA.parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
    "PYTHONPATH": str(ROOT / "build/python"),
}


def run(*command):
    result = subprocess.run(command, env=os.environ | TOOLS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_demo_classifies_digits():
    text = run(sys.executable, ROOT / "examples/digits/demo.py")
    assert float(re.search(r"Top-1 accuracy +([\d.]+)%", text)[1]) > 95
    assert "CPU operators = 0" in text and "bit for bit, on 450 samples" in text


def test_a_pytorch_module_keeps_its_accuracy_on_the_npu():
    pytest.importorskip("torch")
    text = run(sys.executable, ROOT / "examples/python/from_pytorch.py")
    in_torch, on_npu = map(float, re.search(r"([\d.]+)% in PyTorch, ([\d.]+)%", text).groups())
    assert on_npu > in_torch - 1 > 85 and "CPU operators = 0" in text and Path("digits.h").exists()


def test_the_host_example_builds_against_an_installation(folder):
    run("cmake", "--install", ROOT / "build", "--prefix", "staged")
    Path("staged").rename("moved")
    run(
        "cmake",
        "-S",
        ROOT / "examples/host",
        "-B",
        "host",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={folder / 'moved'}",
    )
    run("cmake", "--build", "host")
    assert re.match(r"It is a 7, found in [1-9]\d+ NPU cycles", run("host/classify_digit"))
    assert len(re.findall(r"ethos-u\S+ +[1-9]\d+ cycles", run("host/compare_npus", DIGITS))) == 11
    assert str(ROOT) not in run("ldd", "moved/bin/carina", "host/compare_npus")
    assert str(ROOT) not in run("readelf", "--dynamic", "moved/bin/carina", "moved/lib/libcarina.so")
    shutil.rmtree("moved")  # it is large


@pytest.mark.parametrize("page", ["getting-started", "vela", "command-line", "python"])
def test_the_manuals_commands_run(page):
    shutil.copy(DIGITS, ".")
    np.savez(
        "test.npz", x=np.random.default_rng(0).integers(-128, 128, (9, 8, 8, 1), np.int8), y=np.arange(9)
    )
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        run(*(["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]), code)


def test_the_manual_names_every_option():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("command-line", "vela"))
    for command in ("compile", "run", "validate", "inspect", "report", "sweep"):
        options = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", run(CARINA, command, "--help"), re.MULTILINE))
        assert {option for option in options - {"--help"} if option not in manual} == set()
