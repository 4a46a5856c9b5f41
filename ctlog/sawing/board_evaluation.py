"""Grading and pricing of boards at given positions in a log."""

import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError
from ctlog.grading import Grading
from ctlog.grading.rules import BELOW
from ctlog.log import Log
from ctlog.sawing.board_sample import BoardSample, get_foreign_points_mm, get_wood_volume_mm3
from ctlog.sawing.mill import Mill
from ctlog.sawing.plan import Board, Curve, Plan
from ctlog.sawing.product import Product
from ctlog.sawing.solid import validate_solid

type MillLike = Mill | str | os.PathLike[str]

METAL_REASON = "It contains metal or stone."
WANE_REASON = "Its wane exceeds the mill's limit."

_LABEL_MASK = np.uint8(7)  # removes the knot state
_SIZE_TOLERANCE_MM = 0.05


@dataclass(frozen=True, eq=False)
class Inspection:
    """The sides of a board as label images, with the butt first, and its grading.

    Attributes
    ----------
    front, back
        (along, across) labels of the faces.
    edges
        (along, through) labels of the left and the right edge.
    pixel_mm
        The pixel size of the faces, along and across.
    pith_mm
        The length of pith in the board.
    grading
        For the highest-priced grade that the board meets.
    """

    front: NDArray[np.uint8]
    back: NDArray[np.uint8]
    edges: tuple[NDArray[np.uint8], NDArray[np.uint8]]
    pixel_mm: tuple[float, float]
    pith_mm: float
    grading: Grading


def inspect_board(board: Board, log: Log, mill: MillLike) -> Inspection:
    """Sample the sides of a board from a log, and grade them.

    Parameters
    ----------
    board
        A board of a plan, or the result of `grade_solid`.
    log
        The log to sample.
    mill
        A mill, the name of a preset, or the path of a mill's file.

    Returns
    -------
    Inspection
        The four label images and the grading.
    """
    product = Mill.load(mill).get_product(board.product)
    sample = BoardSample(log, board.corners_mm)
    front, back, left, right = (side.lines.T & _LABEL_MASK for side in sample.faces + sample.edges)
    grading = sample.compute_grading(product, board.nominal_mm)
    grading = replace(grading, unchecked=product.rules.unchecked)
    return Inspection(front, back, (left, right), sample.faces[0].pixel_mm, sample.pith_mm, grading)


def grade_solid(
    log: Log, corners_mm: ArrayLike, mill: MillLike, product: str | None = None
) -> Board:
    """Grade and price any box or curved board in a log, exactly as a plan does.

    Parameters
    ----------
    log
        The log that contains the solid.
    corners_mm
        Scan positions of the solid as sawn: the `corners_mm` of a `Board`, or (n, 4, 3) evenly
        spaced cross-sections from one end to the other, each ordered as `2 * edge + face`.
    mill
        A mill, the name of a preset, or the path of a mill's file.
    product
        "centre" or "side" on a saw line. By default, the product that has exactly this size, or
        else the one with the higher value.

    Returns
    -------
    Board
        With its `grade`, `value`, `reason` and `cuttings`. `nominal_mm` is the largest of the
        mill's sizes that fits. The value is 0 if none fits, if the wane exceeds the mill's limit,
        or if the solid contains metal or stone.

    Raises
    ------
    CtlogError
        If `corners_mm` do not describe a box or a curved board, or the mill has no such `product`.
    """
    mill, corners = Mill.load(mill), validate_solid(corners_mm)
    products = [item for item in mill.products if product in (None, item.name)]
    if not products:
        names = ", ".join(repr(item.name) for item in mill.products if item.name)
        raise CtlogError(f"Expected product to be {names or None}, got {product!r}.")
    sample, foreign_mm = BoardSample(log, corners), get_foreign_points_mm(log)
    start_mm = float(np.nan_to_num(log.from_scan_mm(corners[:4].mean(axis=0))[0]))
    candidates = []
    for item in products:
        sizes_mm = item.thicknesses_mm, item.widths_mm, item.lengths_mm
        max_mm = [mill.compute_nominal_size_mm(*pair) for pair in enumerate(sample.sawn_mm)]
        fitting_mm = [
            max((size for size in sizes if size <= limit + _SIZE_TOLERANCE_MM), default=0.0)
            for sizes, limit in zip(sizes_mm, max_mm, strict=True)
        ]
        thickness_mm, width_mm, length_mm = fitting_mm if all(fitting_mm) else max_mm
        nominal_mm = thickness_mm, width_mm, length_mm
        board = Board(
            *sample.sawn_mm, nominal_mm, corners, start_mm, 0, BELOW, 0, "", (), item.name
        )
        board = evaluate_board(board, sample, mill, foreign_mm)
        is_exact = np.allclose(fitting_mm, max_mm, rtol=0, atol=_SIZE_TOLERANCE_MM)
        candidates.append((is_exact, board if all(fitting_mm) else replace(board, value=0.0)))
    return max(candidates, key=lambda candidate: (candidate[0], candidate[1].value))[1]


def evaluate_board(
    board: Board,
    sample: BoardSample,
    mill: Mill,
    foreign_mm: NDArray[np.float64],
    checks_wane: bool = True,
) -> Board:
    """Return `board` with the grade and value of `sample`.

    Without `checks_wane`, the mill's wane limit applies only to a board that meets no grade.
    """
    product: Product = mill.get_product(board.product)
    rejected = replace(board, grade=BELOW, value=0.0, cuttings=())
    if len(foreign_mm) and sample.contains(foreign_mm, max(mill.kerfs_mm)).any():
        return replace(rejected, reason=METAL_REASON)
    has_allowed_wane = sample.has_allowed_wane(product)
    if checks_wane and not has_allowed_wane:
        return replace(rejected, reason=WANE_REASON)
    grading = sample.compute_grading(product, board.nominal_mm)
    is_sold = has_allowed_wane or grading.grade != BELOW
    value = product.compute_value(grading.grade, board.nominal_mm) if is_sold else 0.0
    return replace(
        board, grade=grading.grade, value=value, reason=grading.reason, cuttings=grading.cuttings
    )


def apply(plan: Plan, log: Log, mill: MillLike | None = None) -> Plan:
    """Grade the boards of a plan at the same positions in other labels.

    There is no positioning error, and nothing is edged or trimmed again. `simulate_sawing` does
    both, and is the function with which to compare plans.

    Parameters
    ----------
    plan
        The plan whose boards are graded.
    log
        Other labels of the same log, in the same scan frame.
    mill
        The mill whose rules and prices apply. The default is the plan's.

    Returns
    -------
    Plan
        With the new grades and values. A board that contains metal or stone has no value.
    """
    mill, foreign_mm = Mill.load(mill or plan.mill), get_foreign_points_mm(log)
    boards = tuple(
        evaluate_board(board, BoardSample(log, board.corners_mm), mill, foreign_mm, False)
        for board in plan.boards
    )
    warnings = list(log.warnings)
    if count := sum(board.reason == METAL_REASON for board in boards):
        warnings.append(f"Metal or stone is located in {count} of these boards, or their kerfs.")
    return replace(
        plan,
        mill=mill,
        boards=boards,
        wood_mm3=get_wood_volume_mm3(log),
        curve=Curve(),
        warnings=tuple(warnings),
    )
