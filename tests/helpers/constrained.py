"""Plain NumPy and SciPy references for size-constrained k-means."""

import numpy as np
from scipy.optimize import linear_sum_assignment, linprog

from helpers.reference import compute_means, compute_sq_distances


def solve_assignment(costs, size_min, size_max):
    """Return optimal labels. Each cluster has `size_max` columns, of which dummy rows fill some."""
    n_samples, n_clusters = costs.shape
    size_min = np.broadcast_to(size_min, n_clusters)
    size_max = np.broadcast_to(np.minimum(size_max, n_samples), n_clusters).astype(int)
    clusters = np.arange(n_clusters).repeat(size_max)
    is_required = np.concatenate([np.arange(count) for count in size_max]) < size_min[clusters]
    dummy_rows = np.tile(np.where(is_required, np.inf, 0), (len(clusters) - n_samples, 1))
    columns = linear_sum_assignment(np.vstack([costs[:, clusters], dummy_rows]))[1]
    return clusters[columns[:n_samples]]


def solve_relaxation(costs, weights, size_min, size_max):
    """Return the minimum inertia if rows may be divided among clusters."""
    n_samples, n_clusters = costs.shape
    column_sums = np.tile(np.eye(n_clusters), n_samples)
    return linprog(
        costs.ravel(),
        A_ub=np.vstack([column_sums, -column_sums]),
        b_ub=np.concatenate([size_max, -size_min]),
        A_eq=np.eye(n_samples).repeat(n_clusters, axis=1),
        b_eq=weights,
    ).fun


def run_constrained_lloyd(X, centers, size_min, size_max):
    """Return the centers, labels and iteration count at strict convergence."""
    previous, n_iter = None, 1
    while True:
        labels = solve_assignment(compute_sq_distances(X, centers), size_min, size_max)
        centers = compute_means(X, labels, len(centers))
        if np.array_equal(labels, previous):
            return centers, labels, n_iter
        previous, n_iter = labels, n_iter + 1


def draw_limits(rng, sizes):
    """Return integer limits that `sizes` satisfies: exact, one-sided or two-sided."""
    lower_slack, upper_slack = rng.choice([0, 2, sizes.sum()], 2)
    size_min = np.maximum(sizes - rng.integers(lower_slack + 1, size=len(sizes)), 0)
    return size_min, np.maximum(sizes + rng.integers(upper_slack + 1, size=len(sizes)), 1)


def draw_rows(rng, n_samples, n_features, kind):
    shape = (n_samples, n_features)
    match kind:
        case "normal":
            return rng.normal(size=shape)
        case "lattice":
            return rng.integers(3, size=shape).astype(float)
        case "inexact lattice":
            return rng.integers(4, size=shape) / 10 + 0.7
        case "duplicates":
            return rng.normal(size=(3, n_features))[rng.integers(3, size=n_samples)]
        case "outliers":
            return rng.normal(size=shape) * rng.choice([1, 1e9], (n_samples, 1), p=[0.9, 0.1])
    raise ValueError(kind)


ROW_KINDS = ["normal", "lattice", "inexact lattice", "duplicates", "outliers"]
