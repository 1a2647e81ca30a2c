"""Several input sizes in one package."""

import numpy as np
import pytest

from bench.common import DATA, CommandError, carina
from tests.carina_cli import run_compiled

VWW = DATA / "models/tflite/mlperf_vww01_mobilenet_v1_int8.tflite"
YUNET = DATA / "models/onnx/yunet_n_dynamic.onnx"

pytestmark = pytest.mark.skipif(not VWW.exists(), reason="needs CARINA_TEST_DATA")


def test_three_batch_sizes_share_one_package(tmp_path):
    packages = {batches: tmp_path / f"{batches}.carina" for batches in ("4", "1,2,4")}
    for batches, package in packages.items():
        summary = carina(
            "compile",
            VWW,
            "-o",
            package,
            "--accelerator-config",
            "ethos-u55-128",
            "--dynamic-batch-size",
            batches,
        )
    assert summary["cpu_operators"] == []
    assert summary["sram_bytes"] == max(profile["sram_bytes"] for profile in summary["profiles"])
    # The weights are stored once; each profile adds its command stream and its metadata.
    assert package.stat().st_size < 1.3 * packages["4"].stat().st_size

    images = (np.load(DATA / "models/data/vww01_coco.npz")["x"][:4] ^ 0x80).view(np.int8)
    singly = np.concatenate([run_compiled(package, [image[None]])[0] for image in images])
    for batch in (2, 4):
        np.testing.assert_array_equal(run_compiled(package, [images[:batch]])[0], singly[:batch])


def test_a_profile_that_breaks_a_condition_is_refused(tmp_path):
    with pytest.raises(CommandError, match=r"input:1,3,48,64 breaks the condition .*height"):
        carina(
            *("compile", YUNET, "-o", tmp_path / "y.carina", "--accelerator-config", "none"),
            *("--input-shape", "input:1,3,-1,-1", "--dynamic-image-size", "48,64"),
        )
