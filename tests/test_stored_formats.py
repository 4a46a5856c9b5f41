"""Files of every released format version load completely. A new version adds a fixture."""

import csv
import json
from pathlib import Path

import pytest

import ctlog
from ctlog.calibrate.profile import Profile
from ctlog.model import Model

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("directory", sorted(STORED.glob("result-*")), ids=lambda path: path.name)
def test_load_log_stored_result_matches_its_files(directory):
    log, saved = ctlog.load_log(directory), json.loads((directory / "log.json").read_bytes())
    summary = log.summary()
    for name in ("grid", "volumes_mm3", "model", "unit", "length_mm", "defect_counts"):
        assert summary[name] == saved[name]
    assert not log.edited_slices and log.metadata.reduced is not None
    with (directory / "defects.csv").open(encoding="utf-8-sig") as table:
        confidences = [float(row["confidence"]) for row in csv.DictReader(table)]
    assert [defect.confidence for defect in log.defects] == pytest.approx(confidences, abs=0.01)


def test_model_load_version_1_keeps_its_weights():
    model = Model.load(STORED / "model-1.npz")
    assert [layer.weight.shape[:2] for layer in model.layers] == [(12, 28), (6, 12)]
    assert model.digest == "524490fca4bc786cd69a6306dc9b73dbf8cef27dfa963b5cfa8a988619822fd7"
    assert "500 simulated scans" in model.trained_on


def test_profile_load_version_1_keeps_its_references():
    profile = Profile.load(STORED / "calibration-1.toml")
    assert [reference.name for reference in profile.references] == ["spruce", "beech", "wet oak"]
    assert profile.compute_density_kg_m3(12950) == pytest.approx(688.4, abs=1)
