"""The optimisation loop that trains the context net and the window net together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ctlog.model import Model
from ctlog.training.cuda_graph import GraphedFunction
from ctlog.training.example_buffer import ExampleBuffer
from ctlog.training.losses import CLASS_WEIGHTS, compute_loss
from ctlog.training.network import Network

CHECKPOINT_INTERVAL_STEPS = 1000
_WARM_UP_STEPS = 50
_DECAY_FRACTION = 0.7
_DECAY_LEVEL_COUNT = 40  # the rate falls in levels, since a GPU captures the step anew for each
_BATCH_STATISTICS_FRACTION = 0.88  # the last steps train the net exactly as it will run


@dataclass(frozen=True)
class Schedule:
    step_count: int
    batch_size: int
    peak_learning_rate: float

    def compute_learning_rate(self, step: int) -> float:
        level = int((1 - step / self.step_count) / _DECAY_FRACTION * _DECAY_LEVEL_COUNT) + 0.5
        scale = min((step + 1) / _WARM_UP_STEPS, 1, level / _DECAY_LEVEL_COUNT)
        return self.peak_learning_rate * scale


class Trainer:
    """Trains `model`. `is_untrained` selects batch normalisation and the Muon optimiser."""

    def __init__(
        self,
        model: Model,
        schedule: Schedule,
        seed: int,
        device: str = "cpu",
        is_untrained: bool = False,
    ) -> None:
        self._initial_model, self._schedule, self._seed = model, schedule, seed
        self._device, self.step = torch.device(device), 0
        with self._device:
            self._network = network = Network(model, use_batch_norm=is_untrained)
            self._class_weights = torch.tensor(CLASS_WEIGHTS)
        create_adam = partial(
            torch.optim.Adam, betas=(0.9, 0.99), fused=True, capturable=device != "cpu"
        )
        # Muon gains more per step, but its cost dominates the small batches of fine-tuning.
        create_muon = partial(torch.optim.Muon, weight_decay=0.02, adjust_lr_fn="match_rms_adamw")
        self._optimisers: list[torch.optim.Optimizer] = [
            create_muon(network.weights) if is_untrained else create_adam(network.weights),
            create_adam([*network.biases, *network.norms.parameters()]),
        ]

    def iter_steps(self, buffers: Sequence[ExampleBuffer]) -> Iterator[Tensor]:
        """Run the remaining steps on batches from `buffers` in rotation, and yield each loss."""
        is_gpu, schedule = self._device.type == "cuda", self._schedule
        run_step = GraphedFunction(self._run_step) if is_gpu else self._run_step
        with (
            torch.random.fork_rng([self._device] * is_gpu),
            torch.backends.cudnn.flags(enabled=True, benchmark=True),
        ):
            while self.step < schedule.step_count:
                if self.step % CHECKPOINT_INTERVAL_STEPS == 0:  # so a resumed run samples the same
                    torch.manual_seed(hash((self._seed, self.step)))
                loss = run_step(
                    buffers[self.step % len(buffers)],
                    schedule.compute_learning_rate(self.step),
                    self.step < _BATCH_STATISTICS_FRACTION * schedule.step_count,
                )
                self.step += 1
                yield loss

    def export_model(self) -> Model:
        return self._network.to_model(self._initial_model.name, self._initial_model.trained_on)

    def get_state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "network": self._network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self._network.load_state_dict(state["network"])
        for optimiser, optimiser_state in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(optimiser_state)

    def _run_step(
        self, buffer: ExampleBuffer, learning_rate: float, use_batch_statistics: bool
    ) -> Tensor:
        self._network.train(use_batch_statistics)
        batch = buffer.sample_batch(self._schedule.batch_size)
        loss = compute_loss(self._network, batch, self._class_weights)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
            optimiser.zero_grad()
        return loss.detach()
