"""Conversion of a pattern's stacks into a plan's boards and cuts, and of cuts back into stacks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from ctlog.labels import Label
from ctlog.sawing.board_sample import get_wood_volume_mm3
from ctlog.sawing.mill import Mill
from ctlog.sawing.plan import Board, Cut, Plan
from ctlog.sawing.search.dynamic_programming import Flitch, Stack
from ctlog.sawing.search.edger import Edger
from ctlog.sawing.search.grid import Grid, GridLayout
from ctlog.sawing.search.log_geometry import Skew
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import SawPose

type _EdgedFlitch = tuple[Flitch, list[Board]]

_KERF_SAMPLE_SHAPE = (48, 160)  # along and across, for the volume of sawdust
_WOOD_LABELS = (Label.CLEAR, Label.KNOT, Label.DECAY, Label.SPLIT)
_TOLERANCE_MM = 1e-4


class PlanBuilder:
    """Saws stacks from a log in one pose."""

    def __init__(self, occupancy: OccupancyGrid, mill: Mill, pose: SawPose, grid: Grid) -> None:
        self._occupancy, self._volume = occupancy, occupancy.log.grain_volume
        self._mill, self._pose = mill, pose
        self._layout = GridLayout(occupancy, mill, pose, grid)

    def build_plan(
        self, stacks: list[Stack], pattern: str | None, skew_mm: Skew, min_flitch_value: float
    ) -> Plan:
        """Return the plan that saws `stacks`.

        An outermost flitch that yields no board is not sawn, unless its expected value is at least
        `min_flitch_value`.
        """
        edger = Edger(self._occupancy, self._layout, self._pose, stacks)
        boards: list[Board] = []
        cuts: list[Cut] = []
        sawdust_mm3 = 0.0
        for stack in stacks:
            flitches = [(item, edger.edge_flitch(stack, item)) for item in stack.flitches[::-1]]
            flitches = _strip_empty_flitches(flitches, stack, min_flitch_value)
            stack_cuts = self._create_cuts(stack, flitches, len(boards), cuts[-1] if cuts else None)
            stack_boards = [board for _, edged in flitches for board in edged]
            sawdust_mm3 += self._measure_sawdust_mm3(stack, stack_cuts, stack_boards)
            cuts += stack_cuts
            boards += stack_boards
        to_scan = self._volume.to_scan
        return Plan(
            mill=self._mill,
            rotation_deg=self._pose.rotation_deg,
            pattern=pattern,
            boards=tuple(boards),
            cuts=tuple(cuts),
            axis_mm=to_scan(self._pose.compute_axis_ends_mm()),
            opening_normal=to_scan(self._pose.normals[0]) - to_scan(np.zeros(3)),
            skew_mm=skew_mm,
            wood_mm3=get_wood_volume_mm3(self._occupancy.log),
            sawdust_mm3=sawdust_mm3,
        )

    def _create_cuts(
        self, stack: Stack, flitches: list[_EdgedFlitch], board_count: int, previous: Cut | None
    ) -> list[Cut]:
        """Return the cuts of one stack, whose `flitches` are ordered from the outside in."""
        kerf_mm = getattr(self._mill.kerfs_mm, stack.saw)
        faces: list[tuple[float, tuple[int, ...], str]] = []  # remaining face, boards, product
        for flitch, boards in flitches:
            thickness_mm = self._layout.products[flitch.product].thickness_mm[flitch.thickness]
            numbers = tuple(range(board_count + 1, board_count + len(boards) + 1))
            faces.append((flitch.inner_mm + float(thickness_mm), (), ""))
            faces.append((flitch.inner_mm - kerf_mm, numbers, flitch.product))
            board_count += len(boards)
        if stack.saw == "headrig" and stack.inner_mm is not None:
            faces.append((stack.inner_mm, (), ""))
        face_deg = (self._pose.rotation_deg + 90 * stack.side) % 360
        turn_deg = round(face_deg - previous.face_deg) % 360 if previous else 0
        cuts: list[Cut] = []
        for face_mm, numbers, product in faces:
            if cuts and cuts[-1].offset_mm - face_mm < 1e-6:
                continue
            if stack.saw == "resaw" and stack.inner_mm is not None and face_mm < stack.inner_mm:
                # The remainder of the piece is itself the last flitch.
                cuts[-1] = replace(cuts[-1], boards=cuts[-1].boards + numbers)
                continue
            corners_mm = self._compute_kerf_points_mm(stack, face_mm + kerf_mm / 2, 2)
            cuts.append(
                Cut(
                    saw=stack.saw,
                    face_deg=face_deg,
                    turn_deg=0.0 if cuts else float(turn_deg),
                    offset_mm=face_mm,
                    set_mm=cuts[-1].offset_mm - face_mm if cuts else None,
                    kerf_mm=kerf_mm,
                    boards=numbers,
                    corners_mm=self._volume.to_scan(corners_mm[[0, 0, 1, 1], [0, 1, 1, 0]]),
                    product=product,
                    bow_mm=stack.bow_mm,
                )
            )
        return cuts

    def _compute_kerf_points_mm(self, stack: Stack, offset_mm: float, count: int) -> np.ndarray:
        """Return (2, count, 3) points along both borders of a cut, in the grain volume's frame."""
        pose, volume = self._pose.bend(stack.side, stack.bow_mm), self._volume
        radius_mm = math.hypot(*np.multiply(volume.labels.shape[:2], volume.spacing_mm[1:])) / 2
        across_mm = np.clip(stack.across_mm, -radius_mm, radius_mm)[:, None]
        along_mm = np.linspace(*pose.ends_mm, count) / pose.along[0]
        local_mm = np.stack(np.broadcast_arrays(along_mm, across_mm, offset_mm), axis=-1)
        return pose.to_volume(stack.side, local_mm)

    def _measure_sawdust_mm3(
        self, stack: Stack, cuts: Sequence[Cut], boards: Sequence[Board]
    ) -> float:
        """Return the wood in the kerfs of `cuts`, and in two edger kerfs per edged board."""
        total_mm3 = sum(
            2 * self._mill.kerfs_mm.edger * board.thickness_mm * board.length_mm
            for board in boards
            if board.width_mm < stack.across_mm[1] - stack.across_mm[0] - _TOLERANCE_MM
        )
        for cut in cuts:
            first, second = self._compute_kerf_points_mm(stack, cut.offset_mm + cut.kerf_mm / 2, 9)
            across_mm = second[:1] - first[:1]
            labels = self._volume.sample(first[None], across_mm, _KERF_SAMPLE_SHAPE)
            area_mm2 = np.linalg.norm(across_mm) * np.linalg.norm(first[-1] - first[0])
            total_mm3 += float(np.isin(labels, _WOOD_LABELS).mean() * area_mm2 * cut.kerf_mm)
        return total_mm3


def _strip_empty_flitches(
    flitches: list[_EdgedFlitch], stack: Stack, min_value: float
) -> list[_EdgedFlitch]:
    """Remove the worthless flitches at each end of a stack that is the surface of the log."""
    kept = [
        index
        for index, (flitch, boards) in enumerate(flitches)
        if boards or flitch.expected_value >= min_value or flitch.product == "centre"
    ]
    if not kept:
        return []
    return flitches[kept[0] : kept[-1] + 1 if stack.inner_mm is None else None]


def recover_stacks(plan: Plan, mill: Mill) -> list[Stack]:
    """Return the stacks that the cuts of `plan` make. A piece of a sawn thickness is a flitch."""
    faces_mm = [math.inf] * 4  # of the remaining piece, by side
    stacks = []
    for (saw, face_deg), group in groupby(plan.cuts, lambda cut: (cut.saw, cut.face_deg)):
        cuts, side = list(group), round((face_deg - plan.rotation_deg) / 90) % 4
        pieces = [
            (cut.offset_mm + cut.kerf_mm, previous.offset_mm, cut.product)
            for previous, cut in pairwise(cuts)
        ]
        inner_mm = cuts[-1].offset_mm if saw == "headrig" and plan.pattern != "live" else None
        if saw == "resaw" and math.isfinite(faces_mm[side - 2]):
            inner_mm = -faces_mm[side - 2]
            pieces.append((inner_mm, cuts[-1].offset_mm, ""))
        flitches = []
        for low_mm, high_mm, product_name in reversed(pieces):
            product = mill.get_product(product_name)
            for index, nominal_mm in enumerate(product.thicknesses_mm):
                if abs(mill.compute_sawn_size_mm(0, nominal_mm) - high_mm + low_mm) < _TOLERANCE_MM:
                    flitches.append(Flitch(low_mm, index, product.name))
        across_mm = -faces_mm[side - 1], faces_mm[(side + 1) % 4]
        stacks.append(Stack(side, saw, flitches, inner_mm, across_mm, cuts[0].bow_mm))
        faces_mm[side] = cuts[-1].offset_mm
    return stacks
