"""Grouping of knots into whorls, by the heights at which they leave the pith."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Defect, Knot

_MAX_OFFSET_MM = 45.0  # of a knot's origin from the height of its whorl
_MIN_INTERNODE_MM = 90.0
_MIN_KNOT_COUNT = 2
_MIN_AZIMUTH_DIFFERENCE_DEG = 25.0  # closer knots may be fragments of one branch
_MIN_RELATIVE_WEIGHT = 0.15  # of a whorl, compared with its heavier neighbour
_MIN_WHORLED_FRACTION = 0.6  # of all knots' weight, in groups of at least three
_DEFAULT_SLOPE = 0.4


@dataclass(frozen=True, slots=True)
class Whorl:
    """A group of branches that leave the pith at nearly the same height.

    Attributes
    ----------
    id
        The whorl's number, from 1 at the butt. It is the `whorl_id` of its knots.
    height_mm
        Distance from the butt at which its knots leave the pith. It can be negative, because
        knots that start below the log can rise into it.
    knot_ids
        The `id` of each knot in defects.csv, which is its index in `Log.defects` plus 1.
    internode_mm
        Distance from the previous whorl. None for the first.
    """

    id: int
    height_mm: float
    knot_ids: tuple[int, ...]
    internode_mm: float | None


def assign_whorls(defects: Sequence[Defect]) -> tuple[tuple[Defect, ...], tuple[Whorl, ...]]:
    """Return `defects` with each knot's `whorl_id` set, and the whorls from the butt to the top."""
    indices = [index for index, defect in enumerate(defects) if isinstance(defect, Knot)]
    knots = [defect for defect in defects if isinstance(defect, Knot)]
    assigned, whorls = list(defects), list[Whorl]()
    for whorl_id, (height_mm, members) in enumerate(_find_groups(knots), start=1):
        for member in members:
            assigned[indices[member]] = replace(knots[member], whorl_id=whorl_id)
        knot_ids = tuple(indices[member] + 1 for member in members)
        internode_mm = height_mm - whorls[-1].height_mm if whorls else None
        whorls.append(Whorl(whorl_id, height_mm, knot_ids, internode_mm))
    return tuple(assigned), tuple(whorls)


def _estimate_origins_mm(knots: Sequence[Knot]) -> NDArray[np.float64]:
    """Return each knot's height at the pith; without a fitted axis, from the log's median rise."""
    slopes = [math.tan(math.radians(knot.rise_deg)) for knot in knots if knot.rise_deg is not None]
    slope = float(np.median(slopes)) if slopes else _DEFAULT_SLOPE
    return np.array(
        [
            knot.height_mm - slope * (knot.inner_radius_mm + knot.outer_radius_mm) / 2
            if knot.pith_height_mm is None
            else knot.pith_height_mm
            for knot in knots
        ]
    )


def _find_groups(knots: Sequence[Knot]) -> list[tuple[float, list[int]]]:
    """Return the height and the knots' indices of each whorl, sorted by height."""
    if len(knots) < _MIN_KNOT_COUNT:
        return []
    origins_mm = _estimate_origins_mm(knots)
    weights = np.array([knot.diameter_mm for knot in knots]) + 1e-6
    azimuths_deg = np.array([knot.azimuth_deg for knot in knots])
    kernel = (1 - ((origins_mm[:, None] - origins_mm) / _MAX_OFFSET_MM) ** 2).clip(0)
    groups, is_free = [], np.ones(len(knots), bool)
    while is_free.any():
        seed = np.where(is_free, kernel @ (weights * is_free), -1).argmax()
        mode_mm = np.average(origins_mm, weights=kernel[seed] * weights * is_free)
        distances_mm = abs(origins_mm - mode_mm)
        members = np.flatnonzero(is_free & (distances_mm <= _MAX_OFFSET_MM))
        is_free &= distances_mm >= _MIN_INTERNODE_MM
        branch_count = _count_branches(azimuths_deg[members])
        if branch_count >= _MIN_KNOT_COUNT:
            height_mm = np.average(origins_mm[members], weights=weights[members])
            groups.append((float(height_mm), members, branch_count))
    groups.sort(key=lambda group: group[0])

    group_weights = np.array([weights[members].sum() for _, members, _ in groups])
    is_complete = np.array([count > _MIN_KNOT_COUNT for *_, count in groups], bool)
    # The branches of a broadleaved tree are scattered, and form groups only by chance.
    if group_weights[is_complete].sum() < _MIN_WHORLED_FRACTION * weights.sum():
        return []
    padded = np.pad(group_weights, 1)
    is_whorl = group_weights >= _MIN_RELATIVE_WEIGHT * np.maximum(padded[:-2], padded[2:])
    return [
        (height_mm, members.tolist())
        for (height_mm, members, _), keep in zip(groups, is_whorl, strict=True)
        if keep
    ]


def _count_branches(azimuths_deg: NDArray[np.float64]) -> int:
    ordered = np.sort(azimuths_deg)
    return int((np.diff(ordered, append=ordered[0] + 360) >= _MIN_AZIMUTH_DIFFERENCE_DEG).sum())
