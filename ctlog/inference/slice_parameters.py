"""The per-slice record that the kernels read: the log's position and the normalisation."""

import numpy as np
from numpy.typing import NDArray

# The context net reads the grids of at most this many neighbouring slices on each side.
MAX_NEIGHBOURS = 8
# Model format 2 also reads order statistics over this many slices, spread evenly along the log.
LONG_RANGE_SAMPLES = 12

SLICE_PARAMETERS = np.dtype(
    [
        ("present", np.bool_),  # whether the slice contains a log
        # The frame in pixels: a square in mm around the log, which may extend beyond the slice.
        ("top", np.int64),
        ("left", np.int64),
        ("height", np.int64),
        ("width", np.int64),
        # The frame clipped to the slice: start row, stop row, start column, stop column.
        ("box", np.int64, 4),
        # value × gain + offset is 0 for air and ONE for clear wood.
        ("gain", np.float32),
        ("offset", np.float32),
        ("foreign_threshold", np.int64),  # normalised values above this are metal or stone
        ("global_features", np.int64, 2),  # context inputs that are constant over the slice
        # The remaining fields refer to slices by their index in the slab.
        ("anchor", np.int64),  # the slice whose frame and context this slice uses
        ("window", np.int64, 2),  # the previous and the next slice of the 3 × 3 × 3 window
        ("neighbours", np.int64, (2, MAX_NEIGHBOURS)),  # before and after, nearest first
        ("neighbour_count", np.int64),
        ("model_format", np.int64),
        # For format 1, every sample is the anchor and the span is 0.
        ("long_range_samples", np.int64, LONG_RANGE_SAMPLES),
        ("long_range_span", np.int64),  # the length that they cover; ONE is the maximum
    ],
    align=True,
)

SliceParameters = NDArray[np.void]  # an array of `SLICE_PARAMETERS`
