"""Short, non-cryptographic hashes that detect changed content."""

import json
from collections.abc import Buffer
from typing import Any

import xxhash


def hash_bytes(content: Buffer) -> str:
    """Return the 64-bit XXH3 hash of `content`, in hexadecimal."""
    return xxhash.xxh3_64_hexdigest(content)


def hash_json(value: Any) -> str:
    """Return the hash of `value` serialized as JSON, independent of the order of its keys."""
    return hash_bytes(json.dumps(value, sort_keys=True, default=str).encode())
