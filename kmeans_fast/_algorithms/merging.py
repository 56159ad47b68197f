"""Reduces the number of clusters by merging those that add the least inertia (Ward 1963)."""

import numpy as np

from kmeans_fast._algorithms.cells import search_centers
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._runtime.types import Floats, Labels

_N_NEIGHBORS = 12  # the nearest clusters that are considered as partners
_MAX_EXACT_COUNT = 2048  # more clusters get approximate neighbors
_SEARCH_WIDTH = 12


def merge_clusters(
    means: Floats, weights: Floats, n_clusters: int, n_threads: int
) -> tuple[Floats, Labels]:
    """Return the means of `n_clusters` merged clusters, and the new index of each old one."""
    means, weights = means.copy(), weights / weights.max() + 1e-100
    mapping = np.arange(len(means), dtype=np.int32)
    while (n_excess := len(means) - n_clusters) > 0:
        first, second = _match_clusters(means, weights, n_excess, n_threads)
        weights[first] += weights[second]
        means[first] += (means[second] - means[first]) * (weights[second] / weights[first])[:, None]
        is_kept = np.ones(len(means), bool)
        is_kept[second] = False
        new_indices = is_kept.cumsum(dtype=np.int32) - 1
        new_indices[second] = new_indices[first]
        means, weights, mapping = means[is_kept], weights[is_kept], new_indices[mapping]
    return means, mapping


def _find_neighbors(means: DenseDataset) -> tuple[Labels, Floats]:
    """Return the indices of each mean's neighbors, which may include it, and squared distances."""
    count = means.n_samples
    if count <= _MAX_EXACT_COUNT:
        sq_distances = np.empty((count, min(count, _N_NEIGHBORS + 1)))
        neighbors = means.find_nearest_centers(means.X, sq_distances.shape[1], sq_distances)
        return neighbors, sq_distances
    neighbors = search_centers(means, means.X, 8, _SEARCH_WIDTH)
    columns = [means.compute_assigned_sq_distances(means.X, row) for row in neighbors.T.copy()]
    return neighbors, np.column_stack(columns)


def _match_clusters(means: Floats, weights: Floats, max_pairs: int, n_threads: int) -> np.ndarray:
    """Return two rows of indices: up to `max_pairs` disjoint pairs that are cheap to merge."""
    indices = np.arange(len(means))
    neighbors, costs = _find_neighbors(DenseDataset(means, None, n_threads))
    costs /= 1 / weights[:, None] + 1 / weights[neighbors]
    costs[neighbors == indices[:, None]] = np.inf
    best = costs.argmin(axis=1)
    order = costs[indices, best].argsort(kind="stable")[: 2 * max_pairs]
    pairs: list[tuple[int, int]] = []
    matched: set[int] = set()
    for pair in zip(order.tolist(), neighbors[order, best[order]].tolist(), strict=True):
        if len(pairs) < max_pairs and matched.isdisjoint(pair):
            pairs.append(pair)
            matched.update(pair)
    return np.array(pairs).T
