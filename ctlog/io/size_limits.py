"""Limits on input size. Each is checked from headers, before memory is allocated."""

import math
from collections.abc import Sequence
from pathlib import Path

from ctlog.errors import ScanError

MAX_VOXEL_COUNT = 2**34
MAX_SLICE_PIXEL_COUNT = 2**28
MAX_AXIS_LENGTH = 100_000
MAX_HEADER_BYTES = 2**20
MAX_FILE_COUNT = 200_000
MAX_DIRECTORY_DEPTH = 16
MAX_ZIP_DEPTH = 2
MAX_EXTRACTED_BYTES = 2**36
# Noise limits the compression ratio of real scans to about 20.
MAX_ZIP_RATIO = 100
ZIP_RATIO_THRESHOLD_BYTES = 2**28  # smaller archives are accepted at any ratio


def format_shape(shape: Sequence[int]) -> str:
    """Format an array shape for messages, such as "7 × 46 × 38"."""
    return " × ".join(str(length) for length in shape)


def validate_shape(path: Path, shape: Sequence[int]) -> None:
    """Raise `ScanError` if `shape` is empty or exceeds a limit."""
    if min(shape) < 1:
        raise ScanError(
            f"{path}: expected voxels, but the header declares an empty grid of "
            f"{format_shape(shape)}. Export the scan again."
        )
    if (
        math.prod(shape) > MAX_VOXEL_COUNT
        or math.prod(shape[-2:]) > MAX_SLICE_PIXEL_COUNT
        or max(shape) > MAX_AXIS_LENGTH
    ):
        raise ScanError(
            f"{path}: the header declares {format_shape(shape)} voxels, which is too large. "
            f"Expected at most {MAX_VOXEL_COUNT:,} in total, {MAX_SLICE_PIXEL_COUNT:,} per slice "
            f"and {MAX_AXIS_LENGTH:,} per axis. If the header is correct, crop or downsample "
            "the scan."
        )


def validate_directory_depth(path: Path, depth: int) -> None:
    """Raise `ScanError` if `depth` exceeds `MAX_DIRECTORY_DEPTH`."""
    if depth > MAX_DIRECTORY_DEPTH:
        raise ScanError(
            f"{path}: expected at most {MAX_DIRECTORY_DEPTH} levels of subdirectories, found "
            f"{depth}, which is too deep. Pass the scan's own directory."
        )


def validate_file_count(path: Path, file_count: int) -> None:
    """Raise `ScanError` if `file_count` exceeds `MAX_FILE_COUNT`."""
    if file_count > MAX_FILE_COUNT:
        raise ScanError(
            f"{path}: expected at most {MAX_FILE_COUNT:,} files, found too many "
            f"({file_count:,} or more). Pass the scan's own directory."
        )
