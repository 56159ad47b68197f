"""The feature names and feature count that an estimator records in `fit` and checks later."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.types import Data
from kmeans_fast._validation.vectors import find_vector_chunks


def get_feature_names(X: Data) -> list[str] | None:
    """Return the column names of an eager or lazy data frame, if they are strings."""
    if type(X) in (np.ndarray, list) or issparse(X):
        return None
    if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_dask_dataframe(X):
        names = X.columns.tolist()
    elif nw.dependencies.is_polars_dataframe(X):
        names = X.columns
    elif nw.dependencies.is_into_dataframe(X):
        names = nw.from_native(X).columns
    else:
        return None
    if len(names) == 1 and find_vector_chunks(X) is not None:
        return None  # the name is not that of a feature
    types = set(map(type, names))
    if str in types and len(types) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"column names of types {sorted(one.__qualname__ for one in types)}. Convert them with "
            "X.columns = X.columns.astype(str)."
        )
    return names if str in types else None


def get_feature_attributes(X: Data, n_features: int) -> dict[str, Any]:
    """Return `n_features_in_`, and `feature_names_in_` if `X` has names."""
    names = get_feature_names(X)
    if names is None:
        return {"n_features_in_": n_features}
    return {"n_features_in_": n_features, "feature_names_in_": np.asarray(names, dtype=object)}


def check_feature_names(estimator: Any, X: Data) -> None:
    """Warn or raise as scikit-learn does if the names differ from those seen in `fit`."""
    names, fitted_names = get_feature_names(X), getattr(estimator, "feature_names_in_", None)
    if names == (None if fitted_names is None else list(fitted_names)):
        return
    # A lazy frame is not an input that scikit-learn can inspect; its schema is.
    schema = X._meta if nw.dependencies.is_dask_dataframe(X) else X
    lazy_sklearn.validate_data(
        estimator, schema, reset=False, skip_check_array=True, ensure_2d=False
    )


def check_feature_count(estimator: Any, n_features: int, expected_count: int) -> None:
    if n_features != expected_count:
        raise ValueError(
            f"X has {n_features} features, but {type(estimator).__name__} is expecting "
            f"{expected_count} features as input."
        )
