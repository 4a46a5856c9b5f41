"""Fine-tune on 10 corrected slices from a scanner unlike any in training, and score other logs.

The scanner has a nonlinear grey scale, edge echoes, row banding and a wrap around the log. The
simulator's true labels stand in for the user's corrections.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

import ctlog
from ctlog.evaluation import SegmentationMetrics, compute_metrics
from ctlog.results import write_labels, write_scan
from ctlog.simulate import SimulatedLog, simulate_log

SPACING_MM = (10, 1.5, 1.5)


def simulate_unfamiliar_scan(seed: int) -> tuple[ctlog.Scan, SimulatedLog]:
    simulated = simulate_log(
        seed,
        species="pine",
        moisture="green",
        diameter_mm=300,
        length_mm=500,
        spacing_mm=SPACING_MM,
        field_px=(280, 280),
        defect_rate=2,
    )
    outside_mm = SPACING_MM[1] * np.stack(
        [
            ndimage.distance_transform_edt(~ndimage.binary_fill_holes(labels))
            for labels in simulated.labels
        ]
    )
    density = np.where(
        (outside_mm > 0) & (outside_mm < 7), 330, simulated.values + np.float32(1000)
    )
    density += 0.25 * (np.roll(density, 4, axis=2) - density)
    density *= 1 + 0.1 * np.sin(np.arange(density.shape[1]) / 1.3)[:, None]
    grey = 4000 * (density.clip(0) / 1000) ** 1.7
    return ctlog.Scan(grey.astype(np.float32), SPACING_MM, "grey"), simulated


def write_corrected_result(seed: int, directory: Path) -> None:
    """Correct the slice with the most knot wood, and one far from it."""
    scan, simulated = simulate_unfamiliar_scan(seed)
    write_scan(directory / f"{seed}.nrrd", scan.values, scan.geometry, "grey")
    log = ctlog.Segmenter().segment(ctlog.read_scan(directory / f"{seed}.nrrd"))
    log.save(directory / "results" / str(seed))
    index = (simulated.labels == ctlog.Label.KNOT).sum(axis=(1, 2)).argmax()
    labels, indices = log.labels.copy(), [index, (index + 25) % 50]
    labels[indices] = simulated.labels[indices]
    write_labels(directory / "results" / str(seed) / "labels.seg.nrrd", labels, log.geometry)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for seed in range(7000, 7005):
            write_corrected_result(seed, directory)
        start_s, model_path = time.perf_counter(), directory / "mill.npz"
        command = [sys.executable, "-m", "ctlog", "train", directory / "results", "-o", model_path]
        report = json.loads(subprocess.check_output([*command, "--json"]))
        print(f"ctlog train on {report['slices']} slices: {time.perf_counter() - start_s:.0f} s")
        before, after = (1 - report[key]["accuracy"] for key in ("before", "after"))
        print(f"its report on held-out logs: {before:.1%} wrong before, {after:.1%} after")
        test_scans = [simulate_unfamiliar_scan(seed) for seed in range(7100, 7108)]
        for segmenter in map(ctlog.Segmenter, ("default", model_path)):
            metrics = SegmentationMetrics()
            for scan, simulated in test_scans:
                truth = ctlog.Log.from_labels(simulated.labels, SPACING_MM)
                metrics += compute_metrics(truth, segmenter.segment(scan))
            dice = ", ".join(
                f"{key} {metrics.dice[key] or 0:.2f}" for key in ("bark", "knot", "decay", "split")
            )
            print(
                f"{segmenter.model.name} on {len(test_scans)} other logs: "
                f"{1 - metrics.accuracy:.1%} wrong; Dice {dice}"
            )


if __name__ == "__main__":
    main()
