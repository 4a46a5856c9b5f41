"""Snow and ice on the outside of a log. Both are background."""

import numpy as np

from ctlog.labels import Label
from ctlog.simulate.bark import Bark
from ctlog.simulate.blending import ramp
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.section import Section
from ctlog.simulate.stem import ANGLES_RAD, Stem, look_up_angle


class Snow:
    """A coat on one side of the log or all around it. `thickness_mm` None samples a thickness."""

    def __init__(
        self, rng: RandomSampler, stem: Stem, bark: Bark, thickness_mm: float | None
    ) -> None:
        self._seed, self._bark_mm = rng.spawn_seed(), bark.thickness_mm
        # Ice on bare wet wood has no contrast, so it is only simulated on bark.
        is_ice = bark.is_intact and bark.kg_m3 < 780 and rng.bernoulli(0.35)
        self._kg_m3 = rng.uniform(820, 920) if is_ice else rng.uniform(120, 480)
        if thickness_mm is None:
            probability = 0.55 if stem.moisture == "frozen" else 0
            thickness_mm = rng.sample_optional(probability, 4, 16 if is_ice else 38)
        self.thickness_mm = thickness_mm

    def paint(self, section: Section) -> None:
        if not self.thickness_mm:
            return
        rng, height_mm = RandomSampler(self._seed), section.height_mm
        cover = np.cos(ANGLES_RAD - rng.uniform(-1, 1)) + rng.choice(
            {0.0: 0.4, 0.5: 0.25, 3.0: 0.35}
        )
        waves = rng.sample_noise().sample_circle(
            ANGLES_RAD, rng.log_uniform(5, 30), height_mm / 150
        )
        profile = np.sqrt(cover.clip(0, 1)) * (1 + rng.sample_optional(0.75, 0.02, 0.25) * waves)
        outer_mm = self.thickness_mm * profile + self._bark_mm * ramp(profile - 0.15, 0.3)
        inside_mm = look_up_angle(outer_mm, section.azimuth_rad) + section.depth_mm
        size_mm = rng.log_uniform(2, 12)
        grain = rng.sample_noise()(section.dy_mm / size_mm, section.dx_mm / size_mm, height_mm / 15)
        roughness = rng.sample_optional(0.7, 0, 0.14 if self._kg_m3 < 800 else 0.03)
        coat = self._kg_m3 * (1 + roughness * grain) * ramp(inside_mm, section.pixel_mm)
        is_outside = (section.labels == Label.BACKGROUND) & (section.depth_mm < 0)
        np.maximum(section.density, coat * is_outside, out=section.density)
