"""The optimal clustering of one column, by a plain dynamic program."""

import numpy as np


def compute_optimal_inertias(values, weights, max_k):
    """Return the least inertia for k = 1, ..., max_k. O(max_k n^2)."""
    weights = np.ones(len(values)) if weights is None else weights
    order = np.flatnonzero(weights)[np.argsort(values[weights > 0])]
    values, weights, n = values[order], weights[order], len(order)
    costs = np.full((n + 1, n + 1), np.inf)  # [start, stop]
    np.fill_diagonal(costs, 0)
    for start in range(n):
        offsets, totals = values[start:] - values[start], weights[start:].cumsum()
        means = (weights[start:] * offsets).cumsum() / totals
        # Welford's increments, which are all positive.
        increments = weights[start + 1 :] * totals[:-1] / totals[1:]
        increments *= (offsets[1:] - means[:-1]) ** 2
        costs[start, start + 1 :] = np.r_[0, increments.cumsum()]
    layer, inertias = costs[0], []
    for _ in range(max_k):
        inertias.append(layer[n])
        layer = (layer[:, None] + costs).min(axis=0)
    return np.array(inertias)


def compute_inertia(values, weights, centers):
    sq_distances = ((values[:, None] - np.ravel(centers)) ** 2).min(axis=1)
    return sq_distances.sum() if weights is None else sq_distances @ weights
