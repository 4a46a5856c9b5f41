"""Detection of nails and stones by diameter and slice step, and false alarms on knotty logs.

All logs are simulated. Each has its own species, moisture, scanner, supports and pixel size.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from scipy import ndimage

import ctlog
from ctlog import Label
from ctlog.simulate import scene as scene_module
from ctlog.simulate.foreign_bodies import STEEL_KG_M3, ForeignBody
from ctlog.simulate.sawlog import render_slices
from ctlog.simulate.section import compute_ray_direction
from ctlog.simulate.species import MOISTURES, SPECIES

STEPS_MM = (2.5, 5, 10, 20)
PIXEL_SIZES_MM = (1.0, 1.0, 1.25, 1.5, 2.0)
STONE_MARGIN_PX = np.array([1, 4, 4])  # false voxels within this distance lower the Dice score
# Every log with foreign bodies has one of each of these.
BODY_TYPES = (("steel", 2), ("steel", 3), ("steel", 5), ("stone", 8), ("stone", 16))


@dataclass(frozen=True)
class Sample:
    scan: ctlog.Scan
    labels: np.ndarray
    body_points_px: list[np.ndarray]  # (n, 3) voxels of each body, in the order of `BODY_TYPES`


def create_body(rng, stem, index: int, first_azimuth_rad: float) -> ForeignBody:
    """Return a body in its own sector. Half point roughly at the pith, and half are isotropic."""
    material, diameter_mm = BODY_TYPES[index]
    direction = rng.normal((0, 1, 0), 0.1) if rng.random() < 0.5 else rng.normal(size=3)
    is_steel = material == "steel"
    return ForeignBody(
        height_mm=stem.length_mm * rng.uniform(0.35, 0.65),
        azimuth_rad=first_azimuth_rad + 2 * np.pi * index / len(BODY_TYPES),
        distance_mm=stem.radius_mm * rng.uniform(0.5, 0.75),
        direction=tuple((direction / np.linalg.norm(direction)).tolist()),
        half_length_mm=rng.uniform(10, 22) if is_steel else rng.uniform(0, 3),
        radius_mm=diameter_mm / 2,
        kg_m3=STEEL_KG_M3 if is_steel else rng.uniform(2300, 2900),
    )


def simulate_sample(seed: int, step_mm: float, has_bodies: bool) -> Sample:
    rng = np.random.default_rng(seed)
    pixel_mm = float(rng.choice(PIXEL_SIZES_MM))
    options = scene_module.SceneOptions(
        species=str(rng.choice(list(SPECIES))),
        moisture=str(rng.choice(MOISTURES)),
        diameter_mm=rng.uniform(160, 220),
        length_mm=max(40, 7 * step_mm) if has_bodies else 14 * step_mm,
        spacing_mm=(step_mm, pixel_mm, pixel_mm),
        defect_rate=4,
        slice_thickness_mm=step_mm,
    )
    azimuth_rad, bodies = rng.uniform(0, 2 * np.pi), []

    def generate_bodies(_, stem, __):
        body_count = len(BODY_TYPES) if has_bodies else 0
        bodies.extend(create_body(rng, stem, index, azimuth_rad) for index in range(body_count))
        return bodies

    with patch.object(scene_module, "generate_foreign_bodies", generate_bodies):
        scene = scene_module.Scene(seed, options)
    values, labels, pith_mm = render_slices(scene, range(scene.shape[0]))
    points = np.argwhere(labels == Label.FOREIGN)
    offsets_mm = points[:, 1:] * pixel_mm - pith_mm[points[:, 0]]
    rays = [compute_ray_direction(body.azimuth_rad) for body in bodies]
    sectors = (offsets_mm @ np.transpose(rays)).argmax(axis=1) if bodies else []
    body_points = [points[sectors == index] for index in range(len(bodies))]
    return Sample(ctlog.Scan(values, options.spacing_mm), labels, body_points)


def iter_samples(first_seed: int, count: int, has_bodies: bool) -> Iterator[Sample]:
    for index in range(count):
        yield simulate_sample(first_seed + index, STEPS_MM[index % len(STEPS_MM)], has_bodies)


def report_detection(segmenter: ctlog.Segmenter, samples: Iterator[Sample]) -> None:
    """A body counts as detected if a foreign voxel is on it or adjacent to it."""
    detections, stone_counts = defaultdict(list), np.zeros(2)
    for sample in samples:
        is_foreign = segmenter.segment(sample.scan).labels == Label.FOREIGN
        is_near = ndimage.maximum_filter(is_foreign, 3)
        for body_type, points in zip(BODY_TYPES, sample.body_points_px, strict=True):
            voxels = tuple(points.T)
            detections[body_type, sample.scan.spacing_mm[0]].append(is_near[voxels].any())
            if body_type[0] == "stone" and len(points):
                starts, stops = points.min(axis=0) - STONE_MARGIN_PX, points.max(axis=0) + 1
                box = tuple(map(slice, starts.clip(0), stops + STONE_MARGIN_PX))
                stone_counts += 2 * is_foreign[voxels].sum(), len(points) + is_foreign[box].sum()
    print(f"{'Detected, by slice step':24}", *(f"{step_mm:>6g} mm" for step_mm in STEPS_MM))
    for material, diameter_mm in BODY_TYPES:
        cells = (detections[(material, diameter_mm), step_mm] for step_mm in STEPS_MM)
        counts = (f"{sum(cell)}/{len(cell)}" for cell in cells)
        print(f"{f'{material}, {diameter_mm} mm':24}", *(f"{count:>9}" for count in counts))
    print(f"Dice of stone: {stone_counts[0] / stone_counts[1]:.2f}")


def report_false_alarms(segmenter: ctlog.Segmenter, samples: Iterator[Sample]) -> None:
    alarms = [(segmenter.segment(sample.scan).labels == Label.FOREIGN).any() for sample in samples]
    print(f"Knotty logs with a false foreign body: {sum(alarms)} of {len(alarms)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bodies", type=int, default=200, help="nails and stones in total")
    parser.add_argument("--logs", type=int, default=200, help="knotty logs without any")
    parser.add_argument("--first-seed", type=int, default=70_000)
    args, segmenter = parser.parse_args(), ctlog.Segmenter()
    log_count = args.bodies // len(BODY_TYPES)
    report_detection(segmenter, iter_samples(args.first_seed, log_count, True))
    report_false_alarms(segmenter, iter_samples(args.first_seed + log_count, args.logs, False))


if __name__ == "__main__":
    main()
