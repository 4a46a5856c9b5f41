"""Execution of jobs in local worker processes."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ctlog.batch.job import Job, Outcome, Submit
from ctlog.errors import CtlogError

_MAX_ATTEMPTS = 2  # a worker may be killed for a reason unrelated to its job


class _Worker:
    """One process that runs one job at a time, so that a crash fails only that job.

    A `multiprocessing` pool would fail every pending job, and import the caller's main module.
    """

    def __init__(self, environment: dict[str, str], timeout_s: float) -> None:
        self._environment, self._timeout_s = environment, timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._is_terminated = False

    def run(self, job: Job) -> Outcome:
        for _ in range(_MAX_ATTEMPTS):
            process = self._ensure_process()
            assert process.stdin and process.stdout
            kill_timer = threading.Timer(self._timeout_s, process.kill)
            kill_timer.start()
            try:
                pickle.dump(job, process.stdin)
                process.stdin.flush()
                outcome: Outcome = pickle.load(process.stdout)
                return outcome
            except (EOFError, OSError, pickle.UnpicklingError):
                self.reap()
                if kill_timer.finished.wait(0.1):
                    return job.create_failed_record(
                        f"The log took over {self._timeout_s:g} s, so its worker was stopped. "
                        "Run it alone with ctlog segment, or raise --timeout."
                    )
            finally:
                kill_timer.cancel()
        return job.create_failed_record(
            f"The worker died {_MAX_ATTEMPTS} times on this log, last with exit status "
            f"{process.returncode}. If memory ran out, run again with fewer --workers."
        )

    def terminate(self) -> None:
        with self._lock:
            self._is_terminated = True
            if self._process:
                self._process.kill()

    def reap(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # closes its pipes, and waits
                process.kill()

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_terminated:
                raise CtlogError("The batch was stopped.")
            if self._process and self._process.poll() is not None:
                self.reap()
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", "ctlog.batch.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
            )
            return self._process


@contextmanager
def open_local_executor(
    worker_count: int, threads_per_worker: int, scratch_directory: Path, timeout_s: float
) -> Iterator[Submit]:
    """Yield a function that submits a job. Workers start on demand, and are killed on exit."""
    environment = os.environ | {
        "NUMBA_NUM_THREADS": str(threads_per_worker),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TMPDIR": str(scratch_directory),  # so that a killed worker's extracted zip is removed
    }
    workers = [_Worker(environment, timeout_s) for _ in range(worker_count)]
    idle_workers: queue.LifoQueue[_Worker] = queue.LifoQueue()
    for worker in workers:
        idle_workers.put(worker)

    def run_on_idle_worker(job: Job) -> Outcome:
        worker = idle_workers.get()
        try:
            return worker.run(job)
        finally:
            idle_workers.put(worker)

    executor = ThreadPoolExecutor(worker_count, "ctlog-batch")
    try:
        yield lambda job: executor.submit(run_on_idle_worker, job)
    finally:
        for worker in workers:
            worker.terminate()
        executor.shutdown(cancel_futures=True)
        for worker in workers:
            worker.reap()
