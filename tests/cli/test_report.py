"""The report, in a real browser."""

import html
import json
import re
import subprocess
from pathlib import Path

from bench.common import carina
from tests.cli import models

NAME = '</script><img src=x onerror="document.title=1">&amp;/*data*/'
# Clicks the heading "Cycles", and leaves what the page then shows in the body's attribute.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
all("#layers th").find((heading) => heading.textContent === "Cycles").click();
document.body.dataset.seen = JSON.stringify({
  figures: texts(".figure b"),
  cycles: texts("#layers .scroll:first-of-type td:nth-child(4)"),
  graph: texts("#graph td"),
  charts: ["#timeline rect", "#memory rect", "#curve circle", "#timeline svg", "img"].map(s => all(s).length),
  broken: /NaN|undefined|Infinity/.test(all("section").map((node) => node.innerHTML).join()),
});
</script>"""


def browse(page):
    Path("probed.html").write_text(Path(page).read_text().replace("</body>", PROBE + "</body>"))
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--user-data-dir=profile",
    ]
    command = ["chromium", *flags, "--dump-dom", Path("probed.html").resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom)[1]))


def test_the_page_draws_sorts_and_keeps_names_as_text():
    Path("split.tflite").write_bytes(models.split_by_the_cpu(NAME))
    summary = carina("compile", "split.tflite", "-o", "m.carina")
    carina("compile", "split.tflite", "-o", "m.tflite", "--optimise", "Size")
    carina("report", "m.carina", "-o", "r.html", "--against", "m.tflite", "--model", "split.tflite")
    assert not re.search(r"(src|href)=[\"']?(https?:)?//", Path("r.html").read_text())

    seen = browse("r.html")
    assert seen["figures"][0] == f"{summary['npu_cycles']:,}" and not seen["broken"]
    cycles = [int(cell.replace(",", "")) for cell in seen["cycles"]]
    assert len(cycles) >= 3 and cycles == sorted(cycles, reverse=True)
    assert NAME in seen["graph"] and "NPU" in seen["graph"]
    assert f"CPU: {summary['cpu_operators'][0]['reason']}" in seen["graph"]
    *shapes, timelines, images = seen["charts"]
    assert min(shapes) >= 3 and timelines == 2 and images == 0
