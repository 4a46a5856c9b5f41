"""Fine-tuning from the page. One job runs at a time, and all tabs see its progress."""

import json
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

from ctlog.errors import CtlogError
from ctlog.model import Model
from ctlog.utils.file_access import check_writable
from ctlog.viewer.api.log_repository import DirectoryLogRepository
from ctlog.viewer.api.serialization import JsonObject, escape_surrogates


class TrainingService:
    """Fine-tunes `initial_model` on the corrections of all results in `repository`.

    Attributes
    ----------
    current_model
        The last fine-tuned model, or else the initial model.
    """

    def __init__(
        self, repository: DirectoryLogRepository, initial_model: str, step_count: int | None = None
    ) -> None:
        self.current_model = Model.load(initial_model)
        self._repository, self._initial_model, self._step_count = (
            repository,
            initial_model,
            step_count,
        )
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._status: JsonObject = {}

    def get_status(self) -> JsonObject:
        """Return the current model, and the `stage`, `result` or `error` of the last job."""
        with self._lock:
            model = self.current_model
            return self._status | {
                "is_running": self._process is not None,
                "model": {"name": escape_surrogates(model.name), "digest": model.digest},
            }

    def start_job(self) -> JsonObject:
        """Start a job unless one is running, and return the status."""
        if not find_spec("torch"):
            raise CtlogError(
                "Fine-tuning needs PyTorch, which is not installed. In ctlog's directory, run: "
                'pip install ".[train]"'
            )
        # A model inside a result directory would prevent that result from being replaced.
        directory = self._repository.directory
        output_directory = directory if self._repository.is_batch else directory.parent
        check_writable(output_directory)
        job = {
            "directories": [str(path) for path in self._repository.list_directories().values()],
            "model": self._initial_model,
            "step_count": self._step_count,
            "output_directory": str(output_directory),
        }
        with self._lock:
            if self._process is None:
                command = [sys.executable, "-P", "-m", "ctlog.viewer.editing.training_worker"]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
                self._status = {}
                threading.Thread(
                    target=self._monitor_job, args=(self._process, job), daemon=True
                ).start()
        return self.get_status()

    def cancel_job(self) -> JsonObject:
        """Stop the running job, if any, and return the status."""
        with self._lock:
            if self._process is not None:
                self._process.terminate()
                self._process, self._status = None, {}
        return self.get_status()

    def _monitor_job(self, process: "subprocess.Popen[str]", job: JsonObject) -> None:
        assert process.stdin and process.stdout
        status: JsonObject = {}
        model = None
        try:
            with process:
                with process.stdin:
                    json.dump(job, process.stdin)
                for line in process.stdout:
                    status = json.loads(line, object_hook=_escape_strings)
                    if "result" in status:
                        model = Model.load(Path(json.loads(line)["result"]["model_path"]))
                    with self._lock:
                        if self._process is process and "stage" in status:
                            self._status = status
        except (CtlogError, OSError, ValueError) as error:
            status = {"error": escape_surrogates(str(error))}
        if not status.keys() & {"result", "error"}:
            status = {
                "error": f"Fine-tuning ended with status {process.returncode}. "
                "See the console of ctlog view."
            }
        with self._lock:
            if self._process is process:
                self._process, self._status = None, status
                self.current_model = model or self.current_model


def _escape_strings(values: JsonObject) -> JsonObject:
    def escape_value(value: object) -> object:
        if isinstance(value, list):
            return [escape_value(item) for item in value]
        return escape_surrogates(value) if isinstance(value, str) else value

    return {key: escape_value(value) for key, value in values.items()}
