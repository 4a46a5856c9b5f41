"""Seeded sampling of the simulator's parameters."""

from collections.abc import Mapping

import numpy as np

from ctlog.simulate.noise import PERIOD, Noise

Range = tuple[float, float]


class RandomSampler:
    """Scalar distributions, named as NumPy names them, that return plain Python numbers."""

    def __init__(self, *seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.generator.random()

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.generator.random())

    def bernoulli(self, probability: float) -> bool:
        return bool(self.generator.random() < probability)

    def poisson(self, mean: float) -> int:
        return int(self.generator.poisson(mean))

    def choice[Option](self, weights: Mapping[Option, float]) -> Option:
        totals = np.cumsum(list(weights.values()))
        return list(weights)[int(np.searchsorted(totals, self.uniform(0, totals[-1]), "right"))]

    def sample_optional(self, probability: float, low: float, high: float) -> float:
        """Return a uniform sample with `probability`, and otherwise 0."""
        return self.uniform(low, high) if self.bernoulli(probability) else 0.0

    def sample_angle(self) -> float:
        return self.uniform(-np.pi, np.pi)

    def sample_noise(self) -> Noise:
        return Noise(tuple(self.generator.uniform(0, PERIOD, 3).tolist()))

    def spawn_seed(self) -> int:
        """Return a seed for a component that repeats the same samples on every slice."""
        return int(self.generator.integers(2**62))
