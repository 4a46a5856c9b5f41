"""Segment scans and streams of slices into labels and measured logs."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from os import PathLike
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import ScanError
from ctlog.inference.protocols import to_numpy
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.measure.refinement.pipeline import refine_labels
from ctlog.model import Model
from ctlog.scan import CalibrationLike, Scan, as_array
from ctlog.segment import validation
from ctlog.segment.accumulator import SlabAccumulator
from ctlog.segment.backend_selection import create_backend
from ctlog.segment.pipeline import compute_outline, label_slab
from ctlog.segment.slabs import Slab, iter_slabs, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters
from ctlog.segment.stages import SliceStages, iter_slice_stages
from ctlog.segment.stream_splitting import StreamSlice, StreamSplitter
from ctlog.segmentation_metadata import Provenance
from ctlog.spatial.axis_detection import detect_log_axis
from ctlog.spatial.log_frame import LogEnd, move_geometry_axis

_MAX_STREAM_BATCH_MM, _MAX_STREAM_LATENCY_MM = 160.0, 320.0
_MAX_SLAB_BYTES = 150 * 2**20
_MAX_SLAB_SLICES = 512
_MAX_PROBABILITY_VOXELS = 300_000_000  # 8.4 GB of float32
_AXIS_DETECTION_SAMPLES = 64  # along each axis


class Segmenter:
    """Labels logs with one model. It is stateless, so threads may share it.

    Parameters
    ----------
    model
        "default", "paper", the path of a file from `ctlog train`, or a loaded model.
    device
        "cpu", "cuda", or "auto" to use a GPU if there is one that passes a parity check.
    refine
        Whether `segment` and `stream_logs` refine the labels over the whole log. If False, they
        give exactly the labels of `stream`. The labels of a model of format 1 are never refined.

    Attributes
    ----------
    model : Model
        The loaded model.
    device : str
        The device in use: "cpu" or "cuda".

    Raises
    ------
    ModelError
        If `model` cannot be loaded.
    CtlogError
        If `device` is unknown, or if it is "cuda" and no GPU passes the check.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model = "default",
        device: str = "auto",
        *,
        refine: bool = True,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.load(model)
        self.device, self._backend = create_backend(self.model, device)
        self._refine = refine and self.model.format_version >= 2

    def segment(
        self,
        scan: Scan,
        progress: Callable[[int], object] | None = None,
        butt: LogEnd | None = None,
    ) -> Log:
        """Label and measure the single log in a scan.

        Parameters
        ----------
        scan
            The log may be aligned with any of its three axes.
        progress
            Called after each slab, with the number of the scan's slices completed so far.
        butt
            Whether the "first" or the "last" cross-section is the butt end. By default, the taper
            determines it.

        Returns
        -------
        Log
            Its labels are on the scan's own grid.

        Raises
        ------
        ScanError
            If the scan does not contain exactly one log, or contains a non-finite value.
        """
        _validate_scan_type(scan)
        start_time_s = perf_counter()
        axis = _detect_axis(scan)
        parameters = get_scan_parameters(scan, axis, self.model.format_version)
        accumulator = SlabAccumulator(self._backend, parameters, scan.shape[axis])
        for slab in _iter_scan_slabs(scan, axis, parameters):
            accumulator.add_slab(slab)
            if progress:
                progress(accumulator.slice_count * scan.shape[0] // scan.shape[axis])
        if reason := validation.find_rejection_reason(parameters, accumulator.slab_metadata):
            raise ScanError(f"{scan.source.path}: {reason}" if scan.source else reason)
        timings_s = {"segment": perf_counter() - start_time_s}
        return self._build_log(scan, axis, parameters, accumulator, butt, timings_s)

    def stream(
        self,
        slices: Iterable[ArrayLike],
        spacing_mm: Sequence[float],
        unit: str = "HU",
        *,
        calibration: CalibrationLike = None,
    ) -> Iterator[NDArray[np.uint8]]:
        """Label cross-sections as they arrive, with a latency of at most 320 mm of log.

        Parameters
        ----------
        slices
            2D arrays of one shape and type. Each is copied on arrival, so its buffer may be reused.
        spacing_mm
            The distance between slices, rows and columns.
        unit, calibration
            The meaning of the values, as for `Scan`.

        Yields
        ------
        numpy.ndarray
            The labels of each slice, as the model gives them. `segment` and `stream_logs` then
            refine these labels over the whole log, unless `refine` is False.

        Raises
        ------
        ScanError
            If a slice differs from the first in shape or type, or contains a non-finite value.
        """
        for first_scan, batches in _open_stream(slices, spacing_mm, unit, calibration):
            parameters = get_scan_parameters(first_scan, 0, self.model.format_version)
            for slab in _iter_stream_slabs(parameters, batches):
                labels = np.zeros((slab.stop - slab.start, *parameters.slice_shape), np.uint8)
                label_slab(self._backend, parameters, slab, labels)
                yield from labels

    def stream_logs(
        self,
        slices: Iterable[ArrayLike],
        spacing_mm: Sequence[float],
        unit: str = "HU",
        *,
        calibration: CalibrationLike = None,
        butt: LogEnd | None = None,
        on_skipped: Callable[[range, str], object] | None = None,
    ) -> Iterator[Log]:
        """Split a conveyor's stream of slices into logs, and label and measure each.

        A log ends at a gap of 20 mm or more. Where two logs touch, it ends at an abrupt step in
        size, position or density.

        Parameters
        ----------
        slices, spacing_mm, unit, calibration
            As for `stream`.
        butt
            As for `segment`.
        on_skipped
            Called with the slice indices and the reason for each piece that yields no log, such as
            a board or debris. By default, a warning is logged to the logger "ctlog".

        Yields
        ------
        Log
            Each log, as soon as it has ended. A piece that `segment` would reject has the reason
            in its warnings instead, so that the stream continues.

        Raises
        ------
        ScanError
            If a slice differs from the first in shape or type, or contains a non-finite value.
        """

        def report_skipped(slice_range: range, reason: str) -> None:
            (on_skipped or _log_skipped_piece)(slice_range, reason)

        for first_scan, batches in _open_stream(slices, spacing_mm, unit, calibration):
            parameters = get_scan_parameters(first_scan, 0, self.model.format_version)
            stream = (
                StreamSlice(index, batch, compute_outline(self._backend, parameters, batch))
                for index, batch in enumerate(batches)
            )
            on_other_object = partial(report_skipped, reason=validation.NOT_A_LOG_MESSAGE)
            for start, piece in StreamSplitter(stream, parameters.spacing_mm[0], on_other_object):
                accumulator = SlabAccumulator(self._backend, parameters)
                for slab in _iter_stream_slabs(parameters, piece):
                    accumulator.add_slab(slab)
                try:
                    log = self._build_log(first_scan, 0, parameters, accumulator, butt, {})
                except ScanError as error:  # no voxel is wood: debris, or a seam of the belt
                    report_skipped(range(start, start + accumulator.slice_count), reason=str(error))
                else:
                    yield log

    def predict_probabilities(self, scan: Scan) -> NDArray[np.float32]:
        """Compute the model's probability of each class at every voxel.

        These are the inputs of the clean-up and of the whole-log refinement, so the most probable
        class can differ from the label that `segment` gives. Voxels that a threshold or the context
        net decides (air, metal and stone, and uniform wood) have a probability of exactly 1. The
        computation uses the reference implementation, and is much slower than `segment`.

        Parameters
        ----------
        scan
            The log may be aligned with any of its three axes.

        Returns
        -------
        numpy.ndarray
            (classes, slices, rows, columns) on the scan's grid. The first index is the `Label`.

        Raises
        ------
        ScanError
            If the scan has over 300 million voxels, or contains a non-finite value.
        """
        _validate_scan_type(scan)
        if (voxel_count := math.prod(scan.shape)) > _MAX_PROBABILITY_VOXELS:
            raise ScanError(
                f"Expected at most {_MAX_PROBABILITY_VOXELS:,} voxels for probabilities, got "
                f"{voxel_count:,}. Crop the scan."
            )
        axis = _detect_axis(scan)
        parameters = get_scan_parameters(scan, axis, self.model.format_version)
        probabilities = np.empty((len(Label), *scan.shape), np.float32)
        sections = np.moveaxis(probabilities, axis + 1, 0)
        for slab in _iter_scan_slabs(scan, axis, parameters):
            indices = range(slab.start, slab.stop)
            all_stages = iter_slice_stages(self._backend, parameters, slab, indices)
            for index, stages in zip(indices, all_stages, strict=True):
                sections[slab.first_index + index] = stages.probabilities
        return probabilities

    def compute_stages(self, scan: Scan, index: int) -> SliceStages:
        """Compute the output of each stage of the method for one cross-section.

        Parameters
        ----------
        scan
            The log may be aligned with any of its three axes.
        index
            The cross-section's index along the log's axis.

        Returns
        -------
        SliceStages
            The foreground, normalised values, context, probabilities and labels.

        Raises
        ------
        ScanError
            If `index` is out of range, or the scan contains a non-finite value.
        """
        _validate_scan_type(scan)
        axis = _detect_axis(scan)
        if not 0 <= index < scan.shape[axis]:
            raise ScanError(f"Expected an index from 0 to {scan.shape[axis] - 1}, got {index}.")
        parameters = get_scan_parameters(scan, axis, self.model.format_version)
        start = max(index - parameters.halo_slice_count, 0)
        values = read_sections(scan, axis, start, index + parameters.halo_slice_count + 1)
        slab = Slab(prepare_slices(values, start), start, index - start, index - start + 1)
        return next(iter_slice_stages(self._backend, parameters, slab, [slab.start]))

    def _build_log(
        self,
        scan: Scan,
        axis: int,
        parameters: ScanParameters,
        accumulator: SlabAccumulator,
        butt: LogEnd | None,
        timings_s: dict[str, float],
    ) -> Log:
        slab_metadata = accumulator.slab_metadata
        if not slab_metadata.slice_parameters["present"].any():
            raise ScanError(validation.NO_LOG_MESSAGE)
        rejection_reason = validation.find_rejection_reason(parameters, slab_metadata)
        metadata = accumulator.build_segmentation_metadata(scan.unit)
        if self._refine:
            start_time_s = perf_counter()
            metadata = refine_labels(accumulator.labels, parameters.spacing_mm, metadata)
            timings_s["refine"] = perf_counter() - start_time_s
        provenance = Provenance(
            source=scan.source,
            series=scan.source.series if scan.source else None,
            model=self.model.name,
            model_digest=self.model.digest,
            calibration=scan.calibration.to_dict() if scan.calibration else None,
            warnings=(
                *scan.warnings,
                *filter(None, [rejection_reason]),
                *validation.collect_warnings(parameters, slab_metadata, accumulator.labels),
            ),
            timings_s=timings_s,
        )
        labels = np.moveaxis(accumulator.labels, 0, axis)
        return Log(labels, scan.geometry, axis, metadata, provenance, butt)


def _validate_scan_type(scan: object) -> None:
    if not isinstance(scan, Scan):
        raise ScanError(
            f"Expected a ctlog.Scan, got {type(scan).__name__}. Create one with "
            "ctlog.read_scan(path) or ctlog.Scan(values, spacing_mm, unit)."
        )


def _log_skipped_piece(slice_range: range, reason: str) -> None:
    logging.getLogger("ctlog").warning(
        "ctlog: skipped slices %d to %d of the stream. %s", slice_range[0], slice_range[-1], reason
    )


def get_scan_parameters(scan: Scan, axis: int = 0, model_format: int = 1) -> ScanParameters:
    """Return the pipeline's parameters for a log that is aligned with `axis`."""
    row_count, column_count = (count for index, count in enumerate(scan.shape) if index != axis)
    spacing_mm = move_geometry_axis(scan.geometry, axis).spacing_mm
    return ScanParameters(
        (row_count, column_count), spacing_mm, scan.density_transform, model_format
    )


def read_sections(scan: Scan, axis: int, start: int, stop: int) -> NDArray[Any]:
    """Return the cross-sections `start:stop` of a log that is aligned with `axis`."""
    return scan.slab(start, stop) if axis == 0 else np.moveaxis(scan.values, axis, 0)[start:stop]


def _iter_scan_slabs(scan: Scan, axis: int, parameters: ScanParameters) -> Iterator[Slab]:
    """Yield slabs, which are limited to `_MAX_SLAB_BYTES` if they must be read or converted."""
    slice_count, first_slice = scan.shape[axis], prepare_slices(read_sections(scan, axis, 0, 1), 0)
    step = _MAX_SLAB_SLICES
    if not np.may_share_memory(first_slice, read_sections(scan, axis, 0, 1)):
        step = int(np.clip(_MAX_SLAB_BYTES // first_slice.nbytes, 1, _MAX_SLAB_SLICES))
    batches = (
        prepare_slices(read_sections(scan, axis, start, start + step), start)
        for start in range(0, slice_count, step)
    )
    halo_slice_count = parameters.halo_slice_count
    return iter_slabs(batches, halo_slice_count, max(halo_slice_count, 1), slice_count)


def _detect_axis(scan: Scan) -> int:
    if 1 in scan.shape:
        return scan.shape.index(1)
    steps = [-(-count // _AXIS_DETECTION_SAMPLES) for count in scan.shape]
    slices = [
        to_numpy(scan.slab(index, index + 1)[0, :: steps[1], :: steps[2]]).astype(np.float32)
        for index in range(0, scan.shape[0], steps[0])
    ]
    samples = np.nan_to_num(np.stack(slices))
    if scan.density_transform:
        gain, offset = scan.density_transform
        is_solid = samples > (200 - offset) / gain
    else:
        air, wood = np.percentile(samples.ravel()[::7], (15, 99.5))
        is_solid = samples > air + 0.25 * (wood - air)
    return detect_log_axis(is_solid, np.multiply(steps, scan.spacing_mm).tolist())


def _open_stream(
    slices: Iterable[ArrayLike],
    spacing_mm: Sequence[float],
    unit: str,
    calibration: CalibrationLike,
) -> Iterator[tuple[Scan, Iterator[NDArray[Any]]]]:
    """Yield once, unless `slices` is empty: the first slice as a scan, and all slices."""
    stream = iter(slices)
    for values in islice(stream, 1):
        first_scan = Scan(values, spacing_mm, unit, calibration=calibration)
        yield first_scan, _iter_validated_slices(chain([values], stream), first_scan)


def _iter_validated_slices(slices: Iterable[ArrayLike], first_scan: Scan) -> Iterator[NDArray[Any]]:
    """Yield a copy of each slice, as a batch of length 1."""
    shape, dtype = first_scan.shape[1:], first_scan.dtype
    for index, values in enumerate(map(as_array, slices)):
        if values.shape != shape or values.dtype.newbyteorder("=") != dtype:
            raise ScanError(
                f"Expected every slice to be one {shape} array of {dtype}, got {values.shape} of "
                f"{values.dtype} as slice {index}."
            )
        yield prepare_slices(values[np.newaxis], index, copy=True)


def _iter_stream_slabs(
    parameters: ScanParameters, batches: Iterable[NDArray[Any]]
) -> Iterator[Slab]:
    step_mm, halo_slice_count = parameters.spacing_mm[0], parameters.halo_slice_count
    max_slice_count = int(_MAX_STREAM_LATENCY_MM / step_mm) - halo_slice_count
    slice_count = min(int(_MAX_STREAM_BATCH_MM / step_mm), max_slice_count)
    return iter_slabs(batches, halo_slice_count, max(slice_count, 1))
