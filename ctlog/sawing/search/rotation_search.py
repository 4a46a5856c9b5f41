"""The search over rotation for one log, one axis and one grid."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ctlog.compute.thread_pool import parallel_map
from ctlog.sawing.mill import Mill
from ctlog.sawing.search.flitch_values import FlitchEvaluator, FlitchValues
from ctlog.sawing.search.grid import Grid, GridLayout
from ctlog.sawing.search.line_patterns import LinePatternSearch
from ctlog.sawing.search.log_geometry import Skew
from ctlog.sawing.search.metal import compute_metal_mask
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.patterns import NO_PATTERN, PatternCandidate, PatternSearch
from ctlog.sawing.search.pose import Floats

type _Sample = tuple[float, float, int]  # weight, rotation in degrees, index of the scenario

_MAX_SIGMAS = 2.6  # the normal distribution of the turner's error is truncated here


class RotationSearch:
    """Finds the best pattern at any rotation. Threads may share it.

    `scenarios` are equally probable versions of the log's defects. The first has all of them.
    """

    def __init__(
        self, scenarios: Sequence[OccupancyGrid], mill: Mill, skew_mm: Skew, grid: Grid
    ) -> None:
        self._scenarios, self._skew_mm = scenarios, skew_mm
        self._spacing_deg, self._turn_count = 90 / grid.turns, grid.turns
        self._geometry = scenarios[0].geometry
        self.layout = GridLayout(scenarios[0], mill, self._geometry.create_pose(0, skew_mm), grid)
        self._evaluator = FlitchEvaluator(self.layout)
        self._patterns: PatternSearch | LinePatternSearch
        if mill.line:
            diameter_mm = scenarios[0].log.shape.top_diameter_mm or 0
            self._patterns = LinePatternSearch(self._evaluator, mill.line, diameter_mm)
        else:
            self._patterns = PatternSearch(self._evaluator)
        self._cache: dict[tuple[int, int], list[FlitchValues]] = {}

    def estimate_values(self, mill: Mill, averages_errors: bool) -> Floats:
        """Return the best pattern's value at evenly spaced rotations, from 0° on.

        With `averages_errors` it is the mean over the positioning errors of `mill`.
        """
        rotations_deg = (np.arange(self._turn_count) * self._spacing_deg).tolist()
        samples = [self._list_samples(angle, mill, averages_errors) for angle in rotations_deg]
        self._fill_cache([sample for group in samples for sample in group])
        solve = partial(self._find_candidates, mill=mill, averages_errors=averages_errors)
        candidates = parallel_map(solve, rotations_deg)
        return np.array([[item.value for item in group] for group in candidates]).T.ravel()

    def find_pattern(self, rotation_deg: float, mill: Mill) -> PatternCandidate:
        """Return the pattern with the best expected value. Its sides count from `rotation_deg`."""
        self._fill_cache(self._list_samples(rotation_deg, mill, True))
        return self._find_candidates(rotation_deg, mill, True)[0]

    def _list_samples(
        self, rotation_deg: float, mill: Mill, averages_errors: bool
    ) -> list[_Sample]:
        """Return the quadrature over the turner's error and the scenarios."""
        sigma, count = mill.turner_error_deg / self._spacing_deg, len(self._scenarios)
        position = rotation_deg / self._spacing_deg
        # With a wide error, adjacent rotations alternate between the scenarios at no extra cost.
        alternates = sigma >= 0.8
        if not averages_errors or sigma < 0.3:
            indices, weights = np.array([position]), np.ones(1)
        else:
            radius = max(_MAX_SIGMAS * sigma, 1)
            indices = np.arange(math.ceil(position - radius), math.floor(position + radius) + 1)
            weights = np.exp(-0.5 * ((indices - position) / sigma) ** 2)
        weights /= weights.sum()
        return [
            (weight / (1 if alternates else count), index * self._spacing_deg, scenario)
            for index, weight in zip(indices.tolist(), weights.tolist(), strict=True)
            for scenario in (
                [round(index) % self._turn_count % count] if alternates else range(count)
            )
        ]

    def _get_cache_key(self, rotation_deg: float, scenario: int) -> tuple[int, int] | None:
        """Return None for a rotation that is not on the grid."""
        position = rotation_deg / self._spacing_deg
        is_on_grid = abs(position - round(position)) < 1e-6
        return (round(position) % self._turn_count, scenario) if is_on_grid else None

    def _fill_cache(self, samples: Sequence[_Sample]) -> None:
        keys = {self._get_cache_key(angle_deg, scenario) for _, angle_deg, scenario in samples}
        missing = [key for key in keys if key and key not in self._cache]
        if missing and not self.layout.is_log_too_short:
            results = parallel_map(
                lambda key: self._compute_values(key[0] * self._spacing_deg, key[1]), missing
            )
            self._cache.update(zip(missing, results, strict=True))

    def _compute_values(self, rotation_deg: float, scenario: int) -> list[FlitchValues]:
        pose = self._geometry.create_pose(rotation_deg, self._skew_mm)
        return self._evaluator.compute_values(self._scenarios[scenario], pose)

    def _get_values(self, rotation_deg: float, scenario: int) -> list[FlitchValues]:
        """Return the values of the four sides, starting with the one at `rotation_deg`."""
        if (key := self._get_cache_key(rotation_deg, scenario)) is None:
            return self._compute_values(rotation_deg, scenario)
        first = round(rotation_deg / self._spacing_deg) // self._turn_count % 4
        return self._cache[key][first:] + self._cache[key][:first]

    def _find_candidates(
        self, rotation_deg: float, mill: Mill, averages_errors: bool
    ) -> list[PatternCandidate]:
        if self.layout.is_log_too_short:
            return [NO_PATTERN] * 4
        samples = [
            (weight, self._get_values(angle_deg, scenario))
            for weight, angle_deg, scenario in self._list_samples(
                rotation_deg, mill, averages_errors
            )
        ]
        sides = [
            self._evaluator.average_values(
                [(weight, values[side]) for weight, values in samples],
                mill.offset_error_mm if averages_errors else 0,
            )
            for side in range(4)
        ]
        pose = self._geometry.create_pose(rotation_deg, self._skew_mm)
        metal_mask = compute_metal_mask(self._scenarios[0], self.layout, pose, mill)
        return self._patterns.find_candidates(sides, metal_mask)
