"""The labels on the four sides of one board in a log, and the grade that they give."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.grading.board_side import BoardSide
from ctlog.grading.grade import grade_sides
from ctlog.grading.result import Grading, SideName
from ctlog.grading.rules import BELOW, Rules
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.sawing.product import Product
from ctlog.sawing.solid import interpolate_sections

_PIXEL_RANGE_MM = ((5, 1), (10, 2))  # the scan's voxel size along and across is clipped to these
_MAX_SEARCH_STEPS = 100_000  # per pass of the cutting search
_CURVED_SECTION_COUNT = 33


class BoardSample:
    """One board of a log. `corners_mm` are in the scan frame, ordered as those of a `Board`."""

    def __init__(self, log: Log, corners_mm: NDArray[np.float64]) -> None:
        self._volume = volume = log.grain_volume
        corners = volume.from_scan(corners_mm)
        section_count = 2 if len(corners) == 8 else max(len(corners) // 4, _CURVED_SECTION_COUNT)
        self._sections_mm = interpolate_sections(corners, section_count)
        self._sides_mm = corners[[4, 2, 1]] - corners[0]
        # The ends of a curved board are parallel, but its chord is not normal to them.
        self._sizes_mm = np.linalg.norm(self._sides_mm, axis=1)
        self._sizes_mm[0] = abs(np.linalg.det(self._sides_mm)) / self._sizes_mm[1:].prod()
        self._sizes_mm = self._sizes_mm.round(6)
        length_mm, width_mm, thickness_mm = self._sizes_mm.tolist()
        self.sawn_mm: Triple = thickness_mm, width_mm, length_mm
        self.faces = self._sample_sides(("front", "back"), opposite_corner=1, across_axis=1)
        self.edges = self._sample_sides(("left", "right"), opposite_corner=2, across_axis=2)

    @cached_property
    def pith_mm(self) -> float:
        """The length of the pith within the board."""
        return float(self.contains(self._volume.pith_mm).sum() * self._volume.spacing_mm[0])

    def contains(self, points_mm: NDArray[np.float64], margin_mm: float = 0) -> NDArray[np.bool_]:
        """Return which (n, 3) points in the frame of the grain volume are within the board."""
        to_board = np.linalg.inv(self._sides_mm / self._sizes_mm[:, None])
        local_mm = (points_mm - self._sections_mm[0, 0]) @ to_board
        if len(self._sections_mm) > 2:
            path_mm = (self._sections_mm[:, 0] - self._sections_mm[0, 0]) @ to_board
            for axis in (1, 2):
                local_mm[:, axis] -= np.interp(local_mm[:, 0], path_mm[:, 0], path_mm[:, axis])
        is_within = (local_mm >= -margin_mm) & (local_mm < self._sizes_mm + margin_mm)
        return np.asarray(is_within.all(axis=1))

    def has_allowed_wane(self, product: Product) -> bool:
        wane = product.wane
        return all(
            width_mm <= fraction * side.width_mm and length_mm <= wane.length * side.length_mm
            for sides, fraction in ((self.faces, wane.width), (self.edges, wane.thickness))
            for side in sides
            for width_mm, length_mm in side.wane_mm
        )

    def compute_grading(self, product: Product, nominal_mm: Triple) -> Grading:
        """Return the grading for the highest-priced grade that the board meets."""
        rules = product.rules
        grading = self._grade(rules, nominal_mm)
        values = {grade: product.compute_value(grade, nominal_mm) for grade in product.grades}
        candidates = [
            grade
            for grade in sorted(values, key=values.__getitem__, reverse=True)
            if values[grade] > values.get(grading.grade, 0) and grade not in grading.reasons
        ]
        if not candidates:
            return grading
        limits = dict(zip(rules.grades, rules.ordered_grades, strict=True))
        ordered_grades = tuple(limits[name] for name in takewhile(BELOW.__ne__, candidates))
        lower = self._grade(replace(rules, ordered_grades=ordered_grades), nominal_mm)
        if lower.grade not in candidates:
            return grading
        reason = f"it meets that grade, but {lower.grade} has a higher price"
        return replace(lower, reasons={**grading.reasons, grading.grade: reason})

    def _grade(self, rules: Rules, nominal_mm: Triple) -> Grading:
        sides = self.faces + self.edges
        return grade_sides(sides, rules, self.pith_mm, nominal_mm[:2], _MAX_SEARCH_STEPS)

    def _sample_sides(
        self, names: tuple[SideName, SideName], opposite_corner: int, across_axis: int
    ) -> list[BoardSide]:
        spacing_mm = self._volume.spacing_mm
        voxel_mm = np.array([spacing_mm[0], spacing_mm[1:].min()])
        size_mm = self._sizes_mm[[0, across_axis]]
        along, across = np.maximum(np.rint(size_mm / np.clip(voxel_mm, *_PIXEL_RANGE_MM)), 1)
        pixel_mm = float(size_mm[0] / along), float(size_mm[1] / across)
        images = self._volume.sample(
            self._sections_mm[:, [0, opposite_corner]].swapaxes(0, 1),
            self._sides_mm[[across_axis, across_axis]],
            (int(along), int(across)),
            include_knot_state=True,
        )
        # The footprint of one voxel, which a side may cross diagonally.
        speck_px = max(round(voxel_mm[0] / pixel_mm[0]), 1) * math.ceil(
            math.hypot(*spacing_mm[1:]) / pixel_mm[1]
        )
        return [
            BoardSide(name, image, pixel_mm, speck_px)
            for name, image in zip(names, images, strict=True)
        ]


def get_foreign_points_mm(log: Log) -> NDArray[np.float64]:
    """Return the (n, 3) centres of the voxels of metal and stone, in the grain volume's frame."""
    aligned = log.measurements.aligned
    runs = aligned.encoded_labels.runs[: None if log.volumes_mm3["foreign"] else 0]
    runs = runs[runs["label"] == Label.FOREIGN.value]
    lengths = runs["stop"].astype(int) - runs["start"]
    voxels = np.repeat(np.column_stack([runs["slice"], runs["row"], runs["start"]]), lengths, 0)
    voxels[:, 2] += np.arange(len(voxels)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return log.grain_volume.from_sections(voxels * np.array(aligned.frame.spacing_mm))


def get_wood_volume_mm3(log: Log) -> float:
    """Return the volume of `log` under bark."""
    return sum(log.volumes_mm3[name] for name in ("clear", "knot", "decay", "split"))
