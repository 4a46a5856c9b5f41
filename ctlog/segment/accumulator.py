"""Accumulate the slabs of one log into its labels and its segmentation metadata."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.inference.protocols import InferenceBackend
from ctlog.segment.pipeline import SlabMetadata, label_slab
from ctlog.segment.slabs import Slab
from ctlog.segment.slice_parameters import ScanParameters
from ctlog.segment.validation import can_detect_foreign_bodies
from ctlog.segmentation_metadata import SegmentationMetadata

# A result stores a subsampled scan with voxels of about this size; a small scan is stored in full.
_REDUCED_SPACING_MM = (5.0, 4.0, 4.0)
_MIN_REDUCED_PIXELS = 128
_MAX_UNREDUCED_VOXELS = 4_000_000


class SlabAccumulator:
    """Labels consecutive slabs. Its arrays are preallocated if `total_slice_count` is known."""

    def __init__(
        self, backend: InferenceBackend, scan: ScanParameters, total_slice_count: int | None = None
    ) -> None:
        self._backend, self._scan, self.slice_count = backend, scan, 0
        self._labels = np.zeros((total_slice_count or 0, *scan.slice_shape), np.uint8)
        self._reduced: NDArray[Any] | None = None
        self._slab_metadata: list[SlabMetadata] = []
        max_strides = (np.inf, *(count // _MIN_REDUCED_PIXELS for count in scan.slice_shape))
        strides = np.minimum(np.rint(np.divide(_REDUCED_SPACING_MM, scan.spacing_mm)), max_strides)
        slice_step, row_step, column_step = strides.clip(1).astype(int).tolist()
        is_small = 0 < self._labels.size <= _MAX_UNREDUCED_VOXELS
        self._strides = (1, 1, 1) if is_small else (slice_step, row_step, column_step)

    def add_slab(self, slab: Slab) -> None:
        """Label `slab`, and append its results."""
        slab = slab.to_device(self._backend)
        first_index, self.slice_count = self.slice_count, self.slice_count + slab.stop - slab.start
        self._labels = _ensure_capacity(self._labels, self.slice_count)
        labels = self._labels[first_index : self.slice_count]
        self._slab_metadata.append(label_slab(self._backend, self._scan, slab, labels))

        slice_step, row_step, column_step = self._strides
        if self._reduced is None:
            template = slab.slices[0][::row_step, ::column_step]
            capacity = -(-len(self._labels) // slice_step)
            self._reduced = np.empty((capacity, *template.shape), template.dtype)
        start, stop = -(-first_index // slice_step), -(-self.slice_count // slice_step)
        self._reduced = _ensure_capacity(self._reduced, stop)
        indices = np.arange(start, stop) * slice_step - first_index + slab.start
        self._backend.subsample_slices(
            slab.device_slices, indices, (row_step, column_step), self._reduced[start:stop]
        )

    @property
    def labels(self) -> NDArray[np.uint8]:
        """The labels of all slabs so far."""
        return self._labels[: self.slice_count]

    @property
    def slab_metadata(self) -> SlabMetadata:
        """The concatenated metadata of all slabs so far."""
        self._slab_metadata = [SlabMetadata.concatenate(self._slab_metadata)]
        return self._slab_metadata[0]

    def build_segmentation_metadata(self, unit: str) -> SegmentationMetadata:
        """Return the metadata that a `Log` needs, for a scan whose values are in `unit`."""
        assert self._reduced is not None
        metadata = self.slab_metadata
        reduced = self._reduced[: -(-self.slice_count // self._strides[0])]
        return SegmentationMetadata(
            pith_mm=metadata.pith_mm if self._backend.model.context_layers else None,
            boxes=metadata.slice_parameters["box"],
            patches=metadata.patches,
            reduced=reduced,
            strides=self._strides,
            unit=unit,
            density_transform=self._scan.density_transform,
            foreign_checked=can_detect_foreign_bodies(self._scan, metadata, reduced.dtype),
        )


def _ensure_capacity(array: NDArray[Any], length: int) -> NDArray[Any]:
    if len(array) >= length:
        return array
    resized = np.zeros((2 * length, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    return resized
