"""A NumPy reference for k-means on the observed values."""

import numpy as np


def remove_values(X, fraction=0.1, seed=0):
    """Return a copy of `X` with a random `fraction` of NaN."""
    return np.where(np.random.default_rng(seed).random(X.shape) < fraction, np.nan, X)


def compute_observed_sq_distances(X, centers):
    X = np.ascontiguousarray(X, dtype=np.float64)
    return np.column_stack([np.nansum((X - center) ** 2, axis=1) for center in centers])


def find_observed_nearest(X, centers):
    labels = compute_observed_sq_distances(X, centers).argmin(axis=1)
    return np.where(np.isnan(X).all(axis=1), -1, labels)


def compute_observed_means(X, labels, k, weights):
    """Return the means, NaN where a cluster has no value, and the weight of each."""
    memberships = ((labels == np.arange(k)[:, None]) * weights).astype(np.longdouble)
    totals = memberships @ ~np.isnan(X)
    with np.errstate(invalid="ignore"):
        return (memberships @ np.nan_to_num(X) / totals).astype(float), totals.astype(float)
