"""The default detector: training, inference and serialisation of a `DetectionNet`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch

from ctlog.surface.boards.detection import training
from ctlog.surface.boards.detection.box_ops import Detections
from ctlog.surface.boards.detection.network import (
    DetectionNet,
    decode_detections,
    normalise_by_wood_colour,
    standardise_input,
)
from ctlog.surface.boards.detection.protocol import DetectorInput, TrainingExample
from ctlog.surface.common.array_types import NamedArrays
from ctlog.surface.common.backbone import RESNET
from ctlog.surface.common.torch_utils import enable_autocast, seed_torch
from ctlog.utils.progress import Progress


@dataclass(frozen=True)
class NetworkDetector:
    network: DetectionNet

    @classmethod
    def train(
        cls,
        examples: Iterable[TrainingExample],
        class_count: int,
        backbone: str | None,
        step_count: int | None,
        seed: int,
        progress: Progress,
    ) -> Self:
        images = [
            training.TrainingImage(image.resize_pixels(), boxes * image.box_scale, labels)
            for image, boxes, labels in examples
        ]
        step_count = step_count or training.DEFAULT_STEP_COUNT
        network = training.train_network(
            images, class_count, backbone or RESNET, step_count, seed, progress
        )
        # The round trip rounds the weights to float16, so results equal those of the saved model.
        return cls.from_state_dict(*cls(network).to_state_dict(), None)

    @torch.inference_mode()
    def detect_defects(self, image: DetectorInput, min_score: float) -> Detections:
        ratios = torch.from_numpy(normalise_by_wood_colour(image.resize_pixels())).permute(2, 0, 1)
        with enable_autocast():
            output = self.network(standardise_input(ratios[None]))
        detections = decode_detections(output, min_score)
        return Detections(detections.boxes / image.box_scale, detections.labels, detections.scores)

    def to_state_dict(self) -> tuple[dict[str, Any], NamedArrays]:
        network = self.network
        header = {
            "classes": network.class_count,
            "widths": network.widths,
            "depths": network.depths,
        }
        state = network.state_dict()
        return header, {key: tensor.half().contiguous().numpy() for key, tensor in state.items()}

    @classmethod
    def from_state_dict(cls, header: Any, arrays: NamedArrays, backbone: str | None) -> Self:
        with seed_torch(0):
            network = DetectionNet(header["classes"], header["widths"], header["depths"])
        network.fuse_batch_norm()
        network.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
        return cls(network.requires_grad_(False))
