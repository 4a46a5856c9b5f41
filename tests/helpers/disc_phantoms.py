"""Small scans for the segmentation tests: uniform discs, and cached simulated logs."""

from functools import cache

import numpy as np

import ctlog
from ctlog.simulate import simulate_log

SPACING_MM = (10, 1.5, 1.5)


@cache
def get_simulated_log(seed=1, **options):
    defaults = {"species": "pine", "moisture": "green", "diameter_mm": 240, "length_mm": 400}
    return simulate_log(seed, **defaults | {"spacing_mm": SPACING_MM, "defect_rate": 2} | options)


def segment_values(values, spacing_mm=SPACING_MM, unit="HU", model="default"):
    return ctlog.Segmenter(model).segment(ctlog.Scan(values, spacing_mm, unit))


def get_unrefined_labels(values, spacing_mm=SPACING_MM, unit="HU", model="default"):
    """Return the labels of `segment` before the whole-log refinement, as `stream` yields them."""
    return (
        ctlog.Segmenter(model, "cpu", refine=False)
        .segment(ctlog.Scan(values, spacing_mm, unit))
        .labels
    )


def make_disc(radius_px=100, size_px=300, centre_px=(150, 150), density=800, slice_count=5):
    """Return the density in kg/m³ of a uniform cylinder in air."""
    rows, columns = np.ogrid[:size_px, :size_px]
    is_inside = np.hypot(rows - centre_px[0], columns - centre_px[1]) < radius_px
    return np.repeat(is_inside[None] * np.float32(density), slice_count, axis=0)


def to_noisy_hu(density):
    return (density - 1000 + np.random.default_rng(0).normal(0, 8, density.shape)).astype(np.int16)
