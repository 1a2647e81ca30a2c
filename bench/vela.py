"""Carina against Vela. Both compilers' .tflite outputs run on Carina's simulator."""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from bench.common import CARINA, DATA, VELA, CommandError, carina, integer_models, print_table, timed

CONFIGURATIONS = {
    "A": ("ethos-u55-128", "Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "B": ("ethos-u65-512", "Ethos_U65_High_End", "Dedicated_Sram"),
    "C": ("ethos-u85-256", "Ethos_U85_SYS_DRAM_Mid_512", "Dedicated_Sram"),
}
VELA_CONFIG = (DATA / "timing/default_vela.ini").resolve()  # Vela 5.1's own file lacks the system of C
DEDICATED_SRAM_BYTES = 393216  # as that file has it
# These keep state and compute nothing.
BOOKKEEPING = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"}
BOUNDS = ("mac", "weights", "memory")


@dataclass
class Result:
    cycles: int
    sram: int
    flash: int  # the whole file
    cpu_operators: int
    seconds: float
    cpu_seconds: float
    outputs: str  # a digest
    floors: dict[str, int] = field(default_factory=dict)
    bounded_by: dict[str, int] = field(default_factory=dict)


@dataclass
class Pair:
    model: str
    vela: Result
    ours: Result

    @property
    def comparable(self) -> bool:
        """With different work on the CPU, NPU cycles compare nothing."""
        return self.vela.cpu_operators == self.ours.cpu_operators


class Bench:
    def __init__(self, configuration: str, work: Path, vela_outputs: Path, effort: int) -> None:
        accelerator, system, mode = CONFIGURATIONS[configuration]
        self.system = ["--system-config", system, "--memory-mode", mode]
        self.target = ["--accelerator-config", accelerator, *self.system]
        self.cache = DEDICATED_SRAM_BYTES if mode == "Dedicated_Sram" else None
        self.work = work
        self.vela_outputs = vela_outputs / configuration
        self.effort = effort

    def measure(self, compiled: Path, seconds: float, cpu_seconds: float) -> Result:
        outputs = self.work / "outputs.npz"
        facts = carina("inspect", compiled, *self.system)
        run = carina("run", compiled, *self.system, "--output", outputs)
        return Result(
            cycles=run["npu_cycles"],
            sram=facts["sram_bytes"],
            flash=compiled.stat().st_size,
            cpu_operators=sum(op["type"] not in BOOKKEEPING for op in facts["cpu_operators"]),
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            outputs=hashlib.sha256(outputs.read_bytes()).hexdigest(),
            floors=run.get("floors", {}),
            bounded_by=run.get("bounded_by", {}),
        )

    def vela(self, model: Path, optimise: str = "Performance") -> Result:
        folder = self.vela_outputs / optimise
        times = folder / f"{model.stem}.json"
        if not times.exists():
            options = ["--config", VELA_CONFIG, "--optimise", optimise, "--output-dir", folder]
            options += ["--arena-cache-size", str(self.cache)] if self.cache else []
            times.write_text(json.dumps(timed(VELA, model, *self.target, *options)))
        return self.measure(folder / f"{model.stem}_vela.tflite", *json.loads(times.read_text()))

    def ours(self, model: Path, *options: object) -> Result:
        compiled = self.work / "ours.tflite"
        times = timed(
            CARINA, "compile", model, "-o", compiled, *self.target, "--effort", self.effort, *options
        )
        return self.measure(compiled, *times)

    def at_equal_sram(self, model: Path) -> Pair:
        vela = self.vela(model)
        return Pair(model.stem, vela, self.ours(model, "--arena-cache-size", self.cache or vela.sram))

    def at_least_sram(self, model: Path) -> Pair:
        return Pair(model.stem, self.vela(model, "Size"), self.ours(model, "--optimise", "Size"))

    def at_half_sram(self, model: Path) -> Pair:
        vela = self.vela(model)
        return Pair(model.stem, vela, self.ours(model, "--arena-cache-size", vela.sram // 2))


def collect(compare: Callable[[Path], Pair], models: list[Path]) -> Iterator[Pair]:
    for model in models:
        try:
            yield compare(model)
        except CommandError as error:
            print(f"Left out, {model.stem} (exit status {error.status}): {error.stderr.strip()[-300:]}\n")


def print_pairs(title: str, pairs: list[Pair]) -> None:
    def row(pair: Pair) -> list[object]:
        vela, ours = pair.vela, pair.ours
        return [
            pair.model + ("" if pair.comparable else " *"),
            *(vela.cycles, ours.cycles, vela.cycles / max(ours.cycles, 1), vela.sram, ours.sram),
            *(vela.flash, ours.flash, vela.seconds, ours.seconds),
            f"{vela.cpu_operators}/{ours.cpu_operators}",
            "same" if vela.outputs == ours.outputs else "DIFFER",
        ]

    print(f"## {title}\n")
    header = ["Model", "Vela cycles", "ours", "ratio", "Vela SRAM", "ours", "Vela flash", "ours"]
    rows = map(row, sorted(pairs, key=lambda pair: not pair.comparable))
    print_table([*header, "Vela s", "ours", "CPU ops", "outputs"], rows)
    if not all(pair.comparable for pair in pairs):
        print("\\* The compilers leave different work to the CPU, so this model is in no mean of cycles.\n")


def print_floors(pairs: list[Pair]) -> None:
    """The least cycles that each resource allows for our streams, and what our cycles wait for."""
    causes = sorted({cause for pair in pairs for cause in pair.ours.bounded_by})

    def row(model: str, ours: Result) -> list[object]:
        floors = [ours.floors.get(bound, 0) for bound in BOUNDS]
        shares = [f"{ours.bounded_by.get(cause, 0) / max(ours.cycles, 1):.0%}" for cause in causes]
        return [model, *floors, ours.cycles / max(*floors, 1), *shares]

    header = ["Model", *(f"{bound} floor" for bound in BOUNDS), "ours / floor", *causes]
    print_table(header, (row(pair.model, pair.ours) for pair in pairs))


def summarise(
    measure: str,
    pairs: list[Pair],
    ratio: Callable[[Pair], float],
    worst: Callable = min,
    every: bool = False,
) -> list[object]:
    ratios = {pair.model: ratio(pair) for pair in pairs if (every or pair.comparable) and pair.ours.cycles}
    if not ratios:
        return [measure, 0, "", "", ""]
    model = worst(ratios, key=ratios.get)
    return [measure, len(ratios), geometric_mean(ratios.values()), ratios[model], model]


def compare(name: str, bench: Bench, models: list[Path], parts: list[str]) -> Iterator[list[object]]:
    """Prints one configuration's tables, and yields its rows of the summary."""
    if "equal" in parts:
        pairs = list(collect(bench.at_equal_sram, models))
        print_pairs(f"{name}, at equal SRAM: {', '.join(CONFIGURATIONS[name])}", pairs)
        print_floors(pairs)
        yield summarise(f"{name}: Vela's cycles over ours", pairs, lambda p: p.vela.cycles / p.ours.cycles)
        yield summarise(f"{name}: our flash over Vela's", pairs, lambda p: p.ours.flash / p.vela.flash, max)
        measure = f"{name}: Vela's compile time over ours"
        yield summarise(f"{measure}, wall", pairs, lambda p: p.vela.seconds / p.ours.seconds)
        yield summarise(f"{measure}, CPU", pairs, lambda p: p.vela.cpu_seconds / p.ours.cpu_seconds)
    if name == "A" and "least" in parts:
        pairs = list(collect(bench.at_least_sram, models))
        print_pairs("A, with --optimise Size", pairs)
        for measure, every in (
            ("A: Vela's least SRAM over ours", False),
            ("A: the same, with * models", True),
        ):
            yield summarise(measure, pairs, lambda p: p.vela.sram / p.ours.sram, every=every)
    if name == "A" and "half" in parts:
        pairs = list(collect(bench.at_half_sram, models))
        print_pairs("A, Carina in half of Vela's SRAM", pairs)
        measure = "A: our cycles in half the SRAM over Vela's"
        yield summarise(measure, pairs, lambda p: p.ours.cycles / p.vela.cycles, max)


def main() -> None:
    parts = ["equal", "least", "half"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[""], metavar="TEXT", help="parts of names, or paths")
    parser.add_argument("--configs", nargs="+", default=list(CONFIGURATIONS), choices=CONFIGURATIONS)
    parser.add_argument("--sram", nargs="+", default=parts, choices=parts, help="which budgets to compare at")
    parser.add_argument("--reuse", type=Path, metavar="DIR", help="keep and reuse Vela's outputs and times")
    parser.add_argument("--effort", type=int, default=1)
    args = parser.parse_args()

    models = [model for model in integer_models() if any(text in model.stem for text in args.models)]
    models += [Path(text) for text in args.models if Path(text).is_file()]
    if not models:
        print(f"Skipped: no such models in {DATA}; see CARINA_TEST_DATA.")
        return
    summary: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in args.configs:
            bench = Bench(name, Path(folder), args.reuse or Path(folder), args.effort)
            summary += compare(name, bench, models, args.sram)
    print("## Summary\n")
    print_table(["Measure", "Models", "Geometric mean", "Worst", "Worst model"], summary)
