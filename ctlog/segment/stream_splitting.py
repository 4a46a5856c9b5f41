"""Split a conveyor's stream of slices into pieces, at gaps and at joints."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.segment.joints import find_first_joint, get_joint_margin

MIN_GAP_MM = 20.0

_JOINT_CHECK_INTERVAL_MM = 50.0
# An object that is not a log is reported from this size on; conveyor lugs are shorter.
_MIN_OBJECT_MM2, _MIN_OBJECT_LENGTH_MM, _MAX_OBJECT_LENGTH_MM = 1000.0, 200.0, 20_000.0


class StreamSlice(NamedTuple):
    """One slice of a stream."""

    slice_index: int
    batch: NDArray[Any]  # of length 1
    outline: np.void


class StreamSplitter:
    """Iterates over the pieces of `slices`. Each must be exhausted before the next is requested.

    `on_other_object(slice_range)` is called for an object between pieces that is not a log.
    """

    def __init__(
        self,
        slices: Iterable[StreamSlice],
        step_mm: float,
        on_other_object: Callable[[range], None],
    ) -> None:
        self._slices, self._step_mm, self._on_other_object = iter(slices), step_mm, on_other_object
        self._unread: deque[StreamSlice] = deque()
        self._gap_areas_mm2: deque[float] = deque(maxlen=int(_MAX_OBJECT_LENGTH_MM / step_mm) + 1)
        self._conveyor_mm2 = np.inf  # the smallest foreground area between pieces

    def __iter__(self) -> Iterator[tuple[int, Iterator[NDArray[Any]]]]:
        """Yield the index of each piece's first slice, and its batches."""
        stop_index = 0
        while item := self._read_slice():
            stop_index = item.slice_index + 1
            if item.outline["present"]:
                self._report_other_object(item.slice_index)
                self._gap_areas_mm2.clear()
                yield item.slice_index, self._iter_piece(item)
                continue
            area_mm2 = float(item.outline["foreground_mm2"])
            self._conveyor_mm2 = min(self._conveyor_mm2, area_mm2)
            if area_mm2 < self._conveyor_mm2 + _MIN_OBJECT_MM2:
                self._report_other_object(item.slice_index)
            self._gap_areas_mm2.append(area_mm2)
        self._report_other_object(stop_index)

    def _read_slice(self) -> StreamSlice | None:
        return self._unread.popleft() if self._unread else next(self._slices, None)

    def _report_other_object(self, stop_index: int) -> None:
        """Report the slices before `stop_index` if they contain more than the conveyor."""
        slice_count = 0
        for area_mm2 in reversed(self._gap_areas_mm2):
            if area_mm2 < self._conveyor_mm2 + _MIN_OBJECT_MM2:
                break
            slice_count += 1
        if slice_count * self._step_mm >= _MIN_OBJECT_LENGTH_MM:
            self._on_other_object(range(stop_index - slice_count, stop_index))

    def _iter_piece(self, first: StreamSlice) -> Iterator[NDArray[Any]]:
        """Yield batches, delayed until they are known to precede the next joint or gap."""
        min_gap_count = max(1, int(MIN_GAP_MM / self._step_mm))
        margin = get_joint_margin(self._step_mm)
        interval = max(1, int(_JOINT_CHECK_INTERVAL_MM / self._step_mm))
        history: deque[np.void] = deque(maxlen=margin)
        pending, gap_count, has_ended = [first], 0, False
        while not has_ended:
            if item := self._read_slice():
                pending.append(item)
                gap_count = 0 if item.outline["present"] else gap_count + 1
            has_ended = item is None or gap_count >= min_gap_count
            if not has_ended and len(pending) < margin + interval:
                continue
            ready_count = len(pending) - (gap_count if has_ended else margin)
            outlines = np.array([*history, *(item.outline for item in pending)])
            if (joint := find_first_joint(outlines, self._step_mm)) is not None:
                ready_count, has_ended = max(joint - len(history), 0), True
            ready, pending = pending[:ready_count], pending[ready_count:]
            history.extend(item.outline for item in ready)
            yield from (item.batch for item in ready)
        self._unread.extendleft(reversed(pending))
