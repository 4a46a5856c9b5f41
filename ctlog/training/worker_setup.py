"""Initialiser of the simulation processes. It must run before Numba is imported."""

import os


def limit_to_one_thread() -> None:
    os.environ["NUMBA_NUM_THREADS"] = "1"
