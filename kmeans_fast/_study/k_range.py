"""Limit the values of k to those that the rows can support."""

import numpy as np

from kmeans_fast._io import InputError
from kmeans_fast._model_selection.auto_range import DEFAULT_KS
from kmeans_fast._study.options import KValues

# Distinct rows are first counted in a subsample of about this size, which usually has enough.
_SUBSAMPLE_BASE_ROWS = 1000
_SUBSAMPLE_ROWS_PER_CLUSTER = 10


def get_feasible_ks(
    points: np.ndarray, requested_ks: KValues | None, source_name: str
) -> list[int] | None:
    """Drop each k above the number of distinct `points`. None is the automatic range."""
    ks = requested_ks or DEFAULT_KS
    n_required = min(ks[-1], len(points))
    subsample_size = _SUBSAMPLE_BASE_ROWS + _SUBSAMPLE_ROWS_PER_CLUSTER * n_required
    n_distinct = len(np.unique(points[:: max(1, len(points) // subsample_size)], axis=0))
    if n_distinct < n_required:
        n_distinct = len(np.unique(points, axis=0))
    max_k = min(n_distinct, len(points) - 1)
    min_k = next(k for k in ks if k > 1)
    if min_k > max_k:
        raise InputError(
            f"{source_name}: too few rows for k={min_k}: {len(points):,}, "
            f"of which {n_distinct:,} distinct"
        )
    if requested_ks is None and max_k >= ks[-1]:
        return None
    return [k for k in ks[:max_k] if k <= max_k]
