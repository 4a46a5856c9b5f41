"""Fine-tuning of a model on a user's corrected results."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ctlog.errors import ModelError
from ctlog.evaluation import SegmentationMetrics
from ctlog.model import Model
from ctlog.results import PathLike
from ctlog.training.annotations import AnnotatedLog, evaluate_model, load_annotated_logs
from ctlog.training.example_buffer import ExampleBuffer
from ctlog.training.example_extraction import Examples
from ctlog.training.synthetic_data import simulate_example_set
from ctlog.training.trainer import Schedule, Trainer
from ctlog.utils.progress import Progress, ignore_progress

DEFAULT_STEP_COUNT = 600
_BATCH_SIZE, _PEAK_LEARNING_RATE = 6, 0.0006
_REHEARSAL_LOG_COUNT, _REHEARSAL_DIAMETER_PX = 48, 220
_VALIDATION_FOLD_COUNT = 4


@dataclass(frozen=True)
class FineTuningResult:
    """A fine-tuned model, and its effect on logs that were held out.

    Attributes
    ----------
    model
        Trained on all logs.
    log_count, slice_count
        The number of annotated logs and slices.
    held_out_directories
        The results that a trial run was not trained on. Empty if there is only one result.
    before, after
        The metrics of the initial model and of that trial on them; None if there are none.
    """

    model: Model
    log_count: int
    slice_count: int
    held_out_directories: tuple[Path, ...] = ()
    before: SegmentationMetrics | None = None
    after: SegmentationMetrics | None = None


def fine_tune(
    result_directories: PathLike | Iterable[PathLike],
    model: PathLike | Model = "default",
    *,
    step_count: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Model:
    """Train a model further on the corrected and approved slices of results.

    Parameters
    ----------
    result_directories
        Result directories, or directories of them.
    model
        The model to start from: a shipped model's name, a file or a `Model`.
    step_count
        The number of training steps; 600 by default.
    seed
        Determines the order and the augmentation of the examples.
    progress
        Called with a stage's name and number of steps. It returns a function without arguments,
        which is called after each step.

    Returns
    -------
    Model
        Pass it to `ctlog.Segmenter`, or write it with its `save` method.

    Raises
    ------
    ModelError
        If no slice is corrected or approved, or a result's scan is missing or has changed.
    """
    return FineTuner(model, step_count, seed, progress).train(
        load_annotated_logs(result_directories)
    )


def fine_tune_and_validate(
    result_directories: PathLike | Iterable[PathLike],
    model: PathLike | Model = "default",
    *,
    step_count: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> FineTuningResult:
    """Fine-tune as `ctlog train` does: first without every fourth log, then on all of them.

    Parameters
    ----------
    result_directories, model, step_count, seed, progress
        As for `fine_tune`. Each of the two runs takes `step_count` steps.

    Returns
    -------
    FineTuningResult
        The model, and the metrics before and after the first run on the held-out logs.

    Raises
    ------
    ModelError
        As for `fine_tune`.
    """
    tuner, logs = (
        FineTuner(model, step_count, seed, progress),
        load_annotated_logs(result_directories),
    )
    counts = len(logs), sum(len(log.annotations) for log in logs)
    if len(logs) == 1:
        return FineTuningResult(tuner.train(logs), *counts)
    training_logs, held_out = _split_fold(logs, 0, _VALIDATION_FOLD_COUNT)
    trial_model = tuner.train(training_logs)
    return FineTuningResult(
        tuner.train(logs, trial_model),
        *counts,
        tuple(log.directory for log in held_out),
        evaluate_model(tuner.initial_model, held_out),
        evaluate_model(trial_model, held_out),
    )


class FineTuner:
    """Trains copies of one model.

    A third of the batches are simulated (rehearsal), so that the model does not forget the kinds
    of defect that the annotated slices lack.
    """

    def __init__(
        self, model: PathLike | Model, step_count: int | None, seed: int, progress: Progress
    ) -> None:
        if step_count is not None and step_count < 1:
            raise ModelError(f"Expected a step_count of at least 1, got {step_count}.")
        self.initial_model = model if isinstance(model, Model) else Model.load(model)
        self._schedule = Schedule(
            step_count or DEFAULT_STEP_COUNT, _BATCH_SIZE, _PEAK_LEARNING_RATE
        )
        self._seed, self._progress = seed, progress

    def train(self, logs: list[AnnotatedLog], start: Model | None = None) -> Model:
        """Return a fine-tuned model. `start` has already been fine-tuned on some of `logs`."""
        rng, model_format = np.random.default_rng(self._seed), self.initial_model.format_version
        examples = Examples.concatenate(log.extract_examples(model_format, rng) for log in logs)
        if examples is None:
            raise ModelError(
                "Expected corrected slices that show a log, found only air. Correct slices "
                "within the log."
            )
        slice_count = sum(len(log.annotations) for log in logs)
        description = f"{slice_count} corrected slices of {len(logs)} logs"
        trained_on = f"{self.initial_model.trained_on}; then {description}"
        model = replace(start or self.initial_model, trained_on=trained_on)
        buffer = ExampleBuffer.from_examples(examples)
        buffers = [buffer, buffer, self._rehearsal_buffer]
        trainer = Trainer(model, self._schedule, self._seed)
        advance = self._progress("training", self._schedule.step_count)
        for _ in trainer.iter_steps(buffers):
            advance()
        return trainer.export_model()

    def cross_validate(self, logs: list[AnnotatedLog], fold_count: int) -> SegmentationMetrics:
        """Return metrics in which each log is scored by a model that was not trained on it."""
        if not 2 <= fold_count <= len(logs):
            raise ModelError(
                f"Expected from 2 folds to one per log, got {fold_count} for {len(logs)} corrected "
                "log(s). Correct more logs, or use fewer folds."
            )
        folds = (_split_fold(logs, index, fold_count) for index in range(fold_count))
        metrics = (evaluate_model(self.train(training), held_out) for training, held_out in folds)
        return sum(metrics, SegmentationMetrics())

    @cached_property
    def _rehearsal_buffer(self) -> ExampleBuffer:
        log_count = min(_REHEARSAL_LOG_COUNT, self._schedule.step_count)
        examples = simulate_example_set(
            self._seed,
            log_count,
            self.initial_model.format_version,
            _REHEARSAL_DIAMETER_PX,
            self._progress("simulating", log_count),
        )
        return ExampleBuffer.from_examples(examples)


def _split_fold(
    logs: list[AnnotatedLog], fold_index: int, fold_count: int
) -> tuple[list[AnnotatedLog], list[AnnotatedLog]]:
    """Return the logs to train on, and the held-out logs."""
    training = [log for index, log in enumerate(logs) if index % fold_count != fold_index]
    return training, logs[fold_index::fold_count]
