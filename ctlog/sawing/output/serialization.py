"""Plan files. plan.json stores a plan with its mill; the CSV and PNG files are derived from it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ctlog import __version__, results
from ctlog.errors import CtlogError, ResultError
from ctlog.grading import Cutting
from ctlog.log import Log
from ctlog.results import PathLike
from ctlog.results.plan_files import FORMAT
from ctlog.sawing.mill import Mill
from ctlog.sawing.output import tables
from ctlog.sawing.plan import SHAPE_ONLY_WARNING, Board, Curve, Cut, Plan

FORMAT_VERSION = 2

# The keys of plan.json. Each is also the name of a public field, and neither may be renamed.
_STORED_KEYS: dict[type, tuple[str, ...]] = {
    Plan: (
        *("rotation_deg", "pattern", "boards", "cuts", "axis_mm", "opening_normal", "skew_mm"),
        *("wood_mm3", "sawdust_mm3", "curve", "reason", "warnings", "use_defects", "mill"),
    ),
    Board: (
        *("thickness_mm", "width_mm", "length_mm", "nominal_mm", "corners_mm", "start_mm"),
        *("edge_mm", "grade", "value", "reason", "cuttings", "product"),
    ),
    Cut: (
        *("saw", "face_deg", "turn_deg", "offset_mm", "set_mm", "kerf_mm", "boards", "corners_mm"),
        *("product", "bow_mm"),
    ),
    Curve: ("rotation_deg", "value", "expected_value"),
    Cutting: ("side", "along_mm", "across_mm"),
}
_ARRAY_KEYS = ("corners_mm", "axis_mm", "opening_normal")
_TOTAL_KEYS = ("value", "expected_value", "byproduct_value", "total_value", "recovery")


def plan_to_dict(plan: Plan) -> dict[str, Any]:
    """Return the contents of plan.json, without its hashes."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "ctlog_version": __version__}
    totals = {key: getattr(plan, key) for key in _TOTAL_KEYS}
    document = header | totals | {"machine_settings": asdict(plan.machine_settings)} | _encode(plan)
    return dict(json.loads(json.dumps(document, default=_encode)))


def save_plan(plan: Plan, log: Log, folder: PathLike) -> None:
    """Write plan.json, boards.csv, cuts.csv and plan.png.

    Parameters
    ----------
    plan
        The plan to write.
    log
        The log that it was made for.
    folder
        Output directory. It may be the log's result directory.

    Raises
    ------
    ResultError
        If one of the four files exists and is not part of a previous plan.
    """
    from ctlog.sawing.output.drawing import draw_plan

    results.write_plan_files(
        folder,
        log,
        plan_to_dict(plan),
        board_table=(tables.BOARD_COLUMNS, tables.iter_board_rows(plan)),
        cut_table=(tables.CUT_COLUMNS, tables.iter_cut_rows(plan)),
        drawing=draw_plan(plan, log),
    )


def load_plan(path: PathLike) -> Plan:
    """Read a saved plan.

    Parameters
    ----------
    path
        A plan.json, or the directory that contains it.

    Returns
    -------
    Plan
        The plan, with the mill that it was made for.

    Raises
    ------
    ResultError
        If the file is missing, corrupt or edited, or has an unknown format version.
    """
    return _decode_plan(results.read_plan_document(path), path)


def saved_plan(folder: PathLike, log: Log) -> Plan | None:
    """Read the plan in a directory, if it was made for the current labels of `log`.

    Parameters
    ----------
    folder
        The directory that `save_plan` wrote to.
    log
        The log whose labels the plan must match.

    Returns
    -------
    Plan or None
        None if there is no plan, or if it was made for other labels.

    Raises
    ------
    ResultError
        If plan.json exists and cannot be read.
    """
    path = Path(folder, results.PLAN_FILE)
    if not path.exists():
        return None
    document = results.read_plan_document(path)
    return _decode_plan(document, path) if results.is_plan_current(document, log) else None


def _decode_plan(document: dict[str, Any], path: PathLike) -> Plan:
    try:
        if document["format_version"] == 1:
            document = _migrate_version_1(document)
        elif document["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has version {document['format_version']!r}")
        return _decode(
            Plan,
            document,
            mill=Mill.from_dict(document["mill"]),
            boards=tuple(map(_decode_board, document["boards"])),
            cuts=tuple(_decode(Cut, cut) for cut in document["cuts"]),
            curve=_decode(Curve, document["curve"]),
        )
    except (ValueError, TypeError, KeyError, CtlogError) as error:
        cause = f"it has no key {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise ResultError(
            f"{path}: expected a plan of format version 1 to {FORMAT_VERSION}, found an unreadable "
            f"one ({cause}). Run ctlog saw again."
        ) from error


def _migrate_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Add the keys of version 2. Version 1 has straight cuts, one product and no by-products."""
    return document | {
        "sawdust_mm3": 0.0,
        "use_defects": SHAPE_ONLY_WARNING not in document["warnings"],
        "boards": [board | {"product": ""} for board in document["boards"]],
        "cuts": [cut | {"product": "", "bow_mm": 0.0} for cut in document["cuts"]],
    }


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Mill):
        return value.to_dict()
    return {key: getattr(value, key) for key in _STORED_KEYS[type(value)]}


def _decode_board(values: dict[str, Any]) -> Board:
    cuttings = tuple(_decode(Cutting, cutting) for cutting in values["cuttings"])
    return _decode(Board, values, cuttings=cuttings)


def _decode[T](value_type: type[T], values: dict[str, Any], **fields: Any) -> T:
    """Build `value_type` from its stored keys. `fields` are those that are already decoded."""
    for key in set(_STORED_KEYS[value_type]) - fields.keys():
        convert = np.array if key in _ARRAY_KEYS else tuple
        fields[key] = convert(values[key]) if isinstance(values[key], list) else values[key]
    return value_type(**fields)
