"""Scans that are stored as numbered files with one slice each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.io.lazy_volume import create_slice_reader, to_volume_shape
from ctlog.io.scan_data import ScanData
from ctlog.io.size_limits import format_shape


def get_name_pattern(path: Path) -> str:
    """Return the file name with its numbers masked: "Log7_12.TIF" gives "log#_#.tif"."""
    return re.sub(r"\d+", "#", path.name.lower()).replace(".tiff", ".tif").replace(".jpeg", ".jpg")


def group_numbered_slices(slices: Iterable[ScanData]) -> list[list[ScanData]]:
    """Group single-slice files by directory and name pattern, and sort each group by number."""
    groups = defaultdict(list)
    for scan in slices:
        groups[scan.files[0].parent, get_name_pattern(scan.files[0])].append(scan)
    sequences = defaultdict(list)
    for key, group in groups.items():
        group.sort(key=_parse_name_numbers)
        counter_index = _find_counter_index(group)
        for scan in group:  # the numbers before the slice counter identify the log
            sequences[key, _parse_name_numbers(scan)[:counter_index]].append(scan)
    return list(sequences.values())


def concatenate_slices(sequence: list[ScanData]) -> ScanData:
    """Combine a sorted sequence of slices into one scan, with the metadata of the first.

    Raises
    ------
    ScanError
        If a slice number is missing or repeated, or if the shapes or data types differ.
    """
    first = sequence[0]
    if len(sequence) == 1:
        return first
    _validate_numbering(sequence)
    for scan in sequence:
        if (scan.volume.shape, scan.volume.dtype) != (first.volume.shape, first.volume.dtype):
            raise ScanError(
                f"{scan.files[0]}: expected a slice of {_format_slice_type(first)} like "
                f"{first.files[0].name}, found a different size or type, "
                f"{_format_slice_type(scan)}. Keep one scan per directory."
            )
    shape = to_volume_shape(first.files[0].parent, (len(sequence), *first.volume.shape[1:]))

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = sequence[index].volume.read_slice(0)

    return replace(
        first,
        format_name=f"{first.format_name} slices",
        volume=create_slice_reader(shape, first.volume.dtype, read_slice_into),
        files=tuple(path for scan in sequence for path in scan.files),
    )


def _format_slice_type(scan: ScanData) -> str:
    return f"{format_shape(scan.volume.shape[1:])} {scan.volume.dtype}"


def _parse_name_numbers(scan: ScanData) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", scan.files[0].name))


def _find_counter_index(scans: list[ScanData]) -> int:
    """Find the slice counter: the first number in the names with the most distinct values."""
    counts = [len(set(values)) for values in zip(*map(_parse_name_numbers, scans), strict=True)]
    return counts.index(max(counts)) if counts else 0


def _validate_numbering(sequence: list[ScanData]) -> None:
    counter_index = _find_counter_index(sequence)
    numbers = [(_parse_name_numbers(scan) or (0,))[counter_index] for scan in sequence]
    steps = [current - previous for previous, current in pairwise(numbers)]
    min_step = min(filter(None, steps), default=0)
    paths = [scan.files[0] for scan in sequence]
    for step, (previous, current) in zip(steps, pairwise(paths), strict=True):
        if step == 0:
            raise ScanError(
                f"{previous.parent}: expected one file per slice, found several with the same "
                f"number: {previous.name} and {current.name}. Keep one scan per directory."
            )
        if step > min_step:
            raise ScanError(
                f"{previous.parent}: expected evenly numbered slices, found a gap between "
                f"{previous.name} and {current.name}. Copy the missing slices and run again."
            )
