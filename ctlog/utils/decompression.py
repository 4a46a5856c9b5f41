"""Decompression of a gzip or zlib stream into a preallocated array."""

from typing import IO

import numpy as np
from numpy.typing import NDArray

# The decompressor copies each block, so blocks are small enough to stay in the CPU cache.
_INPUT_BLOCK_BYTES = 2**16
_OUTPUT_BLOCK_BYTES = 2**20
_DETECT_HEADER = 32  # added to `wbits`: accept a gzip or a zlib header


def inflate(stream: IO[bytes], total_bytes: int) -> NDArray[np.uint8]:
    """Decompress `stream` and verify its checksum, which ITK does not do.

    Raises
    ------
    ValueError
        If the decompressed length differs from `total_bytes`.
    """
    from isal import isal_zlib

    output = np.empty(total_bytes, np.uint8)
    offset, pending_input = 0, b""
    while offset < total_bytes:  # parallel compressors write several gzip members
        member = isal_zlib.decompressobj(_DETECT_HEADER + isal_zlib.MAX_WBITS)
        while not member.eof:
            pending_input = pending_input or stream.read(_INPUT_BLOCK_BYTES)
            block = member.decompress(pending_input, _OUTPUT_BLOCK_BYTES)
            if not block and not pending_input:
                raise ValueError(f"truncated after {offset:,} of {total_bytes:,} bytes")
            if offset + len(block) > total_bytes:
                raise ValueError(f"more than the {total_bytes:,} bytes that its header declares")
            output[offset : offset + len(block)] = np.frombuffer(block, np.uint8)
            offset += len(block)
            pending_input = member.unused_data if member.eof else member.unconsumed_tail
    return output
