"""The values that the grader accepts and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

SideName = Literal["front", "back", "left", "right"]
KnotState = Literal["sound", "dead", "encased", "unsound"]


@dataclass(frozen=True)
class KnotMark:
    """The state of the knot at one point of a board.

    Attributes
    ----------
    side
        The face or edge that shows the knot.
    along_mm, across_mm
        Position from the first corner of that side's image.
    state
        "sound", "dead", "encased" or "unsound".
    """

    side: SideName
    along_mm: float
    across_mm: float
    state: KnotState


@dataclass(frozen=True)
class Cutting:
    """A rectangle that counts towards an NHLA grade.

    Attributes
    ----------
    side
        The face that contains the cutting.
    along_mm, across_mm
        Start and stop, from the first corner of that face's image.
    """

    side: SideName
    along_mm: tuple[float, float]
    across_mm: tuple[float, float]


@dataclass(frozen=True)
class Grading:
    """The result of grading one board.

    Attributes
    ----------
    grade
        The highest grade that the board meets, or "below".
    reasons
        For each higher grade, the first limit that the board violates.
    unchecked
        The criteria that could not be checked.
    cuttings
        The cuttings that yield an NHLA grade.
    poor_face
        The face that limits the grade. None if both grade equally, or an edge limits it.
    """

    grade: str
    reasons: Mapping[str, str] = field(default_factory=dict)
    unchecked: tuple[str, ...] = ()
    cuttings: tuple[Cutting, ...] = ()
    poor_face: SideName | None = None

    @property
    def reason(self) -> str:
        """Why the board does not meet the next higher grade. Empty for the top grade."""
        if not self.reasons:
            return ""
        grade, reason = list(self.reasons.items())[-1]
        return f"Not {grade}: {reason}."
