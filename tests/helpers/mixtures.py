"""Gaussian mixtures with a known number of clusters."""

import numpy as np


def make_mixture(n_clusters, n_features=2, n_samples=300, seed=0, min_distance=7.0, balance=np.inf):
    """Unit Gaussians whose centers are index least `min_distance` apart."""
    rng = np.random.default_rng(seed)
    centers, side = [], min_distance / n_features**0.5
    while len(centers) < n_clusters:
        center = rng.uniform(0, side, n_features)
        if all(np.linalg.norm(center - other) >= min_distance for other in centers):
            centers.append(center)
        side *= 1.005
    proportions = 1 + rng.exponential(1, n_clusters) ** 2 / balance
    labels = rng.choice(n_clusters, n_samples, p=proportions / proportions.sum())
    return np.array(centers)[labels] + rng.normal(size=(n_samples, n_features))
