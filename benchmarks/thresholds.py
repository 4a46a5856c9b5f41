"""Sweep the postprocessing thresholds of format 2 on simulated single slices.

Single slices have no whole-log refinement, so these thresholds alone determine their precision.

Usage: python benchmarks/thresholds.py [--model NAME] [--logs N]
"""

import argparse
from dataclasses import replace

import numpy as np
from scipy import ndimage

import ctlog
from ctlog import Label
from ctlog.inference.postprocessing_thresholds import THRESHOLDS_BY_FORMAT
from ctlog.simulate import SimulatedLog, simulate_log

FIRST_SEED = 20_000
DEFECT_LABELS = (Label.KNOT, Label.DECAY, Label.SPLIT)


def simulate_slice(seed: int) -> SimulatedLog:
    """Return hardwood on a medical scanner, or softwood on an industrial one."""
    species = ("oak", "spruce", "beech", "oak", "pine", "spruce")[seed % 6]
    spacing_mm = (1.5, 0.8, 0.8) if species in ("oak", "beech") else (10, 1, 1)
    return simulate_log(
        seed,
        species=species,
        diameter_mm=270,
        length_mm=spacing_mm[0],
        spacing_mm=spacing_mm,
        unit="grey",
        defect_rate=2.5,
    )


def format_scores(segmenter: ctlog.Segmenter, slices: list[SimulatedLog]) -> str:
    """Return each class's Dice, the fraction of patches found, and false patches per slice."""
    counts = np.zeros((len(DEFECT_LABELS), 5))
    for simulated in slices:
        scan = ctlog.Scan(simulated.values, simulated.spacing_mm, simulated.unit)
        labels = segmenter.segment(scan).labels[0]
        for row, label in zip(counts, DEFECT_LABELS, strict=True):
            expected, actual = simulated.labels[0] == label, labels == label
            true_ids, true_count = ndimage.label(expected, np.ones((3, 3)))
            ids, count = ndimage.label(actual, np.ones((3, 3)))
            overlap = expected & actual
            row[:2] += 2 * overlap.sum(), expected.sum() + actual.sum()
            row[2:] += (
                len(np.unique(true_ids[overlap])),
                true_count,
                count - len(np.unique(ids[overlap])),
            )
    return "".join(
        f"{overlap / size:10.3f}{found / total:5.0%}{false / len(slices):6.2f}"
        for overlap, size, found, total, false in counts
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Sweep the postprocessing thresholds.")
    parser.add_argument("--model", default="default")
    parser.add_argument("--logs", type=int, default=120)
    args = parser.parse_args()
    segmenter, shipped = ctlog.Segmenter(args.model), THRESHOLDS_BY_FORMAT[2]
    slices = [simulate_slice(FIRST_SEED + index) for index in range(args.logs)]
    variants = {"shipped": shipped, "format 1": THRESHOLDS_BY_FORMAT[1]}
    for probability in (0.5, 0.58, 0.66, 0.74):
        limits = {**shipped.min_probability, **dict.fromkeys(DEFECT_LABELS, probability)}
        variants[f"probability {probability}"] = replace(shipped, min_probability=limits)
    for size in (3, 12):
        limits = {**shipped.min_area_mm2, Label.KNOT: size, Label.DECAY: size}
        variants[f"{size} mm² or mm"] = replace(
            shipped, min_area_mm2=limits, min_split_length_mm=size
        )
    print(
        f"{'Dice, found, false':20}"
        + "".join(f"{label.name.lower():>21}" for label in DEFECT_LABELS)
    )
    for name, thresholds in variants.items():
        THRESHOLDS_BY_FORMAT[2] = thresholds
        print(f"{name:20}{format_scores(segmenter, slices)}", flush=True)


if __name__ == "__main__":
    main()
