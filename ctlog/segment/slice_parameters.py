"""Derive each slice's frame, normalisation and neighbours from the outlines of a slab."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.inference.protocols import Indices
from ctlog.inference.slice_parameters import (
    LONG_RANGE_SAMPLES,
    MAX_NEIGHBOURS,
    SLICE_PARAMETERS,
    SliceParameters,
)
from ctlog.model import GRID_CELLS, ONE

FOREIGN_KG_M3 = 1900.0  # knots reach 1,400, and most stone starts at 2,200
MAX_WINDOW_STEP_MM = 30.0  # slices that are further apart are classified independently

_FOREIGN_TO_WOOD_RATIO = 3.6  # for uncalibrated scans; knots in dry softwood reach about 2.5
_THUMBNAIL_SAMPLE_MM, _MIN_THUMBNAIL_SAMPLES = 8.0, 56
_GROUP_LENGTH_MM = 3.0  # thin slices within this length share one run of the context net
_NEIGHBOUR_SPACING_MM, _NEIGHBOUR_RADIUS_MM = 10.0, 60.0
_LONG_RANGE_RADIUS_MM = 150.0
_MEDIAN_RADIUS_MM = 70.0  # a median over this range is robust to a whorl or a sawn end


@dataclass(frozen=True)
class ScanParameters:
    """The properties of a scan and a model that determine how its slices are preprocessed."""

    slice_shape: tuple[int, int]
    spacing_mm: Triple
    density_transform: tuple[float, float] | None  # gain and offset to kg/m³; None for grey values
    model_format: int = 1

    @property
    def thumbnail_steps(self) -> tuple[int, int]:
        """The pixels per thumbnail sample, along the rows and the columns."""
        row_step, column_step = (
            max(1, min(round(_THUMBNAIL_SAMPLE_MM / pixel_mm), count // _MIN_THUMBNAIL_SAMPLES))
            for pixel_mm, count in zip(self.spacing_mm[1:], self.slice_shape, strict=True)
        )
        return row_step, column_step

    @property
    def thumbnail_spacing_mm(self) -> NDArray[np.float64]:
        """The distance between thumbnail samples, along the rows and the columns."""
        return np.multiply(self.thumbnail_steps, self.spacing_mm[1:])

    @property
    def thumbnail_origin_px(self) -> NDArray[np.float64]:
        """The corner of the thumbnail, which is centred on the slice."""
        return np.mod(self.slice_shape, self.thumbnail_steps) / 2

    @property
    def group_size(self) -> int:
        """The slices per group. The middle one is the group's key slice."""
        return max(1, int(_GROUP_LENGTH_MM / self.spacing_mm[0]))

    @property
    def stride(self) -> int:
        """The distance between consecutive neighbours, in slices."""
        group_mm = self.group_size * self.spacing_mm[0]
        return self.group_size * max(1, round(_NEIGHBOUR_SPACING_MM / group_mm))

    def count_strides(self, length_mm: float) -> int:
        """Return the number of complete strides within `length_mm`."""
        return int(length_mm / (self.stride * self.spacing_mm[0]))

    @property
    def halo_slice_count(self) -> int:
        """The number of slices on each side that can affect a slice's labels."""
        context_mm = _LONG_RANGE_RADIUS_MM if self.model_format >= 2 else _NEIGHBOUR_RADIUS_MM
        strides = self.count_strides(_MEDIAN_RADIUS_MM) + self.count_strides(context_mm)
        return strides * self.stride + 3 * (self.group_size - 1)


def find_key_slices(scan: ScanParameters, first_index: int, slice_count: int) -> Indices:
    """Return each slice's key slice, for a slab that starts at `first_index` in the scan."""
    indices = np.arange(slice_count)
    return indices - (first_index + indices) % scan.group_size + scan.group_size // 2


def select_anchors(scan: ScanParameters, keys: Indices, is_present: NDArray[np.bool_]) -> Indices:
    """Return each slice's anchor: its key slice, or the slice itself near an end of a log."""
    indices = np.arange(len(keys))
    uses_key = (keys >= 0) & (keys < len(keys))
    valid_keys = np.where(uses_key, keys, indices)
    for adjacent in (valid_keys - scan.group_size, valid_keys + scan.group_size):
        is_outside = (adjacent < 0) | (adjacent >= len(keys))
        is_equal = is_present[adjacent.clip(0, len(keys) - 1)] == is_present[valid_keys]
        uses_key &= is_outside | is_equal
    return np.where(uses_key, keys, indices)


def compute_slice_parameters(
    scan: ScanParameters, keys: Indices, anchors: Indices, outlines: NDArray[np.void]
) -> SliceParameters:
    """Return each slice's parameters. `outlines` must be set at every key and every anchor."""
    parameters, indices = np.zeros(len(keys), SLICE_PARAMETERS), np.arange(len(keys))
    anchor_outlines = outlines[anchors]
    is_present = parameters["present"] = anchor_outlines["present"]
    parameters["anchor"], parameters["model_format"] = anchors, scan.model_format
    parameters["long_range_samples"] = anchors[:, None]
    if scan.model_format >= 2:
        _set_long_range_samples(scan, keys, parameters)

    neighbours = _find_neighbours(scan, keys, is_present, scan.count_strides(_MEDIAN_RADIUS_MM))
    count = min(scan.count_strides(_NEIGHBOUR_RADIUS_MM), MAX_NEIGHBOURS)
    parameters["neighbours"] = anchors[:, None, None]
    parameters["neighbours"][..., :count] = _pad_neighbours(neighbours[..., :count], anchors)
    parameters["neighbour_count"] = max(count, 1)
    adjacent = (indices[:, None] + (-1, 1)).clip(0, len(indices) - 1)
    uses_adjacent = is_present[adjacent] & (scan.spacing_mm[0] <= MAX_WINDOW_STEP_MM)
    parameters["window"] = np.where(uses_adjacent, adjacent, indices[:, None])

    median_indices = np.column_stack([anchors, neighbours.reshape(len(keys), -1)])
    air, wood = (_compute_medians(outlines[name], median_indices) for name in ("air", "wood"))
    contrast = np.where(is_present, wood - air, 1)
    parameters["gain"], parameters["offset"] = ONE / contrast, 0.5 - air * ONE / contrast
    parameters["foreign_threshold"] = _FOREIGN_TO_WOOD_RATIO * ONE
    if scan.density_transform:
        wood_kg_m3 = contrast * scan.density_transform[0]
        parameters["foreign_threshold"] = np.minimum(FOREIGN_KG_M3 / wood_kg_m3, 7.9) * ONE
        parameters["global_features"][:, 0] = np.minimum(wood_kg_m3 / 1000, 2) * ONE
    half_sizes_mm = _compute_frame_half_sizes(scan, outlines, anchors, median_indices)
    _set_frames(scan, anchor_outlines["centre_mm"], half_sizes_mm, parameters)
    cell_area_px = parameters["height"] * parameters["width"] / GRID_CELLS**2
    parameters["global_features"][:, 1] = np.log2(cell_area_px).clip(0, 12) * ONE / 4
    return parameters


def _find_neighbours(
    scan: ScanParameters, keys: Indices, is_present: NDArray[np.bool_], count: int
) -> Indices:
    """Return (slices, 2, count) keys before and after, nearest first; -1 beyond the log's end."""
    neighbours = keys[:, None, None] + scan.stride * np.outer((-1, 1), np.arange(1, count + 1))
    is_in_slab = (neighbours >= 0) & (neighbours < len(keys))
    neighbours = neighbours.clip(0, len(keys) - 1)
    is_connected = np.logical_and.accumulate(is_in_slab & is_present[neighbours], axis=2)
    return np.where(is_connected, neighbours, -1)


def _pad_neighbours(neighbours: Indices, anchors: Indices) -> Indices:
    """Replace each -1 with the outermost valid neighbour, or with the anchor."""
    centres = np.broadcast_to(anchors[:, None, None], (len(anchors), 2, 1))
    candidates = np.concatenate([centres, neighbours], axis=2)
    return np.take_along_axis(candidates, np.cumsum(neighbours >= 0, axis=2), axis=2)


def _compute_medians(values: NDArray[np.float64], indices: Indices) -> NDArray[np.float64]:
    """Return the median of `values` over each row of `indices`, ignoring entries of -1."""
    ordered = np.sort(np.where(indices >= 0, values[indices], np.inf), axis=1)
    counts, rows = (indices >= 0).sum(axis=1), np.arange(len(indices))
    lower, upper = ordered[rows, (counts - 1) // 2], ordered[rows, counts // 2]
    medians: NDArray[np.float64] = (lower + upper) / 2
    return medians


def _set_long_range_samples(
    scan: ScanParameters, keys: Indices, parameters: SliceParameters
) -> None:
    """Spread the samples evenly over the consecutive keys within `_LONG_RANGE_RADIUS_MM`."""
    max_count = scan.count_strides(_LONG_RANGE_RADIUS_MM)
    neighbours = _find_neighbours(scan, keys, parameters["present"], max_count)
    before_counts, after_counts = (neighbours >= 0).sum(axis=2).T
    spans = before_counts + after_counts
    positions = np.outer(spans, np.arange(LONG_RANGE_SAMPLES)) / (LONG_RANGE_SAMPLES - 1)
    offsets = np.rint(positions).astype(np.int64) - before_counts[:, None]
    parameters["long_range_samples"] = np.where(
        offsets == 0, parameters["anchor"][:, None], keys[:, None] + offsets * scan.stride
    )
    spans_mm = spans * scan.stride * scan.spacing_mm[0]
    parameters["long_range_span"] = spans_mm / (2 * _LONG_RANGE_RADIUS_MM) * ONE


def _compute_frame_half_sizes(
    scan: ScanParameters, outlines: NDArray[np.void], anchors: Indices, median_indices: Indices
) -> NDArray[np.float64]:
    """Return half the side of each slice's frame in mm, from the outlines' moments."""
    major_mm, extent_mm = outlines["major_mm"], outlines["extent_mm"]
    sample_mm = scan.thumbnail_spacing_mm.max()
    half_mm: NDArray[np.float64] = (
        np.maximum(1.06 * major_mm, extent_mm + 0.02 * major_mm) + sample_mm
    )
    if scan.model_format < 2:
        return half_mm[anchors]
    # A frame that is proportional to the radius keeps a growth ring in the same cells along the
    # log, even where a branch stub extends the outline.
    ratios = _compute_medians(half_mm / np.maximum(major_mm, 1e-9), median_indices)
    half_mm = np.maximum(major_mm[anchors] * ratios, extent_mm[anchors] + sample_mm / 2)
    return half_mm


def _set_frames(
    scan: ScanParameters,
    centres_mm: NDArray[np.float64],
    half_sizes_mm: NDArray[np.float64],
    parameters: SliceParameters,
) -> None:
    pixel_mm, steps = np.array(scan.spacing_mm[1:]), np.array(scan.thumbnail_steps)
    sizes = np.maximum(np.rint(2 * half_sizes_mm[:, None] / pixel_mm), GRID_CELLS).astype(np.int64)
    centres = centres_mm / pixel_mm + steps / 2 + scan.thumbnail_origin_px
    corners = np.rint(centres - sizes / 2).astype(np.int64)
    parameters["top"], parameters["left"] = corners.T
    parameters["height"], parameters["width"] = sizes.T
    frames = np.stack([corners, corners + sizes], axis=2)
    boxes = frames.clip(0, np.array(scan.slice_shape)[:, None]).reshape(-1, 4)
    parameters["box"] = boxes * parameters["present"][:, None]
