"""Array type aliases of the photo models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]  # (rows, columns, 3), RGB
type Features = NDArray[np.float32]
type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.int64]
type NamedArrays = dict[str, NDArray[Any]]
