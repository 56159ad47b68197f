"""Replacements for the methods of scikit-learn's three estimators."""

from collections.abc import Callable, Iterator
from functools import update_wrapper
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.cluster._kmeans import _BaseKMeans
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._set_output import _wrap_method_output
from sklearn.utils.validation import check_is_fitted

from kmeans_fast._algorithms.bisecting_tree import descend_tree
from kmeans_fast._base import publish_fit
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._patch import fitting
from kmeans_fast._patch.overrides import has_private_override
from kmeans_fast._patch.tree import flatten_sklearn_tree
from kmeans_fast._patch.validation import load_query_data
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Labels
from kmeans_fast._validation.arrays import as_query_centers
from kmeans_fast._validation.features import check_feature_count

type Method = Callable[..., Any]

# A call does not always set these, and must not leave those of an earlier call.
_BATCH_ATTRIBUTES = ("labels_", "inertia_")
_FIT_ATTRIBUTES = ("labels_", "feature_names_in_", "_X_mean")
_replacements: list[tuple[type, str, Method]] = []


def _replace_method(sklearn_class: type, name: str) -> Callable[[Method], Method]:
    """Register the decorated function, with the original's name, docstring and signature."""
    original = getattr(sklearn_class, name)

    def register(accelerated: Method) -> Method:
        def dispatch(self: Any, *args: Any, **kwargs: Any) -> Any:
            if has_private_override(self):
                return original(self, *args, **kwargs)
            with share_cores():
                return accelerated(self, *args, **kwargs)

        update_wrapper(dispatch, original, assigned=("__name__", "__doc__"))
        dispatch.__qualname__ = accelerated.__qualname__  # by which pickle finds the function
        _replacements.append((sklearn_class, name, dispatch))
        return dispatch

    return register


def iter_replacements() -> Iterator[tuple[type, str, Method]]:
    return iter(_replacements)


def _publish_sklearn_fit(model: Any, attributes: dict[str, Any], removed: tuple[str, ...]) -> Any:
    attributes["_n_features_out"] = len(attributes["cluster_centers_"])
    attributes["_n_threads"] = _openmp_effective_n_threads()
    publish_fit(model, attributes, removed)
    return model


def _get_centers(model: Any) -> np.ndarray:
    if not hasattr(model, "cluster_centers_"):
        check_is_fitted(model)
    return as_query_centers(model.cluster_centers_)


@_replace_method(cluster.KMeans, "fit")
def fit_kmeans(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> Any:
    return _publish_sklearn_fit(self, fitting.fit_kmeans(self, X, sample_weight), _FIT_ATTRIBUTES)


@_replace_method(cluster.MiniBatchKMeans, "fit")
def fit_minibatch(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> Any:
    attributes = fitting.fit_minibatch(self, X, sample_weight)
    return _publish_sklearn_fit(self, attributes, _FIT_ATTRIBUTES)


@_replace_method(cluster.MiniBatchKMeans, "partial_fit")
def partial_fit(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> Any:
    attributes = fitting.partial_fit_minibatch(self, X, sample_weight)
    return _publish_sklearn_fit(self, attributes, _BATCH_ATTRIBUTES)


@_replace_method(cluster.BisectingKMeans, "fit")
def fit_bisecting(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> Any:
    attributes = fitting.fit_bisecting(self, X, sample_weight)
    return _publish_sklearn_fit(self, attributes, _FIT_ATTRIBUTES)


@_replace_method(cluster.BisectingKMeans, "predict")
def predict_bisecting(self: Any, X: Data) -> Labels:
    fitted = vars(self)  # the tree and the mean of one fit, even during a concurrent refit
    if "_bisecting_tree" not in fitted:
        check_is_fitted(self, "_bisecting_tree")
    tree = flatten_sklearn_tree(fitted["_bisecting_tree"], fitted.get("_X_mean", 0.0))
    dataset = load_query_data(self, X, None, fitted["cluster_centers_"].shape[1])
    return descend_tree(tree, EUCLIDEAN, dataset)


@_replace_method(_BaseKMeans, "fit_predict")
def fit_predict(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> Labels:
    model = self.fit(X, sample_weight=sample_weight)
    return model.labels_ if hasattr(model, "labels_") else model.predict(X)


@_replace_method(_BaseKMeans, "predict")
def predict(self: Any, X: Data) -> Labels:
    centers = _get_centers(self)
    return load_query_data(self, X, None, centers.shape[1]).find_nearest(centers)


@_replace_method(_BaseKMeans, "score")
def score(self: Any, X: Data, y: Any = None, sample_weight: Any = None) -> float:
    centers = _get_centers(self)
    dataset = load_query_data(self, X, sample_weight, centers.shape[1])
    return -EUCLIDEAN.compute_inertia(centers, dataset)


@_replace_method(_BaseKMeans, "_transform")
def compute_distances(self: Any, X: Data) -> np.ndarray:
    centers, dataset = _get_centers(self), load_dataset(X)
    check_feature_count(self, dataset.n_features, centers.shape[1])
    return EUCLIDEAN.compute_distances(centers, dataset)


def transform(self: Any, X: Data) -> np.ndarray:
    centers = _get_centers(self)
    if type(self)._transform is not compute_distances:
        return self._transform(self._check_test_data(X))
    return EUCLIDEAN.compute_distances(centers, load_query_data(self, X, None, centers.shape[1]))


# `_wrap_method_output` applies the container that `set_output` has chosen.
transform = _replace_method(_BaseKMeans, "transform")(_wrap_method_output(transform, "transform"))
