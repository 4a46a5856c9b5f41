"""Export of the viewer as one HTML file that embeds the server's responses."""

import base64
import json
import logging
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from ctlog.compute.thread_pool import parallel_map
from ctlog.errors import CtlogError, ResultError
from ctlog.utils.atomic_write import atomic_write
from ctlog.utils.file_access import check_writable
from ctlog.viewer.api.handlers import create_log_handlers
from ctlog.viewer.api.log_repository import LogRepository
from ctlog.viewer.http.html import GENERATOR_TAG, render_exported_page

MAX_EXPORT_BYTES = 10_000_000

_UNIFORM_SECTION_COUNT = 40
_MAX_DEFECT_COUNT = 60  # with their own images: foreign bodies first, then the largest defects
_ANGLE_STEP_DEG = 15
_SAW_FACE_COUNT = 21
_IMAGE_METHODS = ("get_section", "get_longitudinal_section", "get_saw_face")
_REDUCTION_FACTOR = 0.85  # the fraction of images kept by each attempt to fit the size limit
_MIN_UNIFORM_FRACTION = 0.33  # evenly spaced images are reduced to this before any of a defect

type _Entry = tuple[list[float], Any]  # the numeric arguments of a call, and its response
type _Responses = dict[str, list[_Entry]]  # by method name


def check_export_path(path: Path) -> None:
    """Raise `CtlogError` unless `path` is a new HTML file or a previous export."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise CtlogError(f"{path}: expected a name that ends in .html. Pass one to --export.")
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            prefix = file.read(500)
        if prefix and GENERATOR_TAG.encode() not in prefix:
            raise CtlogError(
                f"{path}: expected a new file or a previous export, found another page. "
                "Choose another name, or delete that file."
            )


def export_page(repository: LogRepository, path: Path) -> None:
    """Write the page of the repository's log, with fewer images if it exceeds the size limit.

    Raises
    ------
    CtlogError
        If `path` is another file, or the log does not fit in `MAX_EXPORT_BYTES`.
    """
    check_export_path(path)
    responses, defect_images = _record_responses(repository)
    uniform_fraction = defect_fraction = 1.0
    while True:
        images = {
            method: defect_images[method][: math.ceil(defect_fraction * len(defect_images[method]))]
            + _subsample_entries(responses[method], uniform_fraction)
            for method in _IMAGE_METHODS
        }
        if len(page := _render_page(responses | images)) <= MAX_EXPORT_BYTES:
            break
        if uniform_fraction <= _MIN_UNIFORM_FRACTION and defect_fraction * _MAX_DEFECT_COUNT > 1:
            defect_fraction *= _REDUCTION_FACTOR
        elif uniform_fraction * _UNIFORM_SECTION_COUNT > 1:
            uniform_fraction *= _REDUCTION_FACTOR
        else:
            raise CtlogError(
                f"{path}: expected a page of at most {MAX_EXPORT_BYTES / 1e6:g} MB, but this log "
                f"needs {len(page) / 1e6:.1f} MB. Open it with ctlog view, without --export."
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(page)


def _record_responses(repository: LogRepository) -> tuple[_Responses, _Responses]:
    """Return the general responses, and the images through defects in order of priority."""
    handlers = create_log_handlers(repository)
    listing = handlers["list_logs"](None)
    log = handlers["get_log"](listing["names"][0])
    try:
        sawing = handlers["get_sawing_overview"](log["key"])
    except ResultError:
        raise
    except CtlogError as error:  # no mill suits the log, but its defects can still be shown
        logging.getLogger("ctlog").warning("ctlog: warning: the page has no plan. %s", error)
        sawing = {"error": str(error)}
    best_plan = sawing.get("best", {"rotation_deg": 0, "boards": []})

    def record_calls(method: str, argument_lists: Iterable[tuple[Any, ...]]) -> list[_Entry]:
        def record_call(args: tuple[Any, ...]) -> _Entry:
            return [arg for arg in args if arg is not None], handlers[method](log["key"], *args)

        return parallel_map(record_call, argument_lists)

    defects = sorted(
        log["defects"], key=lambda defect: (defect["kind"] != "foreign", -defect["volume_mm3"])
    )
    focuses = [defect["focus"] for defect in defects[:_MAX_DEFECT_COUNT]]
    rotation_deg = best_plan["rotation_deg"]
    up = [0, math.sin(math.radians(rotation_deg)), math.cos(math.radians(rotation_deg))]
    foreign_count = sum(defect["kind"] == "foreign" for defect in defects)
    angles_deg = [(angle_deg,) for angle_deg in range(0, 361, _ANGLE_STEP_DEG)]
    offsets_mm = np.linspace(-0.95, 0.95, _SAW_FACE_COUNT) * log["radius_mm"]

    def record_sections(heights_mm: Iterable[float]) -> list[_Entry]:
        entries = record_calls("get_section", zip(heights_mm))
        sections = {section["height_mm"]: section for _, section in entries}
        return [([height_mm], section) for height_mm, section in sections.items()]

    def record_saw_faces(offsets_mm: Iterable[float]) -> list[_Entry]:
        return record_calls("get_saw_face", ((rotation_deg, float(value)) for value in offsets_mm))

    defect_images = {
        "get_section": record_sections(focus["height_mm"] for focus in focuses),
        "get_longitudinal_section": record_calls(
            "get_longitudinal_section", ((focus["azimuth_deg"],) for focus in focuses)
        ),
        "get_saw_face": record_saw_faces(
            np.dot(focus["point_mm"], up) for focus in focuses[:foreign_count]
        ),
    }
    responses: _Responses = {
        "list_logs": [([], listing)],
        "get_preview": [([], None)],
        "get_log": [([], log)],
        "get_sawing_overview": [([], sawing)],
        "get_meshes": record_calls("get_meshes", [()]),
        "get_section": record_sections(np.linspace(0, log["length_mm"], _UNIFORM_SECTION_COUNT)),
        "get_longitudinal_section": record_calls("get_longitudinal_section", angles_deg),
        "get_saw_face": record_saw_faces(offsets_mm),
        "get_plan": record_calls("get_plan", angles_deg if best_plan["boards"] else []),
        "get_board_faces": record_calls(
            "get_board_faces", ((None, board["id"]) for board in best_plan["boards"])
        ),
    }
    return responses, defect_images


def _subsample_entries(entries: list[_Entry], fraction: float) -> list[_Entry]:
    """Return an evenly spaced `fraction` of `entries` that includes the first."""
    count = math.ceil(fraction * len(entries))
    return [entries[index * len(entries) // count] for index in range(count)]


def _render_page(responses: _Responses) -> bytes:
    compressed = igzip.compress(json.dumps(responses, allow_nan=False).encode(), 2, mtime=0)
    return render_exported_page(base64.b64encode(compressed).decode()).encode()
