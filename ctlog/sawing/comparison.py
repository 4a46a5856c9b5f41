"""The simulated value of a plan made with CT, against plans made without it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ctlog.log import Log
from ctlog.sawing.plan import Plan
from ctlog.sawing.planner import Planner
from ctlog.sawing.simulation import SawingSimulator

CONFIDENCE_LEVEL = 0.9


class PlanComparison(NamedTuple):
    """The mean simulated value of one log, with its chips and sawdust, by each way of planning."""

    ct: float
    shape: float  # optimized for a clear log of the same shape
    horns_down: float  # the same, at the rotation that has the sweep parallel to the first cuts
    uses_true_labels: bool


class RatioEstimate(NamedTuple):
    """A ratio of totals, and its confidence interval if there are at least two logs."""

    ratio: float
    interval: tuple[float, float] | None


def compare_plans(
    plan: Plan, log: Log, true_log: Log | None, seeds: Sequence[int]
) -> PlanComparison:
    """Simulate `plan` and its baselines with the same errors, on `true_log` if there is one."""
    planner = Planner(log, plan.mill, use_defects=False)
    plans = plan, planner.find_best_plan(), planner.at(planner.horns_down_deg)
    simulator = SawingSimulator(true_log or log, plan.mill)
    ct, shape, horns_down = (
        float(np.mean([simulator.simulate(item, seed).total_value for seed in seeds]))
        for item in plans
    )
    return PlanComparison(ct, shape, horns_down, true_log is not None)


def estimate_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> RatioEstimate:
    """Return the ratio of two totals over the same logs, with a Student's t interval."""
    count, total = len(numerators), float(np.sum(denominators))
    if not total:
        return RatioEstimate(math.nan, None)
    ratio = float(np.sum(numerators)) / total
    if count < 2:
        return RatioEstimate(ratio, None)
    residuals = np.subtract(numerators, np.multiply(ratio, denominators))
    standard_error = residuals.std(ddof=1) * math.sqrt(count) / abs(total)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE_LEVEL) / 2) * standard_error)
    return RatioEstimate(ratio, (ratio - margin, ratio + margin))
