"""The parser of a mill's TOML file. The presets document each key.

The TOML keys are a stored format, and are independent of the field names of `Mill`.
"""

from pathlib import Path
from typing import Any

from ctlog.errors import CtlogError
from ctlog.grading.cutting_yield import FOOT_MM, INCH_MM
from ctlog.grading.rules import BELOW, STANDARD_RULES, CuttingRules, Rules, load_rules
from ctlog.sawing.price_list import M3_PER_UNIT, PriceContext, read_price_list
from ctlog.sawing.product import (
    Dimensions,
    FixedPattern,
    Kerfs,
    PriceRow,
    Product,
    SawLine,
    is_in_range,
)
from ctlog.utils.toml_config import ConfigSection, read_toml

FORMAT_VERSION = 1
PRESETS = ("hardwood", "softwood", "softwood-line")
"""The names of the mills that ship with ctlog."""
PATTERNS = ("live", "cant", "grade")

_DIMENSIONS = Dimensions._fields
_SIZE_KEYS = {  # key: (minimum in mm, maximum in mm, maximum count)
    "thicknesses": (6.35, 406.4, 12),
    "widths": (25, 762, 24),
    "lengths": (304.8, 9144, 30),
}
_PRODUCT_KEYS = ("rules", *_SIZE_KEYS, "wane", "prices")
_MILL_KEYS = (
    *("format_version", "name", "units", "patterns", "turner_error_deg", "offset_error"),
    *("max_skew", "metal_clearance", "currency", "price_per", "example_prices", "kerfs"),
    *("oversize", "byproducts", "curve", "centre", "side", "line", *_PRODUCT_KEYS),
)
_LINE_KEYS = (
    *("centre_boards", "max_side_boards", "max_headrig_saws", "max_resaw_saws", "max_offset"),
    *("min_centre_diagonal", "patterns"),
)
_FIXED_PATTERN_KEYS = ("top_diameter", "width", "centre", "headrig_side", "resaw_side")
_MAX_SIDE_COMBINATIONS = 128  # of thicknesses on one side; the search tries each


def read_mill_fields(name: str) -> dict[str, Any]:
    """Return the arguments of `Mill` for a preset's name or the path of a TOML file."""
    values = read_toml(name, "a mill", "ctlog.sawing", PRESETS)
    return _MillParser(ConfigSection(values, _MILL_KEYS, name), name).parse_fields()


class _MillParser:
    def __init__(self, root: ConfigSection, source: str) -> None:
        if "format_version" in root.values:
            root.check_version(FORMAT_VERSION)
        self._root, self._source, self._directory = root, source, Path(source).parent
        self._units = root.get_text("units", ("mm", "in"))
        self._scales_mm = (1.0, 1.0, 1.0) if self._units == "mm" else (INCH_MM, INCH_MM, FOOT_MM)

    def parse_fields(self) -> dict[str, Any]:
        root = self._root
        line = self._parse_line() if root.values.keys() & {"centre", "side", "line"} else None
        product_fields = dict(vars(line.side if line else self._parse_product("", root)))
        if line:
            for key in ("thicknesses_mm", "widths_mm", "lengths_mm"):
                product_fields[key] = tuple(sorted({*product_fields[key], *vars(line.centre)[key]}))
        kerfs = root.get_section("kerfs", Kerfs._fields)
        headrig_mm = self._get_size_mm(kerfs, "headrig", 0.508, 12.7)
        oversize = root.get_section("oversize", (*_DIMENSIONS, "shrinkage"), optional=True)
        byproducts = root.get_section("byproducts", ("chips", "sawdust"), optional=True)
        patterns = self._parse_patterns(line)
        return product_fields | {
            "name": root.get_text("name", default=Path(self._source).stem),
            "units": self._units,
            "patterns": patterns,
            "kerfs_mm": Kerfs(
                *(self._get_size_mm(kerfs, key, 0.508, 12.7, headrig_mm) for key in Kerfs._fields)
            ),
            "oversize_mm": Dimensions(
                self._get_size_mm(oversize, "thickness", 0, 25.4, 0),
                self._get_size_mm(oversize, "width", 0, 25.4, 0),
                self._get_size_mm(oversize, "length", 0, 304.8, 0),
            ),
            "shrinkage": oversize.get_number("shrinkage", 0, 0.2, 0),
            "turner_error_deg": root.get_number("turner_error_deg", 0, 45, 5),
            "offset_error_mm": self._get_size_mm(root, "offset_error", 0, 25.4, 0),
            "max_skew_mm": self._get_size_mm(root, "max_skew", 0, 254, 0),
            "metal_clearance_mm": self._get_size_mm(root, "metal_clearance", 2.54, 254, 15),
            "currency": root.get_text("currency"),
            "example_prices": root.get_bool("example_prices", False),
            "chip_price_per_m3": byproducts.get_number("chips", 0, 1e9, 0),
            "sawdust_price_per_m3": byproducts.get_number("sawdust", 0, 1e9, 0),
            "min_curve_radius_m": self._parse_curve(patterns),
            "line": line,
        }

    def _get_size_mm(
        self, section: ConfigSection, key: str, low_mm: float, high_mm: float, *default_mm: float
    ) -> float:
        scale_mm = self._scales_mm[0]
        return scale_mm * section.get_number(
            key, *(size_mm / scale_mm for size_mm in (low_mm, high_mm, *default_mm))
        )

    def _parse_patterns(self, line: SawLine | None) -> tuple[str, ...]:
        allowed = ("cant",) if line else PATTERNS
        raw_value = self._root.values.get("patterns", list(allowed))
        items = raw_value if isinstance(raw_value, list) else [raw_value]
        names = {str(item).lower() for item in items}
        if not names or not names <= set(allowed):
            self._root.raise_invalid_key("patterns", f"a list of any of {', '.join(allowed)}")
        return tuple(name for name in allowed if name in names)

    def _parse_curve(self, patterns: tuple[str, ...]) -> float | None:
        if "curve" not in self._root.values:
            return None
        if "cant" not in patterns:
            self._root.raise_invalid_key("patterns", '"cant" among them, since [curve] saws cants')
        return self._root.get_section("curve", ["min_radius_m"]).get_number("min_radius_m", 10, 1e4)

    def _parse_product(self, name: str, section: ConfigSection) -> Product:
        def find_section(key: str) -> ConfigSection:
            """Return the product's own section, or the top level if only that has `key`."""
            is_inherited = key not in section.values and key in self._root.values
            return self._root if is_inherited else section

        thicknesses_mm, widths_mm, lengths_mm = sizes_mm = [
            tuple(
                scale_mm * size
                for size in sorted(
                    set(find_section(key).get_numbers(key, low / scale_mm, high / scale_mm, count))
                )
            )
            for (key, (low, high, count)), scale_mm in zip(
                _SIZE_KEYS.items(), self._scales_mm, strict=True
            )
        ]
        rules = self._parse_rules(find_section("rules"))
        wane = find_section("wane").get_section("wane", _DIMENSIONS)
        grades = rules.grades if isinstance(rules, CuttingRules) else (*rules.grades, BELOW)
        unit = self._root.get_text("price_per", M3_PER_UNIT)
        currency = self._root.get_text("currency")
        context = PriceContext(name, grades, sizes_mm, self._scales_mm, unit, currency)
        return Product(
            name,
            rules,
            thicknesses_mm,
            widths_mm,
            lengths_mm,
            Dimensions(
                *(wane.get_number(key, 0, 0.5 if key == "width" else 1) for key in _DIMENSIONS)
            ),
            self._parse_prices(find_section("prices"), context),
        )

    def _parse_rules(self, section: ConfigSection) -> Rules:
        name = section.get_text("rules")
        try:
            return load_rules(name if name.lower() in STANDARD_RULES else self._directory / name)
        except CtlogError as error:
            raise CtlogError(f"{self._source}: rules: {error}") from None

    def _parse_prices(self, section: ConfigSection, context: PriceContext) -> tuple[PriceRow, ...]:
        if isinstance(file_name := section.values.get("prices"), str):
            rows = read_price_list(self._directory / file_name, context)
        else:
            tables = section.get_sections("prices", (*_DIMENSIONS, *context.grades), 500)
            rows = [self._parse_price_table(table, context) for table in tables]
        if not any(price for row in rows for price in row.per_m3.values()):
            expected = f"a price for one of {', '.join(context.grades)}"
            section.raise_invalid_key("prices", expected, "none")
        return tuple(rows)

    def _parse_price_table(self, table: ConfigSection, context: PriceContext) -> PriceRow:
        ranges_mm = []
        for key, sizes_mm, scale_mm in zip(
            _DIMENSIONS, context.sizes_mm, self._scales_mm, strict=True
        ):
            ranges_mm.append(tuple(bound * scale_mm for bound in table.get_range(key, 100_000)))
            if not any(is_in_range(ranges_mm[-1], size_mm) for size_mm in sizes_mm):
                table.raise_invalid_key(
                    key, "[lowest, highest] with one of the mill's sizes between them"
                )
        per_m3 = {
            grade: table.get_number(grade, 0, 1e9) / M3_PER_UNIT[context.unit]
            for grade in context.grades
            if grade in table.values
        }
        return PriceRow(tuple(ranges_mm), per_m3)

    def _parse_line(self) -> SawLine:
        centre, side = (
            self._parse_product(name, self._root.get_section(name, _PRODUCT_KEYS))
            for name in ("centre", "side")
        )
        section = self._root.get_section("line", _LINE_KEYS, optional=True)
        counts = section.get_numbers("centre_boards", 1, 8, 2, (2, 4))
        if counts[0] > counts[-1] or any(count % 1 for count in counts):
            section.raise_invalid_key("centre_boards", "[lowest, highest] as integers")
        max_side_boards = _get_integer(section, "max_side_boards", 0, 4, 2)
        if len(side.thicknesses_mm) ** max_side_boards > _MAX_SIDE_COMBINATIONS:
            section.raise_invalid_key(
                "max_side_boards",
                f"at most {_MAX_SIDE_COMBINATIONS} combinations of side thicknesses",
                f"{len(side.thicknesses_mm) ** max_side_boards}",
            )
        max_headrig_saws = _get_integer(section, "max_headrig_saws", 2, 30, 30)
        max_resaw_saws = _get_integer(section, "max_resaw_saws", int(counts[0]) + 1, 30, 30)
        fixed_patterns = []
        if "patterns" in section.values:
            for table in section.get_sections("patterns", _FIXED_PATTERN_KEYS, 200):
                pattern = self._parse_fixed_pattern(table, centre, side)
                if 2 + 2 * len(pattern.headrig_side_mm) > max_headrig_saws:
                    table.raise_invalid_key("headrig_side", f"at most {max_headrig_saws} saws")
                if len(pattern.centre_mm) + 1 + 2 * len(pattern.resaw_side_mm) > max_resaw_saws:
                    table.raise_invalid_key("resaw_side", f"at most {max_resaw_saws} saws")
                fixed_patterns.append(pattern)
        return SawLine(
            centre,
            side,
            (int(counts[0]), int(counts[-1])),
            max_side_boards,
            max_headrig_saws,
            max_resaw_saws,
            self._get_size_mm(section, "max_offset", 0, 101.6, 20),
            section.get_number("min_centre_diagonal", 0, 1, 0),
            tuple(fixed_patterns),
        )

    def _parse_fixed_pattern(
        self, table: ConfigSection, centre: Product, side: Product
    ) -> FixedPattern:
        scale_mm = self._scales_mm[0]

        def get_sizes_mm(key: str, allowed_mm: tuple[float, ...], count: int) -> tuple[float, ...]:
            if key.endswith("_side") and table.values.get(key, []) == []:
                return ()
            sizes_mm = tuple(scale_mm * size for size in table.get_numbers(key, 0, 1000, count))
            if not set(sizes_mm) <= set(allowed_mm):
                names = ", ".join(f"{size_mm / scale_mm:g}" for size_mm in allowed_mm)
                table.raise_invalid_key(key, f"sizes of its product ({names})")
            return sizes_mm

        diameters = table.get_numbers("top_diameter", 0, 2000, 2)
        if len(diameters) != 2 or diameters[0] > diameters[1]:
            table.raise_invalid_key("top_diameter", "[lowest, highest]")
        return FixedPattern(
            tuple(scale_mm * diameter for diameter in diameters),
            get_sizes_mm("width", centre.widths_mm, 1)[0],
            get_sizes_mm("centre", centre.thicknesses_mm, 8),
            get_sizes_mm("headrig_side", side.thicknesses_mm, 4),
            get_sizes_mm("resaw_side", side.thicknesses_mm, 4),
        )


def _get_integer(section: ConfigSection, key: str, low: int, high: int, default: int) -> int:
    number = section.get_number(key, low, high, default)
    if number % 1:
        section.raise_invalid_key(key, f"an integer from {low} to {high}")
    return int(number)
