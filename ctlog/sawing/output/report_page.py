"""A report as one self-contained HTML page, with no scripts."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from ctlog.errors import CtlogError
from ctlog.results import PathLike
from ctlog.sawing.comparison import CONFIDENCE_LEVEL
from ctlog.sawing.output.tables import format_length
from ctlog.sawing.shift_report import (
    BASELINES,
    LogEntry,
    ShiftReport,
    group_by_mill,
    summarize_entries,
)
from ctlog.utils.atomic_write import atomic_write

_FILE_SIGNATURE = "<!doctype html>\n<!-- ctlog report -->\n"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #0050a0; }
dl { display: flex; flex-wrap: wrap; gap: 0.75rem; }
dl div { flex: 1 1 9rem; padding: 0.6rem 0.9rem; background: #f1f4f8; border-radius: 6px; }
dt, .note { color: #555; font-size: 0.875rem; }
dd { margin: 0; font-size: 1.25rem; font-weight: 600; }
.table { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid #ddd; text-align: left;
  overflow-wrap: break-word; }
.number { text-align: right; white-space: nowrap; }
.warning { padding: 0.6rem 0.9rem; border-left: 4px solid #b00020; background: #fdf2f3; }
"""


def check_report_writable(path: PathLike) -> None:
    """Raise `CtlogError` if `path` exists and is not a previous report."""
    path = Path(path)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE.encode():
                return
    if path.exists():
        raise CtlogError(
            f"{path}: expected a new file or a previous report, found something else. "
            "Choose another name, such as report.html."
        )


def save_report(report: ShiftReport, path: PathLike) -> None:
    """Write a report as one HTML page.

    Parameters
    ----------
    report
        The result of `collect_report`.
    path
        The file to write. Only a previous report is replaced.

    Raises
    ------
    CtlogError
        If `path` exists and is not a report.
    """
    check_report_writable(path)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(Path(path)) as temporary_path:
        temporary_path.write_bytes("\n".join(_iter_page(report)).encode(errors="backslashreplace"))


def format_gain(gain: dict[str, Any]) -> tuple[str, str]:
    """Return one of a summary's gains, and its interval, in percent."""
    interval = "{:+z.1%} to {:+z.1%}".format(*gain["interval"]) if gain["interval"] else "none"
    return f"{gain['gain']:+z.1%}", interval


def _iter_page(report: ShiftReport) -> Iterator[str]:
    title = escape(f"Sawing report: {report.name}")
    yield f'{_FILE_SIGNATURE}<html lang="en"><head><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield (
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    )
    yield f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>"
    if report.errors:
        total = len(report.errors) + len(report.entries)
        yield (
            f'<p class="warning">{len(report.errors)} of {total} results are not in these totals. '
            "They are listed at the end.</p>"
        )
    for entries in group_by_mill(report):
        summary = summarize_entries(entries)
        yield f"<h2>Mill: {escape(summary['mill'])}</h2>"
        yield from _iter_totals(summary)
        yield from _iter_gains(summary, entries)
        yield from _iter_grades(summary)
        yield from _iter_logs(entries)
    if report.errors:
        yield "<h2>Results with no plan</h2>"
        yield _render_table(("Result", "Error"), report.errors.items())
    yield "</body></html>\n"


def _iter_totals(summary: dict[str, Any]) -> Iterator[str]:
    currency, board_m3 = summary["currency"], sum(row["volume_m3"] for row in summary["grades"])
    totals = {
        "Logs": f"{summary['log_count']:,}",
        "Volume under bark": f"{summary['log_volume_m3']:,.2f} m³",
        "Recovery": f"{board_m3 / summary['log_volume_m3']:.0%}",
        "Boards, expected": f"{summary['expected_value']:,.2f} {currency}",
        "Chips and sawdust": f"{summary['byproduct_value']:,.2f} {currency}",
    }
    items = (f"<div><dt>{name}</dt><dd>{escape(text)}</dd></div>" for name, text in totals.items())
    yield f"<dl>{''.join(items)}</dl>"
    prices = "The prices are examples. " if summary["example_prices"] else ""
    yield f'<p class="note">{prices}Grades are estimates from CT, and are not certified.</p>'


def _iter_gains(summary: dict[str, Any], entries: Sequence[LogEntry]) -> Iterator[str]:
    if not summary["gains"]:
        return
    mill = entries[0].plan.mill
    offset_error = format_length(mill.offset_error_mm, mill.units)
    yield "<h3>Gain from CT</h3>"
    yield _render_table(
        ("Compared with", "Sawn from", "Logs", "Gain", f"{CONFIDENCE_LEVEL:.0%} interval"),
        (
            (
                BASELINES[gain["baseline"]].capitalize(),
                "True labels" if gain["uses_true_labels"] else "ctlog's own labels",
                gain["log_count"],
                *format_gain(gain),
            )
            for gain in summary["gains"]
        ),
        number_columns=range(2, 5),
    )
    if not all(gain["uses_true_labels"] for gain in summary["gains"]):
        yield (
            '<p class="warning">A gain that is judged on ctlog\'s own labels is an upper estimate: '
            "it assumes that every defect is exactly as ctlog labelled it.</p>"
        )
    yield (
        '<p class="note">All plans are simulated with the same errors of rotation '
        f"({mill.turner_error_deg:g}°) and offset ({offset_error}), and every flitch is then "
        "edged and trimmed for its defects. Values include chips and sawdust. Shape alone is the "
        "best plan for a clear log of the same shape. Horns down is the best such plan with the "
        "sweep parallel to the first cuts.</p>"
    )


def _iter_grades(summary: dict[str, Any]) -> Iterator[str]:
    grades = summary["grades"]
    rows = [
        (
            (row["product"] or "boards").capitalize(),
            row["grade"],
            f"{row['board_count']:,}",
            f"{row['volume_m3']:,.3f}",
            f"{row['value']:,.2f}",
        )
        for row in grades
    ]
    board_count, volume_m3 = (
        sum(row[key] for row in grades) for key in ("board_count", "volume_m3")
    )
    byproduct_m3 = summary["chips_m3"] + summary["sawdust_m3"]
    rows += [
        ("All boards", "", f"{board_count:,}", f"{volume_m3:,.3f}", f"{summary['value']:,.2f}"),
        ("Chips and sawdust", "", "", f"{byproduct_m3:,.3f}", f"{summary['byproduct_value']:,.2f}"),
    ]
    yield "<h3>Products and grades</h3>"
    header = "Product", "Grade", "Boards", "Volume, m³", f"Value, {summary['currency']}"
    yield _render_table(header, rows, number_columns=range(2, 5))
    yield '<p class="note">As planned, with no positioning error. Board volumes are nominal.</p>'


def _iter_logs(entries: Sequence[LogEntry]) -> Iterator[str]:
    yield "<h3>Metal and stone</h3>"
    rows = [
        (entry.name, ", ".join(f"{height_mm / 1000:.2f} m" for height_mm in heights_mm))
        for entry in entries
        if (heights_mm := entry.foreign_heights_mm)
    ]
    unchecked = [entry.name for entry in entries if entry.foreign_heights_mm is None]
    if rows:
        yield _render_table(("Log", "Distance from the butt"), rows)
    elif len(unchecked) < len(entries):
        yield "<p>None was found.</p>"
    if unchecked:
        names = escape(", ".join(unchecked))
        yield f'<p class="warning">These scans cannot show metal or stone: {names}.</p>'
    yield "<h3>Logs</h3>"
    currency = entries[0].plan.mill.currency
    yield _render_table(
        ("Log", "Volume, m³", "Boards", "Recovery", f"Expected, {currency}", "Notes"),
        (
            (
                entry.name,
                f"{entry.plan.wood_mm3 / 1e9:.3f}",
                len(entry.plan.boards),
                f"{entry.plan.recovery:.0%}",
                f"{entry.plan.expected_value:,.2f}",
                " ".join((entry.plan.reason, *entry.plan.warnings)),
            )
            for entry in entries
        ),
        number_columns=range(1, 5),
    )


def _render_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], number_columns: Sequence[int] = ()
) -> str:
    def render_row(tag: str, cells: Sequence[object]) -> str:
        attributes = [' class="number"' * (index in number_columns) for index in range(len(cells))]
        return "<tr>{}</tr>\n".format(
            "".join(
                f"<{tag}{attribute}>{escape(str(cell))}</{tag}>"
                for attribute, cell in zip(attributes, cells, strict=True)
            )
        )

    head, body = render_row("th", header), "".join(render_row("td", row) for row in rows)
    return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
