"""The silhouette coefficient (Rousseeuw 1987)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.rng import create_rng
from kmeans_fast._runtime.threads import get_thread_count, share_cores
from kmeans_fast._runtime.types import Data, Floats, Labels, Seed
from kmeans_fast._scores.incomplete import (
    compute_observed_mean_distances,
    drop_empty_rows,
    has_missing_values,
)
from kmeans_fast._scores.labels import (
    LabeledData,
    check_labeled_data,
    encode_labels,
    sample_each_cluster,
)
from kmeans_fast._scores.mean_distances import EuclideanReferences, compute_mean_sq_distances
from kmeans_fast._validation.parameters import (
    NONE,
    RANDOM_STATE,
    check_parameters,
    integer_at_least,
)

_EUCLIDEAN_METRICS = ("euclidean", "l2")
_NATIVE_METRICS = (*_EUCLIDEAN_METRICS, "sqeuclidean", "cosine", "nan_euclidean")
_NATIVE_OPTIONS = {"n_jobs", "working_memory"}
_CONSTRAINTS = {"sample_size": integer_at_least(1) | NONE, "random_state": RANDOM_STATE}


def silhouette_score(
    X: Data,
    labels: Data,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`. Higher is better.

    Parameters
    ----------
    X, labels, metric
        As for `silhouette_samples`.
    sample_size : int, default=None
        Score a random sample of this many rows, the same that scikit-learn draws. If the sample has
        only one cluster, or only singletons, it is also compared with rows of every cluster.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample.
    **kwds
        As for `silhouette_samples`.

    Returns
    -------
    float
        The mean silhouette coefficient, in [-1, 1].
    """
    parameters = {"sample_size": sample_size, "random_state": random_state}
    check_parameters("silhouette_score", _CONSTRAINTS, parameters)
    with share_cores():
        if metric == "nan_euclidean":
            X, labels, _ = drop_empty_rows(X, labels)
        return _compute_score(
            check_labeled_data(X, labels), metric, sample_size, random_state, kwds
        )


def _compute_score(
    data: LabeledData,
    metric: Any,
    sample_size: int | None,
    random_state: Seed,
    kwds: dict[str, Any],
) -> float:
    dataset, labels, n_clusters = data
    X = dataset.X
    if sample_size is None:
        return float(_compute_for_any_metric(X, labels, metric, kwds).mean())

    # This includes the rows outside the sample.
    lazy_sklearn.assert_all_finite(X, allow_nan=metric == "nan_euclidean", input_name="X")
    indices, others = np.split(create_rng(random_state).permutation(len(labels)), [sample_size])
    if not 1 < encode_labels(labels[indices])[1] < len(indices):
        indices = np.concatenate(
            [indices, sample_each_cluster(others, labels, n_clusters, sample_size)]
        )
    X = X[np.ix_(indices, indices)] if metric == "precomputed" else X[indices]
    silhouettes = _compute_for_any_metric(X, encode_labels(labels[indices])[0], metric, kwds)
    return float(silhouettes[:sample_size].mean())


def silhouette_samples(
    X: Data, labels: Data, *, metric: Any = "euclidean", **kwds: Any
) -> np.ndarray:
    """Return the silhouette coefficient of each row, (b - a) / max(a, b).

    a is the row's mean distance to the other rows of its cluster, and b is its minimum mean
    distance to the rows of another cluster. A row in a singleton cluster scores 0.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The data, or its (n_samples, n_samples) distance matrix if `metric` is "precomputed".
    labels : array-like of shape (n_samples,)
        The cluster of each row, with 2 to ``n_samples - 1`` distinct values.
    metric : str or callable, default="euclidean"
        Any metric of `sklearn.metrics.pairwise_distances`. "euclidean" (or "l2") takes O(n² d)
        time, "sqeuclidean" and "cosine" O(n k d). "nan_euclidean" skips the pairs of rows with no
        common feature, and gives NaN for a row with no value, which `silhouette_score` omits. Other
        metrics are delegated to scikit-learn.
    **kwds
        ``n_jobs`` sets the number of threads. With any option of the metric, the computation is
        delegated to scikit-learn.

    Returns
    -------
    ndarray of shape (n_samples,)
        float32 if `X` is float32 or float16, otherwise float64.
    """
    with share_cores():
        has_values = None
        if metric == "nan_euclidean":
            X, labels, has_values = drop_empty_rows(X, labels)
        dataset, labels, _ = check_labeled_data(X, labels)
        silhouettes = _compute_for_any_metric(dataset.X, labels, metric, kwds)
    if has_values is None:
        return silhouettes.astype(dataset.dtype, copy=False)
    result = np.full(len(has_values), np.nan, dataset.dtype)
    result[has_values] = silhouettes
    return result


def _compute_for_any_metric(
    X: Data, labels: Labels, metric: Any, options: dict[str, Any]
) -> np.ndarray:
    if metric in _NATIVE_METRICS and options.keys() <= _NATIVE_OPTIONS:
        return compute_silhouettes(
            X, [labels], metric=metric, n_threads=options.get("n_jobs"), reproducible=False
        )[0]
    return lazy_sklearn.silhouette_samples(X, labels, metric=metric, **options)


def compute_silhouettes(
    X: Data,
    labelings: Sequence[np.ndarray] | np.ndarray,
    *,
    query_indices: np.ndarray | None = None,
    reference_indices: np.ndarray | None = None,
    cluster_sizes: np.ndarray | None = None,
    metric: str = "euclidean",
    n_threads: int | None = None,
    allow_float32: bool = False,
    reproducible: bool = True,
) -> Floats:
    """Return the silhouettes of some rows against others, for several labelings at once.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
        Validated data.
    labelings : sequence of ndarray of shape (n_samples,)
        Non-negative labels. A labeling with one cluster gives NaN.
    query_indices : ndarray of shape (n_queries,), default=None
        The rows to score; by default all.
    reference_indices : ndarray, default=None
        The rows that represent the clusters, at least one of each; by default all. Euclidean only.
    cluster_sizes : ndarray of shape (n_clusters,), default=None
        The true sizes, if the references were sampled from clusters that also hold the queries.
    metric : {"euclidean", "l2", "sqeuclidean", "cosine", "nan_euclidean"}, default="euclidean"
    n_threads : int, default=None
    allow_float32 : bool, default=False
        Use float32 arithmetic for any dtype: twice as fast, with an error of about 1e-6.
    reproducible : bool, default=True
        Give the same bits on every instruction set, as the selection of k requires. Slower.

    Returns
    -------
    ndarray of shape (n_labelings, n_queries)
    """
    labelings = [np.require(labels, np.int32, ["C", "A"]) for labels in labelings]
    if query_indices is not None:
        query_indices = np.arange(X.shape[0])[query_indices]  # the kernels do not check bounds
    n_threads = get_thread_count(n_threads)
    with share_cores():
        if metric == "nan_euclidean" and has_missing_values(X):
            assert reference_indices is None
            intra, nearest = compute_observed_mean_distances(X, labelings, query_indices, n_threads)
        elif metric in (*_EUCLIDEAN_METRICS, "nan_euclidean"):
            references = EuclideanReferences(
                X, labelings, reference_indices, n_threads, reproducible
            )
            intra, nearest = references.compute_mean_distances(query_indices, allow_float32)
        else:
            assert reference_indices is None
            intra, nearest = compute_mean_sq_distances(
                X, labelings, query_indices, n_threads, normalize=metric == "cosine"
            )
    if cluster_sizes is not None:
        # A reference is a copy of the query itself, at distance 0, with probability 1 / size.
        sizes = cluster_sizes[np.array(labelings)]
        sizes = sizes if query_indices is None else sizes[:, query_indices]
        intra = intra * sizes / np.where(sizes > 1, sizes - 1, np.nan)
    denominator = np.maximum(intra, nearest)
    with np.errstate(invalid="ignore"):  # 0 for a singleton, and NaN if `nearest` is infinite
        return np.divide(nearest - intra, denominator, out=nearest * 0, where=denominator > 0)
