"""defects.csv: one row per defect. docs/results.md defines each column."""

import csv
import io
from collections.abc import Iterable

from ctlog.defects import Defect

# Stored column names. Each is also a public attribute of `Defect`, `Knot` or `Split`.
_ATTRIBUTE_COLUMNS = (
    *("kind", "height_mm", "azimuth_deg", "length_mm", "diameter_mm", "volume_mm3"),
    *("inner_radius_mm", "outer_radius_mm", "depth_mm", "confidence"),
    *("state", "pith_height_mm", "rise_deg", "sound_radius_mm"),
    *("form", "width_mm", "reach_mm"),
)
_POINT_COLUMNS = tuple(
    f"{point}_{axis}_mm"
    for point in ("centre", "low", "high")
    for axis in ("slice", "row", "column")
)
COLUMNS = ("id", *_ATTRIBUTE_COLUMNS, *_POINT_COLUMNS, "profile_mm", "whorl_id")


def format_defect_rows(defects: Iterable[Defect]) -> list[list[object]]:
    """Return one row of `COLUMNS` per defect. None represents an empty cell."""
    rows = []
    for defect_id, defect in enumerate(defects, start=1):
        cells = [getattr(defect, name, None) for name in _ATTRIBUTE_COLUMNS]
        cells += [*defect.centre_mm, *defect.box_mm[0], *defect.box_mm[1]]
        cells = [round(cell, 2) + 0.0 if isinstance(cell, float) else cell for cell in cells]
        profile = " ".join(
            f"({radius_mm:.0f} {height_mm:.1f} {diameter_mm:.1f})"
            for radius_mm, height_mm, diameter_mm in getattr(defect, "profile_mm", ())
        )
        rows.append([defect_id, *cells, profile or None, getattr(defect, "whorl_id", None)])
    return rows


def encode_defect_table(defects: Iterable[Defect]) -> bytes:
    """Return the bytes of defects.csv."""
    buffer = io.StringIO(newline="")
    csv.writer(buffer).writerows([COLUMNS, *format_defect_rows(defects)])
    return buffer.getvalue().encode("utf-8-sig")
