import json
import shutil

import numpy as np
import pytest
from PIL import Image

from ctlog import ModelError
from ctlog.surface import DefectClassifier, SpeciesModel

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.mark.parametrize(
    ("model_type", "method", "backbone"),
    [
        (SpeciesModel, "default", "resnet"),
        (SpeciesModel, "haralick", "none"),
        (DefectClassifier, "default", "dino"),
        (DefectClassifier, "elm", "resnet"),
    ],
)
def test_train_with_each_method_classifies_and_round_trips(
    model_type, method, backbone, class_dataset, backbones, tmp_path
):
    model = model_type.train(class_dataset / "train", method, backbones / backbone)
    model.save(tmp_path / "model.npz")
    loaded = model_type.load(tmp_path / "model.npz")
    assert loaded.evaluate(class_dataset / "test")["accuracy"] == 1
    path = class_dataset / "test" / "plain" / "0.png"
    pixels = np.asarray(Image.open(path))
    assert loaded.predict(pixels) == model.predict(path)
    assert loaded.predict(pixels[..., ::-1]) == model.predict(pixels[..., ::-1])


def test_train_with_specimen_table_prevents_validation_leakage(tmp_path, backbones):
    """The classes are arbitrary, but each specimen's photos are identical."""
    rng = np.random.default_rng(0)
    rows = ["file,specimen"]
    for specimen_id in range(12):
        image = Image.fromarray(rng.integers(0, 256, (4, 4, 3), "u1"))
        class_directory = tmp_path / "ab"[specimen_id % 2]
        class_directory.mkdir(exist_ok=True)
        for copy_index in range(3):
            image.save(class_directory / f"{copy_index}-{specimen_id}.png")
            rows.append(f"{copy_index}-{specimen_id}.png,{specimen_id}")
    by_order = DefectClassifier.train(tmp_path, backbone=backbones / "dino").validation
    (tmp_path / "specimens.csv").write_text("\n".join(rows))
    by_specimen = DefectClassifier.train(tmp_path, backbone=backbones / "dino").validation
    assert by_order["accuracy"] == 1 and by_order["not_split_by_specimen"] == ["a", "b"]
    assert by_specimen["accuracy"] < 0.8 and by_specimen["not_split_by_specimen"] == []


def test_train_with_one_photo_per_class_raises(class_dataset, tmp_path):
    ignore = shutil.ignore_patterns("1.png", "2.png")
    shutil.copytree(class_dataset / "test", tmp_path / "photos", ignore=ignore)
    with pytest.raises(ModelError, match="1 of plain"):
        SpeciesModel.train(tmp_path / "photos")


@pytest.mark.parametrize("command", ["species", "boards"])
def test_commands_with_unreadable_photo_skip_it(
    command, run_cli, class_dataset, backbones, tmp_path
):
    directory, model_path = tmp_path / "photos", tmp_path / "new" / "model.npz"
    shutil.copytree(class_dataset / "test", directory)
    corrupt_path = directory / "plain" / "BAD.JPG"
    corrupt_path.write_text("not an image")
    (directory / "plain" / "notes.txt").write_text("unrelated")
    arguments = (command, "train", directory, "-o", model_path, "--backbone", backbones / "dino")
    status, stdout, stderr = run_cli(*arguments)
    assert status == 0 and "3 classes, from 9 photos" in stdout and "BAD.JPG" in stderr
    assert run_cli(*arguments)[0] == 2  # the existing model is not overwritten

    status, stdout, _ = run_cli(command, "--json", "predict", directory, "--model", model_path)
    result = json.loads(stdout)
    assert status == 1 and len(result["skipped"]) == 1
    expected_labels = sorted(["dotted", "plain", "striped"] * 3)
    assert [record["label"] for record in result["photos"]] == expected_labels
    assert run_cli(command, "predict", corrupt_path, "--model", model_path)[0] == 2

    (directory / "striped").rename(directory / "unknown")
    _, stdout, _ = run_cli(command, "evaluate", directory, "--model", model_path, "--json")
    metrics = json.loads(stdout)
    assert metrics["accuracy"] == pytest.approx(2 / 3) and metrics["unknown_classes"] == ["unknown"]
