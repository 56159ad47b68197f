"""A default ``sweep`` of k = 2 to 10 beside a loop over scikit-learn fits."""

from functools import partial

import numpy as np
import pytest

from . import datasets
from .generators import make_mixture
from .harness import compare


def run_default_sweep(X, seed):
    from kmeans_fast import sweep

    return sweep(X, random_state=seed).best_k


def run_sklearn_loop(X, seed):
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    def compute_score(k):
        return silhouette_score(X, KMeans(k, random_state=seed).fit_predict(X))

    return max(range(2, 11), key=compute_score)


def fit_once(X, seed):
    from sklearn.cluster import KMeans

    return KMeans(10, random_state=seed).fit(X).n_iter_


@compare({"kmeans_fast": run_default_sweep, "scikit-learn": run_sklearn_loop})
@pytest.mark.parametrize("n_samples", [100, 20_000])
def test_loop(run_benchmark, n_samples):
    """Rows of 8 columns: sweep, or a loop of KMeans and silhouette_score"""
    run_benchmark(make_mixture(n_samples, 8), seeds=[0])


@compare({"kmeans_fast": run_default_sweep, "scikit-learn": fit_once})
def test_million_rows(run_benchmark):
    """1M x 16: the whole sweep, or a single fit at k=10"""
    run_benchmark(datasets.load_case("mixture-1Mx16")[0], seeds=range(3))


def make_imbalanced_blobs(seed):
    """Return about 1,000 rows of k = 2 to 9 unit Gaussians with size ratios up to 100, and k."""
    rng = np.random.default_rng(seed)
    k, n_features, min_distance = (
        rng.integers(2, 10),
        rng.choice([2, 3, 5, 8, 20]),
        rng.uniform(5.5, 10),
    )
    centers, box_size = [], min_distance / n_features**0.5
    while len(centers) < k:
        center = rng.uniform(0, box_size, n_features)
        if all(np.linalg.norm(center - other) >= min_distance for other in centers):
            centers.append(center)
        box_size *= 1.005
    relative_sizes = 100 ** rng.random(k)
    X = np.repeat(
        centers, np.maximum(8, 1000 * relative_sizes / relative_sizes.sum()).astype(int), axis=0
    )
    return X + rng.normal(size=X.shape), k


def is_k_recovered(choose_k, seed):
    X, k = make_imbalanced_blobs(seed)
    return choose_k(X, seed) == k


@compare(
    {
        "kmeans_fast": partial(is_k_recovered, run_default_sweep),
        "scikit-learn": partial(is_k_recovered, run_sklearn_loop),
    }
)
def test_unequal_sizes(run_benchmark):
    """100 datasets with clusters of very unequal size"""
    run_benchmark(
        seeds=range(100), get_metrics=lambda is_correct: {"fraction with the true k": is_correct}
    )
