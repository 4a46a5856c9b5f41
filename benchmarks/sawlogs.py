"""Whole simulated logs for the mill presets. Indices 0 to 99 are held out from all tuning."""

from pathlib import Path

import numpy as np

import ctlog
from ctlog.geometry import Geometry
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.simulate import simulate_log

CACHE = Path(__file__).parents[1] / "build" / "sawlogs"
SPACING_MM = (10, 2, 2)
FIRST_SEED = 910_000
FAINT_KNOT_CONTRAST = 1.05  # density of a knot over that of the wood around it
LOG_TYPES = {  # species, and the ranges of diameter and length in mm
    "hardwood": (("oak", "beech", "poplar"), (320, 480), (2500, 3800)),
    "softwood": (("pine", "spruce", "fir", "douglas-fir"), (200, 360), (3400, 4900)),
}


def get_log_type(preset: str) -> str:
    return preset.partition("-")[0]


def simulate_sawlog(log_type: str, index: int) -> tuple[ctlog.Scan, ctlog.Log]:
    """Return a green log's scan and its true labels. Every fifth log has faint knots."""
    seed = FIRST_SEED + 1000 * (log_type == "softwood") + index
    species, diameters_mm, lengths_mm = LOG_TYPES[log_type]
    rng = np.random.default_rng(seed)
    simulated = simulate_log(
        seed,
        species=species[index % len(species)],
        moisture="green",
        diameter_mm=rng.uniform(*diameters_mm),
        length_mm=round(rng.uniform(*lengths_mm), -1),
        spacing_mm=SPACING_MM,
        knot_contrast=FAINT_KNOT_CONTRAST if index % 5 == 4 else None,
    )
    metadata = SegmentationMetadata(pith_mm=simulated.pith_mm)
    true_log = ctlog.Log(simulated.labels, Geometry(SPACING_MM), metadata=metadata)
    return ctlog.Scan(simulated.values, SPACING_MM, "HU"), true_log
