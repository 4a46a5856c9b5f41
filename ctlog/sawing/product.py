"""The products of a mill, and the limits of a line that saws centre and side boards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctlog.geometry import Triple
from ctlog.grading.rules import BELOW, Rules, parse_rules


class Kerfs(NamedTuple):
    """The kerf of each saw, in mm."""

    headrig: float
    resaw: float
    edger: float


class Dimensions(NamedTuple):
    """One number for each dimension of a board."""

    thickness: float
    width: float
    length: float


class PriceRow(NamedTuple):
    """Prices by grade, for the nominal sizes within a thickness, a width and a length range."""

    ranges_mm: Sequence[Sequence[float]]
    per_m3: Mapping[str, float]

    def covers(self, nominal_mm: Sequence[Any]) -> Any:
        """Return whether the row applies to a size, or to each of arrays of sizes."""
        thickness, width, length = map(is_in_range, self.ranges_mm, nominal_mm)
        return thickness & width & length


@dataclass(frozen=True)
class Product:
    """The boards that share sizes, grading rules, a wane limit and a price list.

    Attributes
    ----------
    name
        "centre" or "side" on a saw line, and empty for a mill with one product.
    rules
        The grading rules.
    thicknesses_mm, widths_mm, lengths_mm
        The nominal sizes, ascending.
    wane
        The maximum wane at any corner, as a fraction of each dimension.
    prices
        A later row overrides earlier rows for the sizes and grades that it covers.
    """

    name: str
    rules: Rules
    thicknesses_mm: tuple[float, ...]
    widths_mm: tuple[float, ...]
    lengths_mm: tuple[float, ...]
    wane: Dimensions
    prices: tuple[PriceRow, ...]

    @property
    def grades(self) -> tuple[str, ...]:
        """The grades of the rules, and "below" if boards that meet none have a price."""
        sells_below = any(BELOW in row.per_m3 for row in self.prices)
        return (*self.rules.grades, BELOW) if sells_below else self.rules.grades

    def compute_value(self, grade: str, nominal_mm: Triple) -> float:
        """Compute the price of one board.

        Parameters
        ----------
        grade
            One of `grades`.
        nominal_mm
            The nominal thickness, width and length.

        Returns
        -------
        float
            0 if that grade and size have no price.
        """
        thickness_mm, width_mm, length_mm = nominal_mm
        for row in reversed(self.prices):
            if grade in row.per_m3 and row.covers(nominal_mm):
                return row.per_m3[grade] * thickness_mm * width_mm * length_mm / 1e9
        return 0.0

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. The keys are part of the plan format."""
        return {
            "rules": self.rules.table,
            "thicknesses_mm": self.thicknesses_mm,
            "widths_mm": self.widths_mm,
            "lengths_mm": self.lengths_mm,
            "wane": self.wane,
            "prices": self.prices,
        }

    @classmethod
    def from_dict(cls, name: str, values: Mapping[str, Any]) -> "Product":
        """Return the product whose stored form is `values`."""
        return cls(
            name,
            parse_rules(values["rules"], "the mill's rules"),
            tuple(values["thicknesses_mm"]),
            tuple(values["widths_mm"]),
            tuple(values["lengths_mm"]),
            Dimensions(*values["wane"]),
            tuple(
                PriceRow(tuple(map(tuple, ranges_mm)), per_m3)
                for ranges_mm, per_m3 in values["prices"]
            ),
        )


class FixedPattern(NamedTuple):
    """The pattern for logs in one range of top diameter. Sizes are nominal, in mm."""

    top_diameter_mm: tuple[float, ...]  # lowest and highest
    width_mm: float  # of the cant
    centre_mm: tuple[float, ...]  # thicknesses
    headrig_side_mm: tuple[float, ...]  # thicknesses on each side, from the inside out
    resaw_side_mm: tuple[float, ...]


@dataclass(frozen=True)
class SawLine:
    """A line that saws a cant into centre boards, with side boards from both passes.

    Attributes
    ----------
    centre, side
        The two products. Centre boards have the width of the cant, and are never edged.
    centre_board_counts
        The minimum and maximum number of centre boards, which share one thickness.
    max_side_boards
        Per side, in each pass.
    max_headrig_saws, max_resaw_saws
        The maximum number of cuts in each pass, including the two that open the faces.
    max_offset_mm
        The maximum distance of the centre boards' middle from the plan's axis, in each pass.
    min_centre_diagonal
        The minimum diagonal of the block of centre boards, as a fraction of the top diameter.
    fixed_patterns
        If any, a log gets the first whose range contains its top diameter.
    """

    centre: Product
    side: Product
    centre_board_counts: tuple[int, int]
    max_side_boards: int
    max_headrig_saws: int
    max_resaw_saws: int
    max_offset_mm: float
    min_centre_diagonal: float
    fixed_patterns: tuple[FixedPattern, ...] = ()

    def find_fixed_pattern(self, top_diameter_mm: float) -> FixedPattern | None:
        """Return the pattern for this top diameter, which is rounded to whole mm."""
        for pattern in self.fixed_patterns:
            low_mm, high_mm = np.rint(pattern.top_diameter_mm)
            if low_mm <= round(top_diameter_mm) <= high_mm:
                return pattern
        return None

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. The keys are part of the plan format."""
        return {
            "centre": self.centre.to_dict(),
            "side": self.side.to_dict(),
            "centre_board_counts": self.centre_board_counts,
            "max_side_boards": self.max_side_boards,
            "max_headrig_saws": self.max_headrig_saws,
            "max_resaw_saws": self.max_resaw_saws,
            "max_offset_mm": self.max_offset_mm,
            "min_centre_diagonal": self.min_centre_diagonal,
            "fixed_patterns": self.fixed_patterns,
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "SawLine":
        """Return the line whose stored form is `values`."""
        return cls(
            Product.from_dict("centre", values["centre"]),
            Product.from_dict("side", values["side"]),
            tuple(values["centre_board_counts"]),
            values["max_side_boards"],
            values["max_headrig_saws"],
            values["max_resaw_saws"],
            values["max_offset_mm"],
            values["min_centre_diagonal"],
            tuple(
                FixedPattern(tuple(diameters), width_mm, tuple(centre), tuple(head), tuple(resaw))
                for diameters, width_mm, centre, head, resaw in values["fixed_patterns"]
            ),
        )


def is_in_range(range_mm: Sequence[float], size_mm: Any) -> Any:
    """Return whether `size_mm` is within the closed `range_mm`, allowing for unit conversion."""
    return (range_mm[0] - 1e-6 <= size_mm) & (size_mm <= range_mm[1] + 1e-6)
