"""The classifier's per-pixel output: a label and its logit margin, packed into one byte.

The low three bits contain the label. The other five contain the difference between the two
highest logits, in units of a quarter.
"""

import numpy as np
from numpy.typing import NDArray

PackedLabels = NDArray[np.uint8]

LABEL_BITS, LABEL_MASK = 3, 7
MARGIN_SHIFT, MAX_MARGIN = 8, 30

# A gate cell is `UNDECIDED`, or `CERTAIN | label`, which exceeds every value of the window net.
UNDECIDED = 0
CERTAIN = (MAX_MARGIN + 1) << LABEL_BITS
