"""Precision selection and seeding for the PyTorch networks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def get_compute_dtype() -> torch.dtype:
    """Return bfloat16 if the CPU supports it natively. Emulated, it is slower than float32."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def enable_autocast() -> torch.autocast:
    return torch.autocast("cpu", enabled=get_compute_dtype() == torch.bfloat16)


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed PyTorch inside the block, and restore the caller's random state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
