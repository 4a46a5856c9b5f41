"""The collection of a report's data from a directory of results."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ctlog import results
from ctlog.errors import CtlogError, ResultError
from ctlog.log import Log, load_log
from ctlog.sawing.board_evaluation import MillLike
from ctlog.sawing.comparison import PlanComparison, compare_plans, estimate_ratio
from ctlog.sawing.mill import Mill
from ctlog.sawing.mill_selection import select_mill
from ctlog.sawing.output.serialization import saved_plan
from ctlog.sawing.plan import Plan
from ctlog.sawing.planner import optimize
from ctlog.utils.natural_sort import natural_sort_key

BASELINES = {"shape": "shape alone", "horns_down": "horns down"}


@dataclass(frozen=True)
class LogEntry:
    """One log of a report."""

    name: str
    plan: Plan
    foreign_heights_mm: tuple[float, ...] | None  # None if the scan cannot show metal
    comparison: PlanComparison | None


@dataclass(frozen=True)
class ShiftReport:
    """The plans of a directory of results.

    Attributes
    ----------
    name
        The name of the directory.
    entries
        The logs that have a plan.
    errors
        For each other result, why it has none.
    """

    name: str
    entries: list[LogEntry] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the totals per mill, and the errors, as JSON-compatible values.

        Returns
        -------
        dict
            With the keys "mills" and "errors".
        """
        return {"mills": [*map(summarize_entries, group_by_mill(self))], "errors": self.errors}


def collect_report(
    directory: results.PathLike,
    mill: MillLike | None = None,
    truth_directory: results.PathLike | None = None,
    max_compared: int = 100,
    sample_count: int = 3,
    track_progress: Callable[[list[Path]], Iterable[Path]] = iter,
) -> ShiftReport:
    """Total the plans of a batch, and simulate what CT gains. Nothing is written.

    Parameters
    ----------
    directory
        A batch's output directory, any directory of results, or one result.
    mill
        The mill to plan for. By default each log has its saved plan, or else `select_mill`'s.
    truth_directory
        A directory of results with the true labels, under the same names. By default they are
        found for scans that `ctlog simulate` wrote.
    max_compared
        The maximum number of logs, evenly spaced, on which the gain is simulated.
    sample_count
        The number of simulations per plan.
    track_progress
        Wraps the list of result directories, as `tqdm` does.

    Returns
    -------
    ShiftReport
        A result that cannot be read or planned is listed in its `errors`.

    Raises
    ------
    CtlogError
        If `directory` or `truth_directory` contains no result, or no log can be planned.
    """
    paths = _list_results(Path(directory))
    true_paths = (
        {path.name: path for path in _list_results(Path(truth_directory))}
        if truth_directory
        else {}
    )
    loaded_mill = Mill.load(mill) if mill else None
    compared = set(np.linspace(0, len(paths) - 1, min(max_compared, len(paths))).round().tolist())
    report = ShiftReport(Path(directory).resolve().name)
    for index, path in enumerate(track_progress(paths)):
        try:
            log = load_log(path)
            plan, comparison = _load_or_create_plan(path, log, loaded_mill), None
            if index in compared:
                true_log = _load_true_log(log, true_paths.get(path.name))
                seeds = range(index * sample_count, (index + 1) * sample_count)
                comparison = compare_plans(plan, log, true_log, seeds)
        except CtlogError as error:
            report.errors[path.name] = str(error)
            continue
        heights_mm = tuple(item.height_mm for item in log.defects if item.kind == "foreign")
        is_checked = heights_mm or log.metadata.foreign_checked
        report.entries.append(
            LogEntry(path.name, plan, heights_mm if is_checked else None, comparison)
        )
    if not report.entries:
        name, message = next(iter(report.errors.items()))
        raise CtlogError(
            f"{directory}: expected a log that can be planned, found none. {name}: {message}"
        )
    return report


def group_by_mill(report: ShiftReport) -> list[list[LogEntry]]:
    """Return the entries of each mill. The values of different mills are never added."""
    groups: list[list[LogEntry]] = []
    for entry in report.entries:
        group = next((group for group in groups if group[0].plan.mill == entry.plan.mill), None)
        if group is None:
            groups.append(group := [])
        group.append(entry)
    return groups


def summarize_entries(entries: list[LogEntry]) -> dict[str, Any]:
    """Return the totals of logs that share one mill."""
    plans, mill = [entry.plan for entry in entries], entries[0].plan.mill
    grades = []
    for product in mill.products:
        for grade in product.grades:
            boards = [
                board
                for plan in plans
                for board in plan.boards
                if (board.product, board.grade) == (product.name, grade)
            ]
            if boards:
                volume_m3 = sum(math.prod(board.nominal_mm) for board in boards) / 1e9
                grades.append(
                    {"product": product.name, "grade": grade, "board_count": len(boards)}
                    | {"volume_m3": volume_m3, "value": sum(board.value for board in boards)}
                )
    gains = []
    for uses_true_labels in (True, False):
        comparisons = [
            entry.comparison
            for entry in entries
            if entry.comparison and entry.comparison.uses_true_labels == uses_true_labels
        ]
        for baseline in BASELINES:
            ratio, interval = estimate_ratio(
                [item.ct for item in comparisons], [getattr(item, baseline) for item in comparisons]
            )
            if math.isfinite(ratio):
                gains.append(
                    {
                        "baseline": baseline,
                        "uses_true_labels": uses_true_labels,
                        "log_count": len(comparisons),
                        "gain": ratio - 1,
                        "interval": interval and [bound - 1 for bound in interval],
                    }
                )
    return {
        "mill": mill.name,
        "currency": mill.currency,
        "example_prices": mill.example_prices,
        "log_count": len(plans),
        "log_volume_m3": sum(plan.wood_mm3 for plan in plans) / 1e9,
        "chips_m3": sum(plan.chips_mm3 for plan in plans) / 1e9,
        "sawdust_m3": sum(plan.sawdust_mm3 for plan in plans) / 1e9,
        **{
            key: sum(getattr(plan, key) for plan in plans)
            for key in ("value", "expected_value", "byproduct_value")
        },
        "grades": grades,
        "gains": gains,
        "logs_with_metal": [entry.name for entry in entries if entry.foreign_heights_mm],
    }


def _list_results(directory: Path) -> list[Path]:
    if results.is_result_directory(directory):
        return [directory.resolve()]
    paths = [
        path
        for path in (directory.iterdir() if directory.is_dir() else ())
        if not path.name.startswith(".") and results.is_result_directory(path)
    ]
    if not paths:
        raise ResultError(
            f"{directory}: expected a directory of results, found none in it. Give the output "
            "directory of ctlog batch."
        )
    return sorted(paths, key=lambda path: natural_sort_key(path.name))


def _load_or_create_plan(path: Path, log: Log, mill: Mill | None) -> Plan:
    try:
        plan = saved_plan(path, log)
    except ResultError:
        plan = None
    if plan and plan.use_defects and mill in (None, plan.mill):
        return plan
    return optimize(log, mill or select_mill(log, path).mill)


def _load_true_log(log: Log, path: Path | None) -> Log | None:
    """Load `path`, or else the true labels that `ctlog simulate` wrote for the scan of `log`."""
    if path is None:
        source = log.provenance.source
        if not source:
            return None
        path = source.path.parent.parent / "truth" / source.path.stem
        if not results.is_result_directory(path):
            return None
        true_log = load_log(path)
        true_source = true_log.provenance.source
        return true_log if true_source and true_source.digest == source.digest else None
    true_log = load_log(path)
    if (true_log.labels.shape, true_log.spacing_mm) != (log.labels.shape, log.spacing_mm):
        raise ResultError(
            f"{path}: expected true labels on the result's grid {log.labels.shape}, got "
            f"{true_log.labels.shape} at {true_log.spacing_mm} mm. Give labels of the same scan."
        )
    return true_log
