"""Fits a sparse matrix without its empty columns, which hashed features consist mostly of.

Centers are dense, so every column adds n_clusters operations to each pass, even if it is empty.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.initialization import is_array_init
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._validation.arrays import check_centers

# Renumbering the columns costs as much as this many center values, plus 1 for 4 stored values.
_FIXED_COST = 1 << 14


def fit_without_empty_columns(
    fit: Callable[[Any, Any, ConvergenceCriteria], KMeansResult],
    dataset: Dataset,
    metric: Metric,
    n_clusters: int,
    init: Any,
    criteria: ConvergenceCriteria,
) -> KMeansResult:
    """Return ``fit(dataset, init, criteria)``, computed on the used columns if that is faster."""
    if (
        not isinstance(dataset, SparseDataset)
        or callable(init)  # it must receive all columns
        or n_clusters * dataset.n_features < _FIXED_COST + dataset.X.nnz // 4
        or (columns := dataset.get_used_columns()) is None
    ):
        return fit(dataset, init, criteria)
    if is_array_init(init):
        init = check_centers(init, n_clusters, dataset.n_features)
        columns = np.union1d(columns, np.flatnonzero(init.any(axis=0)))
        init = init.take(columns, axis=1)
    if criteria.variance is None:  # `tol` is relative to the mean variance of all columns
        criteria = criteria._replace(tol=criteria.tol * len(columns) / dataset.n_features)
    result = fit(dataset.drop_empty_columns(columns), init, criteria)

    n_clusters = len(result.centers)  # a sweep selects it
    centers = np.zeros((n_clusters, dataset.n_features))
    centers[:, columns] = result.centers
    # With the zeros, a distance is summed in another order, which can decide a tie.
    sq_distances = np.empty(dataset.n_samples)
    labels = metric.find_nearest(centers, dataset, sq_distances)
    if np.array_equal(labels, result.labels):
        return result._replace(centers=centers)
    weights = np.ones(dataset.n_samples) if dataset.weights is None else dataset.weights
    return result._replace(
        centers=centers,
        labels=labels,
        cluster_weights=np.bincount(labels, weights, n_clusters),
        cluster_inertia=np.bincount(labels, weights * sq_distances, n_clusters),
    )
