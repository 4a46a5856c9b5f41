"""The values that the result directory stores."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Geometry
from ctlog.mesh import Mesh
from ctlog.segmentation_metadata import Provenance, SegmentationMetadata
from ctlog.spatial.log_frame import LogEnd

if TYPE_CHECKING:
    from PIL.Image import Image

    from ctlog.measure.measurements import LogMeasurements


@dataclass(frozen=True)
class RecordedSource:
    """The scan from which a saved result was made. It may since have been moved or changed."""

    path: Path
    digest: str


@dataclass(frozen=True, eq=False)
class ResultData:
    """The inputs from which a log is measured."""

    labels: NDArray[np.uint8]
    geometry: Geometry
    axis: int
    metadata: SegmentationMetadata
    provenance: Provenance
    butt: LogEnd | None  # only if the user specified it
    original_checksums: Sequence[int]  # of each cross-section, before any edit


class MeasuredLog(Protocol):
    """The part of `ctlog.Log` that the writers in this package use."""

    geometry: Geometry
    provenance: Provenance
    measurements: "LogMeasurements"
    edited_slices: tuple[int, ...]
    timings_s: dict[str, float]

    @property
    def original_checksums(self) -> Sequence[int]: ...

    @property
    def warnings(self) -> tuple[str, ...]: ...

    @property
    def meshes(self) -> Mapping[str, Mesh]: ...

    def preview(self) -> "Image": ...


def compute_section_checksums(sections: NDArray[Any]) -> list[int]:
    """Return the CRC-32 of each cross-section."""
    return [zlib.crc32(np.ascontiguousarray(section).data) for section in sections]


def find_edited_slices(
    sections: NDArray[np.uint8], original_checksums: Sequence[int]
) -> tuple[int, ...]:
    """Return the indices of the cross-sections whose checksums have changed."""
    is_edited = np.not_equal(compute_section_checksums(sections), original_checksums)
    return tuple(np.flatnonzero(is_edited).tolist())
