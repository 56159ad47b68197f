"""The two comparisons of a dense fit, at equal work and at defaults, and their implementations."""

from functools import partial
from importlib import import_module

import numpy as np

from . import datasets, peers
from .harness import WARMUP_ROWS
from .timing import Implementation

# implementation name: module that contains its estimators
MODULES = {"kmeans_fast": "kmeans_fast", "scikit-learn": "sklearn.cluster"}
KMEANS_MODULES = MODULES | {"scikit-learn-intelex": "sklearnex.cluster"}
WARMUP_CLUSTERS = 32
TIMEOUT_MARGIN = 10


def compute_inertia(X, centers, sample_weight=None):
    """Compute the inertia in float64, identically for the centers of every library."""
    origin = centers.mean(axis=0, dtype=np.float64)
    centers = centers - origin
    half_sq_norms = (centers**2).sum(axis=1) / 2
    sq_distances = np.empty(len(X))
    block_size = max(256, 2**19 // max(centers.shape))
    for start in range(0, len(X), block_size):
        rows = X[start : start + block_size] - origin
        rows -= centers[(rows @ centers.T - half_sq_norms).argmax(axis=1)]
        sq_distances[start : start + block_size] = np.einsum("ij,ij->i", rows, rows)
    return float(sq_distances.sum() if sample_weight is None else sq_distances @ sample_weight)


def compute_fit_metrics(X, sample_weight, result):
    centers, n_iter = result
    return {"inertia": compute_inertia(X, centers, sample_weight), "iterations": n_iter}


def fit_kmeans(module, X, sample_weight, n_clusters, seed=None, **parameters):
    model = import_module(module).KMeans(n_clusters, random_state=seed, **parameters)
    model.fit(X, sample_weight=sample_weight)
    return model.cluster_centers_, model.n_iter_


def fit_from_centers(module, X, sample_weight, centers):
    max_iter = peers.EQUAL_WORK_ITERATIONS
    return fit_kmeans(
        module, X, sample_weight, len(centers), init=centers, n_init=1, max_iter=max_iter, tol=0
    )


def create_fitted_model(module, centers, metric="euclidean"):
    """Return a ``KMeans`` with these centers. scikit-learn's is Euclidean for any ``metric``."""
    estimator_class = import_module(module).KMeans
    if module == "kmeans_fast":
        return estimator_class.from_centers(centers, metric=metric)
    model = estimator_class(1).fit(centers[:1])
    model.n_clusters, model.cluster_centers_ = len(centers), centers
    return model


FLOAT32_NOTE = "receives float32 rows; the conversion is not timed"
OWN_INIT_NOTE = f"does not accept initial centers and draws its own; it {FLOAT32_NOTE}"
EQUAL_WORK = {
    **{name: partial(fit_from_centers, module) for name, module in KMEANS_MODULES.items()},
    "faiss": Implementation(peers.fit_faiss, peers.convert_to_float32, FLOAT32_NOTE),
    "SuperKMeans": Implementation(peers.fit_superkmeans, peers.convert_to_float32, OWN_INIT_NOTE),
    "rabitqlib": Implementation(
        peers.fit_rabitq, peers.convert_to_float32, f"assigns approximately; it {OWN_INIT_NOTE}"
    ),
}
DEFAULTS = {name: partial(fit_kmeans, module) for name, module in KMEANS_MODULES.items()}


def choose_seed_count(X, n_clusters):
    """Return 5, or fewer for a slow fit; with many centers, results vary least between seeds."""
    work = len(X) * n_clusters * (X.shape[1] + 16)
    return 5 if work < 5e7 else 3 if work < 3e8 else 1


def run_equal_work(run_benchmark, case):
    X, n_clusters = datasets.load_case(case)
    sample_weight = datasets.make_sample_weight(case, X)
    centers = datasets.draw_initial_centers(X, n_clusters)
    run_benchmark(
        X,
        sample_weight,
        centers,
        get_metrics=partial(compute_fit_metrics, X, sample_weight),
        warmup=(X[:WARMUP_ROWS], None, centers[:WARMUP_CLUSTERS]),
        timeout_margin=TIMEOUT_MARGIN,
    )


def run_defaults(run_benchmark, case, seed_count=None):
    X, n_clusters = datasets.load_case(case)
    sample_weight = datasets.make_sample_weight(case, X)
    run_benchmark(
        X,
        sample_weight,
        n_clusters,
        get_metrics=partial(compute_fit_metrics, X, sample_weight),
        seeds=range(seed_count or choose_seed_count(X, n_clusters)),
        warmup=(X[:WARMUP_ROWS], None, min(n_clusters, WARMUP_CLUSTERS)),
        timeout_margin=TIMEOUT_MARGIN,
    )
