"""The simulated logs of the accuracy benchmark, and the truth about each of their knots."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ctlog import Knot, Label, Log
from ctlog.simulate import SPECIES, SimulatedLog, TrueKnot, simulate_log

LENGTH_MM = 800
HARDWOODS = ("oak", "beech", "oak", "poplar")
SOFTWOODS = ("spruce", "pine", "spruce", "fir", "spruce", "douglas-fir")


def list_log_options() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each log's group, and the options that are not left to its seed."""
    for index in range(12):
        yield "mixed", {"spacing_mm": [(10, 1, 1), (5, 2, 2), (10, 1.5, 1.5)][index % 3]}
    for index in range(8):
        options = {"species": HARDWOODS[index % 4], "moisture": "green", "defect_rate": 1.5}
        yield "hardwood", options | {"spacing_mm": (10, 1.5, 1.5)}
    for index, (step_mm, contrast) in enumerate(product((5, 10, 20), (1.06, 1.08, 1.11, 1.16) * 2)):
        options = {"species": HARDWOODS[(index + index // 4) % 4], "moisture": "green"}
        options |= {"knot_contrast": contrast, "spacing_mm": (step_mm, 2, 2), "defect_rate": 2.5}
        yield "faint", options
    for index in range(8):
        yield "softwood", {"species": SOFTWOODS[index % 6], "moisture": "green"}
    for species, moisture in product(SPECIES, ("green", None)):
        options = {"species": species, "moisture": moisture, "defect_rate": 0}
        yield "clear", options | {"spacing_mm": (10, 1.5, 1.5), "length_mm": 1200}


def iter_logs(
    first_seed: int, groups: list[str] | None, cache_directory: Path | None
) -> Iterator[tuple[str, SimulatedLog]]:
    """Yield logs of 200 to 400 mm. `cache_directory` keeps them until the user deletes it."""
    for seed, (group, options) in enumerate(list_log_options(), first_seed):
        if groups and group not in groups:
            continue
        path = cache_directory / f"{seed}.pickle" if cache_directory else None
        if path and path.exists():
            yield group, pickle.loads(path.read_bytes())
            continue
        diameter_mm = np.random.default_rng(seed).uniform(200, 400)
        log = simulate_log(seed, **{"diameter_mm": diameter_mm, "length_mm": LENGTH_MM} | options)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(log))
        yield group, log


@dataclass(frozen=True)
class KnotOutcome:
    group: str
    species: str
    step_mm: float
    diameter_mm: float
    contrast: float
    listed_count: int  # listed knots on its axis
    diameter_error_mm: float  # of the largest of them; NaN if there is none


def match_knots(simulated: SimulatedLog, log: Log) -> list[list[Knot]]:
    """Return, for each true knot, the listed knots centred on its axis, largest first."""
    matches: list[list[Knot]] = [[] for _ in simulated.knots]
    knots = [defect for defect in log.defects if isinstance(defect, Knot) and simulated.knots]
    for knot in sorted(knots, key=lambda knot: -knot.volume_mm3):
        distances = [
            np.linalg.norm(true.axis_mm - knot.centre_mm, axis=1).min()
            / (true.diameter_mm / 2 + 10)
            for true in simulated.knots
        ]
        if min(distances) < 1:
            matches[int(np.argmin(distances))].append(knot)
    return matches


def list_knot_outcomes(group: str, simulated: SimulatedLog, log: Log) -> list[KnotOutcome]:
    """Return the outcome of each knot, except those that the ends or decay have removed."""
    outcomes = []
    for true, knots in zip(simulated.knots, match_knots(simulated, log), strict=True):
        contrast = measure_contrast(simulated, true)
        if len(true.axis_mm) >= 20 and np.isfinite(contrast):  # a whole knot has 40 points
            error_mm = knots[0].diameter_mm - true.diameter_mm if knots else np.nan
            properties = simulated.species, simulated.spacing_mm[0], true.diameter_mm, contrast
            outcomes.append(KnotOutcome(group, *properties, len(knots), error_mm))
    return outcomes


def measure_contrast(simulated: SimulatedLog, knot: TrueKnot) -> float:
    """Return the knot's median density over that of the clear wood 6 to 16 pixels around it.

    This is the median over five slices along the knot, and NaN if none of them shows knot wood.
    """
    ratios = []
    for fraction in (0.3, 0.45, 0.6, 0.75, 0.9):
        point_mm = knot.axis_mm[int(fraction * len(knot.axis_mm))]
        index, row, column = np.rint(point_mm / simulated.spacing_mm).astype(int).clip(0)
        radius_px = knot.diameter_mm / simulated.spacing_mm[1]
        margin = int(radius_px) + 17
        top, left = max(row - margin, 0), max(column - margin, 0)
        box = (
            min(index, len(simulated.labels) - 1),
            np.s_[top : row + margin],
            np.s_[left : column + margin],
        )
        labels, density = simulated.labels[box], simulated.values[box] + 1000.0
        y, x = np.indices(labels.shape)
        is_knot = (labels == Label.KNOT) & (np.hypot(y + top - row, x + left - column) <= radius_px)
        distance_px = ndimage.distance_transform_edt(~is_knot)
        is_surround = (labels == Label.CLEAR) & (distance_px >= 6) & (distance_px <= 16)
        if is_knot.any() and is_surround.any():
            ratios.append(np.median(density[is_knot]) / np.median(density[is_surround]))
    return float(np.median(ratios)) if ratios else np.nan
