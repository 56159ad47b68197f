"""Replacements for scikit-learn's functions. `k_means` needs none: it calls `KMeans.fit`."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from types import CellType
from typing import Any

import numpy as np
from sklearn import get_config, metrics
from sklearn.cluster import _kmeans as sklearn_kmeans

import kmeans_fast
from kmeans_fast._runtime.types import Data

_SCORE_NAMES = (
    "silhouette_score",
    "silhouette_samples",
    "calinski_harabasz_score",
    "davies_bouldin_score",
)
_ACCELERATED_METRICS = ("euclidean", "l2", "sqeuclidean", "cosine")
_ACCELERATED_KEYWORDS = frozenset(
    {"X", "labels", "metric", "sample_size", "random_state", "n_jobs", "working_memory"}
)


def _find_implementation_cell(function: Any) -> CellType:
    """Return the closure cell through which `validate_params` calls the decorated function.

    Replacing its contents affects every reference to `function`, whenever it was imported.
    """
    while hasattr(function.__wrapped__, "__wrapped__"):  # other packages' decorators
        function = function.__wrapped__
    return function.__closure__[function.__code__.co_freevars.index("func")]


def _accelerate_score(original: Callable[..., Any]) -> Callable[..., Any]:
    accelerated = getattr(kmeans_fast, original.__name__)

    @wraps(original)
    def compute_score(*args: Any, **kwargs: Any) -> Any:
        # `accelerated` passes other metrics to scikit-learn, which would recurse.
        is_supported = (
            kwargs.get("metric", "euclidean") in _ACCELERATED_METRICS
            and kwargs.keys() <= _ACCELERATED_KEYWORDS
            and not get_config()["array_api_dispatch"]
        )
        return (accelerated if is_supported else original)(*args, **kwargs)

    # `validate_params` asks for the signature on every call.
    compute_score.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    return compute_score


def run_kmeans_plusplus(
    X: Data,
    n_clusters: int,
    x_squared_norms: np.ndarray,
    sample_weight: np.ndarray,
    random_state: np.random.RandomState,
    n_local_trials: int | None = None,
    n_threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Replace `_kmeans_plusplus`, which `kmeans_plusplus` and `_init_centroids` call."""
    return kmeans_fast.kmeans_plusplus(
        X,
        n_clusters,
        sample_weight=sample_weight,
        random_state=random_state,
        n_local_trials=n_local_trials,
    )


def iter_replacements() -> Iterator[tuple[Any, str, Any]]:
    yield sklearn_kmeans, "_kmeans_plusplus", run_kmeans_plusplus
    for name in _SCORE_NAMES:
        cell = _find_implementation_cell(getattr(metrics, name))
        yield cell, "cell_contents", _accelerate_score(cell.cell_contents)
