"""Pretrained networks, loaded from the Hugging Face hub or from a directory."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ctlog.errors import ModelError
from ctlog.surface.common.array_types import Pixels
from ctlog.surface.common.torch_utils import get_compute_dtype

DINO = "facebook/dinov2-small"
RESNET = "microsoft/resnet-18"
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


def load_pretrained(name: str) -> Any:
    """Load a transformers model. Only safetensors are read, and no remote code is executed."""
    transformers = import_module("transformers")  # slow to import, and unused by board inspection

    hub_logging = transformers.utils.logging
    verbosity = hub_logging.get_verbosity()
    had_progress_bar = hub_logging.is_progress_bar_enabled()
    hub_logging.set_verbosity(logging.ERROR)  # suppresses the list of unused classifier weights
    hub_logging.disable_progress_bar()
    options = {"use_safetensors": True, "trust_remote_code": False, "dtype": torch.float32}
    try:
        try:  # the cache is tried first, to avoid a network timeout on an offline machine
            return transformers.AutoModel.from_pretrained(name, local_files_only=True, **options)
        except OSError:
            return transformers.AutoModel.from_pretrained(name, **options)
    except Exception as error:  # the hub, its HTTP client and safetensors share no base class
        cause = error.__cause__ or error  # transformers reports a network error as a missing file
        raise ModelError(
            f"{name}: expected a backbone, as a name on the Hugging Face hub or a directory with "
            "config.json and model.safetensors, but it did not load "
            f"({str(cause).strip().partition(chr(10))[0]}). Check the name and the network, or "
            "pass a directory with --backbone."
        ) from error
    finally:
        hub_logging.set_verbosity(verbosity)
        if had_progress_bar:
            hub_logging.enable_progress_bar()


def resolve_backbone_name(name: str) -> str:
    """Return the absolute path if `name` is a directory, and otherwise the hub name unchanged."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


class Backbone:
    """A frozen vision transformer or convolutional network that computes feature maps.

    Depths are fractions of the layer count. Layers beyond `max_depth` may be removed.
    """

    def __init__(self, name: str, max_depth: float = 1.0) -> None:
        self.name = name
        network = load_pretrained(name).eval()
        if network.main_input_name != "pixel_values":
            raise ModelError(
                f"{name}: expected an image backbone, such as {DINO}, got model type "
                f"{network.config.model_type}. Specify another backbone."
            )
        self.fingerprint = float(
            sum(parameter.detach().double().abs().sum() for parameter in network.parameters())
        )
        self._removed_layer_count = 0
        if network.config.model_type == "dinov2":  # other types may normalise the last state
            layers = network.encoder.layer
            self._removed_layer_count = len(layers) - round(max_depth * len(layers))
            del layers[len(layers) - self._removed_layer_count :]
        self._network = network.to(get_compute_dtype())

    @torch.inference_mode()
    def compute_feature_maps(
        self, images: Sequence[Pixels], depths: Sequence[float]
    ) -> list[Tensor]:
        """Return (images, rows, columns, channels) per depth, for square `images` of one size."""
        batch = (np.stack(images) - _IMAGENET_MEAN) / _IMAGENET_STD
        is_vit = self._network.config.model_type == "vit"
        options = {"interpolate_pos_encoding": True} if is_vit else {}
        try:
            states = self._network(
                torch.from_numpy(batch).permute(0, 3, 1, 2).to(get_compute_dtype()),
                output_hidden_states=True,
                **options,
            ).hidden_states
            layer_count = len(states) - 1 + self._removed_layer_count
            return [
                self._to_feature_map(states[round(depth * layer_count)], batch.shape[1])
                for depth in depths
            ]
        except (ValueError, RuntimeError, AttributeError, TypeError) as error:
            raise ModelError(
                f"{self.name}: expected a DINOv2, ViT or convolutional backbone, got one that "
                f"fails on an image ({error}). Specify another, such as {DINO}."
            ) from error

    def _to_feature_map(self, state: Tensor, size_px: int) -> Tensor:
        if state.ndim == 4:
            return state.permute(0, 2, 3, 1).float()
        grid_size = size_px // self._network.config.patch_size
        patches = state[:, -(grid_size**2) :].float()  # class and register tokens come first
        patches = functional.layer_norm(patches, patches.shape[2:])
        return patches.unflatten(1, (grid_size, grid_size))


@lru_cache(maxsize=2)
def get_cached_backbone(name: str, max_depth: float = 1.0) -> Backbone:
    return Backbone(name, max_depth)
