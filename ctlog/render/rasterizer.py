"""A software z-buffer rasterizer, so that previews need no OpenGL."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctlog.compute.jit import jit_kernel
from ctlog.labels import COLOURS_RGB, Label
from ctlog.mesh import Mesh

_SUPERSAMPLING = 2
_FILL_FRACTION = 0.96  # of the image's width or height
_LIGHT_DIRECTION = np.array([-0.35, -0.6, -0.72])  # towards the light, in camera coordinates
# Opacity at normal incidence, and the opacity that is added at grazing incidence.
_TRANSLUCENT_OPACITIES = {"clear": (0.2, 0.6), "bark": (0.0, 0.22)}


def draw_meshes(
    meshes: Mapping[str, Mesh], camera: NDArray[np.float64], size: tuple[int, int]
) -> Image.Image:
    """Render an orthographic view with translucent wood and bark, and opaque defects.

    Parameters
    ----------
    meshes
        By class name.
    camera
        (3, 3) rotation whose rows point right, down and away from the camera.
    size
        Width and height of the image, to which the meshes are scaled.
    """
    width, height = (length * _SUPERSAMPLING for length in size)
    camera_points = {name: mesh.points_mm @ camera.T for name, mesh in meshes.items()}
    all_points = np.concatenate(list(camera_points.values()))
    low, high = all_points.min(axis=0), all_points.max(axis=0)
    scale = _FILL_FRACTION * min(width / (high[0] - low[0]), height / (high[1] - low[1]))

    canvas = np.zeros((height, width, 3), np.uint8)
    z_buffer = np.full((height, width), np.inf, np.float32)
    for name in sorted(meshes, key=_TRANSLUCENT_OPACITIES.__contains__):  # opaque meshes first
        normals = meshes[name].normals @ camera.T
        diffuse = normals @ _LIGHT_DIRECTION
        colours = np.outer(0.5 + 0.55 * np.clip(diffuse, -0.3, 1), COLOURS_RGB[Label[name.upper()]])
        opacity = np.ones(len(normals))
        if name in _TRANSLUCENT_OPACITIES:
            base_opacity, grazing_opacity = _TRANSLUCENT_OPACITIES[name]
            opacity = base_opacity + grazing_opacity * (1 - np.abs(normals[:, 2])) ** 2
        else:
            colours += 70 * np.clip(diffuse, 0, 1)[:, None] ** 14  # highlight
        points = (camera_points[name] - (low + high) / 2) * scale + (width / 2, height / 2, 0)
        vertices = np.column_stack([points, colours.clip(0, 255), opacity])
        faces = np.ascontiguousarray(meshes[name].faces, np.int64)
        _rasterize_triangles(vertices, faces, canvas, z_buffer)
    return Image.fromarray(canvas).reduce(_SUPERSAMPLING)


@jit_kernel
def _rasterize_triangles(
    vertices: np.ndarray, faces: np.ndarray, canvas: np.ndarray, z_buffer: np.ndarray
) -> None:
    """Alpha-blend the front-facing triangles. A vertex is x, y, depth, R, G, B and opacity."""
    height, width = z_buffer.shape
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        signed_area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        if not signed_area < 0:
            continue
        top = max(math.ceil(min(a[1], b[1], c[1])), 0)
        bottom = min(math.floor(max(a[1], b[1], c[1])), height - 1)
        left = max(math.ceil(min(a[0], b[0], c[0])), 0)
        right = min(math.floor(max(a[0], b[0], c[0])), width - 1)
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                # Barycentric coordinates.
                weight_b = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / signed_area
                weight_c = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])) / signed_area
                weight_a = 1 - weight_b - weight_c
                depth = weight_a * a[2] + weight_b * b[2] + weight_c * c[2]
                if min(weight_a, weight_b, weight_c) < 0 or depth >= z_buffer[y, x]:
                    continue
                opacity = weight_a * a[6] + weight_b * b[6] + weight_c * c[6]
                if opacity > 0.999:
                    z_buffer[y, x] = depth
                for channel in range(3):
                    index = 3 + channel
                    colour = weight_a * a[index] + weight_b * b[index] + weight_c * c[index]
                    backdrop = canvas[y, x, channel]
                    canvas[y, x, channel] = np.uint8(backdrop + opacity * (colour - backdrop) + 0.5)
