"""Decide whether a column is clustered on a logarithmic scale.

The transform is ``asinh(x / log_scale)``: logarithmic for large values, and defined for zero and
negative ones (Burbidge, Magee and Robb 1988).
"""

import numpy as np

from kmeans_fast._model_selection.symmetry import compute_skewness
from kmeans_fast._study.outliers import estimate_step, find_limits, select_within

TRANSFORMS = ("auto", "log", "none")
_MEDIAN_TO_SCALE_RATIO = 4
_MIN_ROWS = 20
_SAMPLE_SIZE = 20_000
_STRONG_SKEWNESS = 2
_MODERATE_SKEWNESS = 0.5
_MIN_SPREAD_RATIO = 5
_MIN_SPREAD_ROWS = 50
_MIN_RANGE_RATIO = 10
_N_QUANTILE_BINS = 20


def fit_log_scale(sorted_values: np.ndarray, transform: str) -> float | None:
    """Return the column's `log_scale`, or None if it is not transformed."""
    positive = sorted_values[sorted_values.searchsorted(0, side="right") :]
    if transform == "none" or not len(positive):
        return None
    # Noise around zero must stay in the linear part, or its two signs become two clusters.
    noise_range = -2 * sorted_values[len(sorted_values) // _N_QUANTILE_BINS]
    log_scale = float(max(positive[len(positive) // 2] / _MEDIAN_TO_SCALE_RATIO, noise_range))
    return log_scale if transform == "log" or _is_skewed(sorted_values, log_scale) else None


def _is_skewed(sorted_values: np.ndarray, log_scale: float) -> bool:
    """Whether the inliers are skewed to the right, and the transform halves their skewness."""
    if len(sorted_values) < _MIN_ROWS:
        return False
    inliers = select_within(sorted_values, find_limits(sorted_values))
    stride = len(inliers) // _SAMPLE_SIZE + 1
    sample = inliers[stride // 2 :: stride] / log_scale
    skewness = compute_skewness(sample)
    if skewness <= _MODERATE_SKEWNESS or compute_skewness(np.arcsinh(sample)) > skewness / 2:
        return False
    return bool(skewness > _STRONG_SKEWNESS) or _has_growing_spread(sample)


def _has_growing_spread(sorted_values: np.ndarray) -> bool:
    """Whether the values span an order of magnitude, and are far sparser throughout the top fifth.

    Groups of equal spread and unequal size are skewed too, but a logarithm would merge them.
    """
    low, high = np.percentile(sorted_values, [5, 95])
    if len(sorted_values) < _MIN_SPREAD_ROWS or high < _MIN_RANGE_RATIO * low:
        return False
    indices = np.linspace(0, len(sorted_values) - 1, _N_QUANTILE_BINS + 1).astype(int)
    quantiles = sorted_values[indices]
    # Tied values are spread evenly over one step, so that the density of a count is finite.
    start, stop = (sorted_values.searchsorted(quantiles, side) for side in ("left", "right"))
    widths = np.diff(quantiles + estimate_step(sorted_values) * (indices - start) / (stop - start))
    upper, lower = widths[-_N_QUANTILE_BINS // 5 :], widths[: _N_QUANTILE_BINS // 2]
    return bool(upper.min() > _MIN_SPREAD_RATIO * np.sort(lower)[1])
