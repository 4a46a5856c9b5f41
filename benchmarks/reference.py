"""The simulated logs that the benchmarks use. All are held out from training."""

from functools import cache

import numpy as np

import ctlog
from ctlog.simulate import simulate_log

REFERENCE_OPTIONS = {
    "seed": 11,
    "species": "pine",
    "moisture": "green",
    "diameter_mm": 435,
    "length_mm": 4000,
    "spacing_mm": (10, 1, 1),
    "field_px": (768, 768),
}


def simulate_scan(**overrides) -> ctlog.Scan:
    """Simulate the reference log, with `overrides` for any arguments of `simulate_log`."""
    log = simulate_log(**REFERENCE_OPTIONS | overrides)
    return ctlog.Scan(log.values, log.spacing_mm, log.unit)


@cache
def get_reference_scan() -> ctlog.Scan:
    """Return 400 × 768 × 768 int16 voxels of 10 × 1 × 1 mm: a pine of about 450 mm over bark."""
    return simulate_scan()


def extend_slices(values: np.ndarray, slice_count: int) -> np.ndarray:
    """Extend `values` to `slice_count` slices by mirroring, which is faster than simulating."""
    return np.pad(values, ((0, slice_count - len(values)), (0, 0), (0, 0)), "symmetric")
