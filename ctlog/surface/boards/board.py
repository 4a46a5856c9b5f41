"""The result of inspecting a board.

Pixel coordinates start at the photo's top left corner. Positions in mm start at the board's top
or left end and edge.
"""

from dataclasses import dataclass
from typing import Any

type Box = tuple[float, float, float, float]  # x0, y0, x1, y1


@dataclass(frozen=True)
class BoardDefect:
    """A defect on a photographed board. The measurements are None if the pixel size is unknown.

    Attributes
    ----------
    label
        The class name.
    box
        The bounding box in pixels, as (x0, y0, x1, y1).
    score
        The detection score, from 0 to 1.
    outline
        The (x, y) vertices of the convex outline, in pixels.
    along_mm
        Distance from the board's first end to the outline's centre.
    across_mm
        Distance from the board's first edge to the outline's centre.
    length_mm
        Extent of the outline along the board.
    width_mm
        Extent of the outline across the board.
    area_mm2
        Area of the outline.
    """

    label: str
    box: Box
    score: float
    outline: tuple[tuple[float, float], ...]
    along_mm: float | None
    across_mm: float | None
    length_mm: float | None
    width_mm: float | None
    area_mm2: float | None


@dataclass(frozen=True)
class Piece:
    """A clear, full-width piece of a board.

    Attributes
    ----------
    start_mm
        Distance from the board's first end to the start of the piece.
    end_mm
        Distance from the board's first end to the end of the piece.
    """

    start_mm: float
    end_mm: float

    @property
    def length_mm(self) -> float:
        """The length of the piece."""
        return self.end_mm - self.start_mm


@dataclass(frozen=True)
class Board:
    """An inspected board. Without a pixel size it has no dimensions, pieces, cuts or grade.

    Attributes
    ----------
    name
        The photo's file name without its suffix.
    source
        The photo's absolute path, or "" for an array.
    model
        The name of the detection model.
    size_px
        The photo's (width, height).
    box
        The bounding box of the wood in the photo, as (x0, y0, x1, y1).
    along
        The image axis that is parallel to the board's length: "x" or "y".
    pixel_mm
        The pixel size, as (x, y).
    length_mm
        The board's length.
    width_mm
        The board's width.
    defects
        The defects, by descending score.
    pieces
        The clear pieces, in order along the board.
    cuts_mm
        The position of each kerf's centre along the board.
    grade
        The grade of the photographed face.
    warnings
        Assumptions and limitations that apply to this result.
    """

    name: str
    source: str
    model: str
    size_px: tuple[int, int]
    box: Box
    along: str
    pixel_mm: tuple[float, float] | None
    length_mm: float | None
    width_mm: float | None
    defects: tuple[BoardDefect, ...]
    pieces: tuple[Piece, ...]
    cuts_mm: tuple[float, ...]
    grade: str | None
    warnings: tuple[str, ...]

    @property
    def clear_length_mm(self) -> float | None:
        """The total length of `pieces`."""
        total_mm = round(sum((piece.length_mm for piece in self.pieces), 0.0), 2)
        return None if self.length_mm is None else total_mm

    def to_px(self, along_mm: float) -> float:
        """Convert a position along the board to a pixel coordinate. It requires `pixel_mm`.

        Parameters
        ----------
        along_mm
            Distance from the board's first end.

        Returns
        -------
        float
            The coordinate on the image axis `along`.
        """
        assert self.pixel_mm, "pixel_mm is None, so along_mm cannot be converted"
        axis = "xy".index(self.along)
        return self.box[axis] + along_mm / self.pixel_mm[axis]

    def to_dict(self) -> dict[str, Any]:
        """Convert the board to JSON-compatible values.

        Returns
        -------
        dict
            The attributes and `clear_length_mm`, as `--json` prints them.
        """
        # The keys are the schema of --json and of boards.sqlite.
        return {
            "name": self.name,
            "source": self.source,
            "model": self.model,
            "size_px": self.size_px,
            "box": self.box,
            "along": self.along,
            "pixel_mm": self.pixel_mm,
            "length_mm": self.length_mm,
            "width_mm": self.width_mm,
            "defects": tuple(map(_serialize_defect, self.defects)),
            "pieces": tuple(
                {"start_mm": piece.start_mm, "end_mm": piece.end_mm} for piece in self.pieces
            ),
            "cuts_mm": self.cuts_mm,
            "grade": self.grade,
            "warnings": self.warnings,
            "clear_length_mm": self.clear_length_mm,
        }


def serialize_measurements(defect: BoardDefect) -> dict[str, float | None]:
    """Return the measurements by stored key, in the column order of the store and the CSV file."""
    return {
        "along_mm": defect.along_mm,
        "across_mm": defect.across_mm,
        "length_mm": defect.length_mm,
        "width_mm": defect.width_mm,
        "area_mm2": defect.area_mm2,
    }


def _serialize_defect(defect: BoardDefect) -> dict[str, Any]:
    return {
        "label": defect.label,
        "box": defect.box,
        "score": defect.score,
        "outline": defect.outline,
        **serialize_measurements(defect),
    }
