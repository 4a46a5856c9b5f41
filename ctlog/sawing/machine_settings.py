"""A plan in the terms of a saw line: one turn, then offset, skew and bow for each pass."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ctlog.sawing.plan import Cut, Plan


@dataclass(frozen=True)
class PassSettings:
    """The settings of one pass of parallel saws. Positive distances are towards `face_deg`.

    Attributes
    ----------
    saw
        "headrig" or "resaw".
    face_deg
        The azimuth, as scanned, to which the blades are normal.
    offset_mm
        At mid-length, from the log's best-fit straight centre line to the chord of the pattern's
        centre line.
    skew_mm
        The offset at the top, minus the offset at the butt.
    bow_mm
        At mid-length, from the chord to the pattern's centre line, which is a parabola.
    radius_m
        The radius of that curve, or None for a straight pass.
    saw_positions_mm
        The middle of each kerf from the pattern's centre line, ascending.
    """

    saw: str
    face_deg: float
    offset_mm: float
    skew_mm: float
    bow_mm: float
    radius_m: float | None
    saw_positions_mm: tuple[float, ...]


@dataclass(frozen=True)
class MachineSettings:
    """The settings of the log turner and of each pass.

    Attributes
    ----------
    turn_deg
        The turn from the position as scanned, anticlockwise as seen from the small end, after
        which the opening face is on the right and the first cuts are vertical.
    stages
        The passes, in order.
    """

    turn_deg: float
    stages: tuple[PassSettings, ...]


def compute_machine_settings(plan: "Plan") -> MachineSettings:
    """Return the settings for `plan`. Consecutive parallel cuts of one saw form one pass."""
    groups: list[list[Cut]] = []
    for cut in plan.cuts:
        first = groups[-1][0] if groups else None
        if first and first.saw == cut.saw and round(cut.face_deg - first.face_deg) % 180 == 0:
            groups[-1].append(cut)
        else:
            groups.append([cut])
    stages = tuple(_compute_pass_settings(plan, cuts) for cuts in groups)
    return MachineSettings((plan.rotation_deg - 90) % 360, stages)


def _compute_pass_settings(plan: "Plan", cuts: "list[Cut]") -> PassSettings:
    first = cuts[0]
    signs = np.array([1 if cut.face_deg == first.face_deg else -1 for cut in cuts])
    positions_mm = signs * [cut.offset_mm + cut.kerf_mm / 2 for cut in cuts]
    centre_indices = [index for index, cut in enumerate(cuts) if cut.product == "centre"]
    if signs[-1] < 0:  # the two faces of a cant
        centre_mm = (positions_mm[signs > 0][-1] + positions_mm[-1]) / 2
    elif centre_indices:
        centre_mm = (positions_mm[centre_indices[0] - 1] + positions_mm[centre_indices[-1]]) / 2
    else:
        centre_mm = (positions_mm[0] + positions_mm[-1]) / 2
    angle = math.radians(first.face_deg)
    length_mm = float(np.linalg.norm(plan.axis_mm[1] - plan.axis_mm[0]))
    return PassSettings(
        first.saw,
        first.face_deg,
        # The mean position of a parabola is 2/3 of its height from its chord.
        offset_mm=float(centre_mm - 2 / 3 * first.bow_mm),
        skew_mm=plan.skew_mm[0] * math.cos(angle) + plan.skew_mm[1] * math.sin(angle),
        bow_mm=first.bow_mm,
        radius_m=length_mm**2 / (8000 * abs(first.bow_mm)) if first.bow_mm else None,
        saw_positions_mm=tuple(sorted((positions_mm - centre_mm).tolist())),
    )
