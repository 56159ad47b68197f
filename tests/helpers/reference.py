"""A NumPy float64 reference for k-means, and data that is hard for the kernels."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def compute_sq_distances(X, centers):
    X = np.ascontiguousarray(X, dtype=np.float64)
    return np.column_stack([((X - center) ** 2).sum(axis=1) for center in centers])


def find_nearest(X, centers):
    return compute_sq_distances(X, centers).argmin(axis=1)


def compute_inertia(X, centers, weights=None):
    min_sq_distances = compute_sq_distances(X, centers).min(axis=1)
    return float((min_sq_distances if weights is None else min_sq_distances * weights).sum())


def compute_means(X, labels, k, weights=None):
    """Return each cluster's weighted mean, or NaN if it is empty."""
    weights = np.ones(len(X)) if weights is None else weights
    means = np.full((k, X.shape[1]), np.nan)
    for label in np.unique(labels[weights > 0]):
        members = (labels == label) & (weights > 0)
        means[label] = np.average(X[members].astype(np.longdouble), 0, weights[members])
    return means


def normalize_rows(X):
    X = np.asarray(X, np.float64)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def make_random_weights(rng, n):
    return np.r_[1, rng.choice([0, 1e-9, 0.3, 1, 1e9], n - 1)]


def check_iterations(state, X, centers, weights, rng, rounding):
    """Check five iterations of `state` on the dense `X`; `rounding` is the means' rtol."""
    k, previous_labels = len(centers), np.full(len(X), -1)
    weights = np.ones(len(X)) if weights is None else weights
    for iteration in range(5):
        actual_means, cluster_weights, weight_added = state.step(centers)
        distances = compute_sq_distances(X, centers)
        labels = distances.argmin(axis=1)
        assert_array_equal(state.labels(), labels)
        assert_allclose(cluster_weights, np.bincount(labels, weights, k), rtol=1e-10)
        assert_allclose(
            weight_added, np.bincount(labels, weights * (labels != previous_labels), k), rtol=1e-10
        )
        cluster_inertia = np.bincount(labels, weights * distances.min(axis=1), k)
        assert_allclose(state.errors(centers), cluster_inertia, rtol=1e-9)
        nonempty, expected = cluster_weights > 0, compute_means(X, labels, k, weights)
        radius = np.sqrt(cluster_inertia[nonempty] / cluster_weights[nonempty])[:, None]
        tolerance = 1e-11 * radius + rounding * np.abs(expected[nonempty])
        assert (np.abs(actual_means[nonempty] - expected[nonempty]) <= tolerance).all()

        centers, previous_labels = np.where(nonempty[:, None], actual_means, centers), labels
        if iteration == 2:  # a large shift, as when an empty cluster is relocated
            centers[rng.integers(k)] = X[rng.integers(len(X))]


def make_blobs(n=300):
    """Return unit Gaussians at (0, 0), (10, 0) and (0, 10), interleaved, and their labels."""
    groups = np.arange(n) % 3
    noise = np.random.default_rng(0).normal(size=(n, 2))
    return np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]])[groups] + noise, groups


def is_same_partition(first, second):
    first, second = np.asarray(first).tolist(), np.asarray(second).tolist()
    pairs = set(zip(first, second, strict=True))
    return len(pairs) == len(set(first)) == len(set(second))


def make_mixture(rng, n, d):
    return rng.normal(size=(12, d))[rng.integers(12, size=n)] + 0.6 * rng.normal(size=(n, d))


def _make_outlier_generator(size):
    def generate(rng, n, d):
        X = make_mixture(rng, n, d)
        X[rng.integers(n, size=3), rng.integers(d, size=3)] = size * rng.normal(size=3)
        return X

    return generate


DATA_GENERATORS = {
    "mixture": make_mixture,
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(float),
    "duplicates": lambda rng, n, d: make_mixture(rng, 9, d)[rng.integers(9, size=n)],
    "far": lambda rng, n, d: make_mixture(rng, n, d) + 1e6,
    "two far halves": lambda rng, n, d: make_mixture(rng, n, d) + rng.choice([-1e5, 1e5], (n, 1)),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "outliers": _make_outlier_generator(1e7),
    "sentinels": _make_outlier_generator(1e30),
    "one wide column": lambda rng, n, d: make_mixture(rng, n, d) * np.r_[1e4, np.ones(d - 1)],
    "constant columns": lambda rng, n, d: np.where(np.arange(d) % 2, 7.3, make_mixture(rng, n, d)),
    "tiny": lambda rng, n, d: make_mixture(rng, n, d) * 1e-25,
    "huge": lambda rng, n, d: make_mixture(rng, n, d) * 1e19,
}
