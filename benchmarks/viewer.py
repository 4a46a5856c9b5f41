"""The viewer on the reference log in Chromium: first frame, control and editing latency, memory.

PYTHONPATH=. python benchmarks/viewer.py [--result DIR] [--runs 3] [--logs 100] [--strokes 10]
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright
from reference import get_reference_scan, simulate_scan

import ctlog
from ctlog import results
from ctlog.cli import main as run_ctlog
from tests.helpers.browser import (
    CHROMIUM_FLAGS,
    CHROMIUM_PATH,
    DESKTOP_VIEWPORT,
    draw_mouse_stroke,
    get_button,
    open_page,
    run_viewer,
    wait_until_idle,
)

WAIT_FOR_PAINT = (
    "new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
)
COUNT_TRIANGLES = """() => import("ctlog/log/store.js").then(({ meshes }) =>
  Object.values(meshes.value).reduce((sum, { polys }) => sum + polys.length / 4, 0))"""
# For each script, the time until the element at `selector` has changed and is painted.
MEASURE_LATENCIES_MS = f"""async ([selector, scripts]) => {{
  const latenciesMs = [];
  for (const script of scripts) {{
    const mutation = new Promise((resolve) => new MutationObserver(resolve).observe(
      document.querySelector(selector), {{ subtree: true, childList: true, characterData: true }}));
    const startMs = performance.now();
    eval(script);
    await mutation;
    await {WAIT_FOR_PAINT};
    latenciesMs.push(performance.now() - startMs);
    while (document.querySelector(".plan[aria-busy=true]")) await {WAIT_FOR_PAINT};
  }}
  return latenciesMs;
}}"""
MOVE_SLICE = """{ const slider = document.querySelector(".section input");
  slider.value = %d; slider.dispatchEvent(new Event("input")); }"""
ROTATE_DIAL = """for (const key of ["PageUp", "ArrowUp", "ArrowUp"])
  document.querySelector(".dial").dispatchEvent(new KeyboardEvent("keydown", { key }))"""


# The time from each pointer move to its frame, and from each release to the new defect list.
RECORD_EDIT_LATENCIES = f"""() => {{
  window.latenciesMs = {{ stroke: [], list: [] }};
  addEventListener("pointermove", async (event) => {{
    if (!event.buttons) return;
    await {WAIT_FOR_PAINT};
    latenciesMs.stroke.push(performance.now() - event.timeStamp);
  }});
  addEventListener("pointerup", async (event) => {{
    do await new Promise(requestAnimationFrame);
    while (document.querySelector(".defect-review[aria-busy=true]"));
    latenciesMs.list.push(performance.now() - event.timeStamp);
  }});
}}"""


def get_cpu_time_s() -> float:
    """Return the CPU time of this process, the server and the browser."""
    process = psutil.Process()
    return sum(sum(child.cpu_times()[:2]) for child in [process, *process.children(recursive=True)])


def create_page(browser):
    page = browser.new_page(viewport=DESKTOP_VIEWPORT)
    page.set_default_timeout(600_000)
    return page


def wait_for_plan(page) -> None:
    page.wait_for_selector(".plan[aria-busy=false]")
    wait_until_idle(page)


def measure_startup(browser, result_directory: Path, mill: str, include_controls: bool) -> None:
    """Start from a running browser with an empty cache."""
    page = create_page(browser)
    start_s, start_cpu_s = time.perf_counter(), get_cpu_time_s()
    with run_viewer(result_directory, "--mill", mill) as process:
        url_s = time.perf_counter() - start_s
        page.goto(process.url, wait_until="commit")
        page.wait_for_selector(".scene .ruler", state="attached")
        page.evaluate(WAIT_FOR_PAINT)
        frame_s, cpu_s = time.perf_counter() - start_s, get_cpu_time_s() - start_cpu_s
        wait_for_plan(page)
        plan_s = time.perf_counter() - start_s
        print(
            f"URL {url_s:.2f} s, first frame {frame_s:.2f} s ({cpu_s:.1f} s of CPU, "
            f"{page.evaluate(COUNT_TRIANGLES):,} triangles), plan {plan_s:.2f} s"
        )
        if include_controls:
            measure_controls(page)
        page.close()


def measure_controls(page) -> None:
    for name, selector, scripts in (
        ("slice", ".section h2", [MOVE_SLICE % height_mm for height_mm in range(50, 4000, 170)]),
        ("dial: rotation and estimate", ".plan .rotation", [ROTATE_DIAL] * 20),
        ("dial: boards, grades and value", ".cuts", [ROTATE_DIAL] * 20),
    ):
        start_cpu_s = get_cpu_time_s()
        latencies_ms = page.evaluate(MEASURE_LATENCIES_MS, [selector, scripts])
        cpu_ms = 1000 * (get_cpu_time_s() - start_cpu_s) / len(scripts)
        print(
            f"{name}: median {statistics.median(latencies_ms):.0f} ms, "
            f"maximum {max(latencies_ms):.0f} ms ({cpu_ms:.0f} ms of CPU each)"
        )


def measure_editing(
    browser, result_directory: Path, copy_directory: Path, stroke_count: int
) -> None:
    """Paint strokes of 40 pixels near the centre of a slice, on a copy of the result."""
    shutil.copytree(result_directory, copy_directory)
    _, row_count, column_count = results.load_summary(copy_directory).grid_shape
    with (
        run_viewer(copy_directory, "--mill", "softwood") as process,
        open_page(browser, process.url, webgl=False) as page,
    ):
        page.set_default_timeout(600_000)
        wait_for_plan(page)
        get_button(page, "Correct").click()
        wait_until_idle(page)
        page.evaluate(RECORD_EDIT_LATENCIES)
        start_cpu_s = get_cpu_time_s()
        for index in range(stroke_count):
            row = row_count // 2 + 12 * (index - stroke_count // 2)
            draw_mouse_stroke(page, [(row, column_count // 2 + 8 * step) for step in range(6)])
            wait_until_idle(page)
        cpu_s = (get_cpu_time_s() - start_cpu_s) / stroke_count
        for name, latencies_ms in page.evaluate("latenciesMs").items():
            median_ms, max_ms = statistics.median(latencies_ms), max(latencies_ms)
            print(f"editor, {name}: median {median_ms:.0f} ms, maximum {max_ms:.0f} ms")
        print(f"editor: {cpu_s:.2f} s of CPU per stroke")


def measure_memory(browser, directory: Path, log_count: int, mill: str) -> None:
    """Open `log_count` logs of 3.1 m × 200 mm in one tab."""
    scan = simulate_scan(
        diameter_mm=200, length_mm=3100, spacing_mm=(10, 1.5, 1.5), field_px=None, defect_rate=0.5
    )
    ctlog.Segmenter().segment(scan).save(directory / "log")
    for index in range(log_count):
        shutil.copytree(directory / "log", directory / f"batch/log{index}", copy_function=os.link)
    page = create_page(browser)
    with run_viewer(directory / "batch", "--mill", mill) as process:
        page.goto(process.url)
        for opened_count in range(1, log_count + 1):
            wait_for_plan(page)
            if opened_count % max(log_count // 5, 1) == 0:
                page.request_gc()
                children = psutil.Process().children(recursive=True)
                browser_bytes = sum(
                    child.memory_full_info().pss for child in children if "chrom" in child.name()
                )
                server_bytes = psutil.Process(process.pid).memory_info().rss
                print(
                    f"log {opened_count}: server {server_bytes / 1e6:.0f} MB, "
                    f"browser {browser_bytes / 1e6:.0f} MB"
                )
            if opened_count < log_count:
                page.get_by_label("Next log").click()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--result", type=Path, help="an existing result of the reference log")
    parser.add_argument("--mill", default="softwood")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--logs", type=int, default=100, help="logs for the memory measurement")
    parser.add_argument(
        "--strokes", type=int, default=10, help="strokes for the editor measurement"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        result_directory = args.result or Path(directory, "reference")
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        if not args.result and (args.runs or args.strokes):
            ctlog.Segmenter().segment(get_reference_scan()).save(result_directory)
        if args.runs:
            start_s = time.perf_counter()  # the export also compiles any uncached kernels
            export_path = f"{directory}/log.html"
            run_ctlog(["view", str(result_directory), "--mill", args.mill, "--export", export_path])
            print(f"export {time.perf_counter() - start_s:.1f} s")
        for run_index in range(args.runs):
            measure_startup(browser, result_directory, args.mill, run_index == args.runs - 1)
        if args.strokes:
            measure_editing(browser, result_directory, Path(directory, "edited"), args.strokes)
        if args.logs:
            measure_memory(browser, Path(directory), args.logs, args.mill)


if __name__ == "__main__":
    main()
