"""A translucent 3D view of a log in PyVista, for notebooks and desktop windows."""

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyvista as pv
from numpy.typing import NDArray

from ctlog.labels import COLOURS_RGB, Label
from ctlog.mesh import Mesh
from ctlog.spatial.log_frame import LogFrame

_BACKGROUND_COLOUR, _TEXT_COLOUR = "#14161a", "#ececec"
_OPACITIES = {"clear": 0.16, "bark": 0.03}


def to_polydata(mesh: Mesh) -> pv.PolyData:
    """Convert `mesh`. The point array "shell" separates the outer bark from bark pockets."""
    surface = pv.PolyData.from_regular_faces(mesh.points_mm.copy(), mesh.faces.copy())
    surface.point_data.active_normals = mesh.normals.copy()
    surface.point_data.set_array(np.arange(surface.n_points) < mesh.shell_points, "shell")
    return surface


def create_plotter(
    surfaces: Mapping[str, pv.PolyData],
    frame: LogFrame,
    pith_mm: NDArray[np.float64],
    **options: Any,
) -> pv.Plotter:
    """Return a `pv.Plotter(**options)` with the log in the scanner's x, y, z in mm.

    Its `actors` are named by class, plus "pith" and the "end" label.
    """
    # PyTorch imports Triton for training, which crashes if Mesa has already loaded its LLVM.
    with suppress(ImportError):
        import_module("triton")
    plotter = pv.Plotter(**options)
    plotter.set_background(_BACKGROUND_COLOUR)
    for name, surface in surfaces.items():
        plotter.add_mesh(
            surface,
            name=name,
            label=name,
            color=COLOURS_RGB[Label[name.upper()]],
            opacity=_OPACITIES.get(name, 1.0),
            smooth_shading=True,
            ambient=0.2,
            specular=0.25,
        )

    slice_positions_mm = np.arange(len(pith_mm)) * frame.spacing_mm[0]
    polyline_mm = np.column_stack([slice_positions_mm, pith_mm])[np.isfinite(pith_mm[:, 0])]
    pith_xyz_mm = frame.geometry.to_xyz_mm(polyline_mm[:: frame.height_sign])
    if len(pith_xyz_mm) > 1:
        line = pv.lines_from_points(pith_xyz_mm)
        plotter.add_mesh(line, name="pith", label="pith", color=_TEXT_COLOUR, line_width=2)
    end_name = "butt" if frame.butt else "first slice"
    plotter.add_point_labels(
        pith_xyz_mm[:1],
        [end_name],
        name="end",
        text_color=_TEXT_COLOUR,
        shape=None,
        always_visible=True,
    )
    plotter.add_legend(
        bcolor=_BACKGROUND_COLOUR, size=(0.12, 0.03 * (len(surfaces) + 1)), face="rectangle"
    )

    slice_axis, row_axis, _ = np.array(frame.geometry.directions)
    log_axis = slice_axis * frame.height_sign
    # A side view with the butt on the left, rotated slightly upward and towards the top end.
    view_direction = np.cross(row_axis, log_axis) + 0.5 * log_axis - 0.3 * row_axis
    plotter.view_vector(view_direction, viewup=-row_axis)
    plotter.camera.zoom(1.25)
    return plotter
