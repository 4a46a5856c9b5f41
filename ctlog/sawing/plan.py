"""The values that make up a sawing plan."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.grading import Cutting
from ctlog.sawing.machine_settings import MachineSettings, compute_machine_settings
from ctlog.sawing.mill import Mill
from ctlog.sawing.solid import interpolate_sections

SHAPE_ONLY_WARNING = "All defects but metal and stone were taken as clear wood."


@dataclass(frozen=True, eq=False)
class Board:
    """One board of a plan.

    Attributes
    ----------
    thickness_mm, width_mm, length_mm
        The size as sawn.
    nominal_mm
        The thickness, width and length as sold.
    corners_mm
        (8, 3) positions in the scan frame. Corner `4i + 2j + k` is at end i (0 is the butt), edge
        j and face k (0 faces the saw). A curved board has four more rows, with i = 2, for its
        cross-section at mid-length.
    start_mm
        The distance of end 0 from the butt.
    edge_mm
        The distance of edge 0 from the plan's axis, clockwise around the log.
    grade, value
        The highest-priced grade that the board meets, and its price.
    reason
        Why the grade is not higher.
    cuttings
        The cuttings that yield an NHLA grade.
    product
        "centre" or "side" on a saw line, and otherwise empty.
    """

    thickness_mm: float
    width_mm: float
    length_mm: float
    nominal_mm: Triple
    corners_mm: NDArray[np.float64] = field(repr=False)
    start_mm: float
    edge_mm: float
    grade: str
    value: float
    reason: str = field(repr=False)
    cuttings: tuple[Cutting, ...] = field(repr=False)
    product: str = ""

    @property
    def sawn_mm(self) -> Triple:
        """The thickness, width and length as sawn."""
        return self.thickness_mm, self.width_mm, self.length_mm

    def sample_sections_mm(self, count: int) -> NDArray[np.float64]:
        """Interpolate evenly spaced cross-sections of a straight or curved board.

        Parameters
        ----------
        count
            The number of cross-sections, including both ends.

        Returns
        -------
        ndarray
            (count, 4, 3) scan positions of their corners, from the butt.
        """
        return interpolate_sections(self.corners_mm, count)


@dataclass(frozen=True, eq=False)
class Cut:
    """One saw line through the whole remaining piece.

    Attributes
    ----------
    saw
        "headrig" or "resaw".
    face_deg
        The azimuth of the side that faces the saw.
    turn_deg
        The turn before this cut, anticlockwise as seen from the small end.
    offset_mm
        From the plan's axis to the face that the cut leaves; for a curved cut, the mean over the
        log's length.
    set_mm
        The distance from the previous cut, or None if this cut opens a face.
    kerf_mm
        The width of the kerf.
    boards
        The numbers, from 1, of the boards in the piece that the cut removes.
    corners_mm
        (4, 3) corners of the middle of the kerf, in the scan frame.
    product
        On a saw line, the product for which the removed piece is intended.
    bow_mm
        The displacement of a curved cut at mid-length from its chord, towards `face_deg`.
    """

    saw: str
    face_deg: float
    turn_deg: float
    offset_mm: float
    set_mm: float | None
    kerf_mm: float
    boards: tuple[int, ...]
    corners_mm: NDArray[np.float64] = field(repr=False)
    product: str = ""
    bow_mm: float = 0.0


@dataclass(frozen=True)
class Curve:
    """The search's estimate of the boards' value as a function of rotation.

    Attributes
    ----------
    rotation_deg
        The azimuths of the opening face.
    value
        The value of the best plan at each, if the log is positioned exactly.
    expected_value
        The highest mean value at each, over the mill's positioning errors.
    """

    rotation_deg: tuple[float, ...] = ()
    value: tuple[float, ...] = ()
    expected_value: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """How to saw one log, and the boards that result.

    Attributes
    ----------
    mill
        The mill that the plan is for.
    rotation_deg, opening_normal
        The azimuth of the opening face, and that direction in the scan frame.
    pattern
        "live", "cant" or "grade", or None if there are no boards.
    boards, cuts
        In the order of sawing.
    axis_mm
        (2, 3) ends of the line that the saws follow, from the butt to the top.
    skew_mm
        The shift of the axis' top from the log's best-fit line, towards the azimuths 0 and 90.
    wood_mm3, sawdust_mm3
        The volume of the log under bark, and the part of it that is in kerfs.
    curve
        The search's estimates at all rotations.
    reason
        Why there are no boards.
    warnings
        The log's warnings, and the plan's own.
    use_defects
        False if the plan was made for a clear log of the same shape.
    """

    mill: Mill = field(repr=False)
    rotation_deg: float
    pattern: str | None
    boards: tuple[Board, ...] = field(repr=False)
    cuts: tuple[Cut, ...] = field(repr=False)
    axis_mm: NDArray[np.float64] = field(repr=False)
    opening_normal: NDArray[np.float64] = field(repr=False)
    skew_mm: tuple[float, float]
    wood_mm3: float = field(repr=False)
    curve: Curve = field(default=Curve(), repr=False)
    reason: str = ""
    warnings: tuple[str, ...] = ()
    sawdust_mm3: float = field(default=0.0, repr=False)
    use_defects: bool = field(default=True, repr=False)

    @property
    def value(self) -> float:
        """The value of the boards, if the log is positioned exactly and its labels are correct."""
        return float(sum(board.value for board in self.boards))

    @property
    def expected_value(self) -> float:
        """The mean value of the boards over the positioning errors and the uncertain defects."""
        curve = self.curve
        if not curve.rotation_deg:
            return self.value
        rotations_deg, values = curve.rotation_deg, curve.expected_value
        return float(np.interp(self.rotation_deg, rotations_deg, values, period=360))

    @property
    def chips_mm3(self) -> float:
        """The volume of the wood that is neither board nor sawdust; 0 if the log is not sawn."""
        if not self.cuts:
            return 0.0
        boards_mm3 = sum(np.prod(board.sawn_mm) for board in self.boards if board.value)
        return float(max(self.wood_mm3 - boards_mm3 - self.sawdust_mm3, 0))

    @property
    def byproduct_value(self) -> float:
        """The value of the chips and the sawdust."""
        chips = self.chips_mm3 * self.mill.chip_price_per_m3
        return (chips + self.sawdust_mm3 * self.mill.sawdust_price_per_m3) / 1e9

    @property
    def total_value(self) -> float:
        """The sum of `value` and `byproduct_value`."""
        return self.value + self.byproduct_value

    @property
    def recovery(self) -> float:
        """The nominal volume of the boards that are sold, over the log's volume under bark."""
        sold_mm3 = sum(np.prod(board.nominal_mm) for board in self.boards if board.value)
        return float(sold_mm3 / self.wood_mm3)

    @property
    def machine_settings(self) -> MachineSettings:
        """The turn, and the offset, skew, bow and saw positions of each pass."""
        return compute_machine_settings(self)
