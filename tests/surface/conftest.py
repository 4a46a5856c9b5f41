from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.helpers.wood_photos import write_class_dataset, write_yolo_dataset


@pytest.fixture(scope="session", autouse=True)
def single_thread():
    """The networks are so small that thread synchronisation would dominate their run time."""
    from threadpoolctl import threadpool_limits

    torch = pytest.importorskip("torch")
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(original_thread_count)


@pytest.fixture(scope="module")
def short_training():
    """Use small batches, two generations, and a small trunk for the cross-camera network."""
    from ctlog.surface.boards.detection import training
    from ctlog.surface.defects import elm
    from ctlog.surface.species import cross_camera_net

    small_model = Path(__file__).parents[1] / "stored" / "boards-1.npz"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_BATCH_SIZE", 2)
        patch.setattr(elm, "_GENERATION_COUNT", 2)
        patch.setattr(cross_camera_net, "_BATCH_SIZE", 4)
        patch.setattr(
            cross_camera_net, "locate_default_board_model", lambda: nullcontext(small_model)
        )
        yield


@pytest.fixture
def without_bfloat16(monkeypatch):
    from ctlog.surface.common.backbone import get_cached_backbone

    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    get_cached_backbone.cache_clear()
    yield
    get_cached_backbone.cache_clear()


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """A directory with small, randomly initialised `dino` and `resnet` backbones."""
    import torch
    from transformers import Dinov2Config, Dinov2Model, ResNetConfig, ResNetModel

    directory = tmp_path_factory.mktemp("backbones")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 1, "mlp_ratio": 1}
    Dinov2Model(Dinov2Config(patch_size=28, **sizes)).save_pretrained(directory / "dino")
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}
    ResNetModel(ResNetConfig(layer_type="basic", **sizes)).save_pretrained(directory / "resnet")
    return directory


@pytest.fixture(scope="session")
def class_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    write_class_dataset(directory / "train", 8, seed=0)
    write_class_dataset(directory / "test", 3, seed=1)
    return directory


@pytest.fixture(scope="session")
def yolo_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("yolo")
    write_yolo_dataset(directory, 8, seed=0)
    return directory


@pytest.fixture
def run_cli(capsys):
    """Run `ctlog` in process, and return its exit status, stdout and stderr."""
    from ctlog.cli import main

    def run_arguments(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run_arguments
