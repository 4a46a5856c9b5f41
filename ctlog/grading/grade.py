"""Grading of one board from label images."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError
from ctlog.grading.appearance import grade_by_appearance
from ctlog.grading.board_side import BoardSide
from ctlog.grading.cutting_yield import grade_by_cuttings
from ctlog.grading.defect_boxes import KNOT_STATES
from ctlog.grading.result import Grading, KnotMark, KnotState, SideName
from ctlog.grading.rules import AppearanceRules, CuttingRules, Rules, StrengthRules, load_rules
from ctlog.grading.strength import grade_by_strength
from ctlog.labels import Label
from ctlog.reslice.planes import validate_pixel_mm

MAX_PIXELS = 2**26  # of one side
_MAX_SEARCH_STEPS = 5_000_000  # per pass of the cutting search; about 10 ms, and rarely reached


def grade_board(
    front: ArrayLike,
    back: ArrayLike | None,
    pixel_mm: Sequence[float],
    rules: Rules | str | os.PathLike[str] = "nhla",
    *,
    edges: Sequence[ArrayLike] | None = None,
    thickness_mm: float | None = None,
    pith_mm: float | None = None,
    knots: KnotState | Sequence[KnotMark] | None = None,
    ring_width_mm: float | None = None,
    grain_slope: float | None = None,
) -> Grading:
    """Grade one board from label images of its sides.

    Parameters
    ----------
    front, back
        Label images (along, across) of the whole board, with each pixel of `back` behind the same
        pixel of `front`. Bark and background that are connected to a long edge are wane. If `back`
        is None, `front` represents both faces.
    pixel_mm
        Pixel size along and across.
    rules
        "nhla", "en1611", "din4074", "din4074-k", or the path of a rules file.
    edges
        Label images (along, through) of the left and the right edge, from the front to the back.
    thickness_mm
        The thickness that `edges` span. By default their pixels are those of the faces. Strength
        rules select the limits of joists or of boards by it.
    pith_mm
        The length of pith in the board, boxed or showing; 0 for none.
    knots
        One state for all knots, or a mark per knot. Labels show only decay and bark on a knot.
    ring_width_mm, grain_slope
        The mean ring width, and the grain's deviation per unit of length, for strength rules.

    Returns
    -------
    Grading
        The grade, the reason why it is not higher, and the criteria that were not checked.

    Raises
    ------
    CtlogError
        If an image is not a label image, the shapes differ, or an option is out of range.
    """
    rules = load_rules(rules)
    pixel = validate_pixel_mm(pixel_mm)
    _validate_options(edges, thickness_mm, knots)
    _validate_measurements(pith_mm=pith_mm, ring_width_mm=ring_width_mm, grain_slope=grain_slope)
    images: dict[SideName, Any] = {"front": front}
    if back is not None or isinstance(rules, StrengthRules):  # whose knot ratios add both faces
        images["back"] = front if back is None else back
    sides = [BoardSide(name, _to_lines(name, image), pixel) for name, image in images.items()]
    if sides[0].lines.shape != sides[-1].lines.shape:
        raise CtlogError(
            f"Expected faces of one shape, got {np.shape(front)} and {sides[-1].lines.T.shape}. "
            "Resample the back to the pixels of the front."
        )
    optional_inputs: dict[str, Any] = {"the back": back, "pith": pith_mm}
    if not isinstance(rules, CuttingRules):
        optional_inputs["edges"] = edges
        if edges is not None:
            sides += _create_edge_sides(edges, sides[0], thickness_mm)
            thickness_mm = sides[-1].width_mm
    if isinstance(rules, StrengthRules):
        optional_inputs["thickness"] = thickness_mm
        optional_inputs |= {"ring width": ring_width_mm, "slope of grain": grain_slope}
    unchecked = [name for name, value in optional_inputs.items() if value is None]
    unmarked_count = sum(side.mark_knots(knots or ()) for side in sides)
    if unmarked_count and not isinstance(rules, StrengthRules):
        noun = "knots" if unmarked_count > 1 else "knot"
        unchecked.append(f"the state of {unmarked_count} {noun}, taken as sound")
    grading = grade_sides(
        sides, rules, pith_mm or 0, (thickness_mm or 0, sides[0].width_mm), _MAX_SEARCH_STEPS,
        ring_width_mm or 0, grain_slope or 0,
    )  # fmt: skip
    return replace(grading, unchecked=(*unchecked, *rules.unchecked))


def grade_sides(
    sides: Sequence[BoardSide],
    rules: Rules,
    pith_mm: float,
    section_mm: tuple[float, float],
    max_search_steps: int,
    ring_width_mm: float = 0,
    grain_slope: float = 0,
) -> Grading:
    """Grade `sides`, faces first. `section_mm` is the nominal thickness and width."""
    if isinstance(rules, CuttingRules):
        return grade_by_cuttings(sides[:2], rules, pith_mm, max_search_steps)
    if isinstance(rules, AppearanceRules):
        return grade_by_appearance(sides, rules, pith_mm, section_mm[1])
    assert isinstance(rules, StrengthRules)
    return grade_by_strength(sides, rules, pith_mm, section_mm, ring_width_mm, grain_slope)


def _validate_measurements(**measurements: Any) -> None:
    for name, value in measurements.items():
        if value is not None and (value is True or not 0 <= value < math.inf):
            raise CtlogError(f"Expected {name} as a finite number of at least 0, got {value!r}.")


def _validate_options(edges: Any, thickness_mm: Any, knots: Any) -> None:
    if edges is not None and len(edges) != 2:
        raise CtlogError(f"Expected two edges, the left and the right, got {len(edges)}.")
    if thickness_mm is not None and not 0 < thickness_mm < math.inf:
        raise CtlogError(f"Expected a positive thickness_mm, got {thickness_mm!r}.")
    sides = ("front", "back", "left", "right")
    for mark in [knots] if isinstance(knots, str) else knots or ():
        is_mark = isinstance(mark, KnotMark) and mark.side in sides and mark.state in KNOT_STATES
        if not (is_mark or (mark is knots and mark in KNOT_STATES)):
            raise CtlogError(
                f"Expected knots as one of {', '.join(KNOT_STATES)}, or as KnotMarks with those "
                f"states on {', '.join(sides)}; got {mark!r}."
            )


def _to_lines(name: str, image: ArrayLike) -> NDArray[np.uint8]:
    """Validate an (along, across) label image, and return it transposed."""
    labels = np.asarray(image)
    if labels.ndim != 2 or not 0 < labels.size <= MAX_PIXELS or labels.dtype.kind not in "iuf":
        raise CtlogError(
            f"Expected the {name} as a label image (along, across) of at most {MAX_PIXELS:,} "
            f"pixels, got {labels.dtype} of shape {labels.shape}."
        )
    low, high = labels.min(), labels.max()
    if not 0 <= low <= high <= max(Label) or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise CtlogError(
            f"Expected the {name} in ctlog's labels, integers from 0 to {max(Label)}, got "
            f"values from {low} to {high}. Renumber them."
        )
    return np.ascontiguousarray(labels.T, np.uint8)


def _create_edge_sides(
    edges: Sequence[ArrayLike], front: BoardSide, thickness_mm: float | None
) -> list[BoardSide]:
    sides = []
    names: tuple[SideName, ...] = ("left", "right")
    for name, image in zip(names, edges, strict=True):
        lines = _to_lines(f"{name} edge", image)
        if lines.shape[1] != front.lines.shape[1]:
            raise CtlogError(
                f"Expected the {name} edge to be {front.lines.shape[1]} pixels long, as the faces "
                f"are, got {lines.shape[1]}."
            )
        through_mm = thickness_mm / len(lines) if thickness_mm else front.pixel_mm[1]
        sides.append(BoardSide(name, lines, (front.pixel_mm[0], through_mm)))
    return sides
