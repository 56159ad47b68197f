"""Remove the skew and the discretization of columns, which k-means mistakes for clusters."""

from typing import Any

import numpy as np

from kmeans_fast._runtime.types import Floats, Rng

_MAX_SKEWNESS = 1.0  # so much does not exceed the uniform reference
_MIN_DISCRETE_REPEATS = 10  # rows per distinct value
_LOG_SCALES = 2.0 ** np.arange(4, -9, -1)  # relative to the median distance from the minimum
_MIN_DISTINCT_VALUES = 4
_MAX_END_FRACTION = 0.03


def compute_skewness(values: Floats) -> Any:
    """Return the skewness along the last axis; 0 for constant values."""
    deviations = values - values.mean(axis=-1, keepdims=True)
    magnitudes = np.abs(deviations).max(axis=-1, keepdims=True)
    deviations /= np.where(magnitudes, magnitudes, 1)  # the raw powers could overflow
    squares = deviations * deviations
    return (squares * deviations).mean(axis=-1) / np.maximum(squares.mean(axis=-1), 1e-100) ** 1.5


def symmetrize_columns(X: Floats, indices: np.ndarray, rng: Rng) -> bool:
    """Smooth the skewed and the discrete columns of `X` in place; return whether there was one.

    The transforms are monotonic and keep the variance, so gaps between groups remain. Rows with
    equal `indices` are copies of one row, and stay equal.
    """
    copies, is_changed = indices.searchsorted(indices), False
    skewnesses = compute_skewness(X.T)
    distinct_counts = 1 + np.count_nonzero(np.diff(np.sort(X.T)), axis=1)
    are_discrete = distinct_counts * _MIN_DISCRETE_REPEATS <= len(X)
    are_candidates = are_discrete | (np.abs(skewnesses) > _MAX_SKEWNESS)
    for index in np.flatnonzero(are_candidates & (distinct_counts >= _MIN_DISTINCT_VALUES)):
        column, skewness = X[:, index], skewnesses[index]
        distinct, inverse = np.unique(-column if skewness < 0 else column, return_inverse=True)
        # A tail thins out. Many rows at its end are a group, which a transform would hide.
        n_last = np.count_nonzero(inverse == len(distinct) - 1)
        has_tail = abs(skewness) > _MAX_SKEWNESS and n_last <= max(4, _MAX_END_FRACTION * len(X))
        if not (has_tail or are_discrete[index]):
            continue
        steps = np.diff(distinct, prepend=-np.inf, append=np.inf)
        widths = np.minimum(steps[:-1], steps[1:])[inverse]
        values = distinct[inverse] + widths * (rng.random(len(X))[copies] - 0.5)
        if has_tail:
            values = _compress_tail(values)
        column[:] = values * (column.std() / values.std())
        is_changed = True
    return is_changed


def _compress_tail(values: Floats) -> Floats:
    """Apply the mildest logarithm that brings the skewness within `_MAX_SKEWNESS`."""
    values = values - values.min()
    values /= np.median(values) or 1.0
    for scale in _LOG_SCALES:
        compressed = np.log1p(values / scale)
        if compute_skewness(compressed) <= _MAX_SKEWNESS:
            break
    return compressed
