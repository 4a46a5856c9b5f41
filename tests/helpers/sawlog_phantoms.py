"""Analytic whole-log phantoms, butt first. Angles are clockwise in a slice image."""

import numpy as np

from ctlog import Label, Log
from ctlog.sawing import Grid

COARSE_GRID = Grid(turns=3, step_mm=5, lines=60)


class Sawlog:
    def __init__(self, length=2000, radius=110, spacing=(20, 2, 2), taper=10, sweep=0, lean=0):
        self.spacing, self.length, self.radius = spacing, length, radius
        side = 2 * (radius + sweep + 12) + lean
        sizes = zip((length, side, side), spacing, strict=True)
        self.z, y, x = np.ix_(
            *(np.arange(round(mm / step), dtype="f4") * step for mm, step in sizes)
        )
        along = self.z / length
        self.y = y - side / 2 - 4 * sweep * along * (1 - along)
        self.x = x - side / 2 - lean * (along - 0.5)
        surface_distance = np.hypot(self.y, self.x) - (radius - taper * self.z / 2000)
        self.wood = surface_distance < 0
        self.labels = np.where(self.wood, 1, 2 * (surface_distance < 6)).astype(np.uint8)

    def paint_shape(self, label, angle, heights, shape):
        """Set `label` where `shape(radial, across, axial)` is true, for offsets along `angle`."""
        slices = slice(*(max(round(height / self.spacing[0]), 0) for height in heights))
        sin, cos = np.sin(np.radians(angle), dtype="f4"), np.cos(np.radians(angle), dtype="f4")
        x, y = self.x[slices], self.y[slices]
        mask = shape(x * sin - y * cos, x * cos + y * sin, self.z[slices] - np.mean(heights))
        self.labels[slices][mask & self.wood[slices]] = label
        return self

    def add_knot(self, height, angle, diameter, sound_radius=None, end=np.inf):
        def cone(radial, across, axial):
            radius = diameter / 2 * np.clip(radial / (sound_radius or self.radius), 0, 1)
            return (np.hypot(across, axial) < radius) & (radial < end)

        return self.paint_shape(Label.KNOT, angle, (height - 60, height + 60), cone)

    def add_crack(self, angle, radii, heights):
        def flat(radial, across, _):
            return (abs(across) < 1.6) & (radii[0] <= radial) & (radial < radii[1])

        return self.paint_shape(Label.SPLIT, angle, heights, flat)

    def add_nail(self, height, angle, radii):
        def rod(radial, across, _):
            return (abs(across) < 2.5) & (radii[0] <= radial) & (radial < radii[1])

        return self.paint_shape(Label.FOREIGN, angle, (height, height + self.spacing[0]), rod)

    def add_decay(self, radius, heights):
        return self.paint_shape(
            Label.DECAY, 0, heights, lambda radial, across, _: np.hypot(radial, across) < radius
        )

    def to_log(self, axis=0, reverse=False):
        """Return the `Log`. `reverse` feeds it top first, by a half turn around the vertical."""
        labels = self.labels[::-1, :, ::-1] if reverse else self.labels
        spacing = np.insert(self.spacing[1:], axis, self.spacing[0])
        return Log.from_labels(np.moveaxis(labels, 0, axis), spacing)


def make_random_sawlog(seed, radius=(100, 150), metal=True):
    rng = np.random.default_rng(seed)
    spacing = [(20, 2, 2), (15, 1.5, 2.5), (25, 3, 3)][seed % 3]
    length, radius = rng.uniform(1900, 2700), rng.uniform(*radius)
    log = Sawlog(
        length, radius, spacing, rng.uniform(5, 20), rng.uniform(0, 15), rng.uniform(0, 30)
    )
    for _ in range(12):
        position = rng.uniform(0, length), rng.uniform(0, 360)
        log.add_knot(
            *position, rng.uniform(15, 50), radius * rng.uniform(0.4, 1), rng.uniform(60, 200)
        )
    log.add_crack(rng.uniform(0, 360), (0, 60), (0, rng.uniform(200, length)))
    log.add_decay(rng.uniform(5, 30), (0, 500))
    if metal:
        inner = radius * rng.uniform(0, 0.7)
        log.add_nail(rng.uniform(0, length - 50), rng.uniform(0, 360), (inner, inner + 30))
    return log
