"""The scores and ``transform`` beside scikit-learn's, on large inputs and on 100 rows."""

from functools import partial
from importlib import import_module

import numpy as np
import pytest

from . import datasets
from .generators import make_mixture
from .harness import compare
from .timing import Implementation


def make_labeled_mixture(n_samples, n_features, dtype, n_clusters):
    """A mixture, labeled by the nearest of its first ``n_clusters`` rows."""
    from sklearn.metrics import pairwise_distances_argmin

    X = make_mixture(n_samples, n_features, dtype)
    return X, pairwise_distances_argmin(X, X[:n_clusters])


def parametrize_shapes(*cases):
    names = [f"{n}x{d}-{dtype}-k{k}" for n, d, dtype, k in cases]
    return pytest.mark.parametrize("shape", cases, ids=names)


def compute_score(module, name, X, labels, **options):
    return getattr(import_module(module), name)(X, labels, **options)


def compare_scorers(name, **options):
    modules = {"kmeans_fast": "kmeans_fast", "scikit-learn": "sklearn.metrics"}
    return compare({key: partial(compute_score, modules[key], name, **options) for key in modules})


def get_score_metrics(score):
    return {"score": score}


@compare_scorers("silhouette_score")
@parametrize_shapes(
    (100, 4, "float64", 3),
    (20_000, 4, "float64", 10),
    (20_000, 32, "float32", 10),
    (20_000, 32, "float32", 100),
    (20_000, 32, "float32", 1000),
    (20_000, 384, "float32", 10),
    (3000, 1536, "float64", 10),
    (1000, 10_000, "float64", 10),
)
def test_silhouette(run_benchmark, shape):
    """Euclidean silhouette"""
    run_benchmark(*make_labeled_mixture(*shape), get_metrics=get_score_metrics)


@compare_scorers("silhouette_score", metric="cosine")
@parametrize_shapes((100, 4, "float64", 3), (20_000, 384, "float32", 10))
def test_cosine_silhouette(run_benchmark, shape):
    """Cosine silhouette"""
    run_benchmark(*make_labeled_mixture(*shape), get_metrics=get_score_metrics)


@compare_scorers("silhouette_score")
def test_sparse_silhouette(run_benchmark):
    """Euclidean silhouette of 20 Newsgroups as TF-IDF"""
    X = datasets.load_newsgroups()
    run_benchmark(X, np.arange(X.shape[0]) % 20, get_metrics=get_score_metrics)


DISPERSION_SHAPES = parametrize_shapes(
    (100, 4, "float64", 3),
    (1_000_000, 2, "float64", 2),
    (1_000_000, 16, "float64", 10),
    (50_000, 784, "float32", 100),
)


@compare_scorers("calinski_harabasz_score")
@DISPERSION_SHAPES
def test_calinski_harabasz(run_benchmark, shape):
    """Calinski-Harabasz score"""
    run_benchmark(*make_labeled_mixture(*shape), get_metrics=get_score_metrics)


@compare_scorers("davies_bouldin_score")
@DISPERSION_SHAPES
def test_davies_bouldin(run_benchmark, shape):
    """Davies-Bouldin score"""
    run_benchmark(*make_labeled_mixture(*shape), get_metrics=get_score_metrics)


def create_transformer(module):
    def fit_model(X, centers):
        return import_module(module).KMeans(len(centers), init=centers).fit(centers), X

    return Implementation(lambda model, X: model.transform(X)[-1].copy(), setup=fit_model)


@compare(
    {
        "kmeans_fast": create_transformer("kmeans_fast"),
        "scikit-learn": create_transformer("sklearn.cluster"),
    }
)
@parametrize_shapes(
    (100, 4, "float64", 3),
    (100, 384, "float32", 50),
    (1_000_000, 2, "float64", 3),
    (100_000, 3, "float64", 500),
    (500_000, 32, "float32", 100),
    (50_000, 784, "float32", 10),
    (20_000, 384, "float32", 1024),
    (20_000, 384, "float64", 1024),
)
def test_transform(run_benchmark, shape):
    """Transform"""
    *size, n_clusters = shape
    X = make_mixture(*size)
    run_benchmark(
        X, X[:n_clusters], get_metrics=lambda last_row: {"mean distance": float(last_row.mean())}
    )
