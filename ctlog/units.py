"""Names and conversion factors of voxel value units and length units."""

import re

from ctlog.errors import ScanError

AIR_BY_UNIT = {"HU": -1000.0, "kg/m3": 0.0}

_VALUE_UNITS = {
    "hu": "HU",
    "hounsfield": "HU",
    "hounsfieldunits": "HU",
    "kg/m3": "kg/m3",
    "kgm3": "kg/m3",
    "grey": "grey",
    "gray": "grey",
}
_MM_PER_UNIT = {
    "nm": 1e-6,
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
}


def parse_value_unit(spelling: object) -> str | None:
    """Return "HU", "kg/m3" or "grey", or None if `spelling` is not a known unit."""
    return _VALUE_UNITS.get(re.sub(r'[\s^"]', "", str(spelling).lower().replace("³", "3")))


def validate_value_unit(spelling: object) -> str:
    """Return the result of `parse_value_unit`. Raises `ScanError` for an unknown unit."""
    unit = parse_value_unit(spelling)
    if unit is None:
        raise ScanError(
            f"Expected the unit HU, kg/m3 or grey, got {spelling!r}. "
            "Use grey for values that are not calibrated."
        )
    return unit


def get_mm_per_unit(length_unit: object) -> float | None:
    """Return the length of `length_unit` in mm, or None if it is unknown, such as "pixel"."""
    return _MM_PER_UNIT.get(str(length_unit).strip().lower().removesuffix("s"))
