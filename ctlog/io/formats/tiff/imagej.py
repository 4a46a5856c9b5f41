"""ImageJ TIFF stacks, with their spacing and value calibration."""

from pathlib import Path
from typing import Any

from ctlog.geometry import Triple, to_float_triple
from ctlog.io.formats.tiff.pages import create_page_reader
from ctlog.io.formats.tiff.photometric import Page
from ctlog.io.lazy_volume import apply_rescale
from ctlog.io.read_errors import make_not_a_volume_error
from ctlog.io.scan_data import ScanData
from ctlog.units import get_mm_per_unit, parse_value_unit

_LINEAR_CALIBRATION = 0


def read_imagej(path: Path, pages: list[Page], metadata: dict[str, Any]) -> ScanData:
    """Open an ImageJ stack. `metadata` is the parsed image description."""
    counts = [metadata.get(axis, 1) for axis in ("channels", "slices", "frames")]
    if sum(count > 1 for count in counts) > 1:
        raise make_not_a_volume_error(path, "{} channels, {} slices and {} frames".format(*counts))
    volume, unit = create_page_reader(path, pages, metadata.get("images", 1)), None
    if metadata.get("cf") == _LINEAR_CALIBRATION:  # also how ImageJ stores signed 16-bit values
        volume = apply_rescale(volume, float(metadata["c1"]), float(metadata["c0"]))
        unit = parse_value_unit(metadata.get("vunit"))
    return ScanData("ImageJ TIFF", volume, (path,), _get_spacing_mm(pages[0], metadata), unit)


def _get_spacing_mm(page: Page, metadata: dict[str, Any]) -> Triple | None:
    """Return None if "spacing" is absent: ImageJ omits a value of 1, which is also its default."""
    default_unit = metadata.get("unit")
    scales = [get_mm_per_unit(metadata.get(f"{axis}unit", default_unit)) for axis in "zyx"]
    if "spacing" not in metadata or "XResolution" not in page.tags or None in scales:
        return None
    columns_per_unit, rows_per_unit = page.get_resolution()
    steps = (abs(metadata["spacing"]), 1 / rows_per_unit, 1 / columns_per_unit)
    # ImageJ rounds the resolution to millionths, so a spacing of 1.5 is read as 1.5000015.
    return to_float_triple(f"{step * scale:.5g}" for step, scale in zip(steps, scales, strict=True))
