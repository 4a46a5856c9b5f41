"""A phantom with the metadata of a segmentation, for tests of corrections."""

import numpy as np

from ctlog import Log
from ctlog.geometry import Geometry
from ctlog.labels import Label
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from tests.helpers.log_phantom import LogPhantom

_HU_BY_LABEL = np.array([-1000, -450, -600, -50, -750, -950, 3000], np.int16)
KNOT_SLICE, DECAY_SLICE, CLEAR_SLICE = 4, 12, 17


def make_segmented_log(axis=0, butt=None):
    """Return 20 slices with one knot and one patch of decay, about which the model is unsure."""
    phantom = LogPhantom(length_mm=200, radius_mm=80, spacing_mm=(10, 2, 1.5))
    phantom.add_knot(40, 90, 26).add_sphere(120, 300, 40, 36, Label.DECAY)
    probabilities = {KNOT_SLICE: 0.99, DECAY_SLICE: 0.97}
    patches = [
        [index, *np.argwhere(section == label)[0], 300, probabilities.get(index, 1)]
        for index, section in enumerate(phantom.labels)
        for label in (Label.KNOT, Label.DECAY)
        if label in section
    ]
    noise_hu = np.random.default_rng(0).integers(-20, 20, phantom.labels.shape, np.int16)
    metadata = SegmentationMetadata(
        pith_mm=phantom.pith_mm,
        patches=np.array(patches, np.float32),
        reduced=_HU_BY_LABEL[phantom.labels] + noise_hu,
        unit="HU",
        density_transform=(1.0, 1000.0),
    )
    geometry = Geometry(np.insert(phantom.spacing_mm[1:], axis, phantom.spacing_mm[0]))
    provenance = Provenance(model="phantom", model_digest="0")
    return Log(np.moveaxis(phantom.labels, 0, axis), geometry, axis, metadata, provenance, butt)
