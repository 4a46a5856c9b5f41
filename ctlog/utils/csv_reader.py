"""Parsing of CSV files that a user typed or exported from a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

_DELIMITERS = ";\t,|"


@dataclass(frozen=True)
class Row:
    """One non-empty row of a CSV file."""

    line: int  # 1-based line number
    cells: list[str]  # stripped, without trailing empty cells

    def get_cell(self, column_index: int | None) -> str:
        """Return the cell at `column_index`, or an empty string if there is no such column."""
        if column_index is None or column_index >= len(self.cells):
            return ""
        return self.cells[column_index]


def normalize_unicode(text: str) -> str:
    """Apply NFKC, which unifies composed accents, superscript digits and space characters."""
    return unicodedata.normalize("NFKC", text)


def read_rows_from_header(text: str, is_header: Callable[[Row], bool]) -> tuple[list[Row], str]:
    """Detect the delimiter and the header row of a CSV file.

    Parameters
    ----------
    text
        The decoded file.
    is_header
        Called with each row under each candidate delimiter, until it returns True.

    Returns
    -------
    rows : list of Row
        The header and all non-empty rows after it. Empty if no header was found.
    delimiter : str

    Raises
    ------
    csv.Error
        If `text` is not valid CSV.
    """
    text = normalize_unicode(text)
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [Row(reader.line_num, _strip_cells(cells)) for cells in reader]
        rows = [row for row in rows if row.cells]
        for index, row in enumerate(rows):
            if is_header(row):
                return rows[index:], delimiter
    return [], ""


def _strip_cells(cells: list[str]) -> list[str]:
    cells = [cell.replace("\0", "").strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
