"""Inputs that defeat quantization, pruning or batching, beside scikit-learn; and peak memory."""

import sys
import warnings
from functools import cache, lru_cache, partial
from importlib import import_module

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

from . import datasets, fits, machine
from .generators import (
    hash_columns,
    make_embeddings,
    make_mixture,
    make_short_texts,
    make_sparse_one_hot,
)
from .harness import call_function, compare
from .timing import Implementation

BATCH_SIZES = [2**exponent for exponent in range(11)]
VERIFIED_ROW_COUNT = 200
MEMORY_ALLOWANCE_PER_ROW = 64


def make_one_hot(n_samples, n_features):
    X = np.zeros((n_samples, n_features))
    X[np.arange(n_samples), np.random.default_rng(0).integers(n_features, size=n_samples)] = 1
    return X


# name: (function that returns X, estimator, n_clusters)
FIT_CASES = {
    "one-hot-5000x2000-k100": (lambda: make_one_hot(5000, 2000), "KMeans", 100),
    "wide-1000x20000-k10": (lambda: make_mixture(1000, 20_000, rotate=False), "KMeans", 10),
    "equal-rows-200000x16-k8": (lambda: np.full((200_000, 16), 0.1), "KMeans", 8),
    "fortran-128MB-k4": (lambda: np.asfortranarray(make_mixture(250_000, 64)), "KMeans", 4),
    "hashed-columns-k10": (lambda: hash_columns(datasets.load_newsgroups()[:5000]), "KMeans", 10),
    "bisecting-newsgroups-k20": (datasets.load_newsgroups, "BisectingKMeans", 20),
    "bisecting-sparse-one-hot-k20": (lambda: make_sparse_one_hot(200_000), "BisectingKMeans", 20),
}


@lru_cache(maxsize=1)
def load_fit_case(case):
    return FIT_CASES[case][0]()


def fit_estimator(module, X, estimator_name, n_clusters, seed):
    model = getattr(import_module(module), estimator_name)(n_clusters, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X).n_clusters


@compare({name: partial(fit_estimator, module) for name, module in fits.MODULES.items()})
@pytest.mark.parametrize("case", FIT_CASES)
def test_fit(run_benchmark, case, pytestconfig):
    """fit at defaults"""
    X, (_, estimator_name, n_clusters) = load_fit_case(case), FIT_CASES[case]
    seeds = range(pytestconfig.option.seeds or 2)
    run_benchmark(X, estimator_name, n_clusters, seeds=seeds, warmup=(X[:100], estimator_name, 2))


def fit_centers(X, n_clusters):
    centers, _ = fits.fit_kmeans("kmeans_fast", X[:20_000], None, n_clusters, seed=0, max_iter=5)
    return centers.astype(X.dtype)


def make_outlier_case(cells, value, fit_on_outliers):
    X = make_mixture(200_000, 32)
    if fit_on_outliers:
        X[cells] = value
    centers = fit_centers(X, 100)
    X[cells] = value
    return X, centers


def make_sparse_case(X, n_clusters):
    return X, fit_centers(X, n_clusters)


def append_timestamps(X):
    """Append a column of Unix times that span one minute."""
    timestamps = 1.7e9 + np.random.default_rng(0).uniform(0, 60, (X.shape[0], 1))
    return sparse.hstack([X, timestamps], format="csr")


# name: function that returns X and the centers. In "-fitted" cases, the fit saw the outliers too.
PREDICT_CASES = {
    "one-cell-1e20": partial(make_outlier_case, (0, 0), 1e20, False),
    "one-cell-1e20-fitted": partial(make_outlier_case, (0, 0), 1e20, True),
    "half-column-1e9": partial(make_outlier_case, np.s_[::2, 0], 1e9, False),
    "half-column-1e9-fitted": partial(make_outlier_case, np.s_[::2, 0], 1e9, True),
    "sparse-newsgroups-k20": lambda: make_sparse_case(datasets.load_newsgroups(), 20),
    "sparse-short-texts-k50": lambda: make_sparse_case(make_short_texts(100_000), 50),
    "sparse-one-hot-k20": lambda: make_sparse_case(make_sparse_one_hot(200_000), 20),
    "sparse-timestamp-k50": lambda: make_sparse_case(
        append_timestamps(make_sparse_one_hot(50_000, n_categories=400)), 50
    ),
}


@lru_cache(maxsize=1)
def load_predict_case(case):
    """Return X, the centers, and direct squared distances between them for the first rows."""
    X, centers = PREDICT_CASES[case]()
    rows = X[:VERIFIED_ROW_COUNT]
    return X, centers, cdist(rows.toarray() if sparse.issparse(X) else rows, centers, "sqeuclidean")


def bind_predict(module, X, centers, metric):
    return fits.create_fitted_model(module, centers, metric).predict, X


PREDICTORS = {
    name: Implementation(call_function, partial(bind_predict, module))
    for name, module in fits.MODULES.items()
}


@compare(PREDICTORS)
@pytest.mark.parametrize("case", PREDICT_CASES)
def test_predict(run_benchmark, case):
    """predict with outliers or sparse rows"""
    X, centers, sq_distances = load_predict_case(case)

    def get_metrics(labels):
        assigned = sq_distances[np.arange(VERIFIED_ROW_COUNT), labels[:VERIFIED_ROW_COUNT]]
        is_incorrect = assigned > sq_distances.min(axis=1) * (1 + 1e-9)
        return {"fraction of incorrect labels": is_incorrect.mean()}

    run_benchmark(X, centers, "euclidean", get_metrics=get_metrics)


@cache
def load_batch_case(data_name):
    """Return unit-norm rows and centers, on which cosine and Euclidean labels agree."""
    if data_name == "tfidf-k50":
        X = normalize(datasets.load_newsgroups())
        return X, normalize(fit_centers(X, 50))
    X = make_embeddings(max(BATCH_SIZES) + 4096, 128, np.float32)
    return X[:-4096], X[-4096:]


@compare(PREDICTORS)
@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize(
    ("metric", "data_name"),
    [("euclidean", "d128-k4096"), ("cosine", "d128-k4096"), ("cosine", "tfidf-k50")],
)
def test_predict_batch(run_benchmark, metric, data_name, batch_size):
    """predict on unit-norm rows, by batch size"""
    X, centers = load_batch_case(data_name)
    run_benchmark(X[:batch_size], centers, metric, warmup=(X[:1], centers[:2], metric))


@compare(PREDICTORS)
@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("case", [case for case in PREDICT_CASES if case.startswith("sparse")])
def test_predict_sparse_batch(run_benchmark, case, batch_size):
    """predict on sparse rows, by batch size"""
    X, centers, _ = load_predict_case(case)
    run_benchmark(X[:batch_size], centers, "euclidean", warmup=(X[:1], centers[:2], "euclidean"))


def compute_silhouette(module, X, labels):
    return import_module(module).silhouette_score(X, labels)


@compare(
    {
        "kmeans_fast": partial(compute_silhouette, "kmeans_fast"),
        "scikit-learn": partial(compute_silhouette, "sklearn.metrics"),
    }
)
@pytest.mark.parametrize(("n_samples", "n_features"), [(5000, 384), (3000, 1536), (1000, 10_000)])
def test_silhouette(run_benchmark, n_samples, n_features):
    """silhouette_score of wide float64 rows"""
    X = make_mixture(n_samples, n_features, rotate=False)
    labels = pairwise_distances_argmin(X, X[:10])
    run_benchmark(
        X, labels, get_metrics=lambda score: {"score": score}, warmup=(X[:100], labels[:100])
    )


def measure_fit_memory(module, X):
    estimator_class = import_module(module).KMeans
    initial_rss = machine.reset_peak_rss()
    centers = estimator_class(16, max_iter=10, random_state=0).fit(X).cluster_centers_
    extra_bytes = machine.get_peak_rss() - initial_rss
    return {
        "peak memory excluding X, MB": extra_bytes / 1e6,
        "ratio to the size of X": extra_bytes / X.nbytes,
        f"ratio to the size of X plus {MEMORY_ALLOWANCE_PER_ROW} bytes per row": extra_bytes
        / (X.nbytes + MEMORY_ALLOWANCE_PER_ROW * len(X)),
        "bits per center value": 8 * centers.itemsize,
    }


@lru_cache(maxsize=1)
def make_pixels(n_samples, n_features):
    X = make_mixture(n_samples, n_features, np.float32)
    return np.clip(128 + 40 * X / X.std(), 0, 255).astype(np.uint8)


@compare({name: partial(measure_fit_memory, module) for name, module in fits.MODULES.items()})
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize(
    ("n_samples", "n_features"), [(1_000_000, 3), (400_000, 32), (30_000, 784)]
)
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_peak_memory(run_benchmark, n_samples, n_features, dtype):
    """Peak memory of fit, k=16, up to 10 iterations"""
    run_benchmark.worker.close()  # a used process would allocate from its free lists, unmeasured
    run_benchmark(make_pixels(n_samples, n_features).astype(dtype), get_metrics=dict)
