"""The training loop, and training from simulation with checkpoints."""

import numpy as np
import pytest
import torch

from ctlog.cli import main
from ctlog.model import Model
from ctlog.training import pretraining, trainer
from ctlog.training.example_buffer import ExampleBuffer
from ctlog.training.network import initialise_model
from ctlog.training.trainer import Schedule, Trainer

TRAIN_PAPER = ["train", "--design", "paper", "--scans", "2", "--steps", "12", "--batch", "2"]


def run_training(design, examples, schedule, device="cpu"):
    runner = Trainer(initialise_model(design, 0), schedule, 0, device, is_untrained=True)
    losses = [
        loss.item() for loss in runner.iter_steps([ExampleBuffer.from_examples(examples, device)])
    ]
    return losses, runner.export_model()


@pytest.mark.parametrize("design", ["default", "paper"])
def test_iter_steps_untrained_model_lowers_loss(design, examples):
    losses, _ = run_training(design, examples, Schedule(24, 4, 0.05))
    assert np.mean(losses[17:20]) < 0.9 * np.mean(losses[:3])


def test_iter_steps_same_seed_gives_same_weights(examples):
    first, second = (run_training("default", examples, Schedule(3, 2, 0.05))[1] for _ in range(2))
    assert first.digest == second.digest != initialise_model("default", 0).digest


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_iter_steps_cuda_graph_lowers_loss(examples):
    losses, _ = run_training("default", examples, Schedule(400, 16, 0.01), "cuda")
    assert len(set(losses[60:100])) == 40  # each replay samples a new batch
    assert np.mean(losses[100:120]) < 0.9 * np.mean(losses[55:75])


def test_train_command_from_simulation_writes_model(tmp_path):
    assert main([*TRAIN_PAPER, "-o", str(tmp_path / "m.npz")]) == 0
    shapes = [layer.weight.shape[:2] for layer in Model.load(tmp_path / "m.npz").layers]
    assert shapes == [(12, 28), (6, 12)]


def test_train_command_resumed_run_equals_uninterrupted_run(
    examples, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(
        pretraining, "iter_simulated_examples", lambda *_: (examples for _ in range(2))
    )
    for module in (pretraining, trainer):
        monkeypatch.setattr(module, "CHECKPOINT_INTERVAL_STEPS", 5)
    output, checkpoint = ["-o", str(tmp_path / "m.npz")], tmp_path / "m.checkpoint.npz"
    assert main(["train", "--resume", *output]) == 2
    assert "expected a checkpoint" in capsys.readouterr().err

    def interrupt_at_step_7(stage, step_count):
        steps = iter(range(6 if stage == "training" else step_count))
        return lambda: next(steps)

    with pytest.raises(StopIteration):
        recipe = pretraining.Recipe("paper", log_count=2, step_count=12, batch_size=2)
        pretraining.train_from_simulation(recipe, tmp_path / "m.npz", interrupt_at_step_7)
    saved = checkpoint.read_bytes()
    assert len(Model.load(checkpoint).layers) == 2
    assert main([*TRAIN_PAPER, *output, "--force"]) == 2
    assert "--resume" in capsys.readouterr().err
    assert main(["train", "--resume", "--steps", "99", *output]) == 2
    assert "expected step_count 12" in capsys.readouterr().err
    assert checkpoint.read_bytes() == saved

    assert main(["train", "--resume", *output]) == 0
    assert main([*TRAIN_PAPER, "-o", str(tmp_path / "uninterrupted.npz")]) == 0
    assert (
        Model.load(tmp_path / "m.npz").digest == Model.load(tmp_path / "uninterrupted.npz").digest
    )
    assert not checkpoint.exists()
