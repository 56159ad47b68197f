"""Fits with the parameters, stopping rules and random stream of a scikit-learn model.

Each function leaves the model unchanged, and returns the attributes that scikit-learn's method
would set, private ones included.
"""

from typing import Any

import numpy as np
from sklearn.cluster._kmeans import _kmeans_single_elkan, _kmeans_single_lloyd

from kmeans_fast._algorithms import bisecting, kmeans, minibatch
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.initialization import is_array_init
from kmeans_fast._algorithms.minibatch_update import MiniBatchState, update_minibatch
from kmeans_fast._algorithms.statistics import compute_unweighted_variance
from kmeans_fast._base import resolve_n_init, warn_caller, warn_of_duplicates
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._minibatch import create_minibatch_config
from kmeans_fast._patch.tree import build_sklearn_tree
from kmeans_fast._patch.validation import (
    check_sklearn_parameters,
    load_query_data,
    load_training_data,
)
from kmeans_fast._runtime.rng import create_rng, get_seeding_rng
from kmeans_fast._runtime.types import Data, Floats


def _compute_variance(model: Any, dataset: InMemoryDataset) -> float:
    """Return the variance that scales `model.tol`, or 0 if that is 0."""
    return compute_unweighted_variance(dataset) if model.tol else 0.0


def fit_kmeans(model: Any, X: Data, sample_weight: Any) -> dict[str, Any]:
    dataset, attributes = load_training_data(model, X, sample_weight)
    n_init, algorithm = resolve_n_init(model, default=10), model.algorithm
    if algorithm == "elkan" and model.n_clusters == 1:
        warn_caller("algorithm='elkan' doesn't make sense for a single cluster.", RuntimeWarning)
        algorithm = "lloyd"
    variance = _compute_variance(model, dataset)
    criteria = ConvergenceCriteria(model.max_iter, model.tol, drift_tol=0.0, variance=variance)
    config = kmeans.KMeansConfig(
        model.n_clusters, model.init, n_init, criteria, verbose=model.verbose
    )
    rng = get_seeding_rng(model.random_state, model.init)
    result = kmeans.fit_kmeans(dataset, EUCLIDEAN, config, rng)
    warn_of_duplicates(int(np.count_nonzero(result.cluster_weights)), model.n_clusters)
    return attributes | {
        "cluster_centers_": result.centers.astype(dataset.dtype, copy=False),
        "labels_": result.labels,
        "inertia_": result.inertia,
        "n_iter_": len(result.history),
        "_n_init": n_init,
        "_tol": model.tol * variance,
        "_algorithm": algorithm,
    }


def _create_minibatch_config(model: Any) -> minibatch.MiniBatchConfig:
    config = create_minibatch_config(model, default_n_init=3)
    # After a seeding, protecting clusters would change the random stream and so the result.
    return config._replace(protect_clusters=is_array_init(model.init))


def _get_state_attributes(state: MiniBatchState, dtype: Any) -> dict[str, Any]:
    return {
        "cluster_centers_": state.centers.astype(dtype, copy=False),
        "_counts": state.counts.astype(dtype, copy=False),
        "_n_since_last_reassign": state.n_since_last_reassign,
    }


def fit_minibatch(model: Any, X: Data, sample_weight: Any) -> dict[str, Any]:
    dataset, attributes = load_training_data(model, X, sample_weight)
    config = _create_minibatch_config(model)
    result = minibatch.fit_minibatch(dataset, EUCLIDEAN, config, create_rng(model.random_state))
    warn_of_duplicates(result.n_distinct_clusters, model.n_clusters)
    if result.labels is not None:
        attributes["labels_"] = result.labels
    stopping = result.early_stopping
    attributes |= _get_state_attributes(result.state, dataset.dtype)
    return attributes | {
        "cluster_centers_": result.centers,
        "inertia_": result.inertia,
        "n_steps_": result.n_steps,
        "n_iter_": result.n_iter,
        "_n_init": config.n_init,
        "_batch_size": result.batch_size,
        "_init_size": result.init_size,
        "_tol": stopping.min_shift,
        "_ewa_inertia": stopping.average,
        "_ewa_inertia_min": None if stopping.min_average == np.inf else stopping.min_average,
        "_no_improvement": stopping.no_improvement_count,
    }


def partial_fit_minibatch(model: Any, X: Data, sample_weight: Any) -> dict[str, Any]:
    rng = getattr(model, "_random_state", None)
    attributes: dict[str, Any] = {}
    if hasattr(model, "cluster_centers_"):
        check_sklearn_parameters(model)
        centers, batch_size = model.cluster_centers_, model._batch_size
        batch, dtype = load_query_data(model, X, sample_weight, centers.shape[1]), centers.dtype
        rng = rng or create_rng(model.random_state)
        state = MiniBatchState(
            np.array(centers, np.float64, order="C"),
            np.array(model._counts, np.float64),
            model._n_since_last_reassign,
        )
    else:
        batch, attributes = load_training_data(model, X, sample_weight)
        config, dtype = _create_minibatch_config(model), batch.dtype
        rng = rng or create_rng(model.random_state)
        state, batch_size, init_size = minibatch.start_stream(batch, EUCLIDEAN, config, rng)
        attributes |= {
            "_n_init": config.n_init,
            "_batch_size": batch_size,
            "_init_size": init_size,
            "_tol": model.tol * _compute_variance(model, batch),
        }
    n_steps = getattr(model, "n_steps_", 0)
    policy = minibatch.create_stream_policy(
        batch_size, model.reassignment_ratio, n_steps, protect_clusters=is_array_init(model.init)
    )
    state, _ = update_minibatch(state, batch, EUCLIDEAN, policy, rng)
    attributes |= _get_state_attributes(state, dtype)
    if model.compute_labels:
        centers = np.asarray(attributes["cluster_centers_"], np.float64)
        attributes["labels_"], attributes["inertia_"] = batch.compute_labels_and_inertia(centers)
    return attributes | {"n_steps_": n_steps + 1, "_random_state": rng}


def _compute_unweighted_mean(dataset: InMemoryDataset) -> Floats:
    sums = type(dataset)(dataset.X, None, dataset.n_threads).create_cluster_sums(1)
    return sums.update(np.zeros(dataset.n_samples, np.int32))[0][0]


def fit_bisecting(model: Any, X: Data, sample_weight: Any) -> dict[str, Any]:
    dataset, attributes = load_training_data(model, X, sample_weight)
    config = bisecting.BisectingConfig(
        model.n_clusters,
        model.init,
        model.n_init,
        ConvergenceCriteria(model.max_iter, model.tol, drift_tol=0.0, variance=1.0),
        "inertia" if model.bisecting_strategy == "biggest_inertia" else "row_count",
        model.verbose,
    )
    rng = create_rng(model.random_state)
    result = bisecting.fit_bisecting(dataset, EUCLIDEAN, config, rng)
    warn_of_duplicates(int(np.count_nonzero(result.cluster_weights)), model.n_clusters)
    mean = _compute_unweighted_mean(dataset).astype(dataset.dtype)
    if not dataset.is_sparse:  # scikit-learn centers only dense data
        attributes["_X_mean"] = mean
    offset = attributes.get("_X_mean", 0.0)
    uses_elkan = model.algorithm == "elkan" and model.n_clusters > 1
    return attributes | {
        "cluster_centers_": result.centers.astype(dataset.dtype, copy=False),
        "labels_": result.labels,
        "inertia_": result.inertia,
        "_bisecting_tree": build_sklearn_tree(result.tree, result.priorities, mean, offset),
        "_kmeans_single": _kmeans_single_elkan if uses_elkan else _kmeans_single_lloyd,
        "_n_init": model.n_init,
        "_random_state": rng,
    }
