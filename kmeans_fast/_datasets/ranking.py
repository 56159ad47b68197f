"""The nearest centers from all distances, for datasets that have no top-n kernel."""

from collections.abc import Callable

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.types import Floats, Labels

_BLOCK_SIZE = 1 << 17  # distances in the cache at once
_MAX_SCANS = 32  # for more, sorting takes less time than a scan for each minimum


def rank_centers[D: InMemoryDataset](
    dataset: D,
    compute_sq_distances: Callable[[D], Floats],
    centers: Floats,
    n_nearest: int,
    sq_distances: Floats | None,
) -> Labels:
    """Implement `find_nearest_centers`."""
    if n_nearest == 1:
        out = None if sq_distances is None else sq_distances[:, 0]
        return dataset.find_nearest(centers, out)[:, None]
    labels = np.empty((dataset.n_samples, n_nearest), np.int32)
    step = max(1, _BLOCK_SIZE // len(centers))
    for start in range(0, dataset.n_samples, step):
        rows = slice(start, start + step)
        values = compute_sq_distances(dataset.select_rows(rows))
        labels[rows] = order = _find_smallest(values, n_nearest)
        if sq_distances is not None:
            sq_distances[rows] = np.take_along_axis(values, order, axis=1)
    if sq_distances is None:
        labels[:, 1:].sort(axis=1)
    return labels


def _find_smallest(values: Floats, count: int) -> np.ndarray:
    """Return the indices of each row's `count` smallest `values`, the lowest first in a tie."""
    if count > _MAX_SCANS:
        return values.argsort(axis=1, stable=True)[:, :count]
    remaining, rows = values.copy(), np.arange(len(values))
    order = np.empty((count, len(values)), np.intp)
    for indices in order:
        remaining[rows, remaining.argmin(axis=1, out=indices)] = np.inf
    return order.T
