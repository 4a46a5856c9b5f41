import numpy as np
import pytest

from ctlog.surface.common.shearlet import decompose_image, denoise_image, reconstruct_image
from tests.helpers.wood_photos import render_board


@pytest.mark.parametrize("shape", [(33, 33), (27, 65)])
def test_decompose_image_is_a_shift_invariant_tight_frame(shape):
    grey = np.random.default_rng(0).normal(size=shape).astype("f4")
    bands = decompose_image(grey)
    np.testing.assert_allclose(reconstruct_image(bands), grey, atol=1e-4)
    assert np.sum(bands**2) == pytest.approx(np.sum(grey**2), rel=1e-4)
    shifted_bands = decompose_image(np.roll(grey, 1, axis=1))
    np.testing.assert_allclose(shifted_bands, np.roll(bands, 1, axis=2), atol=1e-4)


def test_decompose_image_with_plane_waves_separates_directions():
    y, x = np.indices((63, 63)) * 2 * np.pi * 24 / 63
    waves = (np.sin(phase).astype("f4") for phase in (x, x + y, y, x - y))
    band_indices = [np.sum(decompose_image(wave) ** 2, axis=(1, 2)).argmax() for wave in waves]
    assert band_indices == [0, 2, 4, 6]


def test_denoise_image_with_gaussian_noise_reduces_the_error():
    clean = render_board((80, 64), [(20, 20, 50, 44)]).astype(float)
    noisy = (clean + np.random.default_rng(0).normal(0, 12, (64, 80, 1))).clip(0, 255)
    assert np.std(denoise_image(noisy.astype("u1")) - clean) < 0.6 * np.std(noisy - clean)
