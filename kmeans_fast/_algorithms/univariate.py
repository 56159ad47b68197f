"""The globally optimal clustering of one column."""

import operator
from typing import Any

import numpy as np

from kmeans_fast._algorithms.convergence import ConvergenceCriteria, IterationStatistics
from kmeans_fast._algorithms.initialization import is_array_init
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN, NAN_EUCLIDEAN, Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._runtime.types import Floats
from kmeans_fast._validation.arrays import check_any_weight, check_centers, check_value_range

_BYTES_PER_ROW = 200  # the sorted column, the kernel's tables and its checkpoints
_MAX_UNCHECKED_ROWS = 1 << 16  # for fewer, querying the memory limit shows in the run time
# The optimum is a fixed point of Lloyd's algorithm, so one iteration labels the rows and converges.
_LABELING_CRITERIA = ConvergenceCriteria(max_iter=1, tol=1, variance=np.inf)
_LABELING_ITERATION = IterationStatistics(drift=1.0, cluster_drift=1.0, shift=0.0)

type Column = tuple[Floats, Floats | None]  # values and weights


def can_find_optimum(dataset: Dataset, metric: Metric) -> bool:
    n_samples = dataset.n_samples
    return (
        dataset.n_features == 1
        and metric.name in (EUCLIDEAN.name, NAN_EUCLIDEAN.name)
        and (n_samples <= _MAX_UNCHECKED_ROWS or n_samples * _BYTES_PER_ROW <= get_working_memory())
    )


def fit_optimum(dataset: Dataset, n_clusters: int, init: Any) -> KMeansResult:
    """Number the clusters in ascending order, or in the order of an array `init`."""
    values, weights = _read_column(dataset)
    centers = _create_optimizer(values, weights, dataset.n_threads).compute_centers(n_clusters)
    if is_array_init(init):
        order = check_centers(init, n_clusters, 1)[:, 0].argsort(stable=True)
        centers[order] = centers.copy()
    elif dataset.is_in_memory and len(values) == dataset.n_samples:
        # A Lloyd run would take longer than the optimization of a short column.
        centers = dataset.round_centers(centers)
        labeling = kernels.label_column(values, weights, centers)
        return KMeansResult(centers, *labeling, [_LABELING_ITERATION], True)
    return label_optimum(dataset, centers)


def label_optimum(dataset: Dataset, centers: Floats) -> KMeansResult:
    return run_lloyd(dataset, EUCLIDEAN, centers, _LABELING_CRITERIA)


def find_optimal_centers(dataset: Dataset, ks: list[int]) -> list[Floats]:
    """Return ascending centers (k, 1) for each of the ascending `ks`. O(max(ks) n log n)."""
    return _create_optimizer(*_read_column(dataset), dataset.n_threads).sweep_centers(ks)


def _create_optimizer(values: Floats, weights: Floats | None, n_threads: int) -> Any:
    optimizer = kernels.UnivariateOptimizer(values, weights, n_threads)
    check_value_range(optimizer.value_range, values)
    return optimizer


def _read_column(dataset: Dataset) -> Column:
    """Return the values that are not missing, and their weights."""
    if isinstance(dataset, InMemoryDataset):
        column = dataset.X.toarray() if dataset.is_sparse else dataset.X
        values, weights = np.asarray(column, np.float64).ravel(), dataset.weights
        if dataset.is_complete:
            return values, weights
        is_observed = ~np.isnan(values)
        return values[is_observed], None if weights is None else weights[is_observed]
    blocks = dataset.map_reduce(_read_block, operator.add)
    values = np.concatenate([values for values, _ in blocks])
    if all(weights is None for _, weights in blocks):
        return values, None
    weights = np.concatenate([np.ones(len(x)) if w is None else w for x, w in blocks])
    check_any_weight(weights)
    return values, weights


def _read_block(block: InMemoryDataset, start: int) -> list[Column]:
    values, weights = _read_column(block)
    return [(values.copy(), weights)]  # a streamed block's memory may be reused
