"""The steps from values to labels for one slab. Scans and streams are both processed as slabs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.thread_pool import parallel_map_chunks
from ctlog.inference.packed_labels import CERTAIN, UNDECIDED, PackedLabels
from ctlog.inference.protocols import (
    ContextGrids,
    ContextOrGates,
    Indices,
    InferenceBackend,
    PreprocessingBackend,
    Slices,
)
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.labels import Label
from ctlog.model import GRID_CELLS
from ctlog.segment.foreground import OUTLINE, find_outlines
from ctlog.segment.foreign_bodies.detection import refine_foreign_bodies
from ctlog.segment.halo_cache import HaloCache
from ctlog.segment.slabs import Slab
from ctlog.segment.slice_parameters import (
    ScanParameters,
    compute_slice_parameters,
    find_key_slices,
    select_anchors,
)


@dataclass(frozen=True)
class SlabMetadata:
    """The pipeline's outputs for consecutive slices, other than their labels."""

    outlines: NDArray[np.void]
    slice_parameters: SliceParameters
    pith_mm: NDArray[np.float64]
    patches: NDArray[np.float32]
    peaks: NDArray[np.void]

    @classmethod
    def concatenate(cls, slabs: list["SlabMetadata"]) -> "SlabMetadata":
        """Join the metadata of consecutive slabs."""
        result = cls(
            *(np.concatenate([getattr(slab, name) for slab in slabs]) for name in vars(slabs[0]))
        )
        starts = np.cumsum([0, *(len(slab.outlines) for slab in slabs[:-1])])
        result.patches[:, 0] += np.repeat(starts, [len(slab.patches) for slab in slabs])
        return result


@dataclass(frozen=True)
class ForegroundAnalysis:
    """The result of thresholding a slab, with one entry per slice."""

    slice_parameters: SliceParameters
    outlines: NDArray[np.void]  # of each slice's anchor
    masks: NDArray[np.uint8]  # of the log in the thumbnail; set only for keys and anchors


def _compute_outlines(
    backend: PreprocessingBackend, scan: ScanParameters, device_slices: Any, indices: Indices
) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
    thumbnails = backend.compute_thumbnails(device_slices, indices, scan.thumbnail_steps)
    outlines, masks = np.zeros(len(indices), OUTLINE), np.zeros(thumbnails.shape, np.uint8)
    gain, offset = scan.density_transform or (0.0, 0.0)
    air = -offset / gain if gain else np.nan
    constants = (*scan.thumbnail_spacing_mm.tolist(), air, float(gain))

    def process_chunk(chunk_indices: Indices) -> None:
        chunk = slice(chunk_indices[0], chunk_indices[-1] + 1)
        find_outlines(thumbnails[chunk], *constants, outlines[chunk], masks[chunk])

    parallel_map_chunks(process_chunk, np.arange(len(indices)))
    return outlines, masks


def compute_outline(backend: PreprocessingBackend, scan: ScanParameters, batch: Slices) -> np.void:
    """Return the outline of the first slice of `batch`."""
    outlines, _ = _compute_outlines(backend, scan, backend.to_device(batch), np.arange(1))
    outline: np.void = outlines[0]
    return outline


def analyze_foreground(
    backend: PreprocessingBackend, scan: ScanParameters, slab: Slab
) -> ForegroundAnalysis:
    """Threshold the slab's slices, and compute their frames and normalisation."""
    slice_count, device_slices = len(slab.slices), slab.to_device(backend).device_slices
    outlines = np.zeros(slice_count, OUTLINE)
    thumbnail_shape = np.floor_divide(scan.slice_shape, scan.thumbnail_steps)
    masks = np.zeros((slice_count, *thumbnail_shape), np.uint8)

    def compute_missing(scan_indices: Indices, out_outlines: Any, out_masks: Any) -> None:
        indices = scan_indices - slab.first_index
        out_outlines[:], out_masks[:] = _compute_outlines(backend, scan, device_slices, indices)

    keys, indices = find_key_slices(scan, slab.first_index, slice_count), np.arange(slice_count)
    selected = indices[keys == indices]
    key_arrays = outlines[selected], masks[selected]
    cache = (slab.cache or HaloCache()).outlines
    order = cache.get_or_compute(selected + slab.first_index, key_arrays, compute_missing)
    outlines[order - slab.first_index], masks[order - slab.first_index] = key_arrays
    anchors = select_anchors(scan, keys, outlines["present"])
    selected = indices[(anchors == indices) & (keys != indices)]
    outlines[selected], masks[selected] = _compute_outlines(backend, scan, device_slices, selected)
    slice_parameters = compute_slice_parameters(scan, keys, anchors, outlines)
    return ForegroundAnalysis(slice_parameters, outlines[anchors], masks)


def compute_context_grids(
    backend: PreprocessingBackend, slab: Slab, slice_parameters: SliceParameters
) -> ContextGrids:
    """Compute the grids that the context net reads for `slab.start:slab.stop`."""
    device_slices = slab.to_device(backend).device_slices
    labelled = slice_parameters[slab.start : slab.stop]
    references = labelled[labelled["present"]]
    fields = "anchor", "neighbours", "long_range_samples"
    indices = np.unique(np.concatenate([references[field].ravel() for field in fields]))

    def compute_missing(scan_indices: Indices, out_cells: Any, out_moments: Any) -> None:
        missing = scan_indices - slab.first_index
        out_moments[:] = backend.compute_grids(device_slices, slice_parameters, missing, out_cells)

    # The halo includes the range of these slices' medians, so their grids are valid in any slab.
    arrays = backend.allocate_grids(len(indices)), np.empty((len(indices), 3))
    cache = (slab.cache or HaloCache()).grids
    order = cache.get_or_compute(indices + slab.first_index, arrays, compute_missing)
    return ContextGrids.from_cells(*arrays, slice_parameters, order - slab.first_index)


def _compute_mask_gates(scan: ScanParameters, foreground: ForegroundAnalysis) -> PackedLabels:
    """Return gates that mark the cells outside each slice's foreground mask as background."""
    parameters = foreground.slice_parameters
    masks = np.pad(foreground.masks, ((0, 0), (2, 2), (2, 2)))
    for axis in (1, 2):  # dilate, because the thumbnail does not resolve the edge of the bark
        masks = masks | np.roll(masks, 1, axis) | np.roll(masks, -1, axis)
    cell_centres, sample_indices = (np.arange(GRID_CELLS) + 0.5) / GRID_CELLS, []
    for axis, (corner, size) in enumerate((("top", "height"), ("left", "width"))):
        positions_px = parameters[corner][:, None] + cell_centres * parameters[size][:, None]
        positions_px -= scan.thumbnail_origin_px[axis]
        samples = (positions_px // scan.thumbnail_steps[axis]).astype(int) + 2
        sample_indices.append(samples.clip(0, masks.shape[axis + 1] - 1))
    rows, columns = sample_indices
    is_inside = masks[parameters["anchor"][:, None, None], rows[:, :, None], columns[:, None, :]]
    return np.where(is_inside, np.uint8(UNDECIDED), np.uint8(CERTAIN | Label.BACKGROUND))


def compute_context_or_gates(
    backend: InferenceBackend, scan: ScanParameters, slab: Slab, foreground: ForegroundAnalysis
) -> ContextOrGates:
    """Return the context net's grids, or gates from the masks for a model without one."""
    if backend.model.context_layers:
        return compute_context_grids(backend, slab, foreground.slice_parameters)
    return _compute_mask_gates(scan, foreground)


def label_slab(
    backend: InferenceBackend, scan: ScanParameters, slab: Slab, labels: NDArray[np.uint8]
) -> SlabMetadata:
    """Fill the zero-initialised `labels`, which has one slice for each of `start:stop`."""
    if scan.model_format != backend.model.format_version:
        raise ValueError(
            f"Expected scan.model_format {backend.model.format_version}, got {scan.model_format}."
        )
    slab = slab.to_device(backend)
    foreground = analyze_foreground(backend, scan, slab)
    pith_mm, patches = backend.label_slices(
        slab.device_slices,
        foreground.slice_parameters,
        compute_context_or_gates(backend, scan, slab, foreground),
        slab.start,
        scan.spacing_mm[1:],
        labels,
    )
    peaks = refine_foreign_bodies(scan, slab, foreground.slice_parameters, pith_mm, labels)
    outlines = foreground.outlines[slab.start : slab.stop]
    slice_parameters = foreground.slice_parameters[slab.start : slab.stop]
    return SlabMetadata(outlines, slice_parameters, pith_mm, patches, peaks)
