"""The outputs of a segmentation other than its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class SectionImage(NamedTuple):
    """The scan's values in one cross-section, at full resolution and cropped to the log."""

    slice_index: int
    origin_px: tuple[int, int]  # the row and column of `values[0, 0]`
    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class SegmentationMetadata:
    """Information from the scan and the model that the labels lack. Every field is optional.

    Arrays have the axis order of `np.moveaxis(labels, axis, 0)`: the log's axis comes first.
    """

    # (slices, 2) row and column, one unsmoothed estimate per slice; NaN where there is no log.
    pith_mm: NDArray[np.floating] | None = None
    # (slices, 4) row start, row stop, column start and column stop of the non-background labels.
    boxes: NDArray[np.integer] | None = None
    # (patches, 5) for each 2D connected patch of one class other than clear and background:
    # the slice, row and column of one of its pixels, its area in pixels, its mean probability.
    patches: NDArray[np.float32] | None = None
    # The reduced scan: the original values at `[::strides[0], ::strides[1], ::strides[2]]`.
    reduced: NDArray[Any] | None = None
    strides: tuple[int, int, int] = (1, 1, 1)
    unit: str | None = None
    density_transform: tuple[float, float] | None = None  # gain and offset from `unit` to kg/m³
    foreign_checked: bool = True  # False where the scan is clipped below metal and stone
    # Whether whole-log refinement has removed the false defects, so that all others are listed.
    is_refined: bool = False
    # For measuring growth rings, which `reduced` does not resolve. Empty if the strides are all 1.
    section_images: tuple[SectionImage, ...] = ()


class SourceReference(Protocol):
    """The files from which a scan was read."""

    @property
    def path(self) -> Path:
        """The file, directory or archive."""

    @property
    def digest(self) -> str:
        """The hash of their content, which may be computed lazily."""


@dataclass(frozen=True)
class Provenance:
    """The input, model and settings that produced a log's labels."""

    source: SourceReference | None = None
    series: str | None = None  # selects one of the source's DICOM series
    # The read options. `Log` sets these two from its geometry and metadata.
    spacing_mm: tuple[float, float, float] | None = None
    unit: str | None = None
    model: str | None = None
    model_digest: str | None = None
    calibration: Mapping[str, Any] | None = None  # the profile, as JSON-serializable values
    warnings: tuple[str, ...] = ()
    timings_s: Mapping[str, float] = field(default_factory=dict)
