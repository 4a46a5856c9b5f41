"""Voxel classes and their display colours."""

from enum import IntEnum

UNKNOWN_LABEL = 255
"""In annotations, the label of a voxel whose class nobody has verified."""


class Label(IntEnum):
    """The class of a voxel, as stored in label arrays."""

    BACKGROUND = 0
    CLEAR = 1
    BARK = 2
    KNOT = 3
    DECAY = 4
    SPLIT = 5
    FOREIGN = 6  # metal or stone


COLOURS_RGB = {
    Label.BACKGROUND: (0, 0, 0),
    Label.CLEAR: (226, 204, 163),
    Label.BARK: (0, 158, 115),
    Label.KNOT: (213, 94, 0),
    Label.DECAY: (204, 121, 167),
    Label.SPLIT: (86, 180, 233),
    Label.FOREIGN: (240, 228, 66),
}
"""The colour of each `Label`: Okabe and Ito's colour-blind-safe palette, and natural clear wood."""
