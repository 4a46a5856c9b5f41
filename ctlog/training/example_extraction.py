"""Convert labelled slices into training examples, through the pipeline's own preprocessing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.inference import reference
from ctlog.inference.cpu.backend import CpuPreprocessingBackend
from ctlog.labels import UNKNOWN_LABEL, Label
from ctlog.model import CLASS_COUNT, GRID_CELLS, ONE
from ctlog.segment.pipeline import Slab, analyze_foreground, compute_context_grids
from ctlog.segment.slice_parameters import ScanParameters

VOXELS_PER_SLICE = 2560

# Relative odds of sampling a voxel. The loss compensates for odds under `REFERENCE_ODDS`, and
# higher odds make a voxel count for more than its area.
REFERENCE_ODDS = 4
_INTERIOR_ODDS = np.array([0.5, 1, 2, 5, 1.5, 6, 0], np.float32)  # by class, then unknown
_BOUNDARY_ODDS = np.array([4, 4, 4, 8, 8, 8, 0], np.uint8)
_MAX_SMALL_OBJECT_ODDS, _SMALL_OBJECT_MM2 = 22, 300
_STREAK_CONTRAST = 0.17  # rays and dark streaks in clear wood resemble knot traces and splits

Annotation = tuple[NDArray[np.uint8], NDArray[np.float64]]  # a slice's labels, and its pith in mm


@dataclass(frozen=True)
class Examples:
    """Arrays with one row per slice."""

    grids: NDArray[np.int16]  # (cells², inputs) of the context net
    class_fractions: NDArray[np.uint8]  # (cells², classes + unknown), of 255; at least 1 if present
    pith_cells: NDArray[np.float32]  # NaN where the pith is unknown
    windows: NDArray[np.int16]  # (voxels, 28)
    coordinates: NDArray[np.float32]  # (voxels, 2), from 0 to 1 across the frame
    labels: NDArray[np.uint8]  # (voxels,)
    sampling_odds: NDArray[np.float16]  # (voxels,)

    def __len__(self) -> int:
        return len(self.labels)

    def get_arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]

    @classmethod
    def concatenate(cls, parts: Iterable["Examples | None"]) -> "Examples | None":
        arrays = [part.get_arrays() for part in parts if part]
        return cls(*map(np.concatenate, zip(*arrays, strict=True))) if arrays else None


def extract_examples(
    parameters: ScanParameters,
    slab: Slab,
    annotations: Mapping[int, Annotation],
    rng: np.random.Generator,
    repeat_count: int = 1,
) -> Examples | None:
    """Return examples of the annotated slices, or None if none has a known voxel of a log.

    The keys of `annotations` index `slab.slices`, within `slab.start:slab.stop`. Each slice gives
    `repeat_count` examples, with different voxels.
    """
    backend, pixel_mm = CpuPreprocessingBackend(), parameters.spacing_mm[1:]
    slice_parameters = analyze_foreground(backend, parameters, slab).slice_parameters
    grids, rows = compute_context_grids(backend, slab, slice_parameters), []
    for index, (full_labels, pith_mm) in annotations.items():
        frame = slice_parameters[index]
        top, bottom, left, right = frame["box"]
        labels = full_labels[top:bottom, left:right].copy()
        if (labels == UNKNOWN_LABEL).all():  # or the box is empty, since there is no log
            continue
        labels[labels == Label.FOREIGN] = Label.CLEAR  # the nets do not detect metal and stone
        labels[labels == UNKNOWN_LABEL] = CLASS_COUNT
        inputs = reference.build_context_inputs(grids, frame)
        pith = reference.compute_normalised_coordinates(frame, *(pith_mm / pixel_mm))
        cell_arrays = (
            inputs.reshape(len(inputs), -1).T.astype(np.int16),
            _compute_class_fractions(labels, frame),
            (pith * GRID_CELLS).astype(np.float32),
        )
        levels = slab.slices[index][top:bottom, left:right] * np.float32(frame["gain"] / ONE)
        odds = _compute_sampling_odds(
            labels, levels, frame["height"] / GRID_CELLS, np.prod(pixel_mm)
        )
        totals = np.cumsum(odds, dtype=np.float64)
        for _ in range(repeat_count):
            flat_indices = np.searchsorted(
                totals, rng.uniform(0, totals[-1], VOXELS_PER_SLICE), "right"
            )
            y, x = np.unravel_index(flat_indices, odds.shape)
            windows = reference.build_window_inputs(
                slab.slices, slice_parameters, index, top + y, left + x
            )
            coordinates = reference.compute_normalised_coordinates(frame, top + y, left + x)
            voxel_arrays = windows.T.astype(np.int16), coordinates.T.astype(np.float32)
            rows.append((*cell_arrays, *voxel_arrays, labels[y, x], odds[y, x].astype(np.float16)))
    return Examples(*map(np.stack, zip(*rows, strict=True))) if rows else None


def _compute_class_fractions(labels: NDArray[np.uint8], frame: np.void) -> NDArray[np.uint8]:
    top, bottom, left, right = frame["box"]
    y = reference.compute_normalised_coordinates(frame, *[np.arange(top, bottom)] * 2)[0]
    x = reference.compute_normalised_coordinates(frame, *[np.arange(left, right)] * 2)[1]
    cells = (y * GRID_CELLS).astype(int)[:, None] * GRID_CELLS + (x * GRID_CELLS).astype(int)
    bins = cells * (CLASS_COUNT + 1) + labels
    flat_counts = np.bincount(bins.ravel(), minlength=GRID_CELLS**2 * (CLASS_COUNT + 1))
    counts = flat_counts.reshape(GRID_CELLS**2, -1)
    counts[:, Label.BACKGROUND] += counts.sum(axis=1) == 0  # outside the field
    return np.asarray(np.ceil(counts * 255 / counts.sum(axis=1, keepdims=True)), np.uint8)


def _compute_sampling_odds(
    labels: NDArray[np.uint8], levels: NDArray[Any], cell_px: float, pixel_mm2: float
) -> NDArray[np.float32]:
    """Favour both sides of each boundary equally, and those of small knots and holes most."""
    boundary_odds = _BOUNDARY_ODDS[labels]
    is_object = (labels == Label.KNOT) | (labels == Label.DECAY)
    if is_object.any():
        component_ids = ndimage.label(is_object)[0][is_object]
        areas_mm2 = np.bincount(component_ids)[component_ids] * pixel_mm2
        boost = np.sqrt(np.maximum(_SMALL_OBJECT_MM2 / areas_mm2, 1))
        boundary_odds[is_object] = np.minimum(
            boundary_odds[is_object] * boost, _MAX_SMALL_OBJECT_ODDS
        )
    padded = np.pad(labels, 1, "edge")
    is_boundary = (labels != padded[:-2, 1:-1]) | (labels != padded[2:, 1:-1])
    is_boundary |= (labels != padded[1:-1, :-2]) | (labels != padded[1:-1, 2:])
    odds = ndimage.maximum_filter(boundary_odds * is_boundary, 2 * round(cell_px) + 1)
    is_streak = np.abs(levels - ndimage.uniform_filter(levels, 5)) > _STREAK_CONTRAST
    odds = np.maximum(odds, np.uint8(REFERENCE_ODDS) * (is_streak & (labels == Label.CLEAR)))
    return np.asarray(np.maximum(odds, _INTERIOR_ODDS[labels]) * (labels < CLASS_COUNT))
