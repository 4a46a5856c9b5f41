"""One face or edge of a board, and the measurements that grading rules take on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import CtlogError
from ctlog.grading import bitmask
from ctlog.grading.defect_boxes import (
    DECAY_PATCH,
    KIND,
    KNOT_STATES,
    LEFT,
    RIGHT,
    SOUND_STATE,
    SPECK,
    START,
    STOP,
    UNSOUND,
    compute_knot_size_mm,
    find_defect_boxes,
)
from ctlog.grading.result import KnotMark, KnotState, SideName
from ctlog.labels import Label

_MAX_MARK_DISTANCE_MM = 15.0  # from a mark to the knot that it describes
# The footprint of one stray voxel on a side, where the voxel size is unknown.
_MAX_SPECK_PX, _MAX_SPECK_MM2 = 3, 40.0


class DefectBox(NamedTuple):
    """The bounding box of one defect, in mm from the first corner of its side."""

    kind: int
    start_mm: float
    stop_mm: float
    left_mm: float
    right_mm: float
    area_mm2: float  # of the defect, not of the box

    @property
    def length_mm(self) -> float:
        return self.stop_mm - self.start_mm

    @property
    def width_mm(self) -> float:
        return self.right_mm - self.left_mm

    def get_gap_along_mm(self, other: "DefectBox") -> float:
        """Return the distance to `other` along the grain; negative if the two overlap."""
        return max(self.start_mm, other.start_mm) - min(self.stop_mm, other.stop_mm)

    def get_gap_across_mm(self, other: "DefectBox") -> float:
        """Return the distance to `other` across the grain; negative if the two overlap."""
        return max(self.left_mm, other.left_mm) - min(self.right_mm, other.right_mm)


class BoardSide:
    """One face or edge, as labels of shape (across, along).

    An isolated defect of at most `max_speck_px` pixels is label noise, and is replaced by clear
    wood.
    """

    def __init__(
        self,
        name: SideName,
        lines: NDArray[np.uint8],
        pixel_mm: tuple[float, float],
        max_speck_px: int | None = None,
    ) -> None:
        self.name, self.lines, self.pixel_mm = name, lines, pixel_mm
        self.is_face = name in ("front", "back")
        self.title = f"the {name}" if self.is_face else f"the {name} edge"
        self.length_mm, self.width_mm = lines.shape[1] * pixel_mm[0], len(lines) * pixel_mm[1]
        if max_speck_px is None:
            max_speck_px = min(int(_MAX_SPECK_MM2 / (pixel_mm[0] * pixel_mm[1])), _MAX_SPECK_PX)
        self.bits = bitmask.pack_lines(lines)
        boxes = find_defect_boxes(self.bits[None], max_speck_px)[0]
        is_speck = boxes[:, KIND] == SPECK
        self.defect_boxes: NDArray[np.int64] = boxes[~is_speck]
        self._speck_corners_mm = boxes[is_speck][:, [START, LEFT]] * pixel_mm
        if is_speck.any():
            self.lines = lines.copy()
            for _, left, right, start, stop, _ in boxes[is_speck].tolist():
                self.lines[left:right, start:stop] = Label.CLEAR
            self.bits = bitmask.pack_lines(self.lines)
        self._missing = self.bits[:, bitmask.AIR] | self.bits[:, bitmask.BARK]

    @cached_property
    def sound(self) -> NDArray[np.int64]:
        """(lines, words) bits of the wood that has no defect other than sound knots."""
        unsound = self._missing | self.bits[:, bitmask.DECAY] | self.bits[:, bitmask.SPLIT]
        return bitmask.make_station_mask(self.lines.shape[1]) & ~unsound

    @cached_property
    def clear(self) -> NDArray[np.int64]:
        """(lines, words) bits of the wood that has no defect."""
        return self.sound & ~self.bits[:, bitmask.KNOT]

    @cached_property
    def wane_mm(self) -> tuple[tuple[float, float], ...]:
        """The maximum width and the total length of the wane, for each long edge."""
        along_mm, across_mm = self.pixel_mm
        return tuple(
            (
                across_mm * int(np.count_nonzero(bits.any(axis=1))),
                along_mm * int(np.bitwise_count(bits[0].view(np.uint64)).sum()),
            )
            for bits in self._wane_bits
        )

    @cached_property
    def section_wane_mm(self) -> float:
        """The maximum width of the wane of both long edges together, in any one cross-section."""
        wane = self._wane_bits[0] | self._wane_bits[1][::-1]
        flags = np.unpackbits(wane[wane.any(axis=1)].view(np.uint8), axis=1)
        return float(flags.sum(axis=0).max() * self.pixel_mm[1])

    @cached_property
    def holes(self) -> list[DefectBox]:
        """The components of background that are not wane."""
        wane = self._wane_bits[0] | self._wane_bits[1][::-1]
        hole_bits = self.bits[:, bitmask.AIR] & ~wane
        if not hole_bits.any():
            return []
        bits = np.zeros_like(self.bits)
        bits[:, bitmask.DECAY] = hole_bits
        return self._convert_boxes(find_defect_boxes(bits[None], 0)[0])

    @cached_property
    def boxes(self) -> list[DefectBox]:
        """All defects other than wane. Knots are first, sorted along the grain."""
        return self._convert_boxes(self.defect_boxes)

    @cached_property
    def knots(self) -> list[DefectBox]:
        return [box for box in self.boxes if box.kind <= UNSOUND]

    @property
    def decay_mm2(self) -> float:
        """The area of decay and holes outside the knots."""
        return sum(box.area_mm2 for box in self.get_boxes(DECAY_PATCH))

    def get_boxes(self, kind: int) -> list[DefectBox]:
        return [box for box in self.boxes if box.kind == kind]

    def compute_diameter_mm(self, box: DefectBox) -> float:
        """Return the mean diameter of a knot or a hole."""
        uncertainty_mm = max(self.pixel_mm[0] - self.pixel_mm[1], 0.0)
        return float(compute_knot_size_mm(box.width_mm, box.length_mm, uncertainty_mm))

    def make_box_mask(self, boxes: Sequence[DefectBox]) -> NDArray[np.int64]:
        """Return (lines, words) bits that are set within `boxes`."""
        mask = np.zeros_like(self._missing)
        along_mm, across_mm = self.pixel_mm
        for box in boxes:
            for line in mask[round(box.left_mm / across_mm) : round(box.right_mm / across_mm)]:
                start, stop = round(box.start_mm / along_mm), round(box.stop_mm / along_mm)
                bitmask.set_bit_range(line, start, stop)
        return mask

    def mark_knots(self, marks: KnotState | Sequence[KnotMark]) -> int:
        """Apply the knot states in `marks`, and return the number of knots without a state.

        Call this before reading any measurement.
        """
        knots = self.defect_boxes[: np.count_nonzero(self.defect_boxes[:, KIND] <= UNSOUND)]
        states = np.full(len(knots), KNOT_STATES.index(marks) if isinstance(marks, str) else -1)
        low_mm = knots[:, [START, LEFT]] * self.pixel_mm
        high_mm = knots[:, [STOP, RIGHT]] * self.pixel_mm
        for mark in () if isinstance(marks, str) else marks:
            if mark.side != self.name:
                continue
            point_mm = mark.along_mm, mark.across_mm
            distances_mm = np.hypot(*(np.clip(point_mm, low_mm, high_mm) - point_mm).T)
            if (distances_mm <= _MAX_MARK_DISTANCE_MM).any():
                states[distances_mm.argmin()] = KNOT_STATES.index(mark.state)
            elif not self._is_near_speck(point_mm):
                raise CtlogError(
                    f"Expected a knot at {mark}, found none within {_MAX_MARK_DISTANCE_MM:g} mm. "
                    "Measure from the corner of that side's image, along and then across."
                )
        unsound_mask = self.make_box_mask(self._convert_boxes(knots[states == UNSOUND]))
        self.bits[:, bitmask.DECAY] |= self.bits[:, bitmask.KNOT] & unsound_mask
        is_unmarked = (states < 0) & (knots[:, KIND] == SOUND_STATE)
        knots[:, KIND] = np.maximum(knots[:, KIND], states)
        return int(is_unmarked.sum())

    def _is_near_speck(self, point_mm: tuple[float, float]) -> bool:
        distances_mm = np.hypot(*(self._speck_corners_mm - point_mm).T)
        return bool((distances_mm <= _MAX_MARK_DISTANCE_MM).any())

    @cached_property
    def _wane_bits(self) -> list[NDArray[np.int64]]:
        """For each long edge, the missing wood that is connected to it, from that edge inward."""
        return [np.bitwise_and.accumulate(self._missing[::step]) for step in (1, -1)]

    def _convert_boxes(self, boxes: NDArray[np.int64]) -> list[DefectBox]:
        along_mm, across_mm = self.pixel_mm
        return [
            DefectBox(
                kind, start * along_mm, stop * along_mm, left * across_mm, right * across_mm,
                pixel_count * along_mm * across_mm,
            )
            for kind, left, right, start, stop, pixel_count in boxes.tolist()
        ]  # fmt: skip
