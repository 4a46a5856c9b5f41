"""2D images through a log: the scan in greyscale, with the labels as a colour overlay."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctlog.compute.jit import jit_no_alloc
from ctlog.labels import COLOURS_RGB, Label
from ctlog.segmentation_metadata import SegmentationMetadata

# The overlay's opacity, and a gain on partial coverage that keeps thin features visible.
_OVERLAY_STYLES = {
    Label.BARK: (0.45, 1.0),
    Label.KNOT: (0.55, 1.0),
    Label.DECAY: (0.55, 1.0),
    Label.SPLIT: (0.85, 2.0),
    Label.FOREIGN: (0.9, 3.0),
}
_DEFAULT_WOOD_GREY = 0.6  # for a log that has no scan


@dataclass(frozen=True, eq=False)
class SliceImage:
    """Labels and grey levels, from 0 to 1, sampled on a 2D grid."""

    labels: NDArray[np.uint8]
    grey: NDArray[np.floating]

    def render_scan(self, size: tuple[int, int], tinted: bool = True) -> Image.Image:
        """Render the scan at `size`, with the label overlay if `tinted`."""
        image = _to_greyscale_image(self.grey, size).convert("RGB")
        return self._overlay_labels(image, _OVERLAY_STYLES) if tinted else image

    def render_sawn_face(self, size: tuple[int, int]) -> Image.Image:
        """Render wood in its natural colour, shaded by the scan, on a transparent background."""
        brightness = 0.72 + 0.33 * self.grey
        bands = [
            _to_greyscale_image(brightness * channel / 255, size)
            for channel in COLOURS_RGB[Label.CLEAR]
        ]
        styles = {label: (0.95, gain) for label, (_, gain) in _OVERLAY_STYLES.items()}
        image = self._overlay_labels(Image.merge("RGB", bands), styles)
        image.putalpha(_to_greyscale_image(self.labels != Label.BACKGROUND, size))
        return image

    def _overlay_labels(
        self, image: Image.Image, styles: dict[Label, tuple[float, float]]
    ) -> Image.Image:
        for label, (opacity, gain) in styles.items():
            if (mask := self.labels == label).any():
                alpha_table = np.rint(opacity * np.minimum(gain * np.arange(256), 255)).astype(int)
                alpha = _to_greyscale_image(mask, image.size).point(alpha_table.tolist())
                image.paste(COLOURS_RGB[label], alpha)
        return image


@dataclass(frozen=True, eq=False)
class SliceSampler:
    """Samples labels and the reduced scan, both with the log's axis first."""

    sections: NDArray[np.uint8]
    pixel_mm: tuple[float, float]
    metadata: SegmentationMetadata

    def sample(self, slice_indices: NDArray[np.intp], points_mm: NDArray[np.float64]) -> SliceImage:
        """Sample a 2D grid of points.

        Parameters
        ----------
        slice_indices
            One cross-section for the whole grid, or one per grid column.
        points_mm
            (height, width, 2) row and column within the cross-section.
        """
        pixels = np.ascontiguousarray(points_mm / self.pixel_mm)
        slice_indices = np.array(np.broadcast_to(slice_indices, pixels.shape[1]), np.int64)
        labels, grey = np.zeros(pixels.shape[:2], np.uint8), np.zeros(pixels.shape[:2], np.float32)
        has_scan = self.metadata.reduced is not None
        window = self._grey_window if has_scan else (0.0, 1.0)
        strides = np.array(self.metadata.strides, np.int64)
        _sample_grid(
            self.sections, self._reduced_scan, strides, *window, slice_indices, pixels, labels, grey
        )
        return SliceImage(labels, grey if has_scan else _DEFAULT_WOOD_GREY * (labels != 0))

    @cached_property
    def _reduced_scan(self) -> NDArray[Any]:
        """The reduced scan in a single memory layout, since Numba compiles once per layout."""
        if (values := self.metadata.reduced) is None:
            return np.zeros((1, 1, 1), np.int16)
        return np.require(values, values.dtype.newbyteorder("="), ("C", "W"))

    @cached_property
    def _grey_window(self) -> tuple[float, float]:
        """The values shown as black and white: air, and slightly more than the densest wood."""
        slice_stride, row_stride, column_stride = self.metadata.strides
        step = max(len(self._reduced_scan) // 8, 1)
        values = self._reduced_scan[::step].astype(np.float32)
        labels = self.sections[:: slice_stride * step, ::row_stride, ::column_stride]
        wood_values = values[(labels == Label.CLEAR) | (labels == Label.KNOT)]
        max_value = float(np.percentile(wood_values, 99.5) if len(wood_values) else values.max())
        air_value = float(np.percentile(values, 2))
        if self.metadata.density_transform:
            gain, offset = self.metadata.density_transform
            air_value = -offset / gain
        return air_value, air_value + max(1.12 * (max_value - air_value), 1e-6)


def compute_midpoints(span_mm: float, count: int) -> NDArray[np.float64]:
    """Return the midpoints of `count` equal intervals of a span that is centred on 0."""
    return (np.arange(count) + 0.5 - count / 2) * (span_mm / count)


@jit_no_alloc
def _sample_grid(
    sections: np.ndarray,
    scan: np.ndarray,
    strides: np.ndarray,
    black_value: float,
    white_value: float,
    slice_indices: np.ndarray,
    pixels: np.ndarray,
    labels: np.ndarray,
    grey: np.ndarray,
) -> None:
    """Fill `labels` by nearest neighbour, and `grey` bilinearly from the nearest scan slice."""
    last_slice, last_row, last_column = len(scan) - 1, scan.shape[1] - 1, scan.shape[2] - 1
    for x in range(len(slice_indices)):
        z = min((slice_indices[x] + strides[0] // 2) // strides[0], last_slice)
        for y in range(len(pixels)):
            row, column = pixels[y, x, 0], pixels[y, x, 1]
            if not (0 <= row + 0.5 < sections.shape[1] and 0 <= column + 0.5 < sections.shape[2]):
                continue
            labels[y, x] = sections[slice_indices[x], int(row + 0.5), int(column + 0.5)]
            scan_row = min(max(row / strides[1], 0.0), last_row)
            scan_column = min(max(column / strides[2], 0.0), last_column)
            top, left = int(scan_row), int(scan_column)
            bottom, right = min(top + 1, last_row), min(left + 1, last_column)
            dy, dx = scan_row - top, scan_column - left
            upper = (1 - dx) * scan[z, top, left] + dx * scan[z, top, right]
            lower = (1 - dx) * scan[z, bottom, left] + dx * scan[z, bottom, right]
            value = (1 - dy) * upper + dy * lower
            grey[y, x] = min(max((value - black_value) / (white_value - black_value), 0.0), 1.0)


def _to_greyscale_image(values: NDArray[Any], size: tuple[int, int]) -> Image.Image:
    """Convert values from 0 to 1 to an 8-bit image of `size`."""
    image = Image.fromarray((values * np.uint8(255)).astype(np.uint8))
    return image.resize(size, Image.Resampling.BILINEAR)
