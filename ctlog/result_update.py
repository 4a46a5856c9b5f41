"""Bringing a result directory up to date after its labels were corrected."""

from contextlib import suppress
from pathlib import Path

from ctlog import results
from ctlog.errors import ResultError
from ctlog.log import Log, load_log
from ctlog.utils.file_access import check_writable


def update_result(directory: results.PathLike) -> Log:
    """Measure a result's current labels, and rewrite all files that are derived from them.

    A plan that was made for other labels is made again, for the same mill. The labels are not
    modified, and a file that a user has edited is first copied to ``NAME.backup-N.SUFFIX``.

    Parameters
    ----------
    directory
        A directory that `Log.save` or ``ctlog segment`` wrote.

    Returns
    -------
    Log

    Raises
    ------
    ResultError
        If the result cannot be read or written.
    """
    directory = Path(directory)
    results.load_summary(directory)
    for path in (directory, *directory.glob("*.csv")):
        check_writable(path, ResultError)
    log = load_log(directory)
    results.write_derived_files(directory, log)
    update_plan(directory, log)
    return log


def update_derived_files(directory: Path, log: Log) -> None:
    """Call `results.write_derived_files` if a derived file is missing or describes other labels."""
    is_complete = all((directory / name).is_file() for name in results.DERIVED_FILES)
    if not (is_complete and results.are_derived_files_current(directory)):
        results.write_derived_files(directory, log)


def update_plan(directory: Path, log: Log) -> None:
    """Make the result's plan again if it is out of date. An unreadable plan.json is ignored."""
    if not (directory / results.PLAN_FILE).exists():
        return
    from ctlog import sawing

    previous_plan = None
    with suppress(ResultError):
        is_complete = all((directory / name).is_file() for name in results.PLAN_FILES)
        if not (is_complete and sawing.saved_plan(directory, log)):
            previous_plan = sawing.load_plan(directory)
    if previous_plan:
        plan = sawing.optimize(log, previous_plan.mill, previous_plan.use_defects)
        sawing.save_plan(plan, log, directory)
