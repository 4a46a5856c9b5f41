"""Accuracy and speed of measuring and saving, on the true labels of simulated logs.

Usage: python benchmarks/measuring.py [--logs N]
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from accuracy_logs import match_knots

from ctlog import Log, load_log
from ctlog.geometry import Geometry
from ctlog.measure.refinement.pipeline import refine_labels
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.simulate import SimulatedLog, simulate_log

SPACINGS_MM = [(10, 1, 1), (5, 2, 2), (10, 1.5, 1.5)]


def build_true_metadata(simulated: SimulatedLog) -> SegmentationMetadata:
    """Return the metadata that an ideal segmenter would produce."""
    bounds = []
    for mask in (simulated.labels.any(axis=2), simulated.labels.any(axis=1)):
        bounds += [mask.argmax(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1)]
    return SegmentationMetadata(
        pith_mm=simulated.pith_mm,
        boxes=np.column_stack(bounds),
        reduced=simulated.values[:, ::3, ::3].copy(),
        strides=(1, 3, 3),
        unit="HU",
        density_transform=(1, 1000),
    )


def report_accuracy(log_count: int) -> None:
    pairs, pith_errors_mm, centre_errors_mm, listed_count, true_count = [], [], [], 0, 0
    for index in range(log_count):
        simulated = simulate_log(100 + index, length_mm=1200, spacing_mm=SPACINGS_MM[index % 3])
        metadata = build_true_metadata(simulated)
        log = Log(simulated.labels, Geometry(simulated.spacing_mm), metadata=metadata)
        for true_knot, knots in zip(simulated.knots, match_knots(simulated, log), strict=True):
            if true_knot.diameter_mm >= 10:
                pairs.append((true_knot, knots[0] if knots else None))
        listed_count, true_count = listed_count + len(log.knots), true_count + len(simulated.knots)
        for errors_mm, line_mm in (
            (pith_errors_mm, Log.from_labels(simulated.labels, simulated.spacing_mm).pith_mm),
            (centre_errors_mm, log.outline_mm.mean(axis=1)),
        ):
            errors_mm.append(np.nanmedian(np.hypot(*(line_mm - simulated.pith_mm).T)))
    matches = [(expected, actual) for expected, actual in pairs if actual]
    errors_mm = np.array(
        [actual.diameter_mm - expected.diameter_mm for expected, actual in matches]
    )
    state_counts = Counter(
        "unknown"
        if actual.state == "unknown"
        else ("wrong", "correct")[actual.state == expected.state]
        for expected, actual in matches
    )
    print(f"knots of any size: {listed_count} listed, {true_count} true")
    print(f"knots of 10 mm or more: {len(matches)} of {len(pairs)} found")
    print(f"diameter: RMSE {np.sqrt(np.mean(errors_mm**2)):.1f} mm, bias {errors_mm.mean():.1f} mm")
    print("state:", ", ".join(f"{count} {name}" for name, count in state_counts.most_common()))
    print(
        f"pith from labels alone: median error {np.median(pith_errors_mm):.1f} mm "
        f"(the centre under bark: {np.median(centre_errors_mm):.1f} mm)"
    )


def report_time(name: str, function: Callable[[], object], repeat_count: int) -> None:
    samples_s = []
    for _ in range(repeat_count):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        function()
        samples_s.append((time.perf_counter() - wall_s, time.process_time() - cpu_s))
    wall_ms, cpu_ms = 1000 * np.median(samples_s, axis=0)
    print(f"{name}: {wall_ms:.1f} ms, {cpu_ms:.1f} ms of CPU")


def report_speed() -> None:
    simulated = simulate_log(4, species="oak", diameter_mm=430, length_mm=4000, field_px=(768, 768))
    geometry, metadata = Geometry(simulated.spacing_mm), build_true_metadata(simulated)
    slice_metadata = SegmentationMetadata(pith_mm=simulated.pith_mm[:1])

    def build_log() -> Log:
        return Log(simulated.labels, geometry, metadata=metadata)

    def build_single_slice_log() -> Log:
        return Log(simulated.labels[:1], geometry, metadata=slice_metadata)

    print(build_log())
    report_time("measure", build_log, 21)
    report_time(
        "copy and refine",
        lambda: refine_labels(simulated.labels.copy(), geometry.spacing_mm, metadata),
        5,
    )
    report_time("measure one slice", build_single_slice_log, 21)
    with tempfile.TemporaryDirectory() as temporary_directory:
        result_directory = Path(temporary_directory) / "result"
        report_time("save, including imports", lambda: build_log().save(result_directory), 1)
        report_time("save", lambda: build_log().save(result_directory), 3)
        report_time("load", lambda: load_log(result_directory), 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Score and time the measuring of logs.")
    parser.add_argument("--logs", type=int, default=30, help="number of simulated logs to score")
    log_count = parser.parse_args().logs
    report_speed()
    if log_count:
        report_accuracy(log_count)
