"""Copies fitted models into scikit-learn's classes, for exporters that check the type."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils.validation import check_is_fitted

_COPIED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "labels_",
    "inertia_",
    "n_iter_",
    "n_steps_",
    "_n_init",
    "_sklearn_output_config",
)


def convert_to_sklearn(model: Any, class_name: str) -> Any:
    """Return a ``sklearn.cluster.<class_name>`` with the parameters and the fit of `model`."""
    from sklearn import cluster  # slow to import, and rarely needed

    check_is_fitted(model)
    if getattr(model, "metric", None) == "cosine":
        raise ValueError(
            "to_sklearn() does not support metric='cosine': scikit-learn's KMeans is Euclidean, so "
            "transform and score would change. If only the labels are needed, use "
            "KMeans.from_centers(model.cluster_centers_).to_sklearn(), with centers of length 1 "
            "(as fit returns them)."
        )
    if getattr(model, "metric", None) == "nan_euclidean":
        raise ValueError(
            "to_sklearn() does not support metric='nan_euclidean': scikit-learn's KMeans rejects "
            "missing values. For complete rows, use "
            "KMeans.from_centers(model.cluster_centers_).to_sklearn()."
        )
    dtype = np.float32 if np.asarray(model.cluster_centers_).dtype == np.float32 else np.float64
    centers = np.array(model.cluster_centers_, dtype, order="C")

    sklearn_class = getattr(cluster, class_name)
    parameters = {name: getattr(model, name) for name in sklearn_class._get_param_names()}
    if isinstance(model.init, str) and model.init not in ("k-means++", "random"):
        parameters |= {"init": centers.copy(), "n_init": 1}
    if isinstance(model.random_state, np.random.Generator):
        parameters["random_state"] = None

    converted = sklearn_class(**parameters)
    for name in _COPIED_ATTRIBUTES:
        if hasattr(model, name):
            setattr(converted, name, copy(getattr(model, name)))
    converted.cluster_centers_ = centers
    converted._n_features_out = len(centers)
    converted._n_threads = _openmp_effective_n_threads()
    if class_name == "MiniBatchKMeans":  # the state from which partial_fit continues
        converted._counts = getattr(model, "_counts", np.ones(len(centers))).astype(dtype)
        converted._batch_size = getattr(model, "_batch_size", model.batch_size)
        converted._n_since_last_reassign = getattr(model, "_n_since_last_reassign", 0)
    return converted
