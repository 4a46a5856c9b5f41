"""Measured defects. docs/results.md gives the full definition of each field."""

from dataclasses import dataclass
from typing import Literal

from ctlog.geometry import Triple

Kind = Literal["knot", "decay", "split", "bark_pocket", "foreign"]
KINDS: tuple[Kind, ...] = ("knot", "decay", "split", "bark_pocket", "foreign")


@dataclass(frozen=True, slots=True)
class Defect:
    """One measured defect.

    Attributes
    ----------
    kind
        "knot", "decay", "split", "bark_pocket" or "foreign" (metal or stone).
    centre_mm
        Centroid as index × spacing, in the scan's (slice, row, column) order.
    box_mm
        Lowest and highest corner of the bounding box, in the same coordinates.
    volume_mm3, length_mm, diameter_mm
        Size. The definitions of length and diameter depend on `kind`.
    height_mm, azimuth_deg
        Distance of the centroid from the butt, and its angle about the pith.
    inner_radius_mm, outer_radius_mm
        Smallest and largest distance from the pith.
    depth_mm
        Thickness of the wood between the defect and the cambium.
    confidence
        The model's mean probability, or None if the labels did not come from a model.
    """

    kind: Kind
    centre_mm: Triple
    box_mm: tuple[Triple, Triple]
    volume_mm3: float
    length_mm: float
    diameter_mm: float
    height_mm: float
    azimuth_deg: float
    inner_radius_mm: float
    outer_radius_mm: float
    depth_mm: float
    confidence: float | None


@dataclass(frozen=True, slots=True)
class Knot(Defect):
    """One branch, including any rotten core. `diameter_mm` is its maximum diameter.

    Attributes
    ----------
    state
        "sound", "dead", "rotten" or "unknown".
    pith_height_mm
        Height at which its axis intersects the pith.
    rise_deg
        Angle between its axis and the cross-section, positive towards the top.
    sound_radius_mm
        Radius at which a dead knot stops widening.
    profile_mm
        (radius, height, diameter) samples, from the pith outward.
    whorl_id
        The `id` of its whorl in `Log.whorls`, or None if it belongs to no whorl.
    """

    state: Literal["sound", "dead", "rotten", "unknown"]
    pith_height_mm: float | None
    rise_deg: float | None
    sound_radius_mm: float | None
    profile_mm: tuple[tuple[float, float, float], ...]
    whorl_id: int | None = None


@dataclass(frozen=True, slots=True)
class Split(Defect):
    """One crack, or one arm of a star shake.

    Attributes
    ----------
    form
        "heart", "surface", "through", "inner" or "ring".
    width_mm
        Mean width of the opening.
    reach_mm
        Maximum extent within one cross-section.
    """

    form: Literal["heart", "surface", "through", "inner", "ring"]
    width_mm: float
    reach_mm: float
