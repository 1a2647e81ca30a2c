"""What benchmarks and tests share: where things are, calling the tools, and tables."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CARINA = ROOT / "build/bin/carina"
VELA = Path(sys.executable).parent / "vela"
DATA = Path(os.environ.get("CARINA_TEST_DATA", ROOT.parent / "shared"))


class CommandError(Exception):
    def __init__(self, result: subprocess.CompletedProcess[str]) -> None:
        super().__init__(f"{' '.join(result.args)}: exit status {result.returncode}\n{result.stderr}")
        self.status = result.returncode
        self.stderr = result.stderr


def call(*command: object) -> str:
    """Returns a command's standard output."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise CommandError(result)
    return result.stdout


def timed(*command: object) -> tuple[float, float]:
    """The wall and CPU seconds of a whole process."""

    def clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    wall, cpu = clocks()
    call(*command)
    wall_after, cpu_after = clocks()
    return wall_after - wall, cpu_after - cpu


def carina(*arguments: object) -> dict[str, Any]:
    """Returns what `carina ARGUMENTS --json` prints."""
    return json.loads(call(CARINA, *arguments, "--json"))


def integer_models() -> list[Path]:
    return [path for path in sorted(DATA.glob("models/tflite/*.tflite")) if "int" in path.stem.split("_")[-1]]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, with the first column to the left and the others to the right."""

    def text(cell: object) -> str:
        return f"{cell:.2f}" if isinstance(cell, float) else f"{cell:,}" if type(cell) is int else str(cell)

    lines = [[text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *(len(line[i]) for line in lines)) for i in range(len(header))]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for first, *others in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
