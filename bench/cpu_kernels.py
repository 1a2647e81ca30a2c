"""Google Benchmark on each of the host's CPU kernels. Options go to it, such as --benchmark_filter=conv."""

import subprocess
import sys

from bench.common import ROOT


def main() -> None:
    subprocess.run([ROOT / "build/bin/kernel_bench", "--benchmark_min_time=0.1", *sys.argv[1:]], check=True)
