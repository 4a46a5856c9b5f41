"""A CT scan: a voxel grid with its unit and geometry."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ctlog.calibrate.profile import Profile
from ctlog.errors import CalibrationError, ScanError
from ctlog.geometry import Geometry
from ctlog.io.lazy_volume import LazyVolume, Shape
from ctlog.io.loader import load_scan
from ctlog.io.scan_data import RawLayout
from ctlog.io.source_files import SourceFiles
from ctlog.io.unit_inference import IntensitySample
from ctlog.units import AIR_BY_UNIT, validate_value_unit

type CalibrationLike = Profile | str | os.PathLike[str] | None

_MAX_AIR_ERROR_KG_M3 = 150
_SLAB_VOXEL_COUNT = 2**24


class Scan:
    """A CT volume, indexed (slice, row, column).

    Parameters
    ----------
    values
        A 3D array of real numbers, or a 2D array for one slice. It is neither copied nor
        modified, and may be in GPU memory.
    spacing_mm
        Voxel size along the slice, row and column axes. Required unless `geometry` is given.
    unit
        "HU", "kg/m3", or "grey" for uncalibrated values.
    geometry
        Spacing, origin and directions in scanner coordinates. `spacing_mm` overrides its spacing.
    source
        The files that the scan was read from.
    warnings
        Messages about uncertain metadata, which are copied to the segmentation result.
    calibration
        A profile, the path of a profile, or the name of a standard profile.

    Raises
    ------
    ScanError
        If `values`, `spacing_mm` or `unit` is invalid.
    CalibrationError
        If the profile cannot be loaded, or applies to a different unit.
    """

    def __init__(
        self,
        values: ArrayLike | LazyVolume,
        spacing_mm: Sequence[float] | None = None,
        unit: str = "HU",
        *,
        geometry: Geometry | None = None,
        source: SourceFiles | None = None,
        warnings: Iterable[str] = (),
        calibration: CalibrationLike = None,
    ) -> None:
        self._volume = values if isinstance(values, LazyVolume) else _validate_array(values)
        unvalidated_spacing_mm: Any = spacing_mm  # validated by Geometry
        if geometry is None:
            geometry = Geometry(unvalidated_spacing_mm)
        elif spacing_mm is not None:
            geometry = replace(geometry, spacing_mm=unvalidated_spacing_mm)
        self.geometry = geometry
        self.unit = validate_value_unit(unit)
        self.source = source
        self.warnings = tuple(warnings)
        self.calibration = None if calibration is None else Profile.resolve(calibration)
        if self.calibration and self.calibration.unit not in ("grey", self.unit):
            raise CalibrationError(
                f"The profile {self.calibration.name} converts {self.calibration.unit}, but the "
                f"scan's unit is {self.unit}. Pass the profile of this scanner."
            )

    def __repr__(self) -> str:
        return f"Scan({self.shape} {self.dtype}, spacing_mm={self.spacing_mm}, unit={self.unit!r})"

    @property
    def shape(self) -> Shape:
        """Number of slices, rows and columns."""
        slice_count, row_count, column_count = self._volume.shape
        return slice_count, row_count, column_count

    @property
    def dtype(self) -> np.dtype[Any]:
        """Data type of the voxels, in native byte order."""
        return self._volume.dtype.newbyteorder("=")

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        """Voxel size along the slice, row and column axes."""
        return self.geometry.spacing_mm

    @property
    def values(self) -> NDArray[Any]:
        """All voxels. A scan on disk is read on first access, and then cached."""
        if isinstance(self._volume, LazyVolume):
            self._volume = self.slab(0, self.shape[0])
        return self._volume

    def slab(self, start: int, stop: int) -> NDArray[Any]:
        """Return `values[start:stop]`, reading only those slices if the format allows it.

        Parameters
        ----------
        start, stop
            Slice indices, with the semantics of Python slicing.

        Returns
        -------
        numpy.ndarray
            The slices, in native byte order.

        Raises
        ------
        ScanError
            If the file is truncated or corrupt.
        """
        volume = self._volume
        if isinstance(volume, LazyVolume):
            start, stop, _ = slice(start, stop).indices(self.shape[0])
            return volume.read_slab(start, max(start, stop))
        return volume[start:stop].astype(self.dtype, copy=False)

    def compute_value_range(self) -> tuple[float, float]:
        """Compute the minimum and maximum, reading and validating one slab at a time.

        Returns
        -------
        tuple of float
            The minimum and maximum of all voxels, in `unit`.

        Raises
        ------
        ScanError
            If a voxel is NaN or infinite, or the file is truncated or corrupt.
        """
        minimum, maximum = np.inf, -np.inf
        slab_depth = max(1, _SLAB_VOXEL_COUNT // (self.shape[1] * self.shape[2]))
        for start in range(0, self.shape[0], slab_depth):
            slab = self.slab(start, start + slab_depth)
            minima, maxima = slab.min(axis=(1, 2)), slab.max(axis=(1, 2))
            is_finite = np.isfinite(minima) & np.isfinite(maxima)
            if not is_finite.all():
                raise ScanError(
                    f"{self.source.path if self.source else 'Scan'}: expected finite values, "
                    f"found NaN or infinity in slice {start + is_finite.argmin()}. Replace them "
                    "with the value of air, or export the scan again."
                )
            minimum, maximum = min(minimum, minima.min().item()), max(maximum, maxima.max().item())
        return minimum, maximum

    @property
    def density_transform(self) -> tuple[float, float] | None:
        """(gain, offset) such that kg/m³ = gain × value + offset, or None if uncalibrated."""
        if self.calibration:
            return self.calibration.gain, self.calibration.offset
        return (1.0, 0.0 - AIR_BY_UNIT[self.unit]) if self.unit in AIR_BY_UNIT else None

    def density(self) -> NDArray[np.float32]:
        """Compute the density of every voxel.

        Returns
        -------
        numpy.ndarray
            Densities in kg/m³, as float32, with the shape of the scan.

        Raises
        ------
        ScanError
            If the unit is "grey" and the scan has no calibration.
        """
        if self.density_transform is None:
            raise ScanError(
                "Densities require a calibrated scan, but this scan's unit is grey. Pass a "
                "calibration (see ctlog calibrate), or the unit if it is HU or kg/m3."
            )
        gain, offset = self.density_transform
        density: NDArray[np.float32] = np.multiply(self.values, gain, dtype=np.float32)
        density += offset
        return density


def read_scan(
    path: str | os.PathLike[str],
    spacing_mm: Sequence[float] | None = None,
    unit: str | None = None,
    calibration: CalibrationLike = None,
    series: str | int | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    byte_order: str | None = None,
    header_bytes: int = 0,
) -> Scan:
    """Open the scan in a file, directory or zip archive.

    Only the headers and a few sample slices are read. The other voxels are read on demand.

    Parameters
    ----------
    path
        A file, a directory (searched recursively) or a zip archive.
    spacing_mm
        Voxel size along the slice, row and column axes. Overrides the file's spacing, and is
        required if the file states none.
    unit
        "HU", "kg/m3" or "grey". Overrides the file's unit.
    calibration
        A profile, the path of a profile, or the name of a standard profile.
    series
        Selects one of several scans, by DICOM series number, UID or description, or by file name.
    shape
        For raw data: the number of slices, rows and columns.
    dtype
        For raw data: the data type.
    byte_order
        For raw data: "little" or "big".
    header_bytes
        For raw data: the number of bytes before the first voxel.

    Returns
    -------
    Scan
        The scan, in the file's own axis order.

    Raises
    ------
    ScanError
        If `path` does not contain exactly one valid scan, or the spacing is unknown.
    CalibrationError
        If the profile cannot be loaded, or does not match the scan.
    """
    if not isinstance(path, str | os.PathLike):
        raise ScanError(
            f"Expected a path, got {type(path).__name__}. For an array, use "
            "ctlog.Scan(values, spacing_mm, unit)."
        )
    path = Path(path)
    profile = None if calibration is None else Profile.resolve(calibration)
    loaded = load_scan(
        path,
        spacing_mm=spacing_mm,
        unit=None if unit is None else validate_value_unit(unit),
        value_scale=profile,
        series=None if series is None else str(series),
        raw_layout=RawLayout(shape, dtype, byte_order, header_bytes),
    )
    scan = Scan(
        loaded.volume,
        unit=loaded.unit,
        geometry=loaded.geometry,
        source=loaded.source,
        warnings=loaded.warnings,
        calibration=profile,
    )
    if profile:
        _validate_calibrated_air(path, loaded.sample, profile)
    return scan


def as_array(values: ArrayLike) -> NDArray[Any]:
    """Convert to a NumPy array, or to a CuPy array if `values` is on a GPU, without copying."""
    is_on_gpu = hasattr(values, "__cuda_array_interface__")
    array: NDArray[Any] = (import_module("cupy") if is_on_gpu else np).asarray(values)
    return array


def _validate_array(values: ArrayLike) -> NDArray[Any]:
    try:
        array = as_array(values)
    except (TypeError, ValueError, RuntimeError, ImportError) as error:
        raise ScanError(
            f"Expected an array of CT values, but conversion failed: {error}"
        ) from error
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "iuf":
        raise ScanError(
            "Expected a (slice, row, column) or (row, column) array of real numbers, got shape "
            f"{array.shape} of {array.dtype}. To read a file, use ctlog.read_scan."
        )
    return array if array.ndim == 3 else array[np.newaxis]


def _validate_calibrated_air(path: Path, sample: IntensitySample, profile: Profile) -> None:
    tolerance = _MAX_AIR_ERROR_KG_M3 / profile.gain
    if sample.values.size and not sample.has_air_peak(profile.air_value, tolerance):
        actual = float(np.percentile(sample.values, 5))
        raise CalibrationError(
            f"{path}: the profile {profile.name} expects air near {profile.air_value:.6g}, but "
            f"the scan's lowest values are near {actual:.6g}, or "
            f"{profile.compute_density_kg_m3(actual):.0f} kg/m³. Calibrate with the scanner and "
            "settings of this scan."
        )
