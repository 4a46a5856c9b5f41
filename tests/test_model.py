import hashlib
import json
import pickle
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from ctlog import ModelError
from ctlog.inference import reference
from ctlog.inference.cpu.backend import CpuPreprocessingBackend
from ctlog.model import MAX_ACTIVATION, SHIPPED_MODELS, Model
from ctlog.segment.pipeline import analyze_foreground, compute_context_grids
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters

STORED_DIRECTORY = Path(__file__).parent / "stored"


def write_modified_model(path, **replaced_arrays):
    with (files("ctlog.models") / "paper.npz").open("rb") as file:
        np.savez(path, **dict(np.load(file)) | replaced_arrays)
    return path


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_shipped_model_has_model_card(name):
    assert "simulated" in (files("ctlog.models") / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_save_round_trip_preserves_digest(name, tmp_path):
    model = Model.load(name)
    model.save(tmp_path / "copy.npz")
    assert Model.load(tmp_path / "copy.npz").digest == model.digest


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_quantize_sums_cannot_overflow_int32(name):
    for layer in Model.load(name).layers:
        quantized = layer.quantize()
        weight_sums = np.abs(quantized.weight.astype(int)).sum(axis=(1, 2, 3))
        assert (weight_sums * MAX_ACTIVATION + np.abs(quantized.bias)).max() < 2**31


@pytest.mark.parametrize(
    ("replaced_arrays", "message"),
    [
        ({"header": np.array({"a": 1}, object)}, "damaged or other"),
        ({"header": json.dumps({"version": 99})}, "Upgrade"),
        (
            {
                "header": json.dumps(
                    {"version": 2, "trained_on": "", "layers": ["hidden", "classes"]}
                )
            },
            "layers have format 1",
        ),
        ({"weight0": np.zeros((12, 27, 1, 1))}, "shape"),
        ({"bias1": np.full(6, np.nan)}, "NaN"),
        ({"header": json.dumps({"version": 1, "trained_on": "", "layers": ["up", "x"]})}, "hidden"),
    ],
)
def test_load_invalid_model_raises(replaced_arrays, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        Model.load(write_modified_model(tmp_path / "model.npz", **replaced_arrays))


def test_load_truncated_or_unrelated_file_raises(tmp_path):
    valid_data = write_modified_model(tmp_path / "model.npz").read_bytes()
    for data in (b"", valid_data[: len(valid_data) // 2], pickle.dumps([1, 2])):
        (tmp_path / "model.npz").write_bytes(data)
        with pytest.raises(ModelError, match="damaged"):
            Model.load(tmp_path / "model.npz")


def test_load_missing_file_raises():
    with pytest.raises(ModelError, match="not a file"):
        Model.load("defualt")


def compute_label_digest(model):
    """Hash the nets' labels for one slice of a tapered, patterned cylinder."""
    z, y, x = np.ogrid[:24, :110, :120]
    is_inside = (y - 55) ** 2 + (x - 58 - z // 6) ** 2 < 1700 + 20 * z
    values = is_inside * (700 + (3 * y * y + 7 * x * z + 11 * x * y) // 40 % 300)
    slab, backend = Slab(prepare_slices(np.int16(values), 0), 0, 9, 10), CpuPreprocessingBackend()
    scan = ScanParameters(values.shape[1:], (10, 2, 2), (1, 0), model.format_version)
    slice_parameters = analyze_foreground(backend, scan, slab).slice_parameters
    grids = compute_context_grids(backend, slab, slice_parameters)
    labels = reference.classify_slice(model, slab.slices, slice_parameters, grids, 9)
    assert len(np.unique(labels)) >= 3
    return hashlib.sha256(labels.astype(np.uint8).tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("file_name", "format_version", "label_digest"),
    [("model-1-context.npz", 1, "1291d5b755f19a73"), ("model-2.npz", 2, "e8d2fc162dfaac45")],
)
def test_load_stored_model_keeps_format_and_labels(
    file_name, format_version, label_digest, tmp_path
):
    model = Model.load(STORED_DIRECTORY / file_name)
    assert (model.format_version, compute_label_digest(model)) == (format_version, label_digest)
    model.save(tmp_path / "copy.npz")
    with np.load(tmp_path / "copy.npz") as arrays:
        assert json.loads(str(arrays["header"]))["version"] == format_version
