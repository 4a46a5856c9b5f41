"""Sorting of names that contain numbers."""

import re


def natural_sort_key(name: str) -> list[int | str]:
    """Return a case-insensitive sort key that orders ``log9`` before ``log10``."""
    tokens = re.split(r"([0-9]+)", name.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)]
