"""Tests on a subset of the real, human-labelled photos. The benchmarks evaluate all of them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ctlog import ModelError
from ctlog.surface import BoardInspector, DefectClassifier, SpeciesModel
from ctlog.surface.common.backbone import DINO, load_pretrained
from ctlog.surface.common.image_io import list_images, read_photo
from ctlog.surface.species import cross_camera_net

REAL_PHOTOS = Path(__file__).parents[3] / "shared" / "photos"
pytestmark = pytest.mark.skipif(not REAL_PHOTOS.is_dir(), reason="requires the real photos")


@pytest.fixture(scope="module")
def pretrained_backbone():
    try:
        load_pretrained(DINO)
    except ModelError:
        pytest.skip("requires the Hugging Face hub")


def train_on_subset(model_type, dataset, class_names, photos_per_class, directory):
    for name in class_names:
        (directory / name).mkdir()
        for path in list_images(dataset / "train" / name)[:photos_per_class]:
            shutil.copy(path, directory / name)
    return model_type.train(directory)


def test_species_model_classifies_rotated_photos_and_flags_another_camera(
    pretrained_backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr(cross_camera_net, "_BATCH_SIZE", 4)
    dataset, names = REAL_PHOTOS / "species", ["Cassia_siamea", "Tectona_grandis"]
    model = train_on_subset(SpeciesModel, dataset, names, 2, tmp_path)
    photos = [read_photo(list_images(dataset / "test" / name)[0]) for name in names]
    assert [model.predict(np.rot90(pixels)).label for pixels in photos] == names
    assert not model.predict(list_images(dataset / "test-second-camera" / "Intsia_spp")[0]).sure


def test_defect_classifier_distinguishes_cracks_from_knots(pretrained_backbone, tmp_path):
    dataset, names = REAL_PHOTOS / "defect-crops", ["Crack", "Dead_Knot"]
    model = train_on_subset(DefectClassifier, dataset, names, 3, tmp_path)
    assert [model.predict(list_images(dataset / "test" / name)[0]).label for name in names] == names


def test_shipped_board_model_detects_knots(tmp_path):
    dataset = REAL_PHOTOS / "boards"
    shutil.copy(dataset / "classes.txt", tmp_path)
    for path in list_images(dataset / "test")[::3]:
        shutil.copy(path, tmp_path)
        shutil.copy(dataset / "test" / "labels" / f"{path.stem}.txt", tmp_path)
    assert BoardInspector.load().evaluate(tmp_path)["knots"]["average_precision"] > 0.8
