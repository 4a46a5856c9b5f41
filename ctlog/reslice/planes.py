"""Planar and curved reslicing: the faces that saws would open, in scan coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError
from ctlog.reslice.grain_volume import GrainVolume
from ctlog.spatial.coordinates import FloatArray, validate_points

MAX_PIXEL_COUNT = 2**31  # per call
_MAX_FACE_LENGTH_PX = 2**20
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@dataclass(frozen=True, eq=False)
class Face:
    """The labels on a planar cut through a log.

    Attributes
    ----------
    labels
        (along, across) label image.
    pixel_mm
        Pixel size along and across the face.
    corners_mm
        (4, 3) scan positions of the image corners [0, 0], [end, 0], [end, end] and [0, end].
    """

    labels: NDArray[np.uint8]
    pixel_mm: tuple[float, float]
    corners_mm: FloatArray


def validate_pixel_mm(pixel_mm: ArrayLike) -> tuple[float, float]:
    """Return one or two lengths as (along, across), or raise a `CtlogError`."""
    try:
        along_mm, across_mm = np.broadcast_to(np.asarray(pixel_mm, float), 2).tolist()
    except (TypeError, ValueError):
        along_mm = across_mm = np.nan
    if not (1e-3 < along_mm < 1e4 and 1e-3 < across_mm < 1e4):
        raise CtlogError(
            f"Expected pixel_mm as two positive lengths (along, across), got {pixel_mm!r}."
        )
    return along_mm, across_mm


def sample_flat_faces(
    volume: GrainVolume,
    origin_mm: ArrayLike,
    along_mm: ArrayLike,
    across_mm: ArrayLike,
    pixel_mm: ArrayLike,
) -> NDArray[np.uint8]:
    """Return the (..., along, across) labels of rectangles, each a corner and two edge vectors."""
    arguments = {"origin_mm": origin_mm, "along_mm": along_mm, "across_mm": across_mm}
    vectors = [validate_points(name, value) for name, value in arguments.items()]
    try:
        origin, along, across = np.broadcast_arrays(*vectors)
    except ValueError:
        shapes = ", ".join(str(vector.shape) for vector in vectors)
        raise CtlogError(
            f"Expected {', '.join(arguments)} with broadcastable shapes, got {shapes}."
        ) from None
    sizes_mm = [np.linalg.norm(edge, axis=-1).max(initial=0) for edge in (along, across)]
    paths = np.stack([origin, origin + along], axis=-2).reshape(-1, 2, 3)
    images = _sample_ruled_surfaces(volume, paths, across.reshape(-1, 3), sizes_mm, pixel_mm)
    return images.reshape(*origin.shape[:-1], *images.shape[1:])


def sample_curved_face(
    volume: GrainVolume, path_mm: ArrayLike, across_mm: ArrayLike, pixel_mm: ArrayLike
) -> NDArray[np.uint8]:
    """Return the (along, across) labels of the surface that `across_mm` sweeps along `path_mm`."""
    path = np.atleast_2d(validate_points("path_mm", path_mm, 2))
    across = validate_points("across_mm", across_mm, 1)
    if len(path) < 2:
        raise CtlogError(f"Expected a path of two points or more, got {len(path)}.")
    arc_length_mm = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1))
    sizes_mm = [arc_length_mm[-1], np.linalg.norm(across)]
    # With one point per half pixel, every pixel centre is located on the path itself.
    point_count = 2 * _compute_image_shape(1, sizes_mm, pixel_mm)[0] + 1
    uniform_mm = np.linspace(0, arc_length_mm[-1], point_count)
    uniform_path = np.column_stack([np.interp(uniform_mm, arc_length_mm, axis) for axis in path.T])
    return _sample_ruled_surfaces(volume, uniform_path[None], across[None], sizes_mm, pixel_mm)[0]


def sample_plane(
    volume: GrainVolume, point_mm: ArrayLike, normal: ArrayLike, pixel_mm: ArrayLike
) -> Face:
    """Return the entire face on the plane through `point_mm` with the normal vector `normal`."""
    scan_point = validate_points("point_mm", point_mm, 1)
    point = volume.from_scan(scan_point)
    unit_normal = volume.from_scan(scan_point + validate_points("normal", normal, 1)) - point
    if not np.linalg.norm(unit_normal) > 0:
        raise CtlogError("Expected a normal of non-zero length, got (0, 0, 0).")
    unit_normal /= np.linalg.norm(unit_normal)
    # The image's first axis follows the grain, or the row axis for a crosscut.
    reference = np.eye(3)[int(abs(unit_normal[0]) > 0.9999)]
    along = reference - (reference @ unit_normal) * unit_normal
    along /= np.linalg.norm(along)
    directions = np.array([along, np.cross(unit_normal, along)])

    box_mm = np.roll(volume.labels.shape, 1) * volume.spacing_mm
    projected_mm = (np.array(list(product((0, 1), repeat=3))) * box_mm - point) @ directions.T
    shape = _compute_image_shape(1, np.ptp(projected_mm, axis=0), pixel_mm)
    pixel_size_mm = validate_pixel_mm(pixel_mm)
    edges_mm = directions * np.multiply(shape, pixel_size_mm)[:, None]
    corners_mm = point + projected_mm.min(axis=0) @ directions + _UNIT_SQUARE @ edges_mm
    labels = volume.sample(corners_mm[None, :2], edges_mm[1:], shape)[0].T
    return Face(labels, pixel_size_mm, volume.to_scan(corners_mm))


def _sample_ruled_surfaces(
    volume: GrainVolume,
    paths_mm: FloatArray,
    across_mm: FloatArray,
    sizes_mm: Sequence[float],
    pixel_mm: ArrayLike,
) -> NDArray[np.uint8]:
    across_mm = volume.from_scan(across_mm) - volume.from_scan(np.zeros(3))
    shape = _compute_image_shape(len(paths_mm), sizes_mm, pixel_mm)
    return volume.sample(volume.from_scan(paths_mm), across_mm, shape).swapaxes(1, 2)


def _compute_image_shape(
    face_count: int, sizes_mm: ArrayLike, pixel_mm: ArrayLike
) -> tuple[int, int]:
    along_px, across_px = np.maximum(np.rint(np.divide(sizes_mm, validate_pixel_mm(pixel_mm))), 1)
    pixel_count = max(face_count, 1) * along_px * across_px
    if pixel_count > MAX_PIXEL_COUNT or along_px > _MAX_FACE_LENGTH_PX:
        raise CtlogError(
            f"Expected up to {MAX_PIXEL_COUNT:,} pixels per call and {_MAX_FACE_LENGTH_PX:,} along "
            f"a face, got {face_count:,} faces of {along_px:,.0f} × {across_px:,.0f}. "
            "Request fewer faces, or increase pixel_mm."
        )
    return int(along_px), int(across_px)
