"""The non-subsampled shearlet transform, as a tight frame of windows in the Fourier domain."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ctlog.surface.common.array_types import FloatArray, Pixels

_DIRECTION_COUNTS = (8, 8, 4)  # per scale, finest first
_PADDING_PX = 8
_THRESHOLD_SIGMAS = 3.0


def _compute_meyer_window(x: FloatArray) -> FloatArray:
    """Evaluate w, which falls from 1 at 0 to 0 at 1 and satisfies w(x)² + w(1 − x)² = 1."""
    x = x.clip(0, 1)
    return np.cos(np.pi / 2 * x**4 * (35 - 84 * x + 70 * x**2 - 20 * x**3))


@lru_cache(maxsize=4)
def _build_filter_bank(shape: tuple[int, int]) -> NDArray[np.float32]:
    """Return one window per band, low-pass last, for an odd `shape`. Their squares sum to 1."""
    y, x = np.meshgrid(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), indexing="ij")
    radius = np.maximum(abs(x), abs(y))
    with np.errstate(divide="ignore", invalid="ignore"):
        # The shear is 0 to 2 in the horizontal cone, and 2 to 4 in the vertical cone.
        shear = np.nan_to_num(np.where(abs(x) >= abs(y), 1 + y / x, 3 - x / y))
    bands, outer_low_pass = [], np.ones_like(radius)
    for scale, direction_count in enumerate(_DIRECTION_COUNTS):
        inner_low_pass = _compute_meyer_window(radius * 6 * 2**scale - 1)
        band_pass = np.sqrt((outer_low_pass**2 - inner_low_pass**2).clip(0))
        for centre in 1 + np.arange(direction_count) * 4 / direction_count:
            distance = abs((shear - centre + 2) % 4 - 2) * direction_count / 4
            bands.append(band_pass * _compute_meyer_window(distance))
        outer_low_pass = inner_low_pass
    return np.array([*bands, outer_low_pass], np.float32)


def decompose_image(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the coefficients as (bands, rows, columns)."""
    shape = (grey.shape[0], grey.shape[1])
    return fft.irfft2(_build_filter_bank(shape) * fft.rfft2(grey), shape)


def reconstruct_image(bands: NDArray[np.float32]) -> NDArray[np.float32]:
    shape = (bands.shape[1], bands.shape[2])
    return fft.irfft2((_build_filter_bank(shape) * fft.rfft2(bands)).sum(axis=0), shape)


def denoise_image(pixels: Pixels) -> Pixels:
    """Hard-threshold the shearlet coefficients of the brightness at the estimated noise level."""
    grey = pixels.mean(axis=2, dtype=np.float32)
    padding = [
        (_PADDING_PX, _find_fast_odd_length(length + 2 * _PADDING_PX) - length - _PADDING_PX)
        for length in grey.shape
    ]
    padded = np.pad(grey, padding, mode="symmetric")
    bands = decompose_image(padded)
    gains = np.sqrt(np.mean(_build_filter_bank(padded.shape) ** 2, axis=(1, 2)))[:-1, None, None]
    finest_bands = slice(_DIRECTION_COUNTS[0])
    noise_std = np.median(abs(bands[finest_bands, ::3, ::3]) / gains[finest_bands]) / 0.6745
    bands[:-1] *= abs(bands[:-1]) > _THRESHOLD_SIGMAS * noise_std * gains
    denoised = reconstruct_image(bands)[_PADDING_PX:, _PADDING_PX:][: len(grey), : grey.shape[1]]
    return np.rint(pixels + (denoised - grey)[..., None]).clip(0, 255).astype(np.uint8)


def _find_fast_odd_length(length: int) -> int:
    """Skip even lengths, whose Nyquist frequency has no sign and hence no direction."""
    while (length := fft.next_fast_len(length)) % 2 == 0:
        length += 1
    return length
