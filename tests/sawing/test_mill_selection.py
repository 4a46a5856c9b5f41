"""The default mill, from analytic density patterns."""

import numpy as np
import pytest

from ctlog import CtlogError, Label, Log, sawing
from ctlog.segmentation_metadata import SegmentationMetadata
from tests.helpers.sawlog_phantoms import Sawlog


def make_log(heart_kg_m3, sap_kg_m3, knot_kg_m3, knot_count, is_calibrated=True):
    sawlog = Sawlog(1000, 100, (10, 3, 3))
    for index in range(knot_count):
        sawlog.add_knot(80 + 800 * index / knot_count, 137 * index, 35)
    log = sawlog.to_log()
    density = np.where(np.hypot(sawlog.x, sawlog.y) < 62, heart_kg_m3, sap_kg_m3) * (log.labels > 0)
    values = np.where(log.labels == Label.KNOT, knot_kg_m3, density) - 1000
    transform = (1.0, 1000.0) if is_calibrated else None
    metadata = SegmentationMetadata(reduced=values, density_transform=transform)
    return Log(log.labels, log.geometry, metadata=metadata)


@pytest.mark.parametrize(
    ("arguments", "preset"),
    [
        ((480, 950, 1000, 0), "softwood"),
        ((480, 950, 1000, 0, False), "softwood"),
        ((450, 450, 900, 5), "softwood"),
        ((700, 1050, 1100, 5), "softwood"),
        ((1000, 950, 1150, 2), "hardwood"),
        ((990, 1090, 1500, 20), "hardwood"),
    ],
    ids=["green spruce", "uncalibrated spruce", "dry spruce", "wet fir", "green oak", "knotty oak"],
)
def test_select_mill_clear_evidence_selects_preset(arguments, preset, tmp_path):
    selection = sawing.select_mill(make_log(*arguments), tmp_path)
    assert selection.mill.name == preset and preset in selection.reason


@pytest.mark.parametrize(
    "arguments",
    [(450, 450, 450, 0), (950, 950, 1050, 20), (1000, 950, 1150, 2, False)],
    ids=["dry and light", "conifer of sapwood", "uncalibrated and uniform"],
)
def test_select_mill_unclear_wood_asks_for_mill(arguments):
    with pytest.raises(CtlogError, match="Give --mill"):
        sawing.select_mill(make_log(*arguments))
