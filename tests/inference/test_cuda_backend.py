"""The CUDA backend against the CPU backend: in a host build, and on a GPU if there is one."""

import shutil
import subprocess

import numpy as np
import pytest

import ctlog
from ctlog.inference.cuda.codegen import generate_cuda_source
from ctlog.inference.cuda.runtime import CudaRuntime
from ctlog.segment import backend_selection
from ctlog.simulate import simulate_log
from tests.helpers.disc_phantoms import get_unrefined_labels
from tests.helpers.host_runtime import HostRuntime
from tests.helpers.random_models import create_long_range_model


def has_gpu():
    try:
        return bool(CudaRuntime())
    except ctlog.CtlogError:
        return False


requires_gpu = pytest.mark.skipif(not has_gpu(), reason="requires a GPU")


@pytest.fixture(scope="module")
def host_runtime(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("requires g++")
    return HostRuntime(tmp_path_factory.mktemp("host-build"))


@pytest.fixture(params=["host build", pytest.param("hardware", marks=requires_gpu)])
def cuda_device(request, monkeypatch):
    if request.param == "host build":
        runtime = request.getfixturevalue("host_runtime")
        monkeypatch.setattr(backend_selection, "CudaRuntime", lambda: runtime)
    return "cuda"


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("default", {"length_mm": 90, "spacing_mm": (10, 1, 1), "air_mm": 20}),
        (
            "default",
            {"length_mm": 12, "spacing_mm": (1, 2, 1.5), "unit": "grey", "field_px": (97, 131)},
        ),
        ("paper", {"length_mm": 50, "spacing_mm": (10, 2, 2)}),
        (create_long_range_model(), {"length_mm": 420, "spacing_mm": (20, 3, 3), "air_mm": 20}),
    ],
)
def test_segment_on_cuda_matches_cpu(cuda_device, model, options):
    truth = simulate_log(6, species="pine", diameter_mm=200, defect_rate=4, **options)
    if truth.unit == "HU":
        truth.values[tuple(np.argwhere(truth.labels == ctlog.Label.BARK)[::900].T)] = 3000
    scan = ctlog.Scan(truth.values, truth.spacing_mm, truth.unit)
    segmenter = ctlog.Segmenter(model, cuda_device)
    actual, expected = segmenter.segment(scan), ctlog.Segmenter(model, "cpu").segment(scan)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    np.testing.assert_array_equal(actual.metadata.patches, expected.metadata.patches)
    np.testing.assert_array_equal(actual.metadata.reduced, expected.metadata.reduced)
    np.testing.assert_allclose(actual.pith_mm, expected.pith_mm, atol=1e-3)
    streamed = segmenter.stream(truth.values, truth.spacing_mm, truth.unit)
    expected_labels = get_unrefined_labels(truth.values, truth.spacing_mm, truth.unit, model)
    np.testing.assert_array_equal(list(streamed), expected_labels)


def test_create_backend_failed_parity_check_rejects_gpu(host_runtime, monkeypatch, caplog):
    monkeypatch.setattr(backend_selection, "CudaRuntime", lambda: host_runtime)
    assert ctlog.Segmenter().device == "cuda"
    launch = host_runtime.launch
    monkeypatch.setattr(
        host_runtime, "launch", lambda *args: args[1] == "run_step" or launch(*args)
    )
    assert ctlog.Segmenter().device == "cpu" and "voxels differ" in caplog.text
    with pytest.raises(ctlog.CtlogError, match="voxels differ"):
        ctlog.Segmenter(device="cuda")


@pytest.mark.skipif(has_gpu(), reason="requires a machine without a GPU")
def test_create_backend_cuda_without_gpu_raises():
    assert ctlog.Segmenter().device == "cpu"
    with pytest.raises(ctlog.CtlogError, match='device "cpu"'):
        ctlog.Segmenter(device="cuda")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="requires the CUDA compiler")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_generate_cuda_source_compiles_with_nvcc(architecture, tmp_path):
    source = generate_cuda_source(create_long_range_model(), np.dtype(np.int16))
    (tmp_path / "kernels.cu").write_text(source)
    command = ["nvcc", "-std=c++17", "-cubin", f"-arch={architecture}", "kernels.cu"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "kernels.cubin").stat().st_size
