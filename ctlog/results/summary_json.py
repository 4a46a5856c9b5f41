"""log.json: a log's measurements, grid and provenance. docs/results.md defines each key."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ctlog import __version__
from ctlog.defects import KINDS
from ctlog.errors import ResultError
from ctlog.geometry import Geometry
from ctlog.io.size_limits import validate_shape
from ctlog.results.discovery import is_batch_directory
from ctlog.results.error_translation import translate_read_errors
from ctlog.results.file_names import SUMMARY_FILE, PathLike
from ctlog.results.result_data import MeasuredLog, RecordedSource
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from ctlog.spatial.log_frame import LogEnd, LogFrame, move_geometry_axis

if TYPE_CHECKING:
    from ctlog.measure.shape import Shape

FORMAT = "ctlog result"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**26

# Stored keys. Each is also a public attribute of `Shape` or `Wood`.
_SHAPE_KEYS = (
    *("length_mm", "butt", "butt_known_by", "top_diameter_mm", "mid_diameter_mm"),
    *("butt_diameter_mm", "taper_mm_per_m", "sweep_mm", "ovality", "bark_thickness_mm"),
    "bark_cover",
)
_WOOD_KEYS = ("mean_density_kg_m3", "heartwood_diameter_mm")


@dataclass(frozen=True, eq=False)
class ResultSummary:
    """The content of log.json, which describes the labels as they were when it was written."""

    grid_shape: tuple[int, int, int]
    geometry: Geometry
    axis: int
    metadata: SegmentationMetadata  # without its arrays
    provenance: Provenance  # without the input's warnings
    shape_values: dict[str, Any]
    pith_mm: NDArray[np.float64]
    volumes_mm3: dict[str, float]
    defect_counts: dict[str, int]
    foreign: str  # "found", "none" or "not checked"
    warnings: tuple[str, ...]
    edited_slices: tuple[int, ...]

    @property
    def source(self) -> RecordedSource | None:
        """The scan's path and hash, or None if it was an array in memory."""
        source = self.provenance.source
        return RecordedSource(source.path, source.digest) if source else None

    @property
    def specified_butt(self) -> LogEnd | None:
        """The butt end, if the user specified it."""
        return self.shape_values["butt"] if self.shape_values["butt_known_by"] == "user" else None

    @property
    def shape(self) -> "Shape":
        """The log's length, diameters, taper, sweep, ovality and bark."""
        from ctlog.measure.shape import Shape  # imports Numba

        return Shape(**self.shape_values)

    @property
    def frame(self) -> LogFrame:
        """The position and orientation of the log in its scan."""
        first_slice, last_slice = np.flatnonzero(np.isfinite(self.pith_mm[:, 0]))[[0, -1]].tolist()
        return LogFrame(
            self.axis,
            move_geometry_axis(self.geometry, self.axis),
            slice(first_slice, last_slice + 1),
            self.shape_values["butt"],
        )


def serialize_summary(log: MeasuredLog) -> dict[str, Any]:
    """Return the content of log.json."""
    measurements, provenance = log.measurements, log.provenance
    metadata, transform = measurements.metadata, measurements.metadata.density_transform
    counts = {kind: sum(defect.kind == kind for defect in measurements.defects) for kind in KINDS}
    foreign_if_absent = "none" if metadata.foreign_checked else "not checked"
    source = provenance.source and {
        "path": str(provenance.source.path.absolute()),
        "hash": provenance.source.digest,
        "series": provenance.series,
    }
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "ctlog_version": __version__,
        "source": source,
        "warnings": list(log.warnings),
        "model": provenance.model and {"name": provenance.model, "hash": provenance.model_digest},
        "unit": metadata.unit,
        "calibration": provenance.calibration and dict(provenance.calibration),
        "density_line": transform and {"gain": float(transform[0]), "offset": float(transform[1])},
        **_round_values({key: getattr(measurements.shape, key) for key in _SHAPE_KEYS}),
        **_round_values({key: getattr(measurements.wood, key) for key in _WOOD_KEYS}),
        "volumes_mm3": _round_values(measurements.volumes_mm3),
        "defect_counts": counts,
        "foreign": "found" if counts["foreign"] else foreign_if_absent,
        "foreign_checked": bool(metadata.foreign_checked),
        "timings_s": _round_values(log.timings_s),
        "grid": {
            "shape": list(measurements.labels.shape),
            "spacing_mm": list(log.geometry.spacing_mm),
            "origin_xyz_mm": list(log.geometry.origin_xyz_mm),
            "directions": [list(direction) for direction in log.geometry.directions],
            "log_axis": measurements.frame.axis,
        },
        "edited_slices": list(log.edited_slices),
        "diameter_mm": _serialize_per_slice(measurements.diameter_mm),
        "pith_mm": _serialize_per_slice(measurements.pith_mm),
    }


def encode_summary(log: MeasuredLog) -> bytes:
    """Return the bytes of log.json."""
    return json.dumps(serialize_summary(log), indent=1, allow_nan=False).encode() + b"\n"


def parse_summary(document: Mapping[str, Any]) -> ResultSummary:
    """Convert the content of log.json, or the result of `Log.summary`, to typed values."""
    grid, source, model = document["grid"], document["source"], document["model"] or {}
    slice_count, row_count, column_count = map(int, grid["shape"])
    transform = document["density_line"]
    return ResultSummary(
        grid_shape=(slice_count, row_count, column_count),
        geometry=Geometry(grid["spacing_mm"], grid["origin_xyz_mm"], grid["directions"]),
        axis=(0, 1, 2).index(grid["log_axis"]),
        metadata=SegmentationMetadata(
            unit=document["unit"],
            density_transform=transform and (float(transform["gain"]), float(transform["offset"])),
            foreign_checked=bool(document["foreign_checked"]),
        ),
        provenance=Provenance(
            source=source and RecordedSource(Path(source["path"]), source["hash"]),
            series=source and source["series"],
            model=model.get("name"),
            model_digest=model.get("hash"),
            calibration=document["calibration"],
            timings_s=dict(document["timings_s"]),
        ),
        shape_values={key: document[key] for key in _SHAPE_KEYS},
        pith_mm=np.array([point or (np.nan, np.nan) for point in document["pith_mm"]], float),
        volumes_mm3=dict(document["volumes_mm3"]),
        defect_counts=dict(document["defect_counts"]),
        foreign=document["foreign"],
        warnings=tuple(document["warnings"]),
        edited_slices=tuple(document.get("edited_slices", ())),
    )


def load_summary(directory: PathLike) -> ResultSummary:
    """Read a result's log.json, without reading its labels.

    Raises
    ------
    ResultError
        If the file is missing, damaged or of an unknown format version.
    """
    path = Path(directory, SUMMARY_FILE)
    if not path.is_file():
        if is_batch_directory(directory):
            raise ResultError(
                f"{directory}: expected one log's result, found a batch's. "
                "Name one of its subdirectories."
            )
        raise ResultError(
            f"{directory}: expected a result directory, found no {SUMMARY_FILE} there. "
            "Name a directory that ctlog segment wrote."
        )
    with translate_read_errors(path, "a ctlog result's summary"):
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(f"{size:,} bytes, where the limit is {MAX_FILE_BYTES:,}")
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"the format {document['format']!r}")
        if document["format_version"] != FORMAT_VERSION:
            raise ResultError(
                f"{path}: expected format version {FORMAT_VERSION}, found "
                f"{document['format_version']!r}. Use the version of ctlog that wrote it."
            )
        summary = parse_summary(document)
        validate_shape(path, summary.grid_shape)
    return summary


def _round_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: round(float(value), 3) if isinstance(value, float | np.floating) else value
        for key, value in values.items()
    }


def _serialize_per_slice(values: NDArray[np.float64]) -> list[Any]:
    return [None if np.isnan(row).any() else row.tolist() for row in values.round(2)]
