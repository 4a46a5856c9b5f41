"""The remote procedures that write. A read-only viewer does not register them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ctlog.viewer.api.log_repository import DirectoryLogRepository
from ctlog.viewer.api.serialization import Handlers
from ctlog.viewer.editing.editing_service import EditingService
from ctlog.viewer.editing.training_service import TrainingService


@contextmanager
def open_editing_handlers(
    repository: DirectoryLogRepository, model: str = "default", step_count: int | None = None
) -> Iterator[Handlers]:
    """Yield the procedures by name. On exit, cancel training and finish pending file updates.

    Parameters
    ----------
    repository
        The results to edit.
    model, step_count
        The model that fine-tuning starts from, and its number of steps.
    """
    training = TrainingService(repository, model, step_count)
    with closing(EditingService(repository)) as editing:
        try:
            yield {
                "open_editor": editing.open_editor,
                "close_editor": editing.close_editor,
                "get_editor_status": editing.get_status,
                "get_suggestions": editing.get_suggestions,
                "get_slice_scan": editing.get_slice_scan,
                "get_slice_labels": editing.get_slice_labels,
                "paint_stroke": editing.paint_stroke,
                "relabel_defect": editing.relabel_defect,
                "set_approval": editing.set_approval,
                "restore_labels": editing.restore_labels,
                "revert_edit": editing.revert_edit,
                "segment_again": lambda name: editing.segment_again(name, training.current_model),
                "get_training_status": training.get_status,
                "start_training": training.start_job,
                "cancel_training": training.cancel_job,
            }
        finally:
            training.cancel_job()
