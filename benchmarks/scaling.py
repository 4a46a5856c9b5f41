"""Each command and public call on a small log, a usual one, and one with ten times its voxels."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from reference import extend_slices, simulate_scan
from waiting import measure_process

import ctlog
from ctlog import sawing
from ctlog.geometry import Geometry
from ctlog.results.nrrd_volume import write_volume


def iter_scans() -> Iterator[ctlog.Scan]:
    """Yield a fir log, which no setting was tuned on, at three sizes."""
    short_scan = simulate_scan(
        seed=77, species="fir", diameter_mm=300, length_mm=600, field_px=(400, 400)
    )
    yield ctlog.Scan(short_scan.values[:40], (10, 1, 1))
    yield ctlog.Scan(extend_slices(short_scan.values, 400), (10, 1, 1))
    yield ctlog.Scan(extend_slices(short_scan.values, 400).repeat(10, axis=0), (1, 1, 1))


def write_rods(path: Path, template: ctlog.Scan) -> Path:
    rows, columns = np.indices(template.shape[1:])
    values_hu = np.random.default_rng(0).normal(-1000, 5, rows.shape).astype(np.int16)
    for index, density_kg_m3 in enumerate((320, 610, 940), 1):
        values_hu[np.hypot(rows - 200, columns - 100 * index) < 25] += density_kg_m3
    write_volume(
        path, np.broadcast_to(values_hu, template.shape), template.geometry, {}, compress=False
    )
    return path


def measure_timings(scan: ctlog.Scan, directory: Path) -> dict[str, str]:
    path, result, figures = directory / "scans" / "log.nrrd", directory / "out", {}
    path.parent.mkdir()
    write_volume(path, scan.values, Geometry(scan.spacing_mm), {}, compress=False)

    def time_command(name: str, *arguments: object) -> None:
        time_s, peak_mb = measure_process("-m", "ctlog", name, *arguments)
        figures[f"ctlog {name}"] = f"{time_s:.1f} s, {peak_mb:.0f} MB"

    def time_call(name: str, function: Callable[[], object]) -> object:
        start_s, value = time.perf_counter(), function()
        figures[name] = f"{1000 * (time.perf_counter() - start_s):.0f} ms"
        return value

    time_command("info", path)
    time_command("segment", path, "-o", result)
    time_command("batch", path.parent, "-o", directory / "batch")
    time_command("saw", result, "-o", directory / "plan", "--mill", "softwood")
    time_command("view", result, "--export", directory / "log.html")
    (result / "approved.txt").write_text("all")
    time_command("evaluate", result)
    time_command("train", result, "-o", directory / "tuned.npz", "--steps", 2)
    rods = write_rods(directory / "rods.nrrd", scan)
    time_command("calibrate", rods, "--densities", "320,610,940", "-o", directory / "mill.toml")
    step_mm = scan.spacing_mm[0]
    size_options = (
        "--diameter",
        300,
        "--length",
        scan.shape[0] * step_mm,
        "--spacing",
        f"{step_mm},3,3",
    )
    time_command("simulate", "-o", directory / "simulated", "--seed", 77, *size_options)

    segmenter, mill = ctlog.Segmenter(), sawing.Mill.load("softwood")
    time_call("read_scan(...).values", lambda: ctlog.read_scan(path).values)
    log = time_call("segment", lambda: segmenter.segment(scan))
    time_call("stream", lambda: sum(1 for _ in segmenter.stream(scan.values, scan.spacing_mm)))
    time_call("Log.from_labels", lambda: ctlog.Log.from_labels(log.labels, log.spacing_mm))
    time_call("save", lambda: log.save(directory / "saved"))
    time_call("load_log", lambda: ctlog.load_log(result))
    time_call("density", scan.density)
    time_call("cut", lambda: log.cut((200, 200, 200), (0, 1, 0)))
    time_call("to_geometry", log.to_geometry)
    points_mm = np.random.default_rng(0).uniform(0, 400, (scan.shape[0] * 1000, 3))
    time_call("sample, 1,000 points a slice", lambda: log.sample(points_mm))
    plan = time_call("sawing.optimize", lambda: sawing.optimize(log, mill))
    time_call("sawing.apply", lambda: sawing.apply(plan, log, mill))
    return figures


def main() -> None:
    small, *larger = iter_scans()
    columns = []
    for scan in (small, small, *larger):  # the first run loads the kernels
        with tempfile.TemporaryDirectory() as temporary_directory:
            columns.append(measure_timings(scan, Path(temporary_directory)))
    print("| | 40 slices | 400 slices | 4,000 slices |\n|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(column[name] for column in columns[1:]) + " |")


if __name__ == "__main__":
    main()
