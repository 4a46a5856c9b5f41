"""Construction of one closed, smooth surface mesh per class.

VTK is called directly, because importing PyVista would slow `ctlog segment` by a tenth.
"""

import math
from typing import Any

import fast_simplification
import numpy as np
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from ctlog.compute.jit import jit_kernel
from ctlog.labels import Label
from ctlog.measure.measurements import LogMeasurements
from ctlog.measure.run_length import RunLengthLabels
from ctlog.mesh import Mesh
from ctlog.spatial.log_frame import LogFrame
from ctlog.spatial.polar import RAY_COUNT, RAY_DIRECTIONS

type Triangles = tuple[NDArray[Any], NDArray[Any]]  # vertices in mm (log axis first), and faces

_RING_SPACING_MM = 30.0  # between the vertex rings of the wood and bark shells
_CELL_SIZE_MM = 3.0  # of the grid on which defects are contoured
_MAX_CELL_COUNT = 30_000_000
_MAX_TRIANGLES_PER_CLASS = 24_000
_THIN_LABELS = (Label.SPLIT, Label.FOREIGN)  # one voxel fills its cell, so that none is lost


def build_meshes(measurements: LogMeasurements) -> dict[str, Mesh]:
    """Return a mesh for each class present, by class name, in the scanner's x, y, z.

    "clear" is the shell of the wood under bark. "bark" is the shell around it, and the pockets.
    """
    encoded_labels, frame = measurements.encoded_labels, measurements.frame
    wood_shells, bark_shells = _build_shells(encoded_labels, frame)
    is_mirrored = np.linalg.det(frame.geometry.directions) < 0
    listed_runs, meshes = measurements.listed_runs, {}
    for label in filter(None, Label):
        shells = {Label.CLEAR: wood_shells, Label.BARK: bark_shells}.get(label, [])
        runs = listed_runs.compress(listed_runs["label"] == label)
        components = [*shells, _contour_runs(runs, label, frame)] if len(runs) else shells
        if not any(len(faces) for _, faces in components):
            continue
        offsets = np.cumsum([0, *(len(points) for points, _ in components)])
        points_mm = frame.geometry.to_xyz_mm(np.concatenate([points for points, _ in components]))
        faces = np.concatenate(
            [faces + offset for (_, faces), offset in zip(components, offsets[:-1], strict=True)]
        )
        faces = faces[:, ::-1] if is_mirrored else faces
        normals = _compute_vertex_normals(points_mm, faces)
        meshes[label.name.lower()] = Mesh(points_mm, normals, faces, int(offsets[len(shells)]))
    return meshes


def triangulate_tube(ring_count: int, side_count: int) -> NDArray[np.intp]:
    """Return (quads, 2, 3) vertex indices of a tube whose vertices are stored ring by ring."""
    indices = np.arange(ring_count * side_count).reshape(-1, side_count)
    next_indices = np.roll(indices, -1, axis=1)
    quads = np.stack([indices[:-1], indices[1:], next_indices[1:], next_indices[:-1]], axis=-1)
    return quads.reshape(-1, 4)[:, [[0, 1, 2], [0, 2, 3]]]


def remove_unused_vertices(faces: NDArray[Any], points: NDArray[Any]) -> Triangles:
    """Return the rows of `points` that `faces` refers to, and the reindexed faces."""
    used_indices, new_indices = np.unique(faces, return_inverse=True)
    return points[used_indices], new_indices.reshape(-1, 3)


def _compute_vertex_normals(points_mm: NDArray[Any], faces: NDArray[Any]) -> NDArray[np.float32]:
    """Average the normals of the triangles at each vertex."""
    first, second, third = points_mm[faces.T]
    face_normals = _normalize_vectors(np.cross(second - first, third - first))
    sums = [
        np.bincount(faces.T.ravel(), np.tile(component, 3), len(points_mm))
        for component in face_normals.T
    ]
    # glTF requires a unit normal even where the face normals cancel.
    return _normalize_vectors(np.column_stack(sums) + 1e-9).astype(np.float32)


def _normalize_vectors(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))


def _build_shells(
    encoded_labels: RunLengthLabels, frame: LogFrame
) -> tuple[list[Triangles], list[Triangles]]:
    """Loft the wood and the bark from their outlines, which is finer and faster than contouring."""
    step_mm = frame.spacing_mm[0]
    slice_indices = np.flatnonzero(np.isfinite(encoded_labels.centre_mm[:, 0]))
    wood_shells, bark_shells = [], []
    for piece in np.split(slice_indices, np.flatnonzero(np.diff(slice_indices) > 1) + 1):
        groups = np.array_split(piece, math.ceil(len(piece) * min(step_mm / _RING_SPACING_MM, 1)))
        positions = [piece[0] - 0.5, *(group.mean() for group in groups), piece[-1] + 0.5]
        groups = [piece[:1], *groups, piece[-1:]]  # one more ring on each end face
        centre_mm, radii_mm, bark_mm = (
            np.array([values[group].mean(axis=0) for group in groups])
            for values in (
                encoded_labels.centre_mm,
                encoded_labels.radii_mm,
                encoded_labels.bark_mm,
            )
        )
        bark_mm = (np.roll(bark_mm, 1, 1) + 2 * bark_mm + np.roll(bark_mm, -1, 1)) / 4
        # The rim keeps the normals of the side from being interpolated across the end faces.
        centre, rim, cambium, outer = (
            _build_rings(np.multiply(positions, step_mm), centre_mm, radii)
            for radii in (0 * radii_mm, 0.98 * radii_mm, radii_mm, radii_mm + bark_mm)
        )
        wood_rings = np.concatenate([centre[:1], rim[:1], cambium, rim[-1:], centre[-1:]])
        wood_shells.append(_loft_rings(wood_rings))
        if bark_mm.any():  # a closed tube: the outer surface, then the cambium in reverse
            bark_rings = np.concatenate([outer, cambium[::-1], outer[:1]])
            has_bark = np.concatenate([bark_mm, bark_mm[::-1], bark_mm[:1]]) > 0
            bark_shells.append(_loft_rings(bark_rings, has_bark))
    return wood_shells, bark_shells


def _build_rings(
    position_mm: NDArray[np.float64], centre_mm: NDArray[np.float64], radii_mm: NDArray[np.float64]
) -> NDArray[np.float64]:
    section_mm = centre_mm[:, None] + radii_mm[..., None] * RAY_DIRECTIONS
    return np.dstack([np.broadcast_to(position_mm[:, None], radii_mm.shape), section_mm])


def _loft_rings(rings: NDArray[np.float64], mask: NDArray[np.bool_] | None = None) -> Triangles:
    """Connect consecutive rings, omitting the quads that have no vertex in `mask`."""
    quads = triangulate_tube(len(rings), RAY_COUNT)
    if mask is not None:
        quads = quads[mask.ravel()[quads].any(axis=(1, 2))]
    # Merging equal vertices closes the ends, and leaves degenerate triangles there.
    points_mm, merged_indices = np.unique(rings.reshape(-1, 3), axis=0, return_inverse=True)
    faces = merged_indices.ravel()[quads.reshape(-1, 3)]
    is_degenerate = (faces == np.roll(faces, 1, axis=1)).any(axis=1)
    return remove_unused_vertices(faces[~is_degenerate], points_mm)


def _contour_runs(runs: NDArray[np.void], label: Label, frame: LogFrame) -> Triangles:
    """Return the isosurface on which `runs` occupy half of a coarse grid cell."""
    spacing_mm = np.array(frame.spacing_mm)
    low = np.array([runs[name].min() for name in ("slice", "row", "start")], np.int64)
    high = np.array([runs["slice"].max() + 1, runs["row"].max() + 1, runs["stop"].max()], np.int64)
    cell_mm = max(_CELL_SIZE_MM, np.cbrt(np.prod((high - low) * spacing_mm) / _MAX_CELL_COUNT))
    cell_shape = np.maximum(np.rint(cell_mm / spacing_mm), 1).astype(np.int64)
    low -= cell_shape  # a border of empty cells closes the surface
    occupancy = np.zeros((high - low - 1) // cell_shape + 2, np.float32)
    voxel_weight = 1.0 if label in _THIN_LABELS else 1 / cell_shape.prod()
    _accumulate_occupancy(runs, low, cell_shape, voxel_weight, occupancy)

    # The level is just below a half, so that no cell is exactly on the surface.
    # Smoothing would collapse a small metal pellet.
    level = 0.49 * float(occupancy.max())
    points, faces = _extract_isosurface(
        occupancy, level, cell_shape * spacing_mm, smooth=label != Label.FOREIGN
    )
    if len(faces) > _MAX_TRIANGLES_PER_CLASS:
        # agg=8 is a quarter faster than the default of 7, and loses 0.1% of the volume.
        points, faces = fast_simplification.simplify(
            points, faces, target_count=_MAX_TRIANGLES_PER_CLASS, agg=8
        )
    return points + (low + (cell_shape - 1) / 2) * spacing_mm, faces


def _extract_isosurface(
    values: NDArray[Any], level: float, spacing_mm: NDArray[np.float64], smooth: bool
) -> Triangles:
    grid = vtkImageData()
    grid.SetDimensions(*values.shape[::-1])
    grid.SetSpacing(*spacing_mm[::-1])
    grid.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour_filter = vtkFlyingEdges3D()
    contour_filter.SetInputData(grid)
    contour_filter.SetValue(0, level)
    contour_filter.ComputeNormalsOff()
    contour_filter.ComputeScalarsOff()
    smoothing_filter = vtkWindowedSincPolyDataFilter()
    smoothing_filter.SetInputConnection(contour_filter.GetOutputPort())
    smoothing_filter.SetNumberOfIterations(12)
    smoothing_filter.SetPassBand(0.15)
    smoothing_filter.NormalizeCoordinatesOn()
    output_filter = smoothing_filter if smooth else contour_filter
    output_filter.Update()
    surface = output_filter.GetOutput()
    points = vtk_to_numpy(surface.GetPoints().GetData())
    faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    # VTK's x is the column axis. Reversing the axes mirrors the mesh, so the winding is reversed.
    return points[:, ::-1].astype(float), faces[:, ::-1].astype(np.int64)


@jit_kernel
def _accumulate_occupancy(
    runs: np.ndarray,
    origin: np.ndarray,
    cell_shape: np.ndarray,
    voxel_weight: float,
    occupancy: np.ndarray,
) -> None:
    cell_width = cell_shape[2]
    for run in runs:
        cell_slice = (run.slice - origin[0]) // cell_shape[0]
        cells = occupancy[cell_slice, (run.row - origin[1]) // cell_shape[1]]
        start, stop = run.start - origin[2], run.stop - origin[2]
        for index in range(start // cell_width, (stop - 1) // cell_width + 1):
            voxel_count = min(stop, (index + 1) * cell_width) - max(start, index * cell_width)
            cells[index] = min(cells[index] + voxel_count * voxel_weight, 1.0)
