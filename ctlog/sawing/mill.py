"""A mill: its saws, sizes, prices and positioning errors."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ctlog.geometry import Triple
from ctlog.grading.cutting_yield import FOOT_MM, INCH_MM
from ctlog.grading.rules import BELOW, Rules
from ctlog.sawing.mill_file import read_mill_fields
from ctlog.sawing.product import Dimensions, Kerfs, PriceRow, Product, SawLine

# The keys of a mill in plan.json, besides those of its product. The batch's `mill_hash` covers
# them too, so a key that is not in format version 1 is stored only if its value is set.
_STORED_KEYS = (
    *("name", "units", "patterns", "kerfs_mm", "oversize_mm", "shrinkage", "turner_error_deg"),
    *("max_skew_mm", "metal_clearance_mm", "currency", "example_prices"),
)
_OPTIONAL_KEYS = (
    "offset_error_mm",
    "chip_price_per_m3",
    "sawdust_price_per_m3",
    "min_curve_radius_m",
)


@dataclass(frozen=True)
class Mill:
    """A mill's saws, sizes and prices. Lengths are in mm, and sizes are nominal.

    Attributes
    ----------
    name, currency
        Text for the outputs.
    units
        "mm" or "in": the units in which outputs give sizes.
    rules, thicknesses_mm, widths_mm, lengths_mm, wane, prices
        The mill's one product. With a `line` they only summarize its two: the sizes of both, and
        the rules, wane and prices of the side boards. `products` is valid for every mill.
    patterns
        Any of "live", "cant" and "grade".
    kerfs_mm
        Of the headrig, the resaw and the edger.
    oversize_mm, shrinkage
        What is added to a nominal size: a length per dimension, and a fraction of the section.
    turner_error_deg, offset_error_mm
        Standard deviations of the rotation, and of the sideways position in each pass.
    max_skew_mm
        The maximum shift of one end of the log against the other.
    metal_clearance_mm
        The minimum distance between a kerf and metal or stone.
    example_prices
        Whether outputs say that the prices are examples.
    chip_price_per_m3, sawdust_price_per_m3
        Per solid m³.
    min_curve_radius_m
        The minimum radius along which a cant is resawn, or None for straight saws.
    line
        The products and limits of a line with centre and side boards, or None.
    """

    name: str
    units: str
    rules: Rules
    patterns: tuple[str, ...]
    thicknesses_mm: tuple[float, ...]
    widths_mm: tuple[float, ...]
    lengths_mm: tuple[float, ...]
    kerfs_mm: Kerfs
    oversize_mm: Dimensions
    shrinkage: float
    wane: Dimensions
    turner_error_deg: float
    max_skew_mm: float
    metal_clearance_mm: float
    currency: str
    example_prices: bool
    prices: tuple[PriceRow, ...]
    offset_error_mm: float = 0.0
    chip_price_per_m3: float = 0.0
    sawdust_price_per_m3: float = 0.0
    min_curve_radius_m: float | None = None
    line: SawLine | None = None

    @classmethod
    def load(cls, name_or_path: "Mill | str | os.PathLike[str]") -> "Mill":
        """Load a mill.

        Parameters
        ----------
        name_or_path
            One of `PRESETS`, the path of a TOML file, or a mill, which is returned as it is.

        Returns
        -------
        Mill
            The validated mill.

        Raises
        ------
        CtlogError
            If the file, its rules or its price list is missing or invalid. The message names the
            key or the line.
        """
        if isinstance(name_or_path, Mill):
            return name_or_path
        return cls(**read_mill_fields(str(name_or_path)))

    @cached_property
    def products(self) -> tuple[Product, ...]:
        """The centre and side products of a line, or else the mill's one product."""
        return (self.line.centre, self.line.side) if self.line else (self._default_product,)

    @property
    def grades(self) -> tuple[str, ...]:
        """The grades of all products, highest first within each, and "below" if it has a price."""
        names = dict.fromkeys(grade for product in self.products for grade in product.grades)
        return tuple(sorted(names, key=lambda grade: grade == BELOW))

    def get_product(self, name: str) -> Product:
        """Look up a product.

        Parameters
        ----------
        name
            The `product` of a board.

        Returns
        -------
        Product
            The last of `products` if none has that name.
        """
        return next((item for item in self.products if item.name == name), self.products[-1])

    def compute_sawn_size_mm(self, dimension: int, nominal_mm: float) -> float:
        """Add the oversize and the shrinkage to a nominal size.

        Parameters
        ----------
        dimension
            0 for thickness, 1 for width, 2 for length.
        nominal_mm
            The size as sold.

        Returns
        -------
        float
            The size to saw.
        """
        return nominal_mm * (1 + self.shrinkage * (dimension < 2)) + self.oversize_mm[dimension]

    def compute_nominal_size_mm(self, dimension: int, sawn_mm: float) -> float:
        """Return the inverse of `compute_sawn_size_mm`."""
        return (sawn_mm - self.oversize_mm[dimension]) / (1 + self.shrinkage * (dimension < 2))

    def compute_displaced_value(self, sawn_mm: Any) -> Any:
        """Return the value of chips that is lost by sawing a board, for a size or arrays of sizes.

        The board's own volume is not chipped, and one kerf of chips becomes sawdust.
        """
        thickness_mm, width_mm, length_mm = sawn_mm
        kerf_loss = (self.chip_price_per_m3 - self.sawdust_price_per_m3) * self.kerfs_mm.headrig
        return (self.chip_price_per_m3 * thickness_mm + kerf_loss) * width_mm * length_mm / 1e9

    def size_name(self, sold_mm: Triple, units: str | None = None) -> str:
        """Format a nominal size, such as "50 × 150 × 4200" or "4/4 × 6 in × 12 ft".

        Parameters
        ----------
        sold_mm
            The nominal thickness, width and length.
        units
            "mm" or "in". The default is the mill's.

        Returns
        -------
        str
            The size in the notation of the trade.
        """
        if (units or self.units) == "mm":
            return "{:.4g} × {:.4g} × {:.4g}".format(*sold_mm)
        thickness_in, width_in = sold_mm[0] / INCH_MM, sold_mm[1] / INCH_MM
        quarters = round(4 * thickness_in, 3)
        thickness = f"{quarters:g}/4" if quarters.is_integer() else f"{thickness_in:.3g} in"
        return f"{thickness} × {width_in:.4g} in × {sold_mm[2] / FOOT_MM:.3g} ft"

    def to_dict(self) -> dict[str, Any]:
        """Return the mill and its rules as JSON-compatible values, as plan.json stores them."""
        values = {key: getattr(self, key) for key in _STORED_KEYS}
        values |= {key: getattr(self, key) for key in _OPTIONAL_KEYS if getattr(self, key)}
        values |= self._default_product.to_dict()
        return values | {"line": self.line.to_dict()} if self.line else values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Mill":
        """Return the mill whose `to_dict` is `values`."""
        fields = {key: values[key] for key in _STORED_KEYS}
        fields |= {key: values[key] for key in _OPTIONAL_KEYS if key in values}
        fields["patterns"] = tuple(values["patterns"])
        fields["kerfs_mm"] = Kerfs(*values["kerfs_mm"])
        fields["oversize_mm"] = Dimensions(*values["oversize_mm"])
        if "line" in values:
            fields["line"] = SawLine.from_dict(values["line"])
        return cls(**vars(Product.from_dict("", values)) | fields)

    @property
    def _default_product(self) -> Product:
        sizes_mm = self.thicknesses_mm, self.widths_mm, self.lengths_mm
        return Product("", self.rules, *sizes_mm, self.wane, self.prices)
