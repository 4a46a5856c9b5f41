"""Background updates of the files that are derived from a result's labels."""

import logging
import threading
import time
from typing import Literal

from ctlog.errors import CtlogError
from ctlog.result_update import update_derived_files, update_plan
from ctlog.viewer.api.log_repository import DirectoryLogRepository

type _Task = Literal["measurements", "plan"]

# The delays after the last edit, which keep the CPU free while a user paints.
_DELAYS_S: dict[_Task, float] = {"measurements": 3.0, "plan": 20.0}


class DerivedFileUpdater:
    """Rewrites the tables, mesh, images and saved plan of edited results, one at a time.

    Attributes
    ----------
    update_lock
        Held during each update. Hold it to replace a result.
    """

    def __init__(self, repository: DirectoryLogRepository) -> None:
        self._repository = repository
        self._deadlines_s: dict[tuple[str, _Task], float] = {}
        self._errors: dict[str, str] = {}
        self._condition = threading.Condition()
        self._is_closing = False
        self.update_lock = threading.Lock()
        self._thread = threading.Thread(target=self._run_tasks, name="ctlog-updater", daemon=True)
        self._thread.start()

    def schedule_update(self, name: str) -> None:
        """Update the result `name` once it has had no edit for a while."""
        with self._condition:
            for task, delay_s in _DELAYS_S.items():
                self._deadlines_s[name, task] = time.monotonic() + delay_s
            self._condition.notify()

    def skip_delay(self, name: str) -> None:
        """Start any scheduled update of the result `name` now."""
        with self._condition:
            for task, delay_s in _DELAYS_S.items():
                if (name, task) in self._deadlines_s:
                    self._deadlines_s[name, task] -= delay_s
            self._condition.notify()

    def get_error(self, name: str) -> str:
        """Return the reason why the last update of `name` failed, or an empty string."""
        return self._errors.get(name, "")

    def close(self) -> None:
        """Run all scheduled updates, and wait for them."""
        with self._condition:
            if self._deadlines_s:
                logging.getLogger("ctlog").warning(
                    "ctlog: updating the edited results, then exiting."
                )
            self._is_closing = True
            self._condition.notify()
        self._thread.join()

    def _run_tasks(self) -> None:
        while key := self._wait_for_task():
            name, task = key
            update = update_plan if task == "plan" else update_derived_files
            try:
                with self.update_lock:
                    update(
                        self._repository.find_directory(name),
                        self._repository.open_log(name)[1].log,
                    )
                if task == "measurements":
                    self._errors.pop(name, None)
            except (CtlogError, OSError) as error:
                with self._condition:
                    is_superseded = key in self._deadlines_s
                if not is_superseded:
                    self._errors[name] = (
                        f"The labels are saved, but updating the {task} on disk failed. {error}"
                    )
                    logging.getLogger("ctlog").warning("ctlog: %s", self._errors[name])

    def _wait_for_task(self) -> tuple[str, _Task] | None:
        with self._condition:
            while self._deadlines_s or not self._is_closing:
                key = min(self._deadlines_s, key=self._deadlines_s.__getitem__, default=None)
                timeout_s = self._deadlines_s[key] - time.monotonic() if key else None
                if key and timeout_s is not None and (timeout_s <= 0 or self._is_closing):
                    del self._deadlines_s[key]
                    return key
                self._condition.wait(timeout_s)
            return None
