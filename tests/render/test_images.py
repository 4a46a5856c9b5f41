"""The preview, the slice sampler and the rasterizer."""

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy import ndimage

from ctlog.labels import COLOURS_RGB, Label
from ctlog.render.rasterizer import draw_meshes
from ctlog.render.slice_overlay import SliceSampler
from tests.helpers.log_phantom import LogPhantom
from tests.helpers.result_files import OBLIQUE_DIRECTIONS, make_segmented_log


@pytest.fixture(scope="module")
def log():
    return make_segmented_log(OBLIQUE_DIRECTIONS)


def test_preview_shows_each_class_below_the_legend(log):
    hues, saturations, _ = np.moveaxis(np.array(log.preview().convert("HSV"), int)[200:], 2, 0)
    for label in list(Label)[2:]:
        hue = Image.new("RGB", (1, 1), COLOURS_RGB[label]).convert("HSV").getpixel((0, 0))[0]
        assert ((abs(hues - hue) < 4) & (saturations > 50)).sum() > 40


def test_slice_sampler_matches_scipy(log):
    slice_indices, pixel_mm = np.arange(0, len(log.sections), 2), log.spacing_mm[1:]
    rng = np.random.default_rng(0)
    pixels = rng.uniform(-5, max(log.sections.shape) + 5, (40, len(slice_indices), 2))
    sampler = SliceSampler(log.sections, pixel_mm, log.metadata)
    actual = sampler.sample(slice_indices, pixels * pixel_mm)

    voxels = np.stack(np.broadcast_arrays(slice_indices, pixels[..., 0], pixels[..., 1]))
    expected_labels = ndimage.map_coordinates(log.sections, voxels, order=0, mode="grid-constant")
    np.testing.assert_array_equal(actual.labels, expected_labels)
    scan_voxels = voxels / np.reshape(log.metadata.strides, (3, 1, 1))
    hu = ndimage.map_coordinates(log.metadata.reduced, scan_voxels, float, order=1, mode="nearest")
    is_unclipped = (expected_labels > 0) & (hu > -1000) & (actual.grey < 1)
    gains = actual.grey[is_unclipped] / (hu[is_unclipped] + 1000)
    assert is_unclipped.sum() > 100 and gains == approx(gains[0], rel=1e-4)


@pytest.mark.parametrize(
    ("camera", "nearest_label"),
    [
        ([(1, 0, 0), (0, 0, -1), (0, 1, 0)], Label.KNOT),
        ([(1, 0, 0), (0, 0, 1), (0, -1, 0)], Label.DECAY),
    ],
)
def test_draw_meshes_overlapping_meshes_shows_the_nearest(camera, nearest_label):
    phantom = LogPhantom(40).add_sphere(20, 0, 40, 30, Label.KNOT)
    log = phantom.add_sphere(20, 180, 40, 30, Label.DECAY).to_log()
    meshes = {name: log.meshes[name] for name in ("knot", "decay")}
    actual = np.array(draw_meshes(meshes, np.array(camera), (40, 40)).getpixel((24, 24)))
    expected = np.array(COLOURS_RGB[nearest_label])
    assert actual / actual[0] == approx(expected / expected[0], abs=0.1)
