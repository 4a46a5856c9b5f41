"""Species parameters. Densities are in kg/m³, and their ranges are wider than published ones."""

from dataclasses import dataclass

from ctlog.simulate.random_sampling import Range

MOISTURES = ("green", "part-dried", "dry", "frozen")
"""The valid values of `simulate_log`'s `moisture`."""


@dataclass(frozen=True)
class Species:
    is_softwood: bool
    dry_kg_m3: Range
    green_heartwood_kg_m3: Range
    green_sapwood_kg_m3: Range
    green_bark_kg_m3: Range
    bark_thickness_mm: Range  # at a diameter of 400 mm
    ring_width_mm: Range
    ring_contrast: Range  # latewood minus earlywood, divided by the dry density
    max_ray_contrast: float
    fissure_probability: float  # of deeply fissured bark
    inner_bark_probability: float  # of an inner bark that is about as dense as the wood
    level_branch_probability: float = 0  # of a tree with thin, nearly horizontal branches
    trace_probability: float = 0  # of a tree with epicormic traces


SPECIES = {
    "oak": Species(
        False, (600, 820), (920, 1150), (880, 1080), (620, 980), (8, 26), (1.2, 6), (0.12, 0.65),
        max_ray_contrast=0.36, fissure_probability=0.85, inner_bark_probability=0.85,
        trace_probability=0.6,
    ),
    "beech": Species(
        False, (620, 800), (850, 1050), (930, 1120), (800, 1300), (2.5, 10), (1.2, 6), (0.03, 0.3),
        max_ray_contrast=0.14, fissure_probability=0.1, inner_bark_probability=0,
        trace_probability=0.15,
    ),
    "poplar": Species(
        False, (360, 520), (680, 1000), (620, 920), (480, 950), (5, 22), (3, 14), (0.03, 0.3),
        max_ray_contrast=0.02, fissure_probability=0.6, inner_bark_probability=0.4,
        trace_probability=0.25,
    ),
    "pine": Species(
        True, (400, 600), (450, 660), (880, 1080), (350, 850), (1.5, 18), (1, 7), (0.2, 0.9),
        max_ray_contrast=0, fissure_probability=0.5, inner_bark_probability=0.45,
        level_branch_probability=0.15,
    ),
    "spruce": Species(
        True, (350, 500), (390, 560), (780, 1060), (550, 900), (3, 11), (1, 8), (0.15, 0.8),
        max_ray_contrast=0, fissure_probability=0.15, inner_bark_probability=0.25,
        level_branch_probability=0.8,
    ),
    "fir": Species(
        True, (350, 500), (420, 680), (830, 1060), (600, 950), (3, 14), (1.2, 8), (0.2, 0.9),
        max_ray_contrast=0, fissure_probability=0.2, inner_bark_probability=0.25,
        level_branch_probability=0.6,
    ),
    "douglas-fir": Species(
        True, (420, 600), (480, 660), (850, 1060), (500, 920), (5, 24), (2.5, 10), (0.6, 1.3),
        max_ray_contrast=0, fissure_probability=0.5, inner_bark_probability=0.45,
        level_branch_probability=0.15,
    ),
}  # fmt: skip
"""The parameters of each species, by its name in `simulate_log`."""
