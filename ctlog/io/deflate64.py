"""Decompression of Deflate64, the zip method that Windows Explorer uses above 2 GB.

Deflate64 is Deflate (RFC 1951) with a 64 KiB window: distance codes 30 and 31 are valid, and
length code 285 has 16 extra bits. zlib does not support it, and the available packages are either
LGPL (inflate64) or decode less than 1 MB/s (stream-inflate).
"""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_llvm, jit_kernel, jit_no_alloc

type Bytes = NDArray[np.uint8]
type Table = NDArray[np.int32]

_LENGTH_EXTRA_BITS = np.array([0] * 4 + [index // 4 for index in range(24)] + [16])
_LENGTH_BASES = np.append(3 + np.cumsum([0, *2 ** _LENGTH_EXTRA_BITS[:27]]), 3)
_DISTANCE_EXTRA_BITS = np.array([0] * 2 + [index // 2 for index in range(30)])
_DISTANCE_BASES = 1 + np.cumsum([0, *2 ** _DISTANCE_EXTRA_BITS[:31]])
_CODE_LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_FIXED_LITERAL_COUNT = 288
_FIXED_CODE_LENGTHS = np.repeat([8, 9, 7, 8, 5], [144, 112, 24, 8, 32])
_END_OF_BLOCK = 256


def decompress_file(input_path: Path, output_path: Path, size_bytes: int, crc32: int) -> None:
    """Decompress a raw Deflate64 stream, through memory maps of both files.

    Raises
    ------
    ValueError
        If the stream is invalid, or its output does not match `size_bytes` and `crc32`.
    """
    if size_bytes == 0:  # an empty file cannot be mapped
        output_path.write_bytes(b"")
        return
    source = np.asarray(np.memmap(input_path, np.uint8, "r"))
    output = np.asarray(np.memmap(output_path, np.uint8, "w+", shape=size_bytes))
    if _inflate(source, output) != size_bytes or zlib.crc32(output.data) != crc32:
        raise ValueError(f"wrong length or CRC-32 of {output_path.name}")


@jit_kernel
def _inflate(source: Bytes, output: Bytes) -> int:
    """Decode all blocks, and return the number of output bytes."""
    bit_offset, output_offset, is_final = np.int64(0), np.int64(0), False
    while not is_final:
        header = _peek_bits(source, bit_offset)
        is_final, block_type = header & 1 == 1, header >> 1 & 3
        bit_offset += 3
        if block_type == 0:  # uncompressed, after padding to a byte boundary
            start = (bit_offset + 7) // 8 + 4
            length = _peek_bits(source, 8 * (start - 4)) & 0xFFFF
            if start + length > len(source) or output_offset + length > len(output):
                raise ValueError("a Deflate64 block exceeds the declared size")
            for index in range(length):
                output[output_offset + index] = source[start + index]
            bit_offset, output_offset = 8 * (start + length), output_offset + length
            continue
        if block_type == 1:
            code_lengths, literal_count = _FIXED_CODE_LENGTHS.copy(), np.int64(_FIXED_LITERAL_COUNT)
        elif block_type == 2:
            code_lengths, literal_count, bit_offset = _read_code_lengths(source, bit_offset)
        else:
            raise ValueError("invalid Deflate64 block type")
        literal_table = _build_table(code_lengths[:literal_count])
        distance_table = _build_table(code_lengths[literal_count:])
        bit_offset, output_offset = _decode_block(
            source, bit_offset, output, output_offset, literal_table, distance_table
        )
    return int(output_offset)


@jit_inline_llvm
def _peek_bits(source: Bytes, bit_offset: int) -> int:
    """Return at least 33 bits from `bit_offset`, least significant first, padded with zeros."""
    start, bits = bit_offset >> 3, np.int64(0)
    if start >= len(source):
        raise ValueError("truncated Deflate64 stream")
    for index in range(5):
        if start + index < len(source):
            bits |= np.int64(source[start + index]) << 8 * index
    return int(bits >> (bit_offset & 7))


@jit_kernel
def _build_table(code_lengths: NDArray[np.int64]) -> Table:
    """Build the canonical Huffman table from the next input bits to `symbol << 4 | length`."""
    max_length = 0
    for length in code_lengths:
        max_length = max(max_length, length)
    table = np.zeros(1 << max_length, np.int32)
    code = 0
    for length in range(1, max_length + 1):
        for symbol in range(len(code_lengths)):
            if code_lengths[symbol] == length:
                reversed_code = 0
                for bit in range(length):
                    reversed_code |= (code >> bit & 1) << (length - 1 - bit)
                for index in range(reversed_code, len(table), 1 << length):
                    table[index] = symbol << 4 | length
                code += 1
        code <<= 1
    return table


@jit_inline_llvm
def _look_up_symbol(table: Table, bits: int) -> tuple[int, int]:
    """Return the symbol that `bits` starts with, and the length of its code."""
    entry = table[bits & (len(table) - 1)]
    if entry == 0:
        raise ValueError("invalid Deflate64 code")
    return entry >> 4, entry & 15


@jit_kernel
def _read_code_lengths(source: Bytes, bit_offset: int) -> tuple[NDArray[np.int64], int, int]:
    """Read a dynamic block's header. Return all code lengths, the literal count and the offset."""
    bits = _peek_bits(source, bit_offset)
    literal_count, distance_count = 257 + (bits & 31), 1 + (bits >> 5 & 31)
    bit_offset += 14
    header_lengths = np.zeros(len(_CODE_LENGTH_ORDER), np.int64)
    for index in range(4 + (bits >> 10 & 15)):
        header_lengths[_CODE_LENGTH_ORDER[index]] = _peek_bits(source, bit_offset) & 7
        bit_offset += 3
    table = _build_table(header_lengths)
    code_lengths = np.zeros(literal_count + distance_count, np.int64)
    index = 0
    while index < len(code_lengths):
        bits = _peek_bits(source, bit_offset)
        symbol, bit_count = _look_up_symbol(table, bits)
        length, repeat_count, extra_bits = symbol, 1, 0
        if symbol == 16:
            length, repeat_count, extra_bits = code_lengths[index - 1], 3, 2
        elif symbol == 17:
            length, repeat_count, extra_bits = 0, 3, 3
        elif symbol == 18:
            length, repeat_count, extra_bits = 0, 11, 7
        repeat_count += bits >> bit_count & ((1 << extra_bits) - 1)
        code_lengths[index : index + repeat_count] = length
        index += repeat_count
        bit_offset += bit_count + extra_bits
    return code_lengths, literal_count, bit_offset


@jit_no_alloc
def _decode_block(
    source: Bytes,
    bit_offset: int,
    output: Bytes,
    output_offset: int,
    literal_table: Table,
    distance_table: Table,
) -> tuple[int, int]:
    """Decode symbols up to the end of the block, and return the new offsets."""
    while True:
        bits = _peek_bits(source, bit_offset)
        symbol, bit_count = _look_up_symbol(literal_table, bits)
        bit_offset += bit_count
        if symbol == _END_OF_BLOCK:
            return bit_offset, output_offset
        length_code = symbol - _END_OF_BLOCK - 1
        if output_offset == len(output) or length_code >= len(_LENGTH_BASES):
            raise ValueError("invalid Deflate64 symbol")
        if symbol < _END_OF_BLOCK:
            output[output_offset] = symbol
            output_offset += 1
            continue
        extra_bits = _LENGTH_EXTRA_BITS[length_code]
        length = _LENGTH_BASES[length_code] + (bits >> bit_count & ((1 << extra_bits) - 1))
        bit_offset += extra_bits
        bits = _peek_bits(source, bit_offset)
        symbol, bit_count = _look_up_symbol(distance_table, bits)
        extra_bits = _DISTANCE_EXTRA_BITS[symbol]
        distance = _DISTANCE_BASES[symbol] + (bits >> bit_count & ((1 << extra_bits) - 1))
        bit_offset += bit_count + extra_bits
        if distance > output_offset or output_offset + length > len(output):
            raise ValueError("invalid Deflate64 back-reference")
        for index in range(output_offset, output_offset + length):
            output[index] = output[index - distance]
        output_offset += length
