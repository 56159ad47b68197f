"""``MiniBatchKMeans`` and ``BisectingKMeans`` beside scikit-learn's, at their defaults."""

from functools import partial
from importlib import import_module

import numpy as np
import pytest

from . import fits
from .generators import make_mixture
from .harness import WARMUP_ROWS, compare

BATCH_ROWS, N_BATCHES = 1000, 100

# name: (rows, columns, dtype, k)
FIT_CASES = {
    "100x4-k3": (100, 4, np.float64, 3),
    "10kx16-k20": (10_000, 16, np.float64, 20),
    "1Mx4-k8": (1_000_000, 4, np.float64, 8),
    "1Mx16-k20": (1_000_000, 16, np.float64, 20),
    "1Mx32-k100": (1_000_000, 32, np.float32, 100),
}
PARTIAL_FIT_CASES = {
    "d4-k8": (4, np.float64, 8),
    "d16-k20": (16, np.float64, 20),
    "d32-k100": (32, np.float32, 100),
    "d128-k256": (128, np.float32, 256),
}


def fit_estimator(module, estimator, X, n_clusters, seed):
    model = getattr(import_module(module), estimator)(n_clusters, random_state=seed).fit(X)
    return model.cluster_centers_, model.labels_


def fit_batches(module, X, n_clusters, seed):
    model = import_module(module).MiniBatchKMeans(n_clusters, random_state=seed)
    for start in range(0, len(X), BATCH_ROWS):
        model.partial_fit(X[start : start + BATCH_ROWS])
    return model.cluster_centers_


def create_implementations(estimator):
    return {
        name: partial(fit_estimator, module, estimator) for name, module in fits.MODULES.items()
    }


def run_fit_benchmark(run_benchmark, case, seed_count):
    n_samples, n_features, dtype, n_clusters = FIT_CASES[case]
    X = make_mixture(n_samples, n_features, dtype)

    def get_metrics(result):
        centers, labels = result
        return {"inertia": float(np.square(X - centers[labels]).sum(dtype=np.float64))}

    seeds = range(seed_count or (3 if n_samples > 10_000 else 20))
    run_benchmark(
        X, n_clusters, get_metrics=get_metrics, seeds=seeds, warmup=(X[:WARMUP_ROWS], n_clusters)
    )


@compare(create_implementations("MiniBatchKMeans"))
@pytest.mark.parametrize("case", FIT_CASES)
def test_minibatch(run_benchmark, case, pytestconfig):
    """MiniBatchKMeans(k, random_state=seed).fit(X)"""
    run_fit_benchmark(run_benchmark, case, pytestconfig.option.seeds)


@compare({name: partial(fit_batches, module) for name, module in fits.MODULES.items()})
@pytest.mark.parametrize("case", PARTIAL_FIT_CASES)
def test_partial_fit(run_benchmark, case):
    """MiniBatchKMeans.partial_fit on 100 batches of 1,000 rows"""
    n_features, dtype, n_clusters = PARTIAL_FIT_CASES[case]
    X = make_mixture(BATCH_ROWS * N_BATCHES, n_features, dtype)
    run_benchmark(
        X,
        n_clusters,
        get_metrics=lambda centers: {"inertia": fits.compute_inertia(X, centers)},
        seeds=range(3),
    )


@compare(create_implementations("BisectingKMeans"))
@pytest.mark.parametrize("case", FIT_CASES)
def test_bisecting(run_benchmark, case, pytestconfig):
    """BisectingKMeans(k, random_state=seed).fit(X)"""
    run_fit_benchmark(run_benchmark, case, pytestconfig.option.seeds)
