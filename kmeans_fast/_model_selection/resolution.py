"""The discretization step of each column, so that the values of a count are not clusters."""

from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.types import Floats

_MIN_SAMPLE_SIZE = 10
_MAX_SAMPLE_SIZE = 1000
_MAX_VALUE_COUNT = 1 << 16
_MIN_FREQUENT_FRACTION = 0.05


class ColumnResolution(NamedTuple):
    steps: Floats | None  # the typical difference between distinct values; None if too few rows
    rounding_variance: float  # Sheppard's correction, summed over the evenly spaced columns


def estimate_resolution(dataset: InMemoryDataset) -> ColumnResolution:
    size = min(dataset.n_samples, _MAX_SAMPLE_SIZE, _MAX_VALUE_COUNT // dataset.n_features)
    if size < _MIN_SAMPLE_SIZE:
        return ColumnResolution(None, 0.0)
    sample = dataset.take(np.random.default_rng(0).choice(dataset.n_samples, size, replace=False))
    diffs = np.sort(np.diff(np.sort(sample, axis=0), axis=0), axis=0)  # the zeros come first
    steps = diffs[-1 - np.count_nonzero(diffs, axis=0) // 2, np.arange(dataset.n_features)]
    is_evenly_spaced = np.count_nonzero(np.abs(diffs - steps) <= 1e-4 * steps, axis=0) > 1
    rounding_variance = float(np.square(steps[is_evenly_spaced]).sum() / 12)
    has_ties = np.count_nonzero(diffs == 0, axis=0) >= _MIN_FREQUENT_FRACTION * size
    for column in np.flatnonzero(has_ties & ~is_evenly_spaced):
        steps[column] = max(steps[column], _find_step_between_frequent_values(sample[:, column]))
    return ColumnResolution(steps, rounding_variance)


def _find_step_between_frequent_values(values: Floats) -> float:
    """On a log scale, the lowest values of a count are much farther apart than the median step."""
    distinct, counts = np.unique(values, return_counts=True)
    is_frequent = counts >= max(2, _MIN_FREQUENT_FRACTION * len(values))
    steps = np.diff(distinct)[is_frequent[:-1] & is_frequent[1:]]
    return float(steps[0]) if len(steps) else 0.0
