"""A local worker process: reads pickled jobs from stdin, and writes their outcomes to stdout."""

import gc
import itertools
import os
import pickle
import queue
import signal
import threading
from typing import BinaryIO

from ctlog.batch.job import Job
from ctlog.io.read_errors import silence_parser_logging


def main() -> None:
    """Run jobs until stdin is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    silence_parser_logging()
    gc.set_threshold(10_000)  # garbage is collected explicitly after each job
    # The pipes are moved off the standard streams. Output from libraries must not corrupt them,
    # and on Windows, loading a DLL can deadlock while another thread is reading stdin.
    job_pipe, outcome_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_receive_jobs, args=(job_pipe, jobs), daemon=True).start()
    for job_index in itertools.count():
        pickle.dump(jobs.get().run(), outcome_pipe)
        outcome_pipe.flush()
        gc.collect()  # a reference cycle may retain a whole label volume
        if job_index == 0:
            gc.freeze()  # later collections then skip the libraries' objects


def _receive_jobs(job_pipe: BinaryIO, jobs: queue.SimpleQueue[Job]) -> None:
    """Exit when the pipe closes, so that no worker outlives a batch that ended or was killed."""
    try:
        while True:
            jobs.put(pickle.load(job_pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
