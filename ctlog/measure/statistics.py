"""Row-wise statistics of arrays with missing values."""

import numpy as np
from numpy.typing import NDArray


def compute_nan_quantile(values: NDArray[np.float64], quantile: float) -> NDArray[np.float64]:
    """Return `np.nanquantile(values, quantile, axis=-1)`, without its loop over rows.

    A row without any value gives NaN, and no warning.
    """
    sorted_values = np.sort(values, axis=-1)  # NaN sorts last
    position = quantile * np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0)
    lower, upper = (
        np.take_along_axis(sorted_values, round_index(position).astype(np.intp), axis=-1)
        for round_index in (np.floor, np.ceil)
    )
    return np.asarray(lower + (upper - lower) * (position % 1))[..., 0]


def compute_nan_median(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the median of the values along the last axis that are not NaN."""
    return compute_nan_quantile(values, 0.5)


def compute_nan_mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mean of the values along the last axis that are not NaN; NaN if there is none."""
    counts = (~np.isnan(values)).sum(axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(counts > 0, counts, np.nan))
