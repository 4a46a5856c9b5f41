"""The steps from an input path to a validated scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ctlog.errors import ScanError
from ctlog.geometry import Geometry
from ctlog.io.discovery import find_scan
from ctlog.io.geometry_validation import validate_geometry
from ctlog.io.lazy_volume import LazyVolume
from ctlog.io.padding import estimate_air_value
from ctlog.io.read_errors import translate_read_errors
from ctlog.io.scan_data import RawLayout, ScanData
from ctlog.io.source_files import SourceFiles
from ctlog.io.unit_inference import IntensitySample, replace_padding_with_air, resolve_unit
from ctlog.io.zip_archive import ZipExtractor
from ctlog.units import AIR_BY_UNIT


class ValueScale(Protocol):
    """The attributes of a calibration profile that the loader uses."""

    @property
    def unit(self) -> str:
        """The unit of the scanner's values."""

    @property
    def air_value(self) -> float:
        """The scanner value of air."""


@dataclass(frozen=True)
class LoadedScan:
    """A lazy volume with its validated metadata."""

    volume: LazyVolume
    geometry: Geometry
    unit: str
    source: SourceFiles
    sample: IntensitySample
    warnings: tuple[str, ...]


def load_scan(
    path: Path,
    *,
    spacing_mm: Sequence[float] | None,
    unit: str | None,
    value_scale: ValueScale | None,
    series: str | None,
    raw_layout: RawLayout,
) -> LoadedScan:
    """Find the scan under `path`, validate its geometry, and determine its unit and padding.

    The unit is the first available of `unit`, the file's unit, `value_scale.unit`, and the unit
    inferred from the histogram. See `ctlog.read_scan` for the other parameters.
    """
    extractor = ZipExtractor()
    try:
        with translate_read_errors(path, "a scan"):
            scan_data = find_scan(path, series, raw_layout, extractor)
            geometry, warnings = validate_geometry(path, scan_data, spacing_mm)
            unit = unit or scan_data.unit
            air_value = value_scale.air_value if value_scale else AIR_BY_UNIT.get(unit or "grey")
            volume = _fill_declared_padding(scan_data, air_value, is_unit_known=unit is not None)
            sample = IntensitySample.from_volume(volume)
    except ScanError as error:
        raise ScanError(extractor.restore_archive_paths(str(error))) from error.__cause__

    if value_scale:
        unit = unit or value_scale.unit
    else:
        unit, unit_warnings = resolve_unit(unit, sample, volume.dtype)
        air_value = AIR_BY_UNIT.get(unit)
        warnings += unit_warnings
    volume = replace_padding_with_air(volume, sample, air_value)
    source = SourceFiles(
        path.absolute(), scan_data.format_name, scan_data.series, scan_data.files, extractor
    )
    return LoadedScan(volume, geometry, unit, source, sample, (*scan_data.warnings, *warnings))


def _fill_declared_padding(
    scan_data: ScanData, air_value: float | None, is_unit_known: bool
) -> LazyVolume:
    """Replace declared padding with air, whose value is inferred from the other voxels if None."""
    if scan_data.fill_padding is None:
        return scan_data.volume
    if air_value is None:
        sample = IntensitySample.from_volume(scan_data.fill_padding(np.nan))
        if not is_unit_known and scan_data.volume.dtype.itemsize > 1:
            air_value = AIR_BY_UNIT.get(sample.infer_unit())
        if air_value is None:
            air_value = estimate_air_value(sample.interior_planes)
    if air_value is None:  # the padding replaces all air, so it must be the lowest value
        air_value = float(IntensitySample.from_volume(scan_data.volume).values.min())
    return scan_data.fill_padding(air_value)
