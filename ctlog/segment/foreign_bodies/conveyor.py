"""Distinguish a conveyor's steel, which is pressed into the bark, from a foreign body."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.labels import Label

_AIR_KG_M3, _DENSE_KG_M3, _STEEL_KG_M3 = 200.0, 1500.0, 3300.0
_MAX_INDENTATION_MM, _MAX_DISTANCE_TO_OUTSIDE_MM = 10.0, 20.0
_MIN_AIR_CONTACT_FRACTION = 0.4
# A protruding nail is thinner than a lug, and a stone in the bark is smaller or less dense.
_MIN_LUG_RADIUS_MM, _MIN_BED_AREA_MM2 = 3.5, 600.0


def remove_conveyor_parts(
    labels: NDArray[np.uint8], density: NDArray[np.float32], pixel_mm: tuple[float, float]
) -> None:
    """Label as background each massive dense object that is mostly outside the log."""
    is_foreign, is_air = labels == Label.FOREIGN, density < _AIR_KG_M3
    is_outside = labels == Label.BACKGROUND
    if not is_outside.any():
        return
    objects, _ = ndimage.label(is_foreign | (density > _DENSE_KG_M3), np.ones((3, 3)))
    for object_id in np.unique(objects[is_foreign]):
        mask = objects == object_id
        surroundings = ndimage.maximum_filter(mask, 7) & ~ndimage.maximum_filter(mask, 5)
        air_mm, solid_mm = (
            np.argwhere(surroundings & side) * pixel_mm for side in (is_air, ~is_air)
        )
        if not len(solid_mm) or len(air_mm) < _MIN_AIR_CONTACT_FRACTION * surroundings.sum():
            continue
        radius_mm = ndimage.distance_transform_edt(mask, pixel_mm).max() - min(pixel_mm) / 2
        is_lug = density[mask].max() > _STEEL_KG_M3 and radius_mm >= _MIN_LUG_RADIUS_MM
        is_bed = mask.sum() * pixel_mm[0] * pixel_mm[1] >= _MIN_BED_AREA_MM2
        inward = solid_mm.mean(axis=0) - air_mm.mean(axis=0)
        inward /= np.hypot(*inward) + 1e-9
        indentation_mm = (np.argwhere(mask) * pixel_mm @ inward).max() - (air_mm @ inward).max()
        if not (is_lug or is_bed) or indentation_mm > _MAX_INDENTATION_MM:
            continue
        # A curved bed surrounds the log, so a nail that touches it adds no indentation.
        distances_mm = ndimage.distance_transform_edt(~(is_outside | is_air), pixel_mm)
        if distances_mm[mask & is_foreign].max() <= _MAX_DISTANCE_TO_OUTSIDE_MM:
            labels[mask] = Label.BACKGROUND
