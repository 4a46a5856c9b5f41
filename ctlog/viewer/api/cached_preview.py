"""The first frame of a result, built from its saved meshes while the labels are still loading."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ctlog import results
from ctlog.labels import COLOURS_RGB
from ctlog.viewer.api.scene_transform import SceneTransform
from ctlog.viewer.api.serialization import JsonObject, encode_mesh

_LAYER_COLOURS_RGB = {label.name.lower(): rgb for label, rgb in COLOURS_RGB.items()} | {
    "pith": (240, 240, 236),
    "boards": (243, 210, 122),
}
_WOOD_CLASSES = ("clear", "knot", "decay", "split")


def load_cached_preview(result_directory: Path) -> JsonObject | None:
    """Return the header and the saved meshes, or None if they are outdated or unreadable."""
    try:
        return _read_preview(result_directory)
    except Exception:  # parsers raise many types on corrupt data; loading the log reports the file
        return None


def build_log_header(
    summary: results.ResultSummary, transform: SceneTransform, radius_mm: float
) -> JsonObject:
    """Return the values that the page header and the 3D view need."""
    return asdict(summary.shape) | {
        "x_sign": transform.x_sign,
        "radius_mm": radius_mm,
        "is_single_slice": summary.frame.wood_slices.stop - summary.frame.wood_slices.start == 1,
        "volume_m3": sum(summary.volumes_mm3[name] for name in _WOOD_CLASSES) / 1e9,
        "warnings": list(summary.warnings),
        "colours": {name: f"#{bytes(rgb).hex()}" for name, rgb in _LAYER_COLOURS_RGB.items()},
        "defects": [],
    }


def _read_preview(result_directory: Path) -> JsonObject | None:
    meshes = results.read_cached_meshes(result_directory)
    if meshes is None:
        return None
    summary = results.load_summary(result_directory)
    geometry = summary.frame.geometry
    to_sections = np.linalg.inv(geometry.directions)
    surface_mm = (meshes["clear"].points_mm - geometry.origin_xyz_mm) @ to_sections
    transform = SceneTransform.from_outline(summary.frame, surface_mm[:, 1:])
    radius_mm = float(np.linalg.norm(transform.section_to_plane(surface_mm[:, 1:]), axis=1).max())
    encoded = {name: encode_mesh(transform.transform_mesh(mesh)) for name, mesh in meshes.items()}
    return build_log_header(summary, transform, radius_mm) | {"meshes": encoded}
