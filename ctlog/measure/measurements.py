"""All measurements of one log, as an immutable value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Defect, Knot
from ctlog.errors import CtlogError
from ctlog.geometry import Geometry, to_float_triple
from ctlog.labels import Label
from ctlog.measure.circular_field import find_truncated_rays
from ctlog.measure.defects.confidence import compute_mean_probabilities, is_confident
from ctlog.measure.defects.extraction import (
    KIND_LABELS,
    MIN_FILTERED_LENGTH_MM,
    find_candidates,
    measure_candidates,
)
from ctlog.measure.defects.polar_segments import VoxelIndices, expand_to_voxels
from ctlog.measure.density import Wood, measure_wood
from ctlog.measure.pith import estimate_pith
from ctlog.measure.run_length import (
    RunLengthLabels,
    encode_labels,
    find_wood_slices,
)
from ctlog.measure.shape import Shape, compute_diameters_mm, find_truncated_slices, measure_shape
from ctlog.measure.tilt import (
    align_geometry,
    align_metadata,
    copy_truncation,
    create_alignment,
    estimate_slope,
    find_end_faces,
    project_pith,
)
from ctlog.measure.whorls import Whorl, assign_whorls
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.log_frame import LogEnd, LogFrame, move_geometry_axis
from ctlog.spatial.polar import RAY_DIRECTIONS
from ctlog.spatial.shear_rotation import ShearRotation

_MAX_DECAY_FRACTION = 0.3  # of the wood; a log with more decay is not a sawlog


@dataclass(frozen=True, eq=False)
class LogMeasurements:
    """A log's labels and the measurements derived from them. `measure_log` creates it.

    Attributes
    ----------
    sections
        Read-only, C-contiguous labels with the log's axis first.
    metadata
        Side outputs of the segmentation, in the axis order of `sections`.
    encoded_labels
        Defect runs and outlines of `sections`.
    frame
        Position and orientation of the log in its scan.
    shape
        Length, diameters, taper, sweep, ovality and bark.
    pith_mm
        (slices, 2) row and column of the pith; NaN where a cross-section contains no wood.
    defects
        Sorted from the butt to the top.
    defect_segments
        The voxels of each defect, as polar segments of `aligned.sections`.
    rejected_candidates
        The defects of labels that were not refined, with their segments, which are not listed
        because of the model's low confidence. Meshes and sawing treat them as clear wood.
    tilt
        None unless the log is tilted against the slices. Then `shape` and `defects` are measured
        along the log's own axis, and the other attributes remain on the scan's grid.
    whorls
        Sorted from the butt to the top.
    """

    sections: NDArray[np.uint8]
    metadata: SegmentationMetadata
    encoded_labels: RunLengthLabels
    frame: LogFrame
    shape: Shape
    pith_mm: NDArray[np.float64]
    defects: tuple[Defect, ...]
    defect_segments: tuple[NDArray[np.void], ...]
    rejected_candidates: tuple[tuple[Defect, NDArray[np.void]], ...]
    tilt: "Tilt | None" = None
    whorls: tuple[Whorl, ...] = ()

    @property
    def aligned(self) -> "LogMeasurements":
        """The same measurements on a grid along the log's axis, which is `self` without tilt."""
        return self.tilt.measurements if self.tilt else self

    @cached_property
    def listed_runs(self) -> NDArray[np.void]:
        """The runs of `aligned.encoded_labels`, without those of `rejected_candidates`."""
        runs = self.aligned.encoded_labels.runs
        is_listed = np.ones(len(runs), bool)
        for defect, segments in self.rejected_candidates:
            indices = segments["run_index"]
            is_listed[indices[runs["label"][indices] == KIND_LABELS[defect.kind].value]] = False
        return runs.compress(is_listed)

    def find_defect_voxels(self, index: int) -> VoxelIndices:
        """Return the slice, row and column indices into `sections` of `defects[index]`.

        The voxels of a knot include its rotten core, which is labelled as decay.
        """
        voxels = expand_to_voxels(self.defect_segments[index])
        return self.tilt.alignment.to_source_indices(*voxels) if self.tilt else voxels

    @cached_property
    def labels(self) -> NDArray[np.uint8]:
        """A view of `sections` in the scan's axis order."""
        return np.moveaxis(self.sections, 0, self.frame.axis)

    @cached_property
    def knots(self) -> tuple[Knot, ...]:
        """The knots among `defects`."""
        return tuple(defect for defect in self.defects if isinstance(defect, Knot))

    @cached_property
    def defect_boxes_mm(self) -> NDArray[np.float64]:
        """(defects, 2, 3) lowest and highest corner of each defect's bounding box."""
        return np.reshape([defect.box_mm for defect in self.defects], (-1, 2, 3))

    @cached_property
    def diameter_mm(self) -> NDArray[np.float64]:
        """Diameter under bark of each cross-section; NaN where the field truncates it."""
        # An oblique section is larger than the cross-section by 1 / cos(tilt).
        cosine = self.tilt.alignment.rotation[0, 0] if self.tilt else 1.0
        return compute_diameters_mm(self.encoded_labels) * math.sqrt(cosine)

    @cached_property
    def outline_mm(self) -> NDArray[np.float64]:
        """(slices, 72, 2) row and column of the outline under bark; NaN without wood."""
        encoded = self.encoded_labels
        return encoded.centre_mm[:, None] + encoded.radii_mm[..., None] * RAY_DIRECTIONS

    @cached_property
    def volumes_mm3(self) -> dict[str, float]:
        """Volume of each class except background, by class name."""
        volumes = self.encoded_labels.voxel_counts.sum(axis=0) * math.prod(self.frame.spacing_mm)
        return {label.name.lower(): float(volumes[label]) for label in Label if label}

    @cached_property
    def wood(self) -> Wood:
        """Mean density and heartwood diameter, where the scan shows them."""
        log = self.aligned
        return measure_wood(log.sections, log.encoded_labels, log.frame.spacing_mm, log.metadata)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Conditions that make the measurements uncertain, or the log unsuitable for sawing."""
        warnings = []
        wood_mm3 = sum(self.volumes_mm3[name] for name in ("clear", "knot", "decay", "split"))
        if (fraction := self.volumes_mm3["decay"] / wood_mm3) >= _MAX_DECAY_FRACTION:
            warnings.append(f"The log is largely rotten: {fraction:.0%} of its wood is decay.")
        if count := sum(defect.kind == "foreign" for defect in self.defects):
            warnings.append(f"Metal or stone was found in {count} place{'s' * (count > 1)}.")
        if not self.metadata.foreign_checked:
            warnings.append("Metal and stone were not checked: the scan is clipped below them.")
        if count := int(find_truncated_slices(self.encoded_labels).sum()):
            warnings.append(
                f"The wood is cut by the edge of the field in {count} of {len(self.sections)} "
                "slices, whose diameters were not measured."
            )
        if count := int(np.isnan(self.pith_mm[self.frame.wood_slices, 0]).sum()):
            warnings.append(
                f"There is no wood in {count} of the slices between the log's ends. "
                "If these are several pieces, they were measured as one."
            )
        return tuple(warnings)


class Tilt(NamedTuple):
    """A tilted log's measurements on a grid along its axis, and the mapping to that grid."""

    measurements: LogMeasurements
    alignment: ShearRotation


def measure_log(
    labels: NDArray[np.uint8],
    geometry: Geometry,
    axis: int,
    metadata: SegmentationMetadata,
    butt: LogEnd | None = None,
    edited_slices: Sequence[int] = (),
) -> LogMeasurements:
    """Measure a volume of valid labels, without modifying it.

    Parameters
    ----------
    labels, geometry
        `Label` values on the scan's grid, and the geometry of that grid.
    axis
        The axis of `labels` that is parallel to the log.
    metadata
        Side outputs of the segmentation. Every field is optional.
    butt
        Whether the "first" or the "last" cross-section is the butt. None infers it from the taper.
    edited_slices
        Cross-sections that a user has corrected. The model's probabilities are ignored there.

    Returns
    -------
    LogMeasurements

    Raises
    ------
    CtlogError
        If `butt` is invalid.
    ScanError
        If `labels` contains no wood, or its cross-sections exceed 32,767 pixels a side.
    """
    if butt not in (None, "first", "last"):
        raise CtlogError(f'Expected the butt to be "first", "last" or None, got {butt!r}.')
    sections = np.ascontiguousarray(np.moveaxis(labels, axis, 0)).view()
    sections.flags.writeable = False
    section_geometry = move_geometry_axis(geometry, axis)
    spacing_mm = section_geometry.spacing_mm
    encoded_labels = encode_labels(sections, spacing_mm, metadata.boxes)
    frame = LogFrame(axis, section_geometry, find_wood_slices(encoded_labels), butt)
    is_truncated = find_truncated_rays(encoded_labels, metadata, sections.shape[1:], spacing_mm[1:])
    encoded_labels = replace(
        encoded_labels, is_truncated=encoded_labels.is_truncated | is_truncated
    )
    patches = metadata.patches
    if patches is not None and len(edited_slices):
        patches = patches[~np.isin(patches[:, 0], edited_slices)]
    if (slope := estimate_slope(encoded_labels, spacing_mm[0])) is None:
        log = _measure_sections(sections, metadata, encoded_labels, frame, patches)
    else:
        log = _measure_tilted_sections(sections, metadata, encoded_labels, frame, patches, slope)
    if not metadata.is_refined and frame.length_mm >= MIN_FILTERED_LENGTH_MM:
        log = _reject_uncertain_defects(log, edited_slices)
    return _add_whorls(log)


def _add_whorls(log: LogMeasurements) -> LogMeasurements:
    defects, whorls = assign_whorls(log.defects)
    aligned = replace(log.aligned, defects=defects, whorls=whorls)
    if log.tilt is None:
        return aligned
    return replace(log, defects=defects, whorls=whorls, tilt=Tilt(aligned, log.tilt.alignment))


def _measure_sections(
    sections: NDArray[np.uint8],
    metadata: SegmentationMetadata,
    encoded_labels: RunLengthLabels,
    frame: LogFrame,
    patches: NDArray[np.float32] | None,
) -> LogMeasurements:
    shape = measure_shape(encoded_labels, frame.wood_slices, frame.spacing_mm[0], frame.butt)
    frame = replace(frame, butt=shape.butt)
    pith_mm = estimate_pith(encoded_labels, frame.spacing_mm, metadata.pith_mm)
    candidates = find_candidates(sections, encoded_labels, frame, pith_mm, patches)
    results = measure_candidates(candidates, metadata.is_refined)
    defects, segments = zip(*results, strict=True) if results else ((), ())
    pith_mm = np.where(np.isfinite(encoded_labels.centre_mm), pith_mm, np.nan)
    return LogMeasurements(
        sections, metadata, encoded_labels, frame, shape, pith_mm, defects, segments, ()
    )


def _measure_tilted_sections(
    sections: NDArray[np.uint8],
    metadata: SegmentationMetadata,
    encoded_labels: RunLengthLabels,
    frame: LogFrame,
    patches: NDArray[np.float32] | None,
    slope: NDArray[np.float64],
) -> LogMeasurements:
    spacing_mm = frame.spacing_mm
    alignment = create_alignment(encoded_labels, spacing_mm, slope)
    aligned_sections = alignment.resample(sections)
    aligned_sections.flags.writeable = False
    aligned_encoding = encode_labels(aligned_sections, alignment.spacing_mm, None)
    aligned_encoding = copy_truncation(encoded_labels, aligned_encoding, alignment, spacing_mm[0])
    first_axis, second_axis, third_axis = map(to_float_triple, alignment.rotation)
    aligned_frame = replace(
        frame,
        geometry=align_geometry(frame.geometry, alignment),
        wood_slices=find_end_faces(aligned_encoding, alignment.spacing_mm[0]),
        rotation=(first_axis, second_axis, third_axis),
        origin_mm=to_float_triple(alignment.origin_mm),
    )
    aligned_metadata = align_metadata(metadata, alignment, encoded_labels, spacing_mm)
    aligned = _measure_sections(
        aligned_sections, aligned_metadata, aligned_encoding, aligned_frame, None
    )

    # Bounding boxes and the model's probabilities refer to the scan's own voxels.
    defect_voxels = [
        np.column_stack(alignment.to_source_indices(*expand_to_voxels(segments)))
        for segments in aligned.defect_segments
    ]
    confidences = compute_mean_probabilities(sections, encoded_labels.runs, patches, defect_voxels)
    defects = []
    for defect, voxels, confidence in zip(aligned.defects, defect_voxels, confidences, strict=True):
        points = np.array([voxels.mean(axis=0), voxels.min(axis=0) - 0.5, voxels.max(axis=0) + 0.5])
        centre_mm, low_mm, high_mm = map(to_float_triple, frame.to_scan(points * spacing_mm))
        defects.append(
            replace(defect, centre_mm=centre_mm, box_mm=(low_mm, high_mm), confidence=confidence)
        )
    aligned = replace(aligned, defects=tuple(defects))
    pith_mm = project_pith(
        aligned.pith_mm, alignment, (np.arange(len(sections)) * spacing_mm[0]).astype(np.float64)
    )
    return replace(
        aligned,
        sections=sections,
        metadata=metadata,
        encoded_labels=encoded_labels,
        frame=replace(frame, butt=aligned.frame.butt),
        pith_mm=np.where(np.isfinite(encoded_labels.centre_mm), pith_mm, np.nan),
        tilt=Tilt(aligned, alignment),
    )


def _reject_uncertain_defects(
    log: LogMeasurements, edited_slices: Sequence[int]
) -> LogMeasurements:
    """Move the defects with a low confidence to `rejected_candidates`, unless they were edited."""
    defects, segments, rejected = [], [], []
    for index, (defect, defect_segments) in enumerate(
        zip(log.defects, log.defect_segments, strict=True)
    ):
        if is_confident(defect) or (
            len(edited_slices) and np.isin(log.find_defect_voxels(index)[0], edited_slices).any()
        ):
            defects.append(defect)
            segments.append(defect_segments)
        else:
            rejected.append((defect, defect_segments))
    aligned = replace(
        log.aligned,
        defects=tuple(defects),
        defect_segments=tuple(segments),
        rejected_candidates=tuple(rejected),
    )
    if log.tilt is None:
        return aligned
    return replace(
        log,
        defects=aligned.defects,
        defect_segments=aligned.defect_segments,
        rejected_candidates=aligned.rejected_candidates,
        tilt=Tilt(aligned, log.tilt.alignment),
    )
