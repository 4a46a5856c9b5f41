"""Bit-packed label images, shared by the grader and the sawing search.

The layout is `bits[line, class, word]`. A line runs along the grain, and has one bit per station (a
fixed length along the grain) for each defect class.
"""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel, jit_no_alloc
from ctlog.compute.simd import find_byte_transitions, trailing_zeros
from ctlog.labels import Label
from ctlog.reslice.grain_volume import DEAD_KNOT

AIR, BARK, KNOT, DEAD, DECAY, SPLIT = range(CLASS_COUNT := 6)

_CLASS_MASKS = np.zeros(16, np.int64)  # class bits, indexed by label
_CLASS_MASKS[[Label.BACKGROUND, Label.BARK, Label.KNOT, Label.SPLIT]] = 1 << np.array(
    [AIR, BARK, KNOT, SPLIT]
)
_CLASS_MASKS[[Label.DECAY, Label.FOREIGN]] = 1 << DECAY
_CLASS_MASKS[DEAD_KNOT] = 1 << KNOT | 1 << DEAD


def count_words(station_count: int) -> int:
    """Return the number of 64-bit words per line, with one extra bit to terminate the last run."""
    return station_count // 64 + 1


def make_station_mask(station_count: int) -> NDArray[np.int64]:
    """Return the words of one line in which the first `station_count` bits are set."""
    flags = np.arange(64 * count_words(station_count)) < station_count
    return np.packbits(flags, bitorder="little").view("<i8")


def pack_lines(lines: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Pack (lines, stations) labels into (lines, classes, words) bits."""
    bits = np.zeros((len(lines), CLASS_COUNT, count_words(lines.shape[1])), np.int64)
    pack_labels(np.require(lines, np.uint8, ["C", "W"]), 1, 1, bits)
    return bits


@jit_kernel
def pack_labels(
    lines: np.ndarray, lines_per_cell: int, steps_per_station: int, bits: np.ndarray
) -> None:
    """OR the labels in `lines` into `bits`, downsampling across and along the grain."""
    length = lines.shape[1]
    for index in range(len(lines)):
        line, output_line = lines[index], bits[index // lines_per_cell]
        start = 0
        while start < length:
            label, stop = line[start], start + 1
            while stop + 64 <= length:
                transitions = find_byte_transitions(line, stop, 0xFF)
                stop += trailing_zeros(transitions) if transitions else 64
                if transitions:
                    break
            while stop < length and line[np.uint64(stop)] == label:
                stop += 1
            class_mask = _CLASS_MASKS[label]
            while class_mask:
                words = output_line[trailing_zeros(class_mask)]
                set_bit_range(
                    words, start // steps_per_station, (stop - 1) // steps_per_station + 1
                )
                class_mask &= class_mask - 1
            start = stop


@jit_no_alloc
def set_bit_range(words: np.ndarray, start: int, stop: int) -> None:
    """Set the bits from `start` up to, but excluding, `stop`."""
    for word in range(start >> 6, (stop + 63) >> 6):
        words[word] |= -1 << max(start - 64 * word, 0) & ~(-2 << min(stop - 1 - 64 * word, 63))


@jit_no_alloc
def find_runs(words: np.ndarray, boundaries: np.ndarray) -> int:
    """Write the start and stop of each run of set bits to `boundaries`; return the run count."""
    count = carry = 0
    for word in range(len(words)):
        transitions = words[word] ^ (words[word] << 1 | carry)
        carry = words[word] >> 63 & 1
        while transitions:
            boundaries[count] = 64 * word + trailing_zeros(transitions)
            transitions &= transitions - 1
            count += 1
    return count >> 1
