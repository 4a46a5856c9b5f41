"""Conversion of an inspected board to the label image that `ctlog.grading` takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ctlog import grading
from ctlog.labels import Label
from ctlog.surface.boards.board import Board
from ctlog.surface.common.image_io import PhotoError

_PIXEL_MM = 1.0
# The first keyword that occurs in a class name applies. Other defects count as unsound wood.
_LABEL_BY_KEYWORD = {
    "knot": Label.KNOT,
    "crack": Label.SPLIT,
    "split": Label.SPLIT,
    "check": Label.SPLIT,
    "shake": Label.SPLIT,
    "resin": Label.BARK,
    "bark": Label.BARK,
    "wane": Label.BARK,
}
_KNOT_STATE_BY_KEYWORD: dict[str, Any] = {
    "live": "sound",
    "unsound": "unsound",
    "sound": "sound",
    "missing": "unsound",
    "hole": "unsound",
    "rot": "unsound",
    "bark": "encased",
}
_PITH_KEYWORDS = ("pith", "marrow", "quartzity")  # the shipped model's Quartzity boxes are on pith


def rasterize_face(board: Board) -> tuple[NDArray[np.uint8], tuple[float, float]]:
    """Return the label image, indexed (along, across), and its pixel size in mm."""
    if board.length_mm is None or board.width_mm is None:
        raise PhotoError(
            f"{board.name}: expected a board with length_mm and width_mm, got None. Inspect it "
            "with pixel_mm."
        )
    size_mm = np.array([board.width_mm, board.length_mm])
    size_px = np.maximum(np.rint(size_mm / _PIXEL_MM), 1).astype(int)
    image = Image.new("L", (size_px[0], size_px[1]), int(Label.CLEAR))
    box_min, box_max = np.reshape(board.box, (2, 2))
    for defect in reversed(board.defects):
        vertices = (np.array(defect.outline) - box_min) / (box_max - box_min)
        vertices = vertices[:, :: 1 if board.along == "y" else -1] * size_px
        # Pillow fills every pixel that an edge touches, so the polygon is inset by half a pixel.
        vertices -= 0.5 * np.sign(vertices - vertices.mean(axis=0))
        label = _match_keyword(_LABEL_BY_KEYWORD, defect.label, Label.DECAY)
        ImageDraw.Draw(image).polygon(vertices.ravel().tolist(), fill=int(label))
    across_mm, along_mm = size_mm / size_px
    return np.array(image), (float(along_mm), float(across_mm))


def grade(board: Board, rules: str = "en1611") -> "grading.Grading":
    """Grade the photographed face of a board. The other face may lower the grade.

    Parameters
    ----------
    board
        A result of `BoardInspector.inspect` with a known pixel size.
    rules
        The name of a built-in rule set, or the path of a rules file.

    Returns
    -------
    Grading
        The grade and its reason.

    Raises
    ------
    PhotoError
        If the board has no size in mm.
    """
    labels, pixel_mm = rasterize_face(board)
    knots = [
        grading.KnotMark(
            "front",
            defect.along_mm,
            defect.across_mm,
            _match_keyword(_KNOT_STATE_BY_KEYWORD, defect.label, "dead"),
        )
        for defect in board.defects
        if "knot" in defect.label.lower()
        and defect.along_mm is not None
        and defect.across_mm is not None
    ]
    pith_mm = sum(
        defect.length_mm or 0
        for defect in board.defects
        if any(keyword in defect.label.lower() for keyword in _PITH_KEYWORDS)
    )
    return grading.grade_board(
        labels, None, pixel_mm=pixel_mm, rules=rules, knots=knots, pith_mm=pith_mm
    )


def _match_keyword[T](value_by_keyword: Mapping[str, T], class_name: str, default: T) -> T:
    name = class_name.lower()
    return next((value for keyword, value in value_by_keyword.items() if keyword in name), default)
