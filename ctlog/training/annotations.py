"""Result directories as ground truth: the voxels and slices that a user corrected or approved."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.calibrate.profile import Profile
from ctlog.errors import ModelError
from ctlog.evaluation import SegmentationMetrics, compute_metrics
from ctlog.geometry import to_float_triple
from ctlog.labels import UNKNOWN_LABEL
from ctlog.log import Log, load_log
from ctlog.model import Model
from ctlog.results import APPROVED_FILE, PathLike, is_result_directory, read_ground_truth
from ctlog.scan import Scan, read_scan
from ctlog.segment.pipeline import Slab
from ctlog.segment.slabs import prepare_slices
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.segmenter import Segmenter, get_scan_parameters, read_sections
from ctlog.training.example_extraction import VOXELS_PER_SLICE, Examples, extract_examples

_MAX_EXAMPLES_PER_LOG, _MAX_SLICES_PER_LOG, _MAX_REPEAT_COUNT = 160, 40, 16
_logger = logging.getLogger("ctlog")


@dataclass(frozen=True, eq=False)
class AnnotatedLog:
    directory: Path
    scan: Scan
    log: Log
    annotations: Mapping[int, NDArray[np.uint8]]  # true labels by cross-section; 255 is unknown

    @classmethod
    def load(cls, directory: Path) -> "AnnotatedLog":
        log = load_log(directory)
        annotations = read_ground_truth(directory, log)
        if _has_only_reduced_scan(log):
            log, annotations = _reduce_to_scan_grid(log, annotations)
            _logger.warning(
                "ctlog: %s was made from an array, so its reduced scan (%s mm) is used. "
                "log.save(directory, scan=scan) stores the full resolution.",
                directory,
                " × ".join(f"{step_mm:.3g}" for step_mm in log.spacing_mm),
            )
        return cls(directory, load_source_scan(directory, log), log, annotations)

    def extract_examples(self, model_format: int, rng: np.random.Generator) -> Examples | None:
        """Return examples that sample few annotated slices repeatedly, or a subset of many."""
        parameters = get_scan_parameters(self.scan, self.log.axis, model_format)
        repeat_counts = allocate_examples(self.annotations, rng)

        def extract(index: int) -> Examples | None:
            first = max(index - parameters.halo_slice_count, 0)
            values = read_sections(
                self.scan, self.log.axis, first, index + parameters.halo_slice_count + 1
            )
            slab = Slab(prepare_slices(values, first), first, index - first, index - first + 1)
            annotation = self.annotations[index], self.log.pith_mm[index]
            return extract_examples(
                parameters, slab, {index - first: annotation}, rng, repeat_counts[index]
            )

        return Examples.concatenate(map(extract, repeat_counts))


def allocate_examples(
    annotations: Mapping[int, NDArray[np.uint8]], rng: np.random.Generator
) -> dict[int, int]:
    """Select slices, and return the number of examples to sample from each.

    A slice's weight is the square root of its number of known voxels, up to the size of one
    example. Otherwise one rejected speck that spans many slices would outweigh all strokes.
    """
    known_counts = [np.count_nonzero(labels != UNKNOWN_LABEL) for labels in annotations.values()]
    weights = np.sqrt(np.clip(known_counts, 1, VOXELS_PER_SLICE))
    slice_count = min(len(weights), _MAX_SLICES_PER_LOG)
    positions = rng.choice(len(weights), slice_count, replace=False, p=weights / weights.sum())
    weights, indices = weights[positions], np.array(list(annotations))[positions]
    scale = min(_MAX_EXAMPLES_PER_LOG / weights.sum(), _MAX_REPEAT_COUNT / weights.max())
    counts = np.maximum(np.rint(scale * weights), 1).astype(int)
    return dict(zip(indices.tolist(), counts.tolist(), strict=True))


def load_annotated_logs(paths: PathLike | Iterable[PathLike]) -> list[AnnotatedLog]:
    """Load results, or directories of results, and skip those without an annotated slice."""
    directories: dict[Path, Path] = {}
    for path in map(
        Path, paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    ):
        children = sorted(filter(is_result_directory, path.glob("[!.]*")))
        directories |= {directory.resolve(): directory for directory in children or [path]}
    logs = [log for log in map(AnnotatedLog.load, directories.values()) if log.annotations]
    if not logs:
        raise ModelError(
            f"Expected corrected or approved slices, found none in {len(directories)} result(s). "
            "Correct labels in ctlog view or 3D Slicer, or list the correct slices in "
            f"{APPROVED_FILE} in the result directory."
        )
    return logs


def evaluate_model(model: Model, logs: Iterable[AnnotatedLog]) -> SegmentationMetrics:
    segmenter = Segmenter(model)
    metrics = (
        compute_metrics(log.log, segmenter.segment(log.scan), log.annotations) for log in logs
    )
    return sum(metrics, SegmentationMetrics())


def load_source_scan(directory: Path, log: Log) -> Scan:
    """Return the scan at full resolution: the result's copy if that is complete, or its source."""
    metadata, provenance = log.metadata, log.provenance
    unit, source = metadata.unit or "grey", provenance.source
    profile = Profile.from_dict(provenance.calibration) if provenance.calibration else None
    if metadata.reduced is not None and metadata.strides == (1, 1, 1):
        return Scan(
            np.moveaxis(metadata.reduced, 0, log.axis), log.spacing_mm, unit, calibration=profile
        )
    if source is None:
        raise ModelError(
            f"{directory}: expected a result with a scan, found only labels. Save it with "
            "log.save(directory, scan=scan)."
        )
    if not source.path.exists():
        raise ModelError(
            f"{directory}: expected the scan that it was made from, found no scan at "
            f"{source.path}. Restore the scan."
        )
    scan = read_scan(source.path, log.spacing_mm, unit, profile, provenance.series)
    if not scan.source or scan.source.digest != source.digest:
        raise ModelError(
            f"{directory}: expected the scan that it was made from, found that {source.path} has "
            "changed. Restore the original."
        )
    return scan


def _has_only_reduced_scan(log: Log) -> bool:
    metadata = log.metadata
    is_reduced = metadata.reduced is not None and metadata.strides != (1, 1, 1)
    return is_reduced and log.provenance.source is None


def _reduce_to_scan_grid(
    log: Log, annotations: Mapping[int, NDArray[np.uint8]]
) -> tuple[Log, dict[int, NDArray[np.uint8]]]:
    """Return `log` and `annotations` on the grid of the log's reduced scan."""
    metadata = log.metadata
    slice_stride, row_stride, column_stride = metadata.strides
    all_sections = log.sections[:, ::row_stride, ::column_stride]
    sections, reduced_annotations = all_sections[::slice_stride].copy(), {}
    # A slice that the reduced scan omits annotates its nearest neighbour, unless a nearer one does.
    for index in sorted(annotations, key=lambda i: min(i % slice_stride, -i % slice_stride)):
        reduced_index = min(round(index / slice_stride), len(sections) - 1)
        if reduced_index not in reduced_annotations:
            reduced_annotations[reduced_index] = annotations[index][::row_stride, ::column_stride]
            sections[reduced_index] = all_sections[index]
    strides = np.insert([row_stride, column_stride], log.axis, slice_stride)
    reduced_log = Log(
        np.moveaxis(sections, 0, log.axis),
        replace(log.geometry, spacing_mm=to_float_triple(strides * log.spacing_mm)),
        log.axis,
        SegmentationMetadata(
            pith_mm=log.pith_mm[::slice_stride],
            reduced=metadata.reduced,
            unit=metadata.unit,
            density_transform=metadata.density_transform,
        ),
        log.provenance,
    )
    return reduced_log, dict(sorted(reduced_annotations.items()))
