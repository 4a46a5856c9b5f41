import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from ctlog import ModelError
from ctlog.surface import BoardInspector, DefectClassifier, SpeciesModel
from ctlog.surface.species import cross_camera_net
from tests.helpers.wood_photos import render_end_grain

pytestmark = pytest.mark.usefixtures("short_training")

STRIPED = render_end_grain("striped", np.random.default_rng(7))
STRIPED_FROM_OTHER_CAMERA = STRIPED[..., [2, 0, 1]] // 2


@pytest.fixture(scope="module")
def model(class_dataset, backbones, short_training):
    return SpeciesModel.train(class_dataset / "train", backbone=backbones / "dino")


def test_evidence_with_texture_method_locates_the_class(class_dataset, tmp_path):
    ignore = shutil.ignore_patterns("plain", "[3-9].png")
    shutil.copytree(class_dataset / "train", tmp_path / "photos", ignore=ignore)
    model = SpeciesModel.train(tmp_path / "photos", "texture")
    rng = np.random.default_rng(5)
    dotted, striped = (render_end_grain(name, rng) for name in ("dotted", "striped"))
    assert [model.predict(pixels).label for pixels in (dotted, striped)] == ["dotted", "striped"]
    composite = np.hstack([dotted[:, :48], striped[:, 48:]])
    attribution = model.evidence(composite, model.predict(dotted))
    assert attribution[:, 0].min() > 0.5 > attribution[:, 2].max()


def test_predict_is_sure_in_distribution_and_unsure_outside(model):
    rng = np.random.default_rng(7)
    predictions = [model.predict(render_end_grain("striped", rng)) for _ in range(9)]
    assert {prediction.label for prediction in predictions} == {"striped"}
    assert np.mean([prediction.sure for prediction in predictions]) > 0.6
    assert sum(probability for _, probability in predictions[0].top) == pytest.approx(1)
    for pixels in (rng.integers(0, 256, (96, 96, 3), "u1"), np.zeros((1, 1, 3), "u1")):
        assert not model.predict(pixels).sure


def test_predict_with_other_camera_is_correct_but_unsure(model):
    prediction = model.predict(STRIPED_FROM_OTHER_CAMERA)
    assert prediction.label == "striped" and "camera" in prediction.doubt


def test_predict_with_other_camera_builds_the_network_once_per_weights(model, monkeypatch):
    load_network = Mock(wraps=cross_camera_net.load_network)
    monkeypatch.setattr(cross_camera_net, "load_network", load_network)
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), "u1")
    for expected_call_count in (1, 2):
        copy = replace(model, weights=dict(model.weights))
        assert copy.predict(noise) == copy.predict(noise)
        assert load_network.call_count == expected_call_count


def test_predict_with_rotated_photo_returns_the_same_class(model):
    prediction = model.predict(np.rot90(STRIPED))
    assert prediction.label == "striped" and prediction.confidence > 0.9


def test_compute_attribution_map_averages_to_the_logit(model):
    pixels = render_end_grain("dotted", np.random.default_rng(7))
    head, features = model.weights["colour"], model.method.extract_features(pixels)[0]
    attribution = model.method.compute_attribution_map(model.weights, pixels, 0, is_ood=False)
    assert attribution.mean() == pytest.approx(features @ head[:-1, 0] + head[-1, 0], abs=1e-3)


def test_predict_without_bfloat16_returns_the_same_classes(model, class_dataset, request):
    paths = sorted((class_dataset / "test").glob("*/0.png"))
    expected_predictions = [model.predict(path) for path in paths]
    request.getfixturevalue("without_bfloat16")
    for path, expected in zip(paths, expected_predictions, strict=True):
        actual = model.predict(path)
        assert actual.label == expected.label
        assert actual.confidence == pytest.approx(expected.confidence, abs=0.05)


def test_load_accepts_a_moved_backbone_and_rejects_another(model, backbones, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    shutil.copytree(backbones / "dino", tmp_path / "moved")
    loaded = SpeciesModel.load(path, tmp_path / "moved")
    assert loaded.method.backbone_name == str(tmp_path / "moved")
    with pytest.raises(ModelError, match="weights that the model was trained with"):
        SpeciesModel.load(path, backbones / "resnet")
    with pytest.raises(ModelError, match="did not load"):
        SpeciesModel.load(path, tmp_path)
    with pytest.raises(ModelError, match="for crops, got one for species"):
        DefectClassifier.load(path)


def test_predict_command_with_equal_file_names_writes_separate_images(
    run_cli, model, class_dataset, tmp_path
):
    model.save(tmp_path / "model.npz")
    paths = (class_dataset / "test").glob("*/0.png")
    run_cli("species", "predict", *paths, "--model", tmp_path / "model.npz", "-o", tmp_path / "out")
    assert len({path.read_bytes() for path in (tmp_path / "out").glob("0*.looked.png")}) == 3


def test_initialise_from_fused_reproduces_the_detector_trunk(without_bfloat16):
    detector = BoardInspector.load().detector
    header, arrays = detector.to_state_dict()
    network = cross_camera_net.CrossCameraNet(header["classes"], header["widths"], header["depths"])
    crops = np.random.default_rng(0).integers(0, 256, (8, 64, 64, 3), "u1")
    cross_camera_net._initialise_from_fused(network, arrays, crops)
    inputs = (torch.tensor(crops).permute(0, 3, 1, 2) - 120.0) / 58
    with torch.no_grad():
        *_, actual = network.iter_stage_outputs(inputs)
        *_, expected = detector.network.iter_stage_outputs(inputs)
    assert (actual - expected).norm() < 0.01 * expected.norm()
