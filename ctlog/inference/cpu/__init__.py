"""The CPU backend: Numba kernels with explicit vector instructions."""
