"""Reading and writing a whole result directory."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ResultError
from ctlog.geometry import to_float_triple
from ctlog.mesh import Mesh
from ctlog.results.defect_table import encode_defect_table
from ctlog.results.error_translation import translate_read_errors, translate_write_errors
from ctlog.results.file_names import (
    DEFECTS_FILE,
    GEOMETRY_FILE,
    LABELS_FILE,
    MESH_FILE,
    METADATA_FILE,
    PREVIEW_FILE,
    SCAN_FILE,
    SUMMARY_FILE,
    PathLike,
)
from ctlog.results.geometry_json import encode_geometry
from ctlog.results.gltf import decode_meshes, encode_meshes
from ctlog.results.layer_overlaps import has_overlaps, resolve_overlaps
from ctlog.results.metadata_npz import (
    MetadataFile,
    are_derived_files_current,
    compute_labels_digest,
    encode_metadata,
)
from ctlog.results.nrrd_volume import read_volume, write_scan
from ctlog.results.plan_files import remove_stale_plan_outputs
from ctlog.results.png import encode_png
from ctlog.results.result_data import MeasuredLog, ResultData
from ctlog.results.slicer_segmentation import read_segmentation, write_labels
from ctlog.results.summary_json import ResultSummary, encode_summary, load_summary
from ctlog.results.transaction import atomic_directory
from ctlog.utils.generated_files import replace_generated_files

if TYPE_CHECKING:
    from PIL.Image import Image


def write_result(directory: PathLike, log: MeasuredLog, *, is_same_log: bool = False) -> None:
    """Write all files of a result atomically.

    Parameters
    ----------
    directory
        Must pass `check_replaceable`.
    log
        The log to save.
    is_same_log
        Whether a previous result in `directory` is known to show this log, although the scan's
        hash differs. Otherwise such a result is kept as a backup if its scan no longer exists.

    Raises
    ------
    ResultError
        If `check_replaceable` rejects `directory`, or writing fails.
    """
    with (
        atomic_directory(directory, log.provenance.source, is_same_log) as staging_directory,
        ThreadPoolExecutor(1) as executor,
    ):
        # Compression and hashing release the GIL, so they overlap with imports and meshing.
        future = executor.submit(_write_volumes, staging_directory, log)
        derived_files = _encode_derived_files(log)
        future.result()
        metadata_content = encode_metadata(staging_directory, log, derived_files)
        for name, content in {**derived_files, METADATA_FILE: metadata_content}.items():
            (staging_directory / name).write_bytes(content)


def write_derived_files(directory: PathLike, log: MeasuredLog) -> None:
    """Rewrite the files of an existing result that are derived from its labels.

    The labels are never written. Files that a user has edited are backed up. The tables and the
    drawing of a plan for other labels are removed; its plan.json remains as a record of the mill.

    Parameters
    ----------
    directory
        A result directory.
    log
        The log of the labels that `directory` now contains.

    Raises
    ------
    ResultError
        If the labels in `directory` differ from those of `log`, or writing fails.
    """
    summary, directory = load_summary(directory), Path(directory)
    metadata_file = MetadataFile(directory, summary)
    derived_files = _encode_derived_files(log)
    labels_digest = compute_labels_digest(directory)
    labels, _ = _read_labels(directory, summary, metadata_file)
    if not np.array_equal(labels, log.measurements.labels):
        raise ResultError(
            f"{directory / LABELS_FILE}: expected the labels that were measured, found that they "
            "have changed since. Run ctlog measure again."
        )
    with translate_write_errors(directory):
        metadata_content = metadata_file.encode_update(labels_digest, derived_files)
        remove_stale_plan_outputs(directory, log)
        contents = {**derived_files, METADATA_FILE: metadata_content}
        replace_generated_files(directory, contents, metadata_file.file_hashes)


def read_result(directory: PathLike) -> ResultData:
    """Read a result's current labels, and the data that is needed to measure them.

    Raises
    ------
    ResultError
        If a file is missing, damaged or of an unknown format version.
    """
    summary, directory = load_summary(directory), Path(directory)
    metadata_file = MetadataFile(directory, summary)
    metadata = metadata_file.metadata
    if metadata_file.has_reduced_scan:
        values = read_reduced_scan(directory, summary, metadata.strides)
        metadata = replace(metadata, reduced=np.moveaxis(values, summary.axis, 0))
    labels, label_warnings = _read_labels(directory, summary, metadata_file)
    return ResultData(
        labels,
        summary.geometry,
        summary.axis,
        metadata,
        replace(summary.provenance, warnings=(*metadata_file.input_warnings, *label_warnings)),
        summary.specified_butt,
        metadata_file.original_checksums,
    )


def read_cached_meshes(directory: PathLike) -> dict[str, Mesh] | None:
    """Return the meshes of mesh.glb, or None if the file is unreadable or out of date."""
    try:
        if are_derived_files_current(directory):
            return decode_meshes(Path(directory, MESH_FILE).read_bytes())
    except Exception:  # a parser may raise any type on invalid input
        pass
    return None


def read_preview(directory: PathLike) -> "Image | None":
    """Return preview.png as an RGB image, or None if the file is unreadable."""
    from PIL import Image

    try:
        with Image.open(Path(directory, PREVIEW_FILE), formats=["png"]) as image:
            return image.convert("RGB")
    except OSError:
        return None


def _write_volumes(directory: Path, log: MeasuredLog) -> None:
    metadata, axis = log.measurements.metadata, log.measurements.frame.axis
    write_labels(directory / LABELS_FILE, log.measurements.labels, log.geometry)
    if metadata.reduced is not None:
        spacing_mm = np.multiply(log.geometry.spacing_mm, to_scan_order(metadata.strides, axis))
        geometry = replace(log.geometry, spacing_mm=to_float_triple(spacing_mm))
        values = np.moveaxis(metadata.reduced, 0, axis)
        write_scan(directory / SCAN_FILE, values, geometry, metadata.unit)


def _encode_derived_files(log: MeasuredLog) -> dict[str, bytes]:
    return {
        MESH_FILE: encode_meshes(log.meshes),
        PREVIEW_FILE: encode_png(log.preview()),
        DEFECTS_FILE: encode_defect_table(log.measurements.defects),
        GEOMETRY_FILE: encode_geometry(log.measurements),
        SUMMARY_FILE: encode_summary(log),
    }


def read_reduced_scan(
    directory: Path, summary: ResultSummary, strides: tuple[int, int, int]
) -> NDArray[Any]:
    """Read scan.nrrd, in the scan's axis order. `strides` has the log's axis first."""
    with translate_read_errors(directory / SCAN_FILE, "the reduced scan"):
        shape = -(-np.array(summary.grid_shape) // to_scan_order(strides, summary.axis))
        return read_volume(directory / SCAN_FILE, tuple(shape.tolist()))


def _read_labels(
    directory: Path, summary: ResultSummary, metadata_file: MetadataFile
) -> tuple[NDArray[np.uint8], list[str]]:
    """Return the current labels, and a warning if segments overlap."""
    path, grid, axis = directory / LABELS_FILE, (summary.grid_shape, summary.geometry), summary.axis
    with translate_read_errors(path, "labels as ctlog or 3D Slicer saves them"):
        with path.open("rb") as file:
            labels, class_bits = read_segmentation(file, path, *grid)
        if class_bits is None or not has_overlaps(class_bits):
            return labels, []
        previous_sections = None
        if content := metadata_file.previous_labels_file:
            previous_labels = read_segmentation(io.BytesIO(content), path, *grid).labels
            previous_sections = np.moveaxis(previous_labels, axis, 0)
        warning = resolve_overlaps(
            path,
            np.moveaxis(labels, axis, 0),
            np.moveaxis(class_bits, axis, 0),
            previous_sections,
            metadata_file.original_checksums,
        )
        return labels, [warning]


def to_scan_order(strides: tuple[int, int, int], axis: int) -> list[int]:
    """Reorder `strides`, which has the log's axis first, to the axes of the scan."""
    slice_stride, *section_strides = strides
    return [*section_strides[:axis], slice_stride, *section_strides[axis:]]
