"""The parser of a price list that is exported from a spreadsheet as CSV.

A list has either a `grade` and a `price` column, or one price column per grade. The columns
`product`, `thickness`, `width` and `length` are optional, and restrict a row.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NoReturn

from ctlog.errors import CtlogError
from ctlog.grading.cutting_yield import FOOT_MM, INCH_MM
from ctlog.sawing.product import Dimensions, PriceRow, is_in_range
from ctlog.units import get_mm_per_unit
from ctlog.utils.csv_reader import Row, read_rows_from_header
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import read_text_file

M3_PER_UNIT = {"m3": 1.0, "MBF": 1000 * INCH_MM * FOOT_MM**2 / 1e9}
MAX_FILE_BYTES = 2**20
MAX_ROWS = 5000

_DIMENSIONS = Dimensions._fields
_PRODUCT_NAMES = {"centre": "centre", "center": "centre", "side": "side"}
_CURRENCY_SIGNS = {"€": ("EUR",), "£": ("GBP",), "$": ("USD", "CAD", "AUD", "NZD")}
_ANY_SIZE = ("", "any", "all", "*", "-")
_UNBOUNDED_MM = (0.0, 100_000.0)
_GROUP_SEPARATOR = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_FRACTION = re.compile(r"(?:(\d+)[ -])?(\d+/[1-9]\d*)")
_SIZE_RANGE = re.compile(r"(.+?)(?:\s*(?:-|–|—|−|\.\.\.?| to )\s*(.+))?")
_SIZE_WITH_UNIT = re.compile(r"(.*\d)\s*([a-z]*|\"|')\.?")


@dataclass(frozen=True)
class PriceContext:
    """What the mill's file says about the product whose prices are parsed."""

    product_name: str
    grades: Sequence[str]
    sizes_mm: Sequence[Sequence[float]]  # thicknesses, widths and lengths
    scales_mm: Sequence[float]  # of the mill's unit for each dimension
    unit: str  # a key of `M3_PER_UNIT`
    currency: str


def read_price_list(path: Path, context: PriceContext) -> list[PriceRow]:
    """Return the rows of the CSV file at `path` that apply to the product of `context`.

    Raises
    ------
    CtlogError
        If the file is missing, has no header, or has an invalid cell. The message names the line.
    """
    if not path.is_file():
        raise CtlogError(
            f"{path}: expected a price list as CSV, found no such file. Give its path from the "
            "directory of the mill's file."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CtlogError(f"{path}: expected a price list of at most 1 MB, found a larger file.")
    grades = {_normalize_name(grade): grade for grade in context.grades}

    def is_header(row: Row) -> bool:
        names = {_get_column_name(cell) for cell in row.cells}
        if {"grade", "price"} <= names:
            return True
        has_grade = any(_get_grade(cell, grades) for cell in row.cells)
        has_numbers = any(re.fullmatch(r"[\d.,]+", cell) for cell in row.cells)
        return has_grade and not has_numbers

    try:
        rows, delimiter = read_rows_from_header(read_text_file(path), is_header)
    except (csv.Error, OSError) as error:
        raise CtlogError(
            f"{path}: expected a price list as CSV, found an error: {error}."
        ) from None
    if not rows or len(rows) > MAX_ROWS:
        raise CtlogError(
            f"{path}: expected a header with the columns grade and price, or with a column per "
            f"grade ({', '.join(context.grades)}), and up to {MAX_ROWS:,} rows; found "
            f"{'more rows' if rows else 'no such header'}. Save the sheet as CSV with that header."
        )
    return _PriceListParser(path, rows, delimiter, context).parse_rows()


class _PriceListParser:
    def __init__(self, path: Path, rows: list[Row], delimiter: str, context: PriceContext) -> None:
        self._path, self._delimiter, self._context = path, delimiter, context
        self._header, *self._rows = rows
        self._grades = {_normalize_name(grade): grade for grade in context.grades}
        self._columns: dict[str, int] = {}
        self._grade_columns: dict[str, int] = {}
        for index, cell in enumerate(self._header.cells):
            grade, name = _get_grade(cell, self._grades), _get_column_name(cell)
            if grade or name in ("product", "grade", "price", *_DIMENSIONS):
                columns = self._grade_columns if grade else self._columns
                if columns.setdefault(grade or name, index) != index:
                    self._raise_error(self._header, f"one column {grade or name}", "two")
        self._is_long_format = {"grade", "price"} <= self._columns.keys()
        if not self._is_long_format and "product" not in self._columns:
            known_indices = {*self._columns.values(), *self._grade_columns.values()}
            for index, cell in enumerate(self._header.cells):
                is_numeric = any(row.get_cell(index)[:1].isdigit() for row in self._rows)
                if cell and index not in known_indices and is_numeric:
                    names = ", ".join((*_DIMENSIONS, *context.grades))
                    self._raise_error(self._header, f"one of the columns {names}", repr(cell))

    def parse_rows(self) -> list[PriceRow]:
        price_rows = []
        for row in self._rows:
            is_repeated_header = row.cells == self._header.cells
            is_note = len(row.cells) == 1 < len(self._header.cells)
            if is_repeated_header or is_note or row.cells[0].startswith("#"):
                continue
            if len(row.cells) > len(self._header.cells):
                expected = f"at most {len(self._header.cells)} cells, as in the header"
                self._raise_error(row, expected, str(len(row.cells)))
            if not self._matches_product(row):
                continue
            per_m3 = {
                grade: self._parse_price(row, column)
                for grade, column in self._get_price_columns(row).items()
                if self._is_long_format or row.get_cell(column) not in ("", "-", "–")
            }
            ranges_mm = tuple(self._parse_range_mm(row, index) for index in range(3))
            if per_m3:
                price_rows.append(PriceRow(ranges_mm, per_m3))
        # A spreadsheet may be sorted in any order, so specific rows override general rows.
        return sorted(price_rows, key=self._count_covered_sizes, reverse=True)

    def _count_covered_sizes(self, row: PriceRow) -> int:
        thicknesses, widths, lengths = (
            sum(is_in_range(range_mm, size_mm) for size_mm in sizes_mm)
            for range_mm, sizes_mm in zip(row.ranges_mm, self._context.sizes_mm, strict=True)
        )
        return int(thicknesses * widths * lengths)

    def _matches_product(self, row: Row) -> bool:
        cell = row.get_cell(self._columns.get("product"))
        if not cell or not self._context.product_name:
            return True
        if (name := _get_column_name(cell)) not in _PRODUCT_NAMES:
            self._raise_error(row, "the product centre or side", repr(cell))
        return _PRODUCT_NAMES[name] == self._context.product_name

    def _get_price_columns(self, row: Row) -> dict[str, int]:
        if not self._is_long_format:
            return self._grade_columns
        cell = row.get_cell(self._columns["grade"])
        if (grade := self._grades.get(_normalize_name(cell))) is None:
            self._raise_error(
                row, f"one of the grades {', '.join(self._context.grades)}", repr(cell)
            )
        return {grade: self._columns["price"]}

    def _parse_price(self, row: Row, column: int) -> float:
        cell, header, context = row.get_cell(column), self._header.cells[column], self._context
        text = re.sub(re.escape(context.currency), "", cell, flags=re.IGNORECASE)
        for sign, currencies in _CURRENCY_SIGNS.items():
            if sign in text + header and context.currency.upper() not in (sign, *currencies):
                self._raise_error(row, f"a price in {context.currency}", f"one in {sign}")
            text = text.replace(sign, "")
        text = _GROUP_SEPARATOR.sub("", text.strip()).removesuffix(",-").removesuffix(".-")
        if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}((?:\1\d{3})*)(?!\1)([.,]\d+)?", text):
            # In a comma-separated file the decimal sign is a point. Elsewhere it may be either.
            if not (grouped[2] or grouped[3] or self._delimiter == ","):
                expected = "a price with no thousands separator and at most two decimals"
                self._raise_error(row, expected, f"{cell!r}, which is ambiguous")
            if grouped[2] or grouped[3] or grouped[1] == ",":
                text = text.replace(grouped[1], "")
        try:
            price = parse_decimal(text)
        except ValueError:
            price = -1
        if not 0 <= price <= 1e9:
            self._raise_error(row, f"a price in {context.currency} of at least 0", repr(cell))
        header_units = (unit for unit in M3_PER_UNIT if unit.lower() in header.lower())
        return price / M3_PER_UNIT[next(header_units, context.unit)]

    def _parse_range_mm(self, row: Row, dimension: int) -> tuple[float, float]:
        name = _DIMENSIONS[dimension]
        cell = row.get_cell(self._columns.get(name))
        text = cell.lower().replace("\u2044", "/")
        if text in _ANY_SIZE:
            return _UNBOUNDED_MM
        words = re.findall(r"[a-z]+", self._header.cells[self._columns[name]].lower())
        scales_mm = [_get_scale_mm(word) for word in words[1:]]
        scale_mm = next(filter(None, reversed(scales_mm)), self._context.scales_mm[dimension])
        match = _SIZE_RANGE.fullmatch(text)
        bounds = [text] if _FRACTION.fullmatch(text) or not match else filter(None, match.groups())
        sizes_mm: list[float] = []
        try:
            for bound in reversed([*bounds]):  # in "3.0-4.2 m", the unit applies to both bounds
                size, scale_mm = _parse_size(bound, scale_mm)
                sizes_mm.insert(0, size * scale_mm)
        except ValueError:
            self._raise_error(row, f"a {name} or a range such as 19-25", repr(cell))
        range_mm = sizes_mm[0], sizes_mm[-1]
        mill_sizes_mm = self._context.sizes_mm[dimension]
        if not any(is_in_range(range_mm, size_mm) for size_mm in mill_sizes_mm):
            names = ", ".join(f"{size_mm / scale_mm:g}" for size_mm in mill_sizes_mm)
            self._raise_error(row, f"a {name} that includes one of {names}", repr(cell))
        return range_mm

    def _raise_error(self, row: Row, expected: str, actual: str) -> NoReturn:
        raise CtlogError(
            f"{self._path}: line {row.line}: expected {expected}, found {actual}. "
            "Correct that line, and run again."
        )


def _normalize_name(text: str) -> str:
    """Return `text` without case, spaces and punctuation, so that "S 10" equals "s10"."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _get_column_name(cell: str) -> str:
    """Return the first word of a header, such as "price" for "Price (EUR/m3)"."""
    return next(iter(re.findall(r"[^\W\d_]+", cell.casefold())), "")


def _get_grade(header: str, grades: dict[str, str]) -> str | None:
    """Return the grade that a header names, with or without a unit in brackets."""
    return grades.get(_normalize_name(re.split(r"[(\[]", header)[0]))


def _get_scale_mm(unit: str) -> float | None:
    if unit in ("ft", "foot", "feet", "'"):
        return FOOT_MM
    return INCH_MM if unit == '"' else get_mm_per_unit(unit)


def _parse_size(text: str, default_scale_mm: float) -> tuple[float, float]:
    """Return the number in `text` and the length of its unit, or raise `ValueError`."""
    match = _SIZE_WITH_UNIT.fullmatch(_GROUP_SEPARATOR.sub("", text.strip()))
    scale_mm = match and (_get_scale_mm(match[2]) if match[2] else default_scale_mm)
    if not match or not scale_mm:
        raise ValueError(text)
    if fraction := _FRACTION.fullmatch(match[1]):
        return int(fraction[1] or 0) + float(Fraction(fraction[2])), scale_mm
    if scale_mm == 1 and re.fullmatch(r"[1-9][.,]\d{3}", match[1]):  # a thousands separator
        return float(re.sub(r"\D", "", match[1])), scale_mm
    return parse_decimal(match[1]), scale_mm
