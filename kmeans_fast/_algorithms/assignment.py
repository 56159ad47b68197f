"""Nearest-center assignment on any storage: repeated in a Lloyd run, or in a single pass."""

from functools import partial
from typing import Any

import numpy as np

from kmeans_fast._algorithms.assigner import Assigner, InMemoryAssigner
from kmeans_fast._algorithms.blocked_assigner import (
    DaskAssigner,
    GatheredAssigner,
    StreamedAssigner,
)
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.streamed import StreamedDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.memory import allocate_result
from kmeans_fast._runtime.types import Floats, Labels


def create_nearest_assigner(dataset: Dataset, metric: Metric, n_clusters: int) -> Assigner:
    match dataset:
        case InMemoryDataset():
            return InMemoryAssigner(dataset, metric, n_clusters)
        case StreamedDataset():
            return StreamedAssigner(dataset, metric)
        case _ if dataset.gathered_block is not None:
            return GatheredAssigner(dataset, metric, n_clusters)
        case _:
            return DaskAssigner(dataset, metric)


def predict_labels(dataset: Dataset, metric: Metric, centers: Floats) -> Labels:
    return dataset.map_rows(partial(metric.find_nearest, centers), (), np.int32)


def find_nearest_centers(
    dataset: Dataset, metric: Metric, centers: Floats, n_nearest: int
) -> tuple[np.ndarray, Labels]:
    """Return the distances and labels of each row's nearest centers, in ascending order."""
    if isinstance(dataset, InMemoryDataset):
        distances, labels = metric.find_nearest_centers(centers, n_nearest, dataset)
        return distances.astype(dataset.dtype, copy=False), labels
    # A single pass gives both results, side by side; float64 holds the labels exactly.
    function = partial(_tabulate_nearest_centers, metric, centers, n_nearest)
    table = dataset.map_rows(function, (2 * n_nearest,), np.float64)
    return (
        _extract_columns(table, 0, n_nearest, dataset.dtype),
        _extract_columns(table, n_nearest, n_nearest, np.int32),
    )


def _tabulate_nearest_centers(
    metric: Metric, centers: Floats, n_nearest: int, block: InMemoryDataset
) -> Floats:
    return np.hstack(metric.find_nearest_centers(centers, n_nearest, block))


def _extract_columns(table: Any, start: int, count: int, dtype: Any) -> Any:
    """Convert `count` columns of a result of `map_rows`, which stays lazy or on disk if it is."""
    columns = range(start, start + count)
    if hasattr(table, "columns"):
        return table[list(columns)].rename(columns={i: i - start for i in columns}).astype(dtype)
    if not isinstance(table, np.ndarray):
        return table[:, start : columns.stop].astype(dtype)
    result = allocate_result((len(table), count), dtype)
    result[:] = table[:, start : columns.stop]
    return result


def compute_inertia(dataset: Dataset, metric: Metric, centers: Floats) -> float:
    """Return the weighted sum of squared distances, before `metric.inertia_scale`."""
    return dataset.map_sum(partial(metric.compute_inertia, centers))


def compute_distances(dataset: Dataset, metric: Metric, centers: Floats) -> np.ndarray:
    function = partial(metric.compute_distances, centers)
    return dataset.map_rows(function, (len(centers),), dataset.dtype)
