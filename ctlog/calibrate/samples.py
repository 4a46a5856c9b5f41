"""Parsing of weighed samples from a CSV file, as typed or exported from a spreadsheet."""

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ctlog.calibrate.profile import Reference
from ctlog.errors import CalibrationError
from ctlog.utils.csv_reader import Row, read_rows_from_header
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import read_text_file

_MAX_FILE_BYTES = 2**22
# The first pattern that matches a heading determines the column's role. None ignores the column.
_PATTERN_BY_ROLE = {
    None: r"\b(std|sd|stdev|stddev|deviation|error|min|max)\b",
    "density": r"\b(density|rho)",
    "mass": r"\b(mass|weight)\b",
    "volume": r"\bvolume\b",
    "value": r"\b(gr[ae]y|value\b|hu\b|hounsfield|ct ?number|intensity|mean\b)",
    "name": r"\b(name|sample|specimen|id|label|material)\b",
}
# Conversion factors to kg/m³, kg and m³. The patterns omit exponents, whose notation varies.
_UNIT_SCALES_BY_ROLE = {
    "value": {"": 1.0},
    "density": {r"g ?(/|per)? ?(cm|cc|ml)|kg ?/ ?(dm|l\b)|\bt ?/ ?m": 1000.0, r"^(?!.*lb)": 1.0},
    "mass": {r"\bkg\b": 1.0, r"\bg(rams?)?\b": 1e-3},
    "volume": {r"\bmm": 1e-9, r"\b(cm|cc|ml)": 1e-6, r"\b(dm|l\b)": 1e-3, r"\bm(\b|3)": 1.0},
}
_SUMMARY_LABEL_PATTERN = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_NUMBER_PATTERN = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<separator>[.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?"
)


def read_samples(path: str | os.PathLike[str]) -> list[Reference]:
    """Read one reference per row of a CSV file.

    Parameters
    ----------
    path
        A table with a grey value column, and either a density column or mass and volume columns.
        The delimiter, decimal separator and units are detected.

    Returns
    -------
    list of Reference
        The samples, in file order, with densities in kg/m³.

    Raises
    ------
    CalibrationError
        If the file is unreadable, or a heading or cell is missing, invalid or ambiguous.
    """
    path = Path(path)
    try:
        if (size_bytes := path.stat().st_size) > _MAX_FILE_BYTES:
            raise CalibrationError(
                f"expected a table of at most {_MAX_FILE_BYTES:,} bytes, found {size_bytes:,}."
            )
        return _parse_references(read_text_file(path))
    except (OSError, csv.Error) as error:
        raise CalibrationError(f"{path}: expected a CSV file, got: {error}.") from error
    except CalibrationError as error:
        raise CalibrationError(f"{path}: {error}") from None


def _parse_references(text: str) -> list[Reference]:
    header, rows, delimiter = _split_table(text)
    columns = _map_column_roles(header)
    roles = ("value", "density") if "density" in columns else ("value", "mass", "volume")
    scales = {role: _parse_unit_scale(role, header.cells[columns[role]]) for role in roles}
    rows = [
        row
        for row in rows
        if _is_data_row(row, header) and any(row.get_cell(columns[role]) for role in roles)
    ]
    cells = [row.get_cell(columns[role]) for row in rows for role in roles]
    decimal_separator = _detect_decimal_separator(cells, delimiter)
    references: list[Reference] = []
    for row in rows:
        if len(row.cells) > len(header.cells):
            raise CalibrationError(
                f"line {row.line}: expected {len(header.cells)} cells, found {len(row.cells)}. "
                "With decimal commas, separate the columns with semicolons."
            )
        numbers = {
            role: _parse_cell(row, columns[role], role, decimal_separator) * scales[role]
            for role in roles
        }
        if "density" not in numbers:
            if numbers["volume"] <= 0:
                raise CalibrationError(f"line {row.line}: expected a volume above zero.")
            numbers["density"] = numbers["mass"] / numbers["volume"]
        name = row.get_cell(columns.get("name")) or f"sample {len(references) + 1}"
        references.append(Reference(name, numbers["value"], round(numbers["density"], 6)))
    return references


def _split_table(text: str) -> tuple[Row, list[Row], str]:
    """Return the header, the rows after it, and the delimiter."""
    rows, delimiter = read_rows_from_header(text, _is_header)
    if not rows:
        raise CalibrationError(
            "expected a header row with a grey column, and a density column or mass and volume "
            "columns, found none. Save the table as CSV UTF-8, with a header such as "
            "name,grey,density_kg_m3."
        )
    # A title can also match the header patterns, but is not directly followed by numbers.
    indices = [index for index, row in enumerate(rows) if _is_header(row)]
    header_index = next(
        (index for index in indices if any(map(_has_numbers, rows[index + 1 : index + 2]))),
        indices[-1],
    )
    return rows[header_index], rows[header_index + 1 :], delimiter


def _has_numbers(row: Row) -> bool:
    return any(re.fullmatch(r"[-\d.,]+", cell) for cell in row.cells)


def _is_header(row: Row) -> bool:
    roles = set(map(_detect_role, row.cells))
    return {"value", "density"} <= roles or {"value", "mass", "volume"} <= roles


def _is_data_row(row: Row, header: Row) -> bool:
    """Return False for a repeated header, a comment, a summary row or a one-cell note."""
    return (
        row.cells != header.cells
        and not row.cells[0].startswith("# ")
        and not any(map(_SUMMARY_LABEL_PATTERN.fullmatch, row.cells))
        and (len(row.cells) > 1 or bool(re.fullmatch(r"[-\d.,;\s]+", row.cells[0])))
    )


def _normalize_heading(heading: str) -> str:
    return re.sub(r"([a-z])([A-Z][a-z])", r"\1 \2", heading).lower().replace("_", " ")


def _detect_role(heading: str) -> str | None:
    text = _normalize_heading(heading)
    return next(
        (role for role, pattern in _PATTERN_BY_ROLE.items() if re.search(pattern, text)), None
    )


def _map_column_roles(header: Row) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, role in enumerate(map(_detect_role, header.cells)):
        if role and columns.setdefault(role, index) != index and role != "name":
            raise CalibrationError(
                f"line {header.line}: expected one {role} column, found "
                f"{header.cells[columns[role]]!r} and {header.cells[index]!r}. Remove one of them."
            )
    return columns


def _parse_unit_scale(role: str, heading: str) -> float:
    for pattern, scale in _UNIT_SCALES_BY_ROLE[role].items():
        if re.search(pattern, _normalize_heading(heading)):
            return scale
    raise CalibrationError(
        f"expected a metric unit in the heading {heading!r}, found none. "
        "Add the unit, as in density_kg_m3, mass_g or volume_cm3."
    )


def _normalize_number(text: str) -> str:
    """Remove spaces and apostrophes, which are always thousands separators."""
    return re.sub(r"[\s'\u2019]", "", text).replace("−", "-")


def _detect_decimal_separator(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the separator of the unambiguous cells, or None if they use neither or both."""
    separators = set()
    for text in map(_normalize_number, cells):
        marks = re.findall(r"[.,]", text)
        if marks and marks.count(marks[-1]) == 1 and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
            separators.add(marks[-1])
    if not separators and delimiter == ",":
        return "."
    return separators.pop() if len(separators) == 1 else None


def _parse_cell(row: Row, column_index: int, role: str, decimal_separator: str | None) -> float:
    cell = row.get_cell(column_index)
    text = _normalize_number(cell)
    if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
        if decimal_separator is None:
            raise CalibrationError(
                f"line {row.line}: the {role} {cell} may have a thousands separator or three "
                "decimals. Write it without a separator, or with a fourth decimal."
            )
        if text[-4] != decimal_separator:
            text = text[:-4] + text[-3:]
    elif match := _GROUPED_NUMBER_PATTERN.fullmatch(text):
        text = text.replace(match["separator"], "")
    try:
        return parse_decimal(text)
    except ValueError:
        raise CalibrationError(
            f"line {row.line}: expected a number for the {role}, found {cell!r}. "
            "Fix the cell, or delete the row."
        ) from None
