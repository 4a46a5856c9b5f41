"""Add thin metal and partial-volume stone to a slab's labels, and remove conveyor parts."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.compute.thread_pool import parallel_map_chunks
from ctlog.inference.protocols import Indices, to_numpy
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.labels import Label
from ctlog.model import ONE
from ctlog.segment.foreign_bodies.candidates import (
    CERTAIN,
    FLAG_PADDING,
    MAX_CANDIDATES,
    SliceStack,
    find_candidates,
)
from ctlog.segment.foreign_bodies.conveyor import remove_conveyor_parts
from ctlog.segment.foreign_bodies.shape_tests import (
    MAX_WOOD_KG_M3,
    RIDGE_RADIUS_MM,
    classify_candidates,
    get_min_line_contrast,
)
from ctlog.segment.slabs import Slab
from ctlog.segment.slice_parameters import FOREIGN_KG_M3, MAX_WINDOW_STEP_MM, ScanParameters

# The highest value in a slice's box, and the number of pixels that have it.
PEAK = np.dtype([("value", np.float64), ("pixel_count", np.int64)])

_UNCALIBRATED_WOOD_KG_M3 = 420.0  # assuming the lightest wood avoids false detections
_MIN_NEIGHBOUR_DISTANCE_MM = 2.0
_CANDIDATE_CONTRAST_FRACTION = 0.9
_CROP_MARGIN_MM = 30.0
_MIN_GROWN_CONTRAST = 180.0  # kg/m³
_MAX_GROWTH_MM = 10.0
_MAX_TESTED_CANDIDATES = 64  # per slice
_STEEL_KG_M3 = 2700.0  # above any overshoot of wood
_LIMITS_KG_M3 = MAX_WOOD_KG_M3, FOREIGN_KG_M3, _STEEL_KG_M3


def refine_foreign_bodies(
    scan: ScanParameters,
    slab: Slab,
    slice_parameters: SliceParameters,
    pith_mm: NDArray[np.float64],
    labels: NDArray[np.uint8],
) -> NDArray[np.void]:
    """Update the `labels` of `slab.start:slab.stop`, and return each slice's `PEAK`."""
    peaks, is_present = np.zeros(len(labels), PEAK), slice_parameters["present"]
    log_indices = slab.start + np.flatnonzero(is_present[slab.start : slab.stop])
    stack_indices = _select_stack_indices(scan, is_present, log_indices)
    host_slices = {
        index: _to_host(slab.slices[index]) for index in np.unique(stack_indices).tolist()
    }
    step_mm, row_mm, column_mm = scan.spacing_mm
    radii_px = max(2, round(RIDGE_RADIUS_MM / row_mm)), max(2, round(RIDGE_RADIUS_MM / column_mm))
    min_contrast = _CANDIDATE_CONTRAST_FRACTION * get_min_line_contrast(step_mm)
    if not scan.density_transform and slab.slices[0].dtype.itemsize == 1:
        min_contrast = np.inf  # an 8-bit window has an unknown, often nonlinear, contrast

    def process_chunk(positions: Indices) -> None:
        buffer = np.empty((MAX_CANDIDATES, 3), np.int32)
        flags = np.zeros(scan.slice_shape[1] + FLAG_PADDING, np.uint8)
        for indices in stack_indices[positions].tolist():
            stack = cast(SliceStack, tuple(host_slices[index] for index in indices))
            parameters, index = slice_parameters[indices[2]], indices[2] - slab.start
            gain, offset = transform = _get_density_transform(scan, parameters)
            limits = min_contrast / gain, *((limit - offset) / gain for limit in _LIMITS_KG_M3)
            count, has_foreign, *peak = find_candidates(
                stack, labels[index], parameters["box"], radii_px, limits, flags, buffer
            )
            peaks[index] = tuple(peak)
            nails = stones = buffer[:0, :2]
            if count:
                pith_px = pith_mm[index] / (row_mm, column_mm)
                if np.isnan(pith_px).any():
                    pith_px = parameters["box"].reshape(2, 2).mean(axis=1)
                nails, stones = _select_seeds(scan, stack, transform, buffer[:count], pith_px)
            if has_foreign:
                dense_pixels = np.flatnonzero(labels[index] == Label.FOREIGN)
                stones = np.vstack(
                    [stones, np.column_stack(divmod(dense_pixels, scan.slice_shape[1]))]
                )
            if len(nails) or len(stones):
                _label_bodies(stack, transform, nails, stones, (row_mm, column_mm), labels[index])

    parallel_map_chunks(process_chunk, np.arange(len(log_indices)))
    return peaks


def _to_host(values: Any) -> NDArray[Any]:
    host_values = to_numpy(values).view()
    host_values.flags.writeable = False  # Numba compiles writable arrays as a separate type
    return host_values


def _select_stack_indices(
    scan: ScanParameters, is_present: NDArray[np.bool_], indices: Indices
) -> Indices:
    """Return the (n, 5) slices of each stack. At a log's end, the opposite side is mirrored."""
    step_mm = scan.spacing_mm[0]
    distance = max(1, round(_MIN_NEIGHBOUR_DISTANCE_MM / step_mm)) * (step_mm <= MAX_WINDOW_STEP_MM)
    is_usable = np.pad(is_present, 2 * distance)
    offsets = np.arange(-2, 3) * distance
    stacks = np.repeat(indices[:, None], len(offsets), axis=1)
    for candidates in (indices[:, None] - offsets, indices[:, None] + offsets):
        stacks = np.where(is_usable[candidates + 2 * distance], candidates, stacks)
    return stacks


def _get_density_transform(scan: ScanParameters, parameters: np.void) -> tuple[float, float]:
    if scan.density_transform:
        return float(scan.density_transform[0]), float(scan.density_transform[1])
    scale = _UNCALIBRATED_WOOD_KG_M3 / ONE
    return float(parameters["gain"]) * scale, float(parameters["offset"]) * scale


def _select_seeds(
    scan: ScanParameters,
    stack: SliceStack,
    density_transform: tuple[float, float],
    candidates: NDArray[np.int32],
    pith_px: NDArray[np.float64],
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the (n, 2) pixels among `candidates` that are on a nail, and those on a stone."""
    is_certain = candidates[:, 2] == CERTAIN
    certain, others = candidates[is_certain, :2], candidates[~is_certain]
    others = others[:: len(others) // _MAX_TESTED_CANDIDATES + 1]
    is_nail, is_stone = classify_candidates(
        stack, density_transform, others, pith_px, scan.spacing_mm
    )
    return others[is_nail, :2], np.vstack([others[is_stone, :2], certain])


def _label_bodies(
    stack: SliceStack,
    density_transform: tuple[float, float],
    nail_seeds: NDArray[np.integer],
    stone_seeds: NDArray[np.integer],
    pixel_mm: tuple[float, float],
    labels: NDArray[np.uint8],
) -> None:
    """Grow the seeds into bodies in `labels`, and then remove conveyor parts."""
    seeds, (gain, offset) = np.vstack([nail_seeds, stone_seeds]), density_transform
    margins_px = np.ceil(np.divide(_CROP_MARGIN_MM, pixel_mm)).astype(int)
    corner = np.maximum(seeds.min(axis=0) - margins_px, 0)
    crop = tuple(map(slice, corner, seeds.max(axis=0) + margins_px + 1))
    before, density, after = (
        values[crop].astype(np.float32) * gain + offset for values in stack[1:4]
    )
    _grow_bodies(nail_seeds - corner, density, np.minimum(before, after), pixel_mm, labels[crop])
    _grow_bodies(stone_seeds - corner, density, None, pixel_mm, labels[crop])
    remove_conveyor_parts(labels[crop], density, pixel_mm)


def _grow_bodies(
    seeds: NDArray[np.integer],
    density: NDArray[np.float32],
    background: NDArray[np.float32] | None,
    pixel_mm: tuple[float, float],
    labels: NDArray[np.uint8],
) -> None:
    """Label as foreign the pixels that are connected to `seeds`, and have half of their contrast.

    Without a `background` image, the contrast is relative to the wood around the seeds.
    """
    if not len(seeds):
        return
    is_seed = np.zeros(labels.shape, bool)
    is_seed[tuple(seeds.T)] = True
    window_px = 2 * np.ceil(np.divide(_MAX_GROWTH_MM, pixel_mm)).astype(int) + 1
    regions, _ = ndimage.label(ndimage.maximum_filter(is_seed, window_px))
    for region_id, box in enumerate(ndimage.find_objects(regions), 1):
        is_solid = (labels[box] != Label.BACKGROUND) | (density[box] > _STEEL_KG_M3)
        is_near = (regions[box] == region_id) & (is_solid | is_seed[box])
        region_seeds = is_seed[box] & is_near
        base = np.percentile(density[box][is_near], 35) if background is None else background[box]
        contrast = density[box] - base
        threshold = max(contrast[region_seeds].max() / 2, _MIN_GROWN_CONTRAST)
        is_bright = (contrast > threshold) | (density[box] > _STEEL_KG_M3)
        is_body = is_near & (is_bright)
        if background is not None:  # an oblique nail fades towards the margins of the slice
            is_body |= region_seeds
        is_body = ndimage.binary_propagation(region_seeds & is_body, np.ones((3, 3)), is_body)
        labels[box][is_body] = Label.FOREIGN
