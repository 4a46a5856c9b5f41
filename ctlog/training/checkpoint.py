"""Training checkpoints: a model file that also holds the state from which training resumes."""

import pickle
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from ctlog.errors import ModelError
from ctlog.model import Model
from ctlog.utils.atomic_write import atomic_write

_STATE_ENTRY = "training_state.pt"


def get_checkpoint_path(output_path: Path) -> Path:
    return output_path.with_name(f"{output_path.stem}.checkpoint.npz")


def save_checkpoint(path: Path, model: Model, state: dict[str, Any]) -> None:
    with atomic_write(path) as temporary_path:
        model.save(temporary_path)
        with (
            zipfile.ZipFile(temporary_path, "a") as archive,
            archive.open(_STATE_ENTRY, "w") as entry,
        ):
            torch.save(state, entry)


def load_checkpoint_state(path: Path) -> dict[str, Any]:
    """Return the state that `save_checkpoint` was given. Only tensors and plain values load."""
    Model.load(path)  # validates the archive and its size
    try:
        with zipfile.ZipFile(path) as archive:
            return dict(torch.load(BytesIO(archive.read(_STATE_ENTRY)), "cpu", weights_only=True))
    except (KeyError, RuntimeError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise ModelError(
            f"{path}: expected a checkpoint with its training state, found only a usable model. "
            "Rename it to keep it, and train without --resume."
        ) from error
