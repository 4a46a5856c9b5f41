"""The process that fine-tunes for the viewer. It reads a JSON job and writes JSON lines.

A separate process keeps PyTorch out of the server, and can be cancelled at any time.
"""

import itertools
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctlog import results
from ctlog.errors import CtlogError

_OUTPUT_LOCK = threading.Lock()


def main() -> None:
    """Run the job on standard input."""
    job = json.load(sys.stdin)
    try:
        _send_message(result=_run_job(job))
    except BrokenPipeError:  # the server has ended, so nobody waits for this job
        os._exit(1)
    except (CtlogError, OSError) as error:
        _send_message(error=str(error))


def _run_job(job: dict[str, Any]) -> dict[str, Any]:
    directories = [path for path in map(Path, job["directories"]) if results.has_user_input(path)]
    if not directories:
        raise CtlogError("Expected corrections, found none. Paint or approve some slices first.")
    from ctlog.training import fine_tune_and_validate

    stage_numbers = itertools.count(1)

    def start_stage(name: str, step_count: int) -> Callable[[], None]:
        stage = {"name": name, "number": next(stage_numbers), "step_count": step_count}
        steps = itertools.count()

        def report_step() -> None:
            _send_message(stage=stage | {"step": next(steps)})

        report_step()
        return report_step

    result = fine_tune_and_validate(
        directories, job["model"], step_count=job["step_count"], progress=start_stage
    )
    model_path = _find_unused_path(Path(job["output_directory"]))
    result.model.save(model_path)
    return {
        "model_path": str(model_path),
        "log_count": result.log_count,
        "slice_count": result.slice_count,
        "held_out_names": [directory.name for directory in result.held_out_directories],
        "before": result.before and result.before.to_dict(),
        "after": result.after and result.after.to_dict(),
    }


def _find_unused_path(directory: Path) -> Path:
    paths = (directory / f"tuned-{number}.npz" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _send_message(**message: Any) -> None:
    with _OUTPUT_LOCK:  # logs are simulated on several threads
        print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main()
