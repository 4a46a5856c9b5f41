import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

# Tests run in parallel processes, whose idle OpenMP and BLAS threads would compete for cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def batch_in_process(monkeypatch):
    """Run a batch's jobs on a thread, which avoids the start-up time of a worker process."""
    from ctlog.batch import runner

    @contextmanager
    def open_thread_executor(*_):
        with ThreadPoolExecutor(1) as executor:
            yield lambda job: executor.submit(job.run)

    monkeypatch.setattr(runner, "open_local_executor", open_thread_executor)
