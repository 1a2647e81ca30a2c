"""The timing model against published measurements, and with --refit on networks left out of its fit."""

import argparse
import csv
import functools
import math
import statistics
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tflite

from bench.common import DATA, ROOT, print_table

FOLDER = DATA / "timing"
FAMILIES = ("u55", "u65", "u85")
GROUPS = ("network", "schedule_variant", "memory_sweep", "single_op")
BEATS = ("sram_rd_beats", "sram_wr_beats", "ext_rd_beats", "ext_wr_beats")
# By a part of the stream's name. Both YOLO models are left out together, as they share their layers.
NETWORKS = {
    "ad_medium": "MicroNet AD",
    "kws_micronet": "MicroNet KWS",
    "rnnoise": "RNNoise",
    "yolo": "YOLO-Fastest",
    "pcqat": "YOLO-Fastest",
    "person": "person detection",
    "h3_": "single operators",
}

Constants = dict[tuple[str, str], float]  # by name and family; the family is empty for a shared one

SMALL_BUFFERS = (256, 384, 512, 768, 1024)
LARGE_BUFFERS = (1024, 1280, 1536, 1792, 2048, 2560, 3072, 3584, 4096)
# The values that a fit chooses from.
CHOICES: dict[tuple[str, str], Sequence[float]] = {
    ("pulse_phase", ""): range(0, 5000, 250),
    ("weight_buffer", "u55"): SMALL_BUFFERS,
    ("weight_buffer", "u65"): LARGE_BUFFERS,
    ("dma_buffer", "u55"): SMALL_BUFFERS,
    ("dma_buffer", "u65"): LARGE_BUFFERS,
    ("command_buffer", ""): SMALL_BUFFERS,
    **{("port_latency", family): range(0, 13, 2) for family in FAMILIES},
    ("packing_cycles", ""): (0, 0.5, 1),
    ("word_cycles", ""): (1, 1.5, 2, 2.5, 3),
    ("launch_cycles", ""): range(0, 65, 16),
    ("job_cycles", ""): range(0, 25, 4),
    ("block_cycles", ""): range(0, 25, 6),
    ("pipeline_cycles", ""): range(0, 97, 16),
}


@dataclass(frozen=True)
class Measurement:
    name: str
    group: str
    family: str
    network: str
    jobs: tuple[str, ...]  # the probe's input for each command stream
    cycles: int
    counters: tuple[tuple[str, int], ...]

    @property
    def weight(self) -> float:
        """Most other rows are variations on two streams, which would drown the networks."""
        return 1.0 if self.group in GROUPS[:2] else 0.1


def payloads(path: Path) -> Iterator[bytes]:
    model = tflite.Model.GetRootAs(path.read_bytes())
    graph = model.Subgraphs(0)
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        if model.OperatorCodes(operator.OpcodeIndex()).CustomCode() == b"ethos-u":
            yield model.Buffers(graph.Tensors(operator.Inputs(0)).Buffer()).DataAsNumpy().tobytes()


def read_measurements(work: Path) -> Iterator[Measurement]:
    with (FOLDER / "measured.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        jobs = []
        for index, payload in enumerate(payloads(FOLDER / "streams" / row["stream"])):
            path = work / f"{row['stream']}.{index}"
            path.write_bytes(payload)
            jobs.append(f'"{path}" {row["system_config"]} {row["memory_mode"]}')
        yield Measurement(
            name=row["id"],
            group=row["group"],
            family=row["accelerator"].split("-")[1],
            network=next((name for text, name in NETWORKS.items() if text in row["stream"]), row["stream"]),
            jobs=tuple(jobs),
            cycles=int(row["cycles"]),
            counters=tuple((key, int(row[key])) for key in ("mac_active_cycles", *BEATS) if row[key]),
        )


class Model:
    def __init__(self, probe: subprocess.Popen[str], measurements: list[Measurement]) -> None:
        self.measurements = measurements

        @functools.cache
        def ask(line: str) -> dict[str, float]:
            assert probe.stdin and probe.stdout
            print(line, file=probe.stdin, flush=True)
            words = probe.stdout.readline().split()
            return dict(zip(words[::2], map(float, words[1::2]), strict=True))

        self.ask = ask

    def predict(self, row: Measurement, counter: str, constants: Constants | None = None) -> float:
        own = [
            f"{name} {value}"
            for (name, family), value in (constants or {}).items()
            if family in ("", row.family)
        ]
        return sum(self.ask(" ".join([job, *own]))[counter] for job in row.jobs)

    def error(self, row: Measurement, constants: Constants | None = None) -> float:
        return self.predict(row, "cycles", constants) / row.cycles - 1

    def counter_errors(self, names: Sequence[str]) -> list[float]:
        return [
            abs(self.predict(row, name) - measured) / max(measured, 1)
            for row in self.measurements
            for name, measured in row.counters
            if name in names
        ]

    def fit(self, rows: list[Measurement]) -> Constants:
        """From the middle of each range, moves one constant at a time while that lowers the error."""
        best = {key: values[len(values) // 2] for key, values in CHOICES.items()}

        def loss(constants: Constants) -> float:
            # Not squares: a short run that just meets or misses a pause is far off either way.
            return sum(row.weight * math.hypot(self.error(row, constants), 0.02) for row in rows)

        def steps(key: tuple[str, str]) -> Iterable[float]:
            values = list(CHOICES[key])
            at = values.index(best[key])
            return values if key[0] == "pulse_phase" else values[max(at - 1, 0) : at + 2]

        before = None
        while best != before:
            before = best
            for key in CHOICES:
                while loss(moved := min(({**best, key: v} for v in steps(key)), key=loss)) < 0.999 * loss(
                    best
                ):
                    best = moved
        return best


@contextmanager
def open_model() -> Iterator[Model]:
    command = [ROOT / "build/bin/timing_probe", FOLDER / "systems.ini"]
    with (
        tempfile.TemporaryDirectory() as work,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe,
    ):
        yield Model(probe, list(read_measurements(Path(work))))


def summary(name: str, errors: Iterable[float]) -> list[object]:
    sizes = sorted(map(abs, errors))
    within = sum(size <= 0.1 for size in sizes) / len(sizes)
    return [name, len(sizes), f"{statistics.median(sizes):.1%}", f"{within:.0%}", f"{sizes[-1]:.1%}"]


def print_errors(errors: dict[Measurement, float], extra: Iterable[list[object]] = ()) -> None:
    def of(group: str, family: str = "") -> list[object]:
        chosen = (e for row, e in errors.items() if row.group == group and family in ("", row.family))
        return summary(f"cycles, {group} {family.upper()}".strip(), chosen)

    rows = [*(of("network", family) for family in FAMILIES), *map(of, GROUPS), *extra]
    print_table(["Measurements", "Count", "Median error", "Within 10%", "Worst"], rows)


def refit(model: Model) -> None:
    rows = model.measurements
    fits = {"none": model.fit(rows)}
    for network in dict.fromkeys(row.network for row in rows):
        fits[network] = model.fit([row for row in rows if row.network != network])
    print("## The constants, by the network that was left out\n")
    table = ([" ".join(key).strip(), *(f"{fit[key]:g}" for fit in fits.values())] for key in fits["none"])
    print_table(["Constant", *fits], table)
    print("## Each row by the fit that did not see its network\n")
    errors = {row: model.error(row, fits[row.network]) for row in rows}
    by_network = (
        summary(name, (e for r, e in errors.items() if r.network == name)) for name in list(fits)[1:]
    )
    print_errors(errors, by_network)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refit", action="store_true", help="takes a few minutes")
    parser.add_argument("--rows", action="store_true", help="list every measurement")
    args = parser.parse_args()
    if not FOLDER.is_dir():
        print(f"Skipped: there is no {FOLDER}; see CARINA_TEST_DATA.")
        return
    with open_model() as model:
        errors = {row: model.error(row) for row in model.measurements}
        if args.rows:
            table = ([r.name, r.cycles, round(r.cycles * (1 + e)), f"{e:+.1%}"] for r, e in errors.items())
            print_table(["Measurement", "Measured", "Simulated", "Error"], table)
        beats = summary("beats", model.counter_errors(BEATS))
        print_errors(
            errors, [beats, summary("MAC-active cycles", model.counter_errors(["mac_active_cycles"]))]
        )
        if args.refit:
            refit(model)
