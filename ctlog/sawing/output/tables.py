"""Text and CSV representations of a plan."""

from collections.abc import Iterator
from fractions import Fraction

from ctlog.grading.cutting_yield import INCH_MM
from ctlog.sawing.plan import Cut, Plan
from ctlog.utils.csv_writer import escape_csv_formula

BOARD_COLUMNS = (
    *("board", "cut", "size", "grade", "value", "currency", "thickness_mm", "width_mm"),
    *("length_mm", "edge_mm", "start_mm", "reason", "product"),
)
CUT_COLUMNS = (
    *("cut", "saw", "turn_deg", "face_deg", "offset_mm", "set_mm", "kerf_mm", "boards"),
    *("instruction", "bow_mm"),
)


def format_length(length_mm: float, units: str) -> str:
    """Format a length to 0.1 mm, or to 1/32 in."""
    if units == "mm":
        return f"{length_mm:z.1f} mm"
    inches, remainder = divmod(Fraction(round(abs(length_mm) / INCH_MM * 32), 32), 1)
    if not (inches or remainder):
        return "0 in"
    digits = " ".join(str(part) for part in (inches, remainder) if part)
    return f"{'-' if length_mm < 0 else ''}{digits} in"


def cut_list(plan: Plan, units: str | None = None) -> list[str]:
    """Describe each cut of a plan for the sawyer.

    Parameters
    ----------
    plan
        The plan to describe.
    units
        "mm" or "in". The default is the mill's.

    Returns
    -------
    list of str
        One line per cut.
    """
    units = units or plan.mill.units
    return [_format_cut(cut, index == 0, units) for index, cut in enumerate(plan.cuts)]


def _format_cut(cut: Cut, is_first: bool, units: str) -> str:
    if cut.set_mm is not None:
        line = f"Set {format_length(cut.set_mm, units)}"
    else:
        line = "" if is_first else f"Turn {cut.turn_deg:.0f}°. "
        if cut.saw == "resaw":
            bow = f", with a bow of {format_length(cut.bow_mm, units)}" if cut.bow_mm else ""
            line += f"At the resaw{bow}. "
        offset = format_length(cut.offset_mm, units)
        line += f"Open the {cut.face_deg:g}° face, {offset} from the axis"
    if cut.boards:
        noun = f"{cut.product} {'boards' if len(cut.boards) > 1 else 'board'}".strip()
        return f"{line}: {noun} {', '.join(map(str, cut.boards))}"
    return line if cut.set_mm is None else f"{line}: no board expected"


def format_machine_settings(plan: Plan, units: str | None = None) -> list[str]:
    """Describe the `machine_settings` of a plan.

    Parameters
    ----------
    plan
        The plan to describe.
    units
        "mm" or "in". The default is the mill's.

    Returns
    -------
    list of str
        One line for the log turner and one per pass. Empty if the plan has no cuts.
    """
    units, settings = units or plan.mill.units, plan.machine_settings
    if not settings.stages:
        return []
    lines = [f"Turner: {settings.turn_deg:g}° anticlockwise, seen from the small end."]
    for stage in settings.stages:
        offset, skew, bow = (
            format_length(length_mm, units)
            for length_mm in (stage.offset_mm, stage.skew_mm, stage.bow_mm)
        )
        curve = f"bow {bow} (radius {stage.radius_m:.0f} m)" if stage.radius_m else "straight"
        lines.append(
            f"{stage.saw.capitalize()}, towards {stage.face_deg:g}°: offset {offset}, "
            f"skew {skew}, {curve}."
        )
    return lines


def format_plan_summary(plan: Plan) -> str:
    """Return one sentence with the expected value, the pattern and the recovery."""
    mill = plan.mill
    if not plan.boards:
        return f"No boards. {plan.reason}"
    prices = " at example prices" if mill.example_prices else ""
    pattern = "curve" if any(cut.bow_mm for cut in plan.cuts) else plan.pattern
    return (
        f"Expect {plan.expected_value:,.2f} {mill.currency}{prices} from {len(plan.boards)} "
        f"{'boards' if len(plan.boards) > 1 else 'board'}: {pattern} sawing, opening at "
        f"{plan.rotation_deg:g}°, {plan.recovery:.0%} recovery."
    )


def format_value_details(plan: Plan) -> str:
    """Return the value without positioning errors, and that of the by-products."""
    currency = plan.mill.currency
    text = f"With no positioning error, the boards are worth {plan.value:,.2f} {currency}."
    if plan.byproduct_value:
        text += f" Chips and sawdust add {plan.byproduct_value:,.2f} {currency}."
    return text if plan.boards else ""


def iter_board_rows(plan: Plan) -> Iterator[list[object]]:
    """Yield the rows of boards.csv."""
    cut_numbers = {board: number for number, cut in enumerate(plan.cuts, 1) for board in cut.boards}
    for number, board in enumerate(plan.boards, start=1):
        yield [
            number,
            cut_numbers[number],
            plan.mill.size_name(board.nominal_mm),
            escape_csv_formula(board.grade),
            round(board.value, 2),
            escape_csv_formula(plan.mill.currency),
            *(round(size_mm, 1) for size_mm in (*board.sawn_mm, board.edge_mm, board.start_mm)),
            board.reason,
            board.product,
        ]


def iter_cut_rows(plan: Plan) -> Iterator[list[object]]:
    """Yield the rows of cuts.csv."""
    for number, (cut, line) in enumerate(zip(plan.cuts, cut_list(plan), strict=True), start=1):
        values = cut.turn_deg, cut.face_deg, cut.offset_mm, cut.set_mm, cut.kerf_mm
        rounded = (None if value is None else round(value, 2) for value in values)
        yield [number, cut.saw, *rounded, " ".join(map(str, cut.boards)), line, cut.bow_mm]
