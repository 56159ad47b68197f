"""The top-n search and the faiss adapter, beside faiss."""

from functools import lru_cache, partial
from importlib import import_module

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from . import fits
from .generators import make_embeddings
from .harness import call_function, compare
from .timing import Implementation

N_NEAREST = 8
VERIFIED_ROW_COUNT = 200


@lru_cache(maxsize=1)
def load_case(n_samples, n_features, n_clusters):
    X = make_embeddings(n_samples, n_features, np.float32)
    centers, _ = fits.fit_kmeans("kmeans_fast", X, None, n_clusters, seed=0, max_iter=3)
    return X, centers.astype(np.float32)


def bind_find_nearest_centers(X, centers):
    return fits.create_fitted_model("kmeans_fast", centers).find_nearest_centers, X, N_NEAREST


def bind_faiss_search(X, centers):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers)
    return index.search, X, N_NEAREST


@compare(
    {
        "kmeans_fast": Implementation(call_function, bind_find_nearest_centers),
        "faiss": Implementation(call_function, bind_faiss_search),
    }
)
@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_clusters"),
    [(100_000, 16, 256), (30_000, 100, 4096), (20_000, 384, 2048), (20_000, 784, 1024)],
)
def test_top_centers(run_benchmark, n_samples, n_features, n_clusters):
    """The 8 nearest centers and their distances"""
    X, centers = load_case(n_samples, n_features, n_clusters)
    expected = cdist(X[:VERIFIED_ROW_COUNT], centers).argsort(axis=1, stable=True)[:, :N_NEAREST]

    def get_metrics(result):
        return {"fraction of incorrect labels": (result[1][:VERIFIED_ROW_COUNT] != expected).mean()}

    run_benchmark(X, centers, get_metrics=get_metrics, warmup=(X[:100], centers))


def train_kmeans(module, X, n_clusters, seed):
    model = import_module(module).Kmeans(X.shape[1], n_clusters, seed=seed)
    return model.train(X)


@compare(
    {
        "kmeans_fast": partial(train_kmeans, "kmeans_fast.faiss"),
        "faiss": partial(train_kmeans, "faiss"),
    }
)
@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_clusters"),
    [(200_000, 8, 256), (50_000, 128, 1024), (30_000, 384, 256)],
)
def test_faiss_kmeans(run_benchmark, n_samples, n_features, n_clusters):
    """Kmeans.train at faiss's defaults"""
    X = make_embeddings(n_samples, n_features, np.float32)
    run_benchmark(
        X,
        n_clusters,
        seeds=[0],
        get_metrics=lambda objective: {"objective": float(objective)},
        warmup=(X[:100], 2),
    )
