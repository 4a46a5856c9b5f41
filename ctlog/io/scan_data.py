"""The values that format readers receive and return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctlog.geometry import Triple
from ctlog.io.lazy_volume import LazyVolume


@dataclass(frozen=True)
class RawLayout:
    """The user's description of a headerless file. See `ctlog.read_scan`."""

    shape: Sequence[int] | None = None
    dtype: Any = None
    byte_order: Any = None
    header_bytes: int = 0


@dataclass(frozen=True)
class ScanData:
    """The voxels and unvalidated metadata of a scan. None means that the files omit a value."""

    format_name: str
    volume: LazyVolume
    files: tuple[Path, ...]
    spacing_mm: Triple | None = None
    unit: str | None = None
    origin_xyz_mm: Triple = (0.0, 0.0, 0.0)
    directions: tuple[Triple, Triple, Triple] = ((0, 0, 1), (0, 1, 0), (1, 0, 0))
    warnings: tuple[str, ...] = ()
    series: str | None = None
    # If the files declare padding: creates the volume with a given value, or NaN, in its place.
    fill_padding: Callable[[float], LazyVolume] | None = None


@dataclass(frozen=True, eq=False)
class ScanCandidate:
    """A scan that discovery has found but has not yet selected or validated.

    Attributes
    ----------
    label
        Description for error messages.
    names
        Values of `series` that select this scan. The last also matches by substring.
    files
        The files that contain the scan.
    slice_count
        Number of slices, including duplicates.
    open_scan
        Validates the slices and returns the scan.
    """

    label: str
    names: tuple[str, ...]
    files: tuple[Path, ...]
    slice_count: int
    open_scan: Callable[[], ScanData]

    def open_joined(self, others: Sequence["ScanCandidate"]) -> ScanData | None:
        """Open this scan and `others` as one, or return None if they are not parts of one scan."""
        return None
