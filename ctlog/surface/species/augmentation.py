"""Illumination normalisation, and augmentation that simulates other cameras."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from scipy import ndimage

from ctlog.surface.common.array_types import Pixels
from ctlog.surface.common.image_io import Photo, read_photo
from ctlog.surface.common.image_ops import crop_central_square, resize_image

_ZOOM_RANGE = (1.3, 4.5)
_SOURCE_SIZE_PX = 300


def read_source_square(photo: Photo) -> Pixels:
    """Return the central square from which augmented crops are sampled."""
    return crop_central_square(read_photo(photo, 2 * _SOURCE_SIZE_PX), _SOURCE_SIZE_PX)


def normalise_illumination(pixels: Pixels) -> Pixels:
    """Divide each channel by its local mean, and rescale the result to a fixed contrast."""
    values = pixels.astype(np.float32)
    window = (len(pixels) // 3, len(pixels) // 3, 1)
    ratios = values / (ndimage.uniform_filter(ndimage.uniform_filter(values, window), window) + 8)
    ratios -= ratios.mean(axis=(0, 1))
    return _to_uint8(120 + 45 * ratios / (ratios.std() + 1e-3))


def sample_rotated_crop(
    square: Pixels, zoom_range: tuple[float, float], rng: np.random.Generator
) -> Image.Image:
    """Return a square crop with a random position, zoom, rotation and reflection."""
    size_px = len(square) / np.exp(rng.uniform(*np.log(zoom_range)))
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    rotation = rotation * [rng.choice([-1, 1]), 1]
    half_extent_px = min(np.abs(rotation[0]).sum() * size_px, len(square)) / 2
    centre = rng.uniform(half_extent_px, len(square) - half_extent_px, 2)
    matrix = tuple(np.column_stack([rotation, centre - rotation.sum(axis=1) * size_px / 2]).ravel())
    return Image.fromarray(square).transform(
        (int(size_px),) * 2, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC
    )


def simulate_camera_shift(
    square: Pixels, crop_count: int, size_px: int, rng: np.random.Generator
) -> list[Pixels]:
    """Return `crop_count` augmented, illumination-normalised crops."""
    return [
        normalise_illumination(_sample_augmented_crop(square, size_px, rng))
        for _ in range(crop_count)
    ]


def _sample_augmented_crop(square: Pixels, size_px: int, rng: np.random.Generator) -> Pixels:
    """Apply random zoom, blur, glare reduction, gamma, saturation and noise."""
    crop = sample_rotated_crop(square, _ZOOM_RANGE, rng)
    if rng.random() < 0.3:  # simulates a webcam's denoising
        crop = crop.filter(ImageFilter.MedianFilter(3))
    values = np.asarray(crop.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.2))), np.float32)
    if rng.random() < 0.4:  # wood reflects little blue, so that channel is mostly glare
        blue = values[..., 2:]
        values = values - rng.uniform(0, 0.85) * (blue - blue.mean())
    gamma_adjusted = 255 * (values.clip(0, 255) / 255) ** rng.lognormal(0, 0.3)
    values = resize_image(_to_uint8(gamma_adjusted), size_px, size_px).astype(np.float32)
    grey = values.mean(axis=2, keepdims=True)
    saturation = max(rng.uniform(-0.3, 1.2), 0)
    noise = rng.normal(0, max(rng.uniform(-0.25, 0.4), 0) * grey.std(), grey.shape)
    return _to_uint8(grey + saturation * (values - grey) + noise)


def _to_uint8(values: NDArray[np.floating]) -> Pixels:
    return values.clip(0, 255).astype(np.uint8)
