import csv
import os
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from distributed import Client, LocalCluster

from bench.common import CARINA, carina

GRID = ["--accelerator-config", "ethos-u55-32,ethos-u55-256", "ethos-u65-256"]
GRID += ["--arena-cache-size", "1000,48K,1M"]


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def start_and_await_a_result(*words):
    process = subprocess.Popen([CARINA, "sweep", *words], stdout=subprocess.DEVNULL, start_new_session=True)
    journal = Path("sweep.journal")
    while not (journal.exists() and journal.stat().st_size):
        assert process.poll() is None
        time.sleep(0.002)
    return process


def test_rows_equal_single_compilations_and_a_bad_model_spoils_none():
    Path("=bad,<model>.tflite").write_text("not a model")
    carina("sweep", "model.tflite", "=bad,<model>.tflite", *GRID, "-o", "chips.csv")
    rows = table("chips.csv")
    assert len(rows) == 18
    assert {(row["model"], row["status"]) for row in rows[9:]} == {("'=bad,<model>.tflite", "refused")}
    assert rows[0]["status"] == "refused" and "least" in rows[0]["error"]
    single = carina("compile", "model.tflite", "--dry-run", "--arena-cache-size", "48K")
    assert [int(rows[4][key]) for key in ("sram_bytes", "npu_cycles")] == [
        single["sram_bytes"],
        single["npu_cycles"],
    ]
    points = ElementTree.parse("chips.svg").findall(".//{*}circle/{*}title")
    assert len(points) == sum(row["status"] == "ok" for row in rows)


def test_it_resumes_after_a_kill_but_not_for_a_changed_model():
    process = start_and_await_a_result("model.tflite", *GRID, "--jobs", "1")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with open("sweep.journal", "a") as journal:
        journal.write('\n{"cut short')
    resumed = carina("sweep", "model.tflite", *GRID)
    assert 0 < resumed["resumed"] < 9
    with open("model.tflite", "ab") as model:
        model.write(bytes(16))
    again = carina("sweep", "model.tflite", *GRID)
    assert again["resumed"] == 0 and again["rows"] == resumed["rows"]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_table():
    carina("sweep", "model.tflite", *GRID, "-o", "local.csv")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        workers = list(client.run(os.getpid).values())
        process = start_and_await_a_result("model.tflite", *GRID, "--scheduler", cluster.scheduler_address)
        os.kill(workers[0], signal.SIGKILL)
        assert process.wait(120) == 0
    assert table("sweep.csv") == table("local.csv")
