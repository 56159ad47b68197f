"""Validates the parameters and the input of a scikit-learn model."""

from typing import Any

import numpy as np
from sklearn import cluster, get_config

import kmeans_fast
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._runtime.types import Data
from kmeans_fast._validation.arrays import check_sample_count
from kmeans_fast._validation.features import (
    check_feature_count,
    check_feature_names,
    get_feature_attributes,
)

_CONSTRAINTS = {
    cls: [
        (name, getattr(kmeans_fast, cls.__name__)._constraints[name].is_satisfied_by)
        for name in cls._get_param_names()
    ]
    for cls in (cluster.KMeans, cluster.MiniBatchKMeans, cluster.BisectingKMeans)
}


def check_sklearn_parameters(model: Any) -> None:
    """Run scikit-learn's validation only if it could fail: it takes longer than a small fit."""
    constraints = _CONSTRAINTS.get(type(model))
    if constraints is None:  # a subclass may have constraints of its own
        is_valid = get_config()["skip_parameter_validation"]
    else:
        is_valid = (
            all(is_satisfied_by(getattr(model, name)) for name, is_satisfied_by in constraints)
            and (not isinstance(model.init, str) or model.init in ("k-means++", "random"))
            and not isinstance(model.random_state, np.random.Generator)
        )
    if not is_valid:
        model._validate_params()


def load_training_data(
    model: Any, X: Data, sample_weight: Any
) -> tuple[InMemoryDataset, dict[str, Any]]:
    """Return the dataset, and the fitted attributes that describe its features."""
    check_sklearn_parameters(model)
    dataset = load_dataset(X, sample_weight)
    check_sample_count(dataset.n_samples, model.n_clusters)
    return dataset, get_feature_attributes(X, dataset.n_features)


def load_query_data(model: Any, X: Data, sample_weight: Any, n_features: int) -> InMemoryDataset:
    check_feature_names(model, X)
    dataset = load_dataset(X, sample_weight)
    check_feature_count(model, dataset.n_features, n_features)
    return dataset
