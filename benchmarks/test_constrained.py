"""``ConstrainedKMeans`` with equal sizes, beside k-means-constrained and an unconstrained fit."""

from functools import partial

import numpy as np
import pytest

from . import datasets, peers
from .harness import compare


def fit_equal_sizes(X, n_clusters, seed):
    from kmeans_fast import ConstrainedKMeans

    size_min, size_max = len(X) // n_clusters, -(-len(X) // n_clusters)
    model = ConstrainedKMeans(n_clusters, size_min=size_min, size_max=size_max, random_state=seed)
    return model.fit(X).cluster_centers_, model.labels_


def fit_unconstrained(X, n_clusters, seed):
    from kmeans_fast import KMeans

    model = KMeans(n_clusters, drift_tol=0, random_state=seed).fit(X)
    return model.cluster_centers_, model.labels_


def compute_metrics(X, result):
    centers, labels = result
    return {
        "inertia": float(((X - centers[labels]) ** 2).sum()),
        "largest minus smallest size": int(np.ptp(np.bincount(labels, minlength=len(centers)))),
    }


@compare({"kmeans_fast": fit_equal_sizes, "k-means-constrained": peers.fit_k_means_constrained})
@pytest.mark.parametrize("case", ["letter", "cities"])
def test_equal_sizes(run_benchmark, case):
    """Equal sizes on 20,000 rows, one start"""
    if case == "letter":
        (X, n_clusters), seeds = datasets.load_case("letter"), range(2)
    else:
        X, n_clusters, seeds = datasets.load_array("cities", np.float64), 20, range(3)
        X = X[np.random.default_rng(0).choice(len(X), 20_000, replace=False)]
    run_benchmark(
        X,
        n_clusters,
        seeds=seeds,
        warmup=(X[:200], n_clusters),
        get_metrics=partial(compute_metrics, X),
    )


@compare({"kmeans_fast": fit_equal_sizes, "unconstrained, drift_tol=0": fit_unconstrained})
def test_cost(run_benchmark):
    """Equal sizes beside no limits, 1M x 16 at k=100"""
    X = datasets.load_case("mixture-1Mx16")[0]
    run_benchmark(X, 100, seeds=range(1), get_metrics=partial(compute_metrics, X))
