"""A model's accuracy on simulated logs that no training or setting has used.

Usage: python benchmarks/accuracy.py [--models NAME ...] [--plot FILE.png] [--cache DIR]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from accuracy_logs import KnotOutcome, iter_logs, list_knot_outcomes
from matplotlib.figure import Figure
from scipy import ndimage

import ctlog
from ctlog import Label
from ctlog.evaluation import MIN_DEFECT_MM, SegmentationMetrics, compute_metrics
from ctlog.simulate import SimulatedLog

FIRST_SEED = 5000
ROTATED_LOG_COUNT = 12
CONTRAST_BINS = (1.0, 1.04, 1.065, 1.095, 1.13, 1.2, 1.6)


@dataclass
class Accumulator:
    segmenter: ctlog.Segmenter
    metrics: dict[str, SegmentationMetrics] = field(
        default_factory=lambda: defaultdict(SegmentationMetrics)
    )
    knots: list[KnotOutcome] = field(default_factory=list)
    zone_counts: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))  # overlap and size
    pith_errors_mm: list[float] = field(default_factory=list)
    rotation_changes: list[float] = field(default_factory=list)

    def add(self, group: str, simulated: SimulatedLog, truth: ctlog.Log) -> None:
        log = self.segmenter.segment(ctlog.Scan(simulated.values, simulated.spacing_mm))
        metrics = compute_metrics(truth, log)
        self.metrics[group] += metrics
        if group == "clear":
            self.metrics[f"clear {simulated.species}"] += metrics
            return
        self.knots += list_knot_outcomes(group, simulated, log)
        self.pith_errors_mm.append(
            np.nanmedian(np.linalg.norm(log.pith_mm - simulated.pith_mm, axis=1))
        )
        if np.isfinite(simulated.wet_sapwood_mm).all():
            self._add_zones(simulated, log)
        if group == "mixed" and len(self.rotation_changes) < ROTATED_LOG_COUNT:
            self._add_rotation(simulated, log)

    def _add_zones(self, simulated: SimulatedLog, log: ctlog.Log) -> None:
        voxels = np.nonzero((simulated.labels == Label.KNOT) | (log.labels == Label.KNOT))
        offsets_mm = (
            np.transpose(voxels[1:]) * simulated.spacing_mm[1:] - simulated.pith_mm[voxels[0]]
        )
        is_sapwood = np.linalg.norm(offsets_mm, axis=1) > simulated.wet_sapwood_mm[voxels[0]]
        is_equal = simulated.labels[voxels] == log.labels[voxels]
        self.zone_counts += [
            np.bincount(is_sapwood, counts, 2) for counts in (2 * is_equal, 1 + is_equal)
        ]

    def _add_rotation(self, simulated: SimulatedLog, log: ctlog.Log) -> None:
        angle_deg = 17 + 29 * len(self.rotation_changes)
        values = ndimage.rotate(simulated.values, angle_deg, (1, 2), order=3, cval=-1000)
        rotated = self.segmenter.segment(ctlog.Scan(values, simulated.spacing_mm))
        before, after = (np.count_nonzero(item.labels == Label.KNOT) for item in (log, rotated))
        self.rotation_changes.append(abs(after - before) / max(before, 1))

    def iter_figures(self) -> Iterator[tuple[str, str]]:
        mixed = self.metrics["mixed"]
        yield "mixed logs: voxels correct", f"{mixed.accuracy:.2%}"
        for name in ("bark", "knot", "decay", "split"):
            yield f"mixed logs: Dice, {name}", f"{mixed.dice[name] or 0:.3f}"
        for group in ("hardwood", "faint", "softwood"):
            yield f"green {group}: Dice, knot", f"{self.metrics[group].dice['knot'] or 0:.3f}"
        for zone, dice in zip(
            ("heartwood", "wet sapwood"), np.divide(*self.zone_counts), strict=True
        ):
            yield f"Dice, knot in {zone}", f"{dice:.3f}"
        large = [knot for knot in self.knots if knot.diameter_mm >= MIN_DEFECT_MM]
        usual = [knot for knot in large if knot.group != "faint"]
        yield "knots ≥ 10 mm found, not counting faint logs", format_recall(usual)
        hardwood = select_hardwood_knots(self.knots)
        for low, high in pairwise(CONTRAST_BINS):
            selected = [knot for knot in hardwood if low <= knot.contrast < high]
            yield f"hardwood knots ≥ 10 mm found, contrast {low} to {high}", format_recall(selected)
        thin = [knot for knot in self.knots if knot.species == "spruce" and knot.step_mm == 10]
        yield (
            "spruce knots of 4 to 6 mm found, 10 mm slices",
            format_recall([knot for knot in thin if 4 <= knot.diameter_mm < 6]),
        )
        errors_mm = np.array([knot.diameter_error_mm for knot in usual if knot.listed_count])
        yield (
            "diameter RMSE, bias; mm",
            f"{np.sqrt(np.mean(errors_mm**2)):.1f}, {errors_mm.mean():+.1f}",
        )
        counts = [knot.listed_count for knot in usual if knot.listed_count]
        yield "listed knots per knot found", f"{np.mean(counts):.2f}"
        yield "median pith error, mm", f"{np.median(self.pith_errors_mm):.1f}"
        changes = self.rotation_changes or [np.nan]
        yield (
            "knot volume change on rotation: median, max",
            f"{np.median(changes):.1%}, {max(changes):.1%}",
        )
        for group, metrics in self.metrics.items():
            if group.startswith("clear"):
                rate = metrics.false_counts.total() / metrics.length_m
                yield f"false defects per m, {group}, {metrics.length_m:.1f} m", f"{rate:.2f}"


def select_hardwood_knots(knots: list[KnotOutcome]) -> list[KnotOutcome]:
    return [
        knot
        for knot in knots
        if knot.group in ("hardwood", "faint") and knot.diameter_mm >= MIN_DEFECT_MM
    ]


def format_recall(knots: list[KnotOutcome]) -> str:
    found_count = sum(knot.listed_count > 0 for knot in knots)
    return f"{found_count / max(len(knots), 1):.0%} of {len(knots)}"


def plot_recall(knots: list[KnotOutcome], path: Path) -> None:
    figure = Figure((11, 3.6), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    hardwood = select_hardwood_knots(knots)

    def plot_bins(
        index: int,
        label: str,
        population: list[KnotOutcome],
        get_value: Callable[[KnotOutcome], float],
        edges: tuple[float, ...],
    ) -> None:
        bins = [
            [knot for knot in population if low <= get_value(knot) < high]
            for low, high in pairwise(edges)
        ]
        bins = [members for members in bins if len(members) >= 5]
        centres = [np.median([get_value(knot) for knot in members]) for members in bins]
        recalls = np.array(
            [np.mean([knot.listed_count > 0 for knot in members]) for members in bins]
        )
        errors = np.sqrt(recalls * (1 - recalls) / [len(members) for members in bins])
        axes[index].errorbar(
            centres, 100 * recalls, 100 * errors, marker="o", capsize=3, label=label
        )

    diameter_bins_mm = (4, 6, 10, 15, 25, 40, 150)
    plot_bins(0, "Green hardwood, ≥ 10 mm", hardwood, lambda knot: knot.contrast, CONTRAST_BINS)
    for label, groups in (
        ("Green hardwood", ("hardwood", "faint")),
        ("Green softwood", ("softwood",)),
    ):
        population = [knot for knot in knots if knot.group in groups]
        plot_bins(1, label, population, lambda knot: knot.diameter_mm, diameter_bins_mm)
    faint = [knot for knot in hardwood if knot.group == "faint"]
    plot_bins(2, "Faint hardwood, ≥ 10 mm", faint, lambda knot: knot.step_mm, (1, 7, 15, 25))
    titles = "Measured contrast, knot over wood", "Diameter, mm", "Slice step, mm"
    for axis, title in zip(axes, titles, strict=True):
        axis.set(xlabel=title, ylim=(0, 102))
        axis.grid(alpha=0.3)
        axis.legend(loc="lower right")
    axes[0].set_ylabel("Simulated knots found, % ± standard error")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score models on simulated logs.")
    parser.add_argument("--models", nargs="+", default=["default", "paper"])
    parser.add_argument("--plot", type=Path, help="plot the first model's recall of knots")
    parser.add_argument("--cache", type=Path, help="keep the simulated logs in this directory")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED, help="change it for tuning")
    parser.add_argument("--groups", nargs="+", help="mixed, hardwood, faint, softwood or clear")
    args = parser.parse_args()
    accumulators = [Accumulator(ctlog.Segmenter(model)) for model in args.models]
    for group, simulated in iter_logs(args.first_seed, args.groups, args.cache):
        truth = ctlog.Log.from_labels(simulated.labels, simulated.spacing_mm, axis=0)
        for accumulator in accumulators:
            accumulator.add(group, simulated, truth)
    columns = [dict(accumulator.iter_figures()) for accumulator in accumulators]
    print(f"{'':56}" + "".join(f"{item.segmenter.model.name:>16}" for item in accumulators))
    for name in columns[0]:
        print(f"{name:56}" + "".join(f"{column[name]:>16}" for column in columns))
    if args.plot:
        plot_recall(accumulators[0].knots, args.plot)


if __name__ == "__main__":
    main()
