"""The progress callback of training and of the photo models."""

from collections.abc import Callable

# Takes a stage's name and step count, and returns a function to call after each step.
type Progress = Callable[[str, int], Callable[[], object]]


def ignore_progress(stage: str, step_count: int) -> Callable[[], object]:
    return lambda: None
