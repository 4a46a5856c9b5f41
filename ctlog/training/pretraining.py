"""Training from simulation, which is how the shipped models are made."""

from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from ctlog.errors import ModelError
from ctlog.model import Model
from ctlog.training.checkpoint import get_checkpoint_path, load_checkpoint_state, save_checkpoint
from ctlog.training.example_buffer import ExampleBuffer
from ctlog.training.network import initialise_model
from ctlog.training.synthetic_data import MEAN_EXAMPLES_PER_LOG, iter_simulated_examples
from ctlog.training.trainer import CHECKPOINT_INTERVAL_STEPS, Schedule, Trainer
from ctlog.utils.progress import Progress, ignore_progress

_PEAK_LEARNING_RATE = 0.012
_FULL_RATE_STEPS = 24_000  # a longer run does better at a lower rate
_INITIAL_LOG_COUNT = 150
_FEED_FRACTION = 0.92  # the other logs are added evenly over this fraction of the steps
_MAX_BUFFER_EXAMPLES = {"cpu": 20_000, "cuda": 100_000}  # each takes 0.53 MB


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a model trained from simulation."""

    design: str
    seed: int = 0
    log_count: int = 3000
    step_count: int = 24_000
    batch_size: int = 16
    device: str = "cpu"

    def describe(self) -> str:
        return (
            f"{self.log_count} simulated scans, {self.step_count} steps of {self.batch_size} "
            f"slices, seed {self.seed}"
        )

    def count_available_logs(self, step: int) -> int:
        """Return how many logs are in use at `step`, which does not depend on simulation speed."""
        initial_count = min(self.log_count, _INITIAL_LOG_COUNT)
        fraction = min(step / (_FEED_FRACTION * self.step_count), 1)
        return initial_count + int(fraction * (self.log_count - initial_count))


def create_recipe(design: str, **overrides: Any) -> Recipe:
    """Return the default recipe of `design`, with those of `overrides` that are not None."""
    recipe = Recipe(design, log_count=300, step_count=8000) if design == "paper" else Recipe(design)
    return Recipe(
        **asdict(recipe) | {key: value for key, value in overrides.items() if value is not None}
    )


def train_from_simulation(
    recipe: Recipe, output_path: Path, progress: Progress = ignore_progress
) -> Model:
    """Train a new model and save it, with a checkpoint beside `output_path` until it is done."""
    checkpoint_path = get_checkpoint_path(output_path)
    if checkpoint_path.exists():
        raise ModelError(
            f"{checkpoint_path}: expected no checkpoint, found one of an unfinished run. Continue "
            "it with --resume, delete it, or choose another output name."
        )
    return _train(recipe, _create_trainer(recipe), output_path, progress)


def resume_training(
    output_path: Path, progress: Progress = ignore_progress, **expected: int | str | None
) -> Model:
    """Finish the run whose checkpoint is beside `output_path`.

    `expected` holds fields of `Recipe`. Those that are not None must equal the checkpoint's.
    """
    checkpoint_path = get_checkpoint_path(output_path)
    if not checkpoint_path.is_file():
        raise ModelError(
            f"{checkpoint_path}: expected a checkpoint to resume, found no such file. Give the "
            "same -o as the interrupted run, or train without --resume."
        )
    state = load_checkpoint_state(checkpoint_path)
    for key, value in expected.items():
        if value is not None and value != state["recipe"][key]:
            raise ModelError(
                f"{checkpoint_path}: expected {key} {state['recipe'][key]}, as in the interrupted "
                f"run, got {value}. Omit the option."
            )
    recipe = Recipe(**state["recipe"])
    trainer = _create_trainer(recipe)
    trainer.load_state(state)
    return _train(recipe, trainer, output_path, progress)


def _create_trainer(recipe: Recipe) -> Trainer:
    if recipe.device == "cuda" and not torch.cuda.is_available():
        raise ModelError(
            "Expected a GPU that PyTorch can use, found none. Install PyTorch's CUDA build, or "
            "use --device cpu."
        )
    learning_rate = _PEAK_LEARNING_RATE * min(1, _FULL_RATE_STEPS / recipe.step_count) ** 0.5
    model = replace(initialise_model(recipe.design, recipe.seed), trained_on=recipe.describe())
    schedule = Schedule(recipe.step_count, recipe.batch_size, learning_rate)
    return Trainer(model, schedule, recipe.seed, recipe.device, is_untrained=True)


def _train(recipe: Recipe, trainer: Trainer, output_path: Path, progress: Progress) -> Model:
    """Simulate logs while training. A resumed run first simulates the earlier logs again."""
    capacity = 2 * MEAN_EXAMPLES_PER_LOG * max(recipe.log_count, _INITIAL_LOG_COUNT)
    buffer = ExampleBuffer(min(capacity, _MAX_BUFFER_EXAMPLES[recipe.device]), recipe.device)
    checkpoint_path, model_format = (
        get_checkpoint_path(output_path),
        trainer.export_model().format_version,
    )
    with closing(iter_simulated_examples(recipe.seed, recipe.log_count, model_format)) as logs:
        log_count = recipe.count_available_logs(trainer.step)
        advance = progress("simulating", log_count)
        for examples in islice(logs, log_count):
            if examples:
                buffer.add(examples)
            advance()
        advance = progress("training", recipe.step_count - trainer.step)
        for _ in trainer.iter_steps([buffer]):
            previous_count, log_count = log_count, recipe.count_available_logs(trainer.step)
            for examples in filter(None, islice(logs, log_count - previous_count)):
                buffer.add(examples)
            if trainer.step % CHECKPOINT_INTERVAL_STEPS == 0:
                state = trainer.get_state() | {"recipe": asdict(recipe)}
                save_checkpoint(checkpoint_path, trainer.export_model(), state)
            advance()
    model = trainer.export_model()
    model.save(output_path)
    checkpoint_path.unlink(missing_ok=True)
    return model
