"""Positions of defects, for choosing the images and cuts that pass through them."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctlog.measure.measurements import LogMeasurements
from ctlog.viewer.api.scene_transform import SceneTransform
from ctlog.viewer.api.serialization import JsonObject, round_values


class DefectLocator:
    """Locates the listed defects of a log in the scene and on the scan's grid."""

    def __init__(self, measurements: LogMeasurements, transform: SceneTransform) -> None:
        self._measurements, self._transform = measurements, transform

    def locate_defect(self, index: int) -> JsonObject:
        """Return the extent of a defect, and a focus point that is one of its voxels.

        The centroid is unsuitable as a focus: it can be outside a curved or hollow defect.
        """
        aligned, transform = self._measurements.aligned, self._transform
        voxel, slice_range = _find_focus_voxel(aligned, index)
        point_mm = transform.sections_to_scene(voxel * aligned.frame.spacing_mm)
        dy, dz = point_mm[1:] - transform.section_to_plane(aligned.pith_mm[voxel[0]])
        heights_mm = aligned.frame.compute_height_mm(slice_range * aligned.frame.spacing_mm[0])
        if aligned is not self._measurements:
            voxel, slice_range = _find_focus_voxel(self._measurements, index)
        return {
            "height_range_mm": round_values(np.sort(heights_mm)),
            "slice_range": slice_range.tolist(),
            "focus": {
                "voxel": voxel.tolist(),
                "point_mm": round_values(point_mm),
                "height_mm": float(transform.x_sign * point_mm[0]),
                "azimuth_deg": round(float(np.nan_to_num(np.degrees(np.arctan2(dy, dz)))) % 360, 2),
            },
        }

    @cached_property
    def foreign_points_mm(self) -> list[NDArray[np.float64]]:
        """For each foreign body, the (n, 3) scene positions of its voxels."""
        aligned = self._measurements.aligned
        return [
            self._transform.sections_to_scene(
                np.column_stack(aligned.find_defect_voxels(index)) * aligned.frame.spacing_mm
            )
            for index, defect in enumerate(aligned.defects)
            if defect.kind == "foreign"
        ]


def _find_focus_voxel(
    measurements: LogMeasurements, index: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return a central voxel in a large section of a defect, and its first and last slice."""
    slices, rows, columns = measurements.find_defect_voxels(index)
    first_slice = slices.min()
    areas = np.bincount(slices - first_slice)
    large_slices = first_slice + np.flatnonzero(areas >= 0.8 * areas.max())
    is_selected = slices == large_slices[len(large_slices) // 2]
    voxels = np.column_stack([slices[is_selected], rows[is_selected], columns[is_selected]])
    offsets_mm = (voxels - voxels.mean(axis=0)) * measurements.frame.spacing_mm
    return voxels[np.square(offsets_mm).sum(axis=1).argmin()], np.array([first_slice, slices.max()])
