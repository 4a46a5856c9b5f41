"""The thread pool that runs compiled kernels.

Plain threads replace Numba's `parallel=True`, whose threading layers abort the process when two
callers enter concurrently, or after a fork.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.typing import NDArray

_MAX_CHUNK_LENGTH = 50  # small enough to balance the load between threads

_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the number of cores available to this process, or `NUMBA_NUM_THREADS` if set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _create_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        get_thread_count(), "ctlog", lambda: setattr(_thread_state, "is_worker", True)
    )


_pool = _create_pool()


def _replace_pool() -> None:
    global _pool
    _pool = _create_pool()


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_replace_pool)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to every item on the pool. A nested call runs on the calling thread."""
    items = list(items)
    is_serial = len(items) == 1 or hasattr(_thread_state, "is_worker")
    return list(map(function, items) if is_serial else _pool.map(function, items))


def parallel_map_chunks[Result](
    function: Callable[[NDArray[np.int64]], Result], indices: NDArray[np.int64]
) -> list[Result]:
    """Split `indices` into consecutive chunks, and apply `function` to each on the pool."""
    thread_count = get_thread_count()
    chunks_per_thread = -(-len(indices) // (_MAX_CHUNK_LENGTH * thread_count))
    chunk_count = min(len(indices), chunks_per_thread * thread_count)
    return parallel_map(function, np.array_split(indices, chunk_count)) if chunk_count else []
