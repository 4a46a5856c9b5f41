"""Start the viewer on a result, a scan, a batch directory or a board store."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ctlog.viewer.api.board_handlers import create_board_handlers
from ctlog.viewer.api.handlers import create_log_handlers
from ctlog.viewer.api.log_repository import DirectoryLogRepository, LogRepository
from ctlog.viewer.editing.handlers import open_editing_handlers
from ctlog.viewer.http.server import ServerOptions, run_server

_PRELOAD_DELAY_S = 3  # leaves the CPU to the browser for its first frame


def serve_logs(
    repository: LogRepository,
    options: ServerOptions,
    on_ready: Callable[[str], None],
    model: str = "default",
    training_step_count: int | None = None,
) -> None:
    """Serve the log page until the process is interrupted.

    Results can be edited unless `options.read_only` is set. Fine-tuning starts from `model`.
    A single log is loaded even if no page requests it, so that a corrupt result stops the server.
    """

    def announce_and_preload(url: str) -> None:
        on_ready(url)
        if not repository.is_batch:
            time.sleep(_PRELOAD_DELAY_S)
            repository.open_log(*repository.list_versions())

    if options.read_only or not isinstance(repository, DirectoryLogRepository):
        return run_server("logs", create_log_handlers(repository), options, announce_and_preload)
    with open_editing_handlers(repository, model, training_step_count) as editing_handlers:
        handlers = create_log_handlers(repository, is_editable=True) | editing_handlers
        run_server("logs", handlers, options, announce_and_preload)


def serve_boards(store_path: Path, options: ServerOptions, on_ready: Callable[[str], None]) -> None:
    """Serve the page of photographed boards until the process is interrupted."""
    run_server("boards", create_board_handlers(store_path), options, on_ready)


def get_warnings(repository: LogRepository) -> Sequence[str]:
    """Return the warnings of a single log, or none for a batch.

    A result without a usable cached preview is loaded, which raises `ResultError` if it is corrupt.
    """
    if repository.is_batch:
        return ()
    (name,) = repository.list_versions()
    preview = repository.get_preview(name)
    return preview["warnings"] if preview else repository.open_log(name)[1].log.warnings
