"""CSV output for spreadsheets."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

type Rows = Iterable[Iterable[object]]


def encode_table(header: Sequence[str], rows: Rows) -> bytes:
    """Serialize a table as CSV in UTF-8 with a byte order mark. None becomes an empty cell.

    Without the byte order mark, Excel would decode the file in the system's code page. Text cells
    are quoted, because a spreadsheet whose delimiter is the semicolon would split them.
    """
    buffer = io.StringIO(newline="")
    csv.writer(buffer).writerow(header)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return buffer.getvalue().encode("utf-8-sig", errors="backslashreplace")


def write_table(path: Path, header: Sequence[str], rows: Rows) -> None:
    """Write the result of `encode_table` to `path`."""
    path.write_bytes(encode_table(header, rows))


def escape_csv_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
