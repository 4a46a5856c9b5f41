"""The distribution of simulated scans that the shipped models are trained on."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.scan import Scan
from ctlog.segment.pipeline import Slab
from ctlog.segment.slabs import prepare_slices
from ctlog.segmenter import get_scan_parameters
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.sawlog import render_slices
from ctlog.simulate.scene import Scene, SceneOptions
from ctlog.simulate.species import SPECIES
from ctlog.training.example_extraction import Examples, extract_examples
from ctlog.training.worker_setup import limit_to_one_thread

# Seeds from here up are reserved for training, so that `ctlog simulate` gives unseen logs.
FIRST_TRAINING_SEED = 10**9
MEAN_EXAMPLES_PER_LOG = 6

# Single slices, long stacks for the long-range inputs, and short stacks of thin slices. Weighted
# so that the first two each give nearly half of the examples.
_SCAN_KIND_WEIGHTS = {"single": 0.8, "long": 0.15, "short": 0.05}
# Of the single slices and of the long stacks, this fraction shows the hardest real cases.
_HARD_CASE_PROBABILITY = {"single": 0.2, "long": 0.45, "short": 0}
_SPECIES_WEIGHTS = {
    "oak": 4.2, "beech": 1.9, "poplar": 0.7, "pine": 1.6, "spruce": 2.5, "fir": 0.7,
    "douglas-fir": 1.2,
}  # fmt: skip
_MOISTURE_WEIGHTS = {"green": 5.5, "part-dried": 1.5, "dry": 2.3, "frozen": 1.1}
_SINGLE_SLICES_PER_LOG = 4
_MAX_DIAMETER_PX = 500
_PENDING_LOGS_PER_WORKER = 40


def simulate_examples(
    seed: int, log_index: int, model_format: int, max_diameter_px: int = _MAX_DIAMETER_PX
) -> Examples | None:
    """Return the examples of one log of a seed's series, or None if no slice shows the log."""
    log_seed = FIRST_TRAINING_SEED * (seed + 1) + log_index
    rng = RandomSampler(log_seed, 1)
    kind = rng.choice(_SCAN_KIND_WEIGHTS)
    options = _sample_options(rng, kind, max_diameter_px)
    if rng.bernoulli(_HARD_CASE_PROBABILITY[kind]):
        options = (_to_dried_oak if kind == "single" else _to_faint_hardwood)(rng, options)
    scene = Scene(log_seed, options)
    is_single = kind == "single"
    indices = _sample_single_slices(rng, scene) if is_single else range(scene.shape[0])
    values, labels, pith_mm = render_slices(scene, indices)
    scan = Scan(values, scene.options.spacing_mm, scene.options.unit)
    parameters = get_scan_parameters(scan, 0, model_format)

    def extract(start: int, stop: int, selected: list[int]) -> Examples | None:
        slab = Slab(prepare_slices(values[start:stop], 0), 0, 0, stop - start)
        annotations = {index - start: (labels[index], pith_mm[index]) for index in selected}
        return extract_examples(parameters, slab, annotations, rng.generator)

    if is_single:
        return Examples.concatenate(extract(n, n + 1, [n]) for n in range(len(values)))
    # Adjacent slices are nearly copies of each other, above all thin ones.
    probability = 0.7 * min(1, scene.options.spacing_mm[0] / 10) ** 0.4
    return extract(0, len(values), [n for n in indices if rng.bernoulli(probability)])


def simulate_example_set(
    seed: int,
    log_count: int,
    model_format: int,
    max_diameter_px: int = _MAX_DIAMETER_PX,
    on_log: Callable[[], object] = lambda: None,
) -> Examples:
    """Return the examples of the first `log_count` logs, simulated on threads."""

    def simulate(log_index: int) -> Examples | None:
        examples = simulate_examples(seed, log_index, model_format, max_diameter_px)
        on_log()
        return examples

    examples = Examples.concatenate(parallel_map(simulate, range(log_count)))
    assert examples is not None
    return examples


def iter_simulated_examples(
    seed: int, log_count: int, model_format: int
) -> Generator[Examples | None, None, None]:
    """Yield each log's examples in order, from processes on the cores that training leaves free."""
    worker_count = max(1, get_thread_count() - 1)
    pool = ProcessPoolExecutor(worker_count, get_context("spawn"), limit_to_one_thread)
    pending: deque[Future[Examples | None]] = deque()
    try:
        for log_index in range(log_count):
            pending.append(pool.submit(simulate_examples, seed, log_index, model_format))
            if len(pending) > _PENDING_LOGS_PER_WORKER * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _sample_options(rng: RandomSampler, kind: str, max_diameter_px: int) -> SceneOptions:
    """Sample a log and a scanner from the whole supported range."""
    species = rng.choice(_SPECIES_WEIGHTS)
    diameter_mm = rng.log_uniform(120, 900) if rng.bernoulli(0.3) else rng.uniform(190, 460)
    pixel_mm = rng.log_uniform(0.3, 3) if rng.bernoulli(0.4) else rng.uniform(0.55, 1)
    thickness_mm: float | None = rng.log_uniform(0.5, 6)
    air_mm = tilt_deg = 0.0
    if kind == "single":
        step_mm, length_mm = 1.0, 900.0
        if rng.bernoulli(0.5 if SPECIES[species].is_softwood else 0.15):  # an industrial scanner
            thickness_mm, pixel_mm = rng.uniform(7, 16), rng.log_uniform(0.7, 1.8)
    elif kind == "long":
        step_mm = rng.choice({10.0: 0.7, 5.0: 0.08, rng.log_uniform(6, 20): 0.22})
        length_mm = rng.uniform(300, 330 if step_mm < 7 else 480)
        # Thin slices at a wide step stand for a finely sliced scan, at a fraction of the cost.
        thickness_mm = thickness_mm if rng.bernoulli(0.25) else None
        pixel_mm = rng.log_uniform(0.7, 2.6)
        max_diameter_px = min(max_diameter_px, int(rng.uniform(190, 380)))
        air_mm, tilt_deg = rng.sample_optional(0.2, 5, 20), rng.sample_optional(0.08, 2, 20)
    else:
        step_mm, thickness_mm = rng.log_uniform(0.6, 5), None
        length_mm, air_mm = step_mm * int(rng.uniform(4, 14)), rng.sample_optional(0.1, 1, 6)
    pixel_mm = float(np.clip(pixel_mm, diameter_mm / max_diameter_px, diameter_mm / 50))
    aspect = rng.log_uniform(0.85, 1.18) if rng.bernoulli(0.1) else 1
    rows, columns = (int(diameter_mm / pixel_mm * rng.uniform(0.9, 1.2)) for _ in range(2))
    return SceneOptions(
        species,
        rng.choice(_MOISTURE_WEIGHTS),
        diameter_mm,
        length_mm,
        (step_mm, pixel_mm * aspect, pixel_mm / aspect),
        field_px=(rows, columns) if rng.bernoulli(0.06) and not tilt_deg else None,
        unit="grey" if rng.bernoulli(0.55 if kind == "single" else 0.3) else "HU",
        defect_rate=rng.choice({0: 0.1, 1: 0.4, 2: 0.35, 3: 0.15}) * (2 if kind == "short" else 1),
        air_mm=air_mm,
        max_tissue_kg_m3=np.inf,  # brighter than real wood, so that bright rays are not knots
        snow_mm=rng.uniform(4, 35) if rng.bernoulli(0.02) else None,
        tilt_deg=tilt_deg,
        slice_thickness_mm=thickness_mm,
    )


def _to_dried_oak(rng: RandomSampler, options: SceneOptions) -> SceneOptions:
    """Select oak in thin slices: dried sapwood resembles bark, and rays resemble traces."""
    moisture, thickness_mm = rng.choice({"dry": 2, "part-dried": 1}), rng.uniform(0.6, 2)
    return replace(
        options,
        species="oak",
        moisture=moisture,
        slice_thickness_mm=thickness_mm,
        is_weathered=rng.bernoulli(0.6),
    )


def _to_faint_hardwood(rng: RandomSampler, options: SceneOptions) -> SceneOptions:
    """Select knots that only the long-range inputs reveal. Coarse pixels suffice for those."""
    pixel_mm = options.diameter_mm / rng.uniform(110, 190)
    return replace(
        options,
        species=rng.choice({"oak": 2, "beech": 2, "poplar": 1}),
        moisture="green",
        spacing_mm=(max(options.spacing_mm[0], 10), pixel_mm, pixel_mm),
        field_px=None,
        defect_rate=1.3 * options.defect_rate,
        knot_contrast=1 + rng.log_uniform(0.055, 0.2),
    )


def _sample_single_slices(rng: RandomSampler, scene: Scene) -> list[int]:
    """Return indices of 1 mm steps, of which about half pass through a knot."""
    indices = []
    for _ in range(_SINGLE_SLICES_PER_LOG):
        height_mm = rng.uniform(0, scene.stem.length_mm)
        if scene.branches and rng.bernoulli(0.55):
            branch = rng.choice({branch: branch.radius_mm**0.6 for branch in scene.branches})
            end_mm = min(branch.end_mm, scene.stem.radius_mm)
            radial_mm = branch.start_mm + rng.uniform(0.15, 1) * (end_mm - branch.start_mm)
            height_mm = float(branch.compute_height_mm(radial_mm))
        indices.append(int(np.clip(height_mm, 0, scene.shape[0] - 1)))
    return indices
