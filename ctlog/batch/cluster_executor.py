"""Execution of jobs on a Dask cluster, across restarts of its scheduler."""

import logging
import math
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ctlog.batch.job import Job, Outcome, Submit, run_job
from ctlog.errors import CtlogError

_CONNECT_TIMEOUT_S = 15
_RECONNECT_ATTEMPT_TIMEOUT_S = 2  # short, because stopping the batch waits for the attempt
_RECONNECT_TIMEOUT_S = 300  # unless the batch is watching a directory
_POLL_INTERVAL_S = 0.1
_logger = logging.getLogger("ctlog")


@dataclass(eq=False)
class _Task:
    job: Job
    future: Future[Outcome]
    dask_future: Any = None  # on the current connection


class _ClusterExecutor:
    """Owns the Dask client, and submits the unfinished jobs again after a lost connection.

    Dask itself reassigns the jobs of a dead worker, but it cancels all jobs when the scheduler is
    lost, and closes the client if the scheduler is not back within its timeout.
    """

    def __init__(self, address: str, reconnect_timeout_s: float) -> None:
        self._address, self._reconnect_timeout_s = address, reconnect_timeout_s
        self._client = _connect(address, _CONNECT_TIMEOUT_S)
        self._new_tasks: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._tasks: list[_Task] = []
        self._disconnect_time_s = 0.0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ctlog-cluster", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> Future[Outcome]:
        self._new_tasks.put(task := _Task(job, Future()))
        return task.future

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stop_event.wait(_POLL_INTERVAL_S):
            while not self._new_tasks.empty():
                self._tasks.append(self._new_tasks.get())
            if self._client is None:
                self._reconnect()
            else:
                try:
                    self._poll_tasks()
                except Exception:  # Dask reports a lost connection with several exception types
                    self._handle_lost_connection()
            self._tasks = [task for task in self._tasks if not task.future.done()]
        self._close_client()

    def _poll_tasks(self) -> None:
        if self._client.status != "running":
            raise ConnectionError
        for task in self._tasks:
            if task.dask_future is None:
                task.dask_future = self._client.submit(run_job, task.job, pure=False)
            elif task.dask_future.status == "cancelled":
                task.dask_future = None
            elif task.dask_future.status == "error":
                task.future.set_exception(task.dask_future.exception())
            elif task.dask_future.status == "finished":
                with suppress(TimeoutError):  # its worker died, so Dask is computing it again
                    task.future.set_result(task.dask_future.result(_CONNECT_TIMEOUT_S))

    def _handle_lost_connection(self) -> None:
        _logger.warning("ctlog: warning: lost the scheduler at %s; reconnecting.", self._address)
        self._disconnect_time_s = time.monotonic()
        self._close_client()
        for task in self._tasks:
            task.dask_future = None

    def _reconnect(self) -> None:
        try:
            self._client = _connect(self._address, _RECONNECT_ATTEMPT_TIMEOUT_S)
        except CtlogError:
            if time.monotonic() - self._disconnect_time_s > self._reconnect_timeout_s:
                reason = (
                    f"The scheduler at {self._address} was unreachable for "
                    f"{self._reconnect_timeout_s:g} s. Start it, and run the batch again."
                )
                for task in self._tasks:
                    if not task.future.done():
                        task.future.set_result(task.job.create_failed_record(reason))
        else:
            _logger.warning("ctlog: reconnected to the scheduler at %s.", self._address)

    def _close_client(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(Exception):  # the connection may be in any state
                client.close(_RECONNECT_ATTEMPT_TIMEOUT_S)


@contextmanager
def open_cluster_executor(address: str, is_watching: bool) -> Iterator[Submit]:
    """Yield a function that submits a job to the scheduler at `address`.

    Raises
    ------
    CtlogError
        If Dask is not installed, or the first connection fails.
    """
    executor = _ClusterExecutor(address, math.inf if is_watching else _RECONNECT_TIMEOUT_S)
    try:
        yield executor.submit
    finally:
        executor.close()


def _connect(address: str, timeout_s: float) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise CtlogError(
            "--scheduler needs Dask, which is not installed. In ctlog's directory, run: "
            'pip install ".[cluster]"'
        ) from error
    try:
        return Client(address, timeout=timeout_s, set_as_default=False)
    except Exception as error:  # a scheduler that is starting or stopping causes various types
        raise CtlogError(
            f"Expected a Dask scheduler at {address}, got: {error}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error
