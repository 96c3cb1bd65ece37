"""The cost of writing a page and an export, and how the page behaves in Chromium."""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.measuring import AIOWHY, cost_of, print_table, side_by_side

PROGRAM = """
import asyncio, sys

async def worker(turns):
    for turn in range(turns):
        await asyncio.sleep(0 if turn % 3 else 0.001)

async def main(tasks, steps):
    await asyncio.gather(*(worker(steps // tasks - 1) for _ in range(tasks)))

asyncio.run(main(*map(int, sys.argv[1:])))
"""
# Tasks and steps. The last run is past what one page holds.
SIZES = ((3, 12), (100, 10_000), (100, 100_000), (10_000, 100_000), (100, 500_000))

# Milliseconds from the start of loading until the first drawn frame is on screen.
OPENED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
# Milliseconds from one frame to the next, while these keys are pressed in turn, one for each frame.
FRAMES = """async (keys) => {
  const times = [];
  for (let frame = 0; frame < 60; frame++) {
    const started = performance.now();
    const key = keys[frame % keys.length];
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - started);
  }
  return times;
}"""


def in_browser(browser: Browser, path: Path) -> list[str]:
    page = browser.new_page(viewport={"width": 1440, "height": 800})
    page.goto(path.as_uri())
    opened = page.evaluate(OPENED)
    page.keyboard.press("+")
    frames = [page.evaluate(FRAMES, keys) for keys in (["a", "d"], ["ArrowRight"])]
    page.close()
    return [f"{opened / 1000:.2f} s", *(f"{statistics.median(times):.0f} ms" for times in frames)]


def rows(browser: Browser, folder: Path, rounds: int) -> Iterator[list[str]]:
    (folder / "app.py").write_text(PROGRAM)
    page, export = folder / "page.html", folder / "run.pftrace"
    for tasks, steps in SIZES:
        cost_of([*AIOWHY, "run", "-q", "app.py", str(tasks), str(steps)], folder)
        commands = {"view": [*AIOWHY, "view", "-o", page], "export": [*AIOWHY, "export", "-o", export]}
        costs = side_by_side(commands, rounds, folder)
        yield [
            f"{tasks:,}",
            f"{steps:,}",
            f"{costs['view'].cpu:.2f} s",
            f"{page.stat().st_size / 1000:,.0f} kB",
            *in_browser(browser, page),
            f"{costs['export'].cpu:.2f} s",
            f"{export.stat().st_size / 1000:,.0f} kB",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="runs of each command; the cheapest counts")
    rounds = parser.parse_args().rounds
    chromium = shutil.which("chromium") or sys.exit("this benchmark needs chromium on PATH")
    header = [
        "tasks",
        "steps",
        "view, CPU",
        "page",
        "opens in",
        "frame, panning",
        "frame, stepping",
        "export, CPU",
        "export",
    ]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        print_table(header, rows(playwright.chromium.launch(executable_path=chromium), Path(folder), rounds))
    print("\nFrame times are medians. At 60 frames a second, 17 ms is the least possible.")
