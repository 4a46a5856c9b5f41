"""geometry.json: a log's shape and defects for external optimizers. See geometry.schema.json."""

import itertools
import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Defect, Knot, Split
from ctlog.spatial.coordinates import section_to_scan
from ctlog.spatial.polar import RAY_COUNT

if TYPE_CHECKING:
    from ctlog.measure.measurements import LogMeasurements

FORMAT = "ctlog geometry"
FORMAT_VERSION = 1

# Stored keys. Each is also a public attribute of `Defect`, `Knot` or `Split`.
_DEFECT_KEYS = (
    *("kind", "height_mm", "azimuth_deg", "inner_radius_mm", "outer_radius_mm", "depth_mm"),
    *("length_mm", "diameter_mm", "volume_mm3", "confidence"),
)
_SUBCLASS_KEYS = {
    Knot: ("state", "pith_height_mm", "rise_deg", "sound_radius_mm", "profile_mm"),
    Split: ("form", "width_mm", "reach_mm"),
}


def serialize_geometry(measurements: "LogMeasurements") -> dict[str, Any]:
    """Return the content of geometry.json.

    Its x, y, z frame is right-handed. z is the height above the butt, and x and y are 0 at the
    mean centre of the wood.
    """
    measurements = measurements.aligned
    frame, encoded_labels = measurements.frame, measurements.encoded_labels
    slice_indices = np.flatnonzero(np.isfinite(measurements.pith_mm[:, 0]))[:: frame.height_sign]
    origin_mm = encoded_labels.centre_mm[slice_indices].mean(axis=0).round(3)

    def convert_to_xy(points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        return (points_mm[slice_indices] - origin_mm)[:, ::-1] * (frame.azimuth_sign, -1)

    ray_indices = frame.azimuth_sign * np.arange(RAY_COUNT)
    sections = {
        "z_mm": frame.compute_height_mm(slice_indices * frame.spacing_mm[0]),
        "pith_mm": convert_to_xy(measurements.pith_mm),
        "centre_mm": convert_to_xy(encoded_labels.centre_mm),
        "radii_mm": encoded_labels.radii_mm[slice_indices][:, ray_indices],
    }
    directions = frame.rotate_to_scan(
        [(0, 0, frame.azimuth_sign), (0, -1, 0), (frame.height_sign, 0, 0)]
    )
    to_scan = np.column_stack([*directions, section_to_scan(frame, 0, origin_mm)])
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "length_mm": _round_value(frame.length_mm),
        "butt_known": frame.butt is not None,
        "to_scan": (to_scan + 0.0).tolist(),  # adding 0.0 converts -0.0 to 0.0
        "sections": {key: (values.round(1) + 0.0).tolist() for key, values in sections.items()},
        "defects": [
            {"id": defect_id, **_serialize_defect(defect, to_scan)}
            for defect_id, defect in enumerate(measurements.defects, start=1)
        ],
    }


def encode_geometry(measurements: "LogMeasurements") -> bytes:
    """Return the bytes of geometry.json."""
    document = serialize_geometry(measurements)
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _serialize_defect(defect: Defect, to_scan: NDArray[np.float64]) -> dict[str, Any]:
    def convert_to_xyz(points_mm: Any) -> NDArray[np.float64]:
        return np.asarray(np.subtract(points_mm, to_scan[:, 3]) @ to_scan[:, :3])

    corners_mm = convert_to_xyz(list(itertools.product(*zip(*defect.box_mm, strict=True))))
    keys = _DEFECT_KEYS + _SUBCLASS_KEYS.get(type(defect), ())
    return {
        **{key: _round_value(getattr(defect, key)) for key in keys},
        "centre_mm": _round_value(convert_to_xyz(defect.centre_mm)),
        "box_mm": _round_value([corners_mm.min(axis=0), corners_mm.max(axis=0)]),
    }


def _round_value(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else (np.round(value, 2) + 0.0).tolist()
