"""Nearest-center assignment as a map-reduce over blocks, for streamed and Dask datasets."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from kmeans_fast._algorithms.assigner import Assigner, FarthestRows, InMemoryAssigner
from kmeans_fast._algorithms.statistics import BlockStatistics, ClusterStatistics
from kmeans_fast._datasets.base import Dataset, MapFunction
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.incomplete import fill_unobserved_means
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.memory import allocate_result
from kmeans_fast._runtime.types import Floats, Labels
from kmeans_fast._validation.arrays import check_any_weight


class BlockedAssigner(Assigner):
    """Subclasses differ in where they keep the previous labels."""

    def __init__(self, dataset: Dataset, metric: Metric) -> None:
        self._dataset, self._metric = dataset, metric
        self._centers: Floats | None = None  # of the last assignment

    @abstractmethod
    def _create_map_function(self, centers: Floats) -> MapFunction[BlockStatistics]: ...

    def assign(self, centers: Floats) -> ClusterStatistics:
        centers = centers.copy()
        function = self._create_map_function(centers)
        self._statistics = self._dataset.map_reduce(function, BlockStatistics.merge)
        self._centers = centers
        check_any_weight(self._statistics.weights)
        clusters = ClusterStatistics._make(field.copy() for field in self._statistics[:3])
        fill_unobserved_means(clusters.means, self._statistics.feature_weights)
        return clusters

    def compute_inertia(self, centers: Floats) -> Floats:
        if self._centers is not None and np.array_equal(centers, self._centers):
            return self._statistics.inertia.copy()
        return self._statistics.compute_inertia(centers)

    def find_farthest_rows(self, centers: Floats, count: int) -> FarthestRows:
        function = partial(_find_farthest_in_block, self._metric, self._centers, centers, count)
        return self._dataset.map_reduce(function, partial(_keep_farthest, count))


def _find_farthest_in_block(
    metric: Metric,
    last_centers: Any,
    centers: Floats,
    count: int,
    block: InMemoryDataset,
    start: int,
) -> FarthestRows:
    assigner = InMemoryAssigner(block, metric, len(centers))
    assigner.assign(last_centers)
    return _keep_farthest(count, assigner.find_farthest_rows(centers, count))


def _keep_farthest(count: int, *parts: FarthestRows) -> FarthestRows:
    merged = FarthestRows._make(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(-merged.sq_distances, kind="stable")[:count]
    return FarthestRows._make(field[order] for field in merged)


class StreamedAssigner(BlockedAssigner):
    """Keeps only the labels, in one array that the map function writes to."""

    def __init__(self, dataset: Dataset, metric: Metric) -> None:
        super().__init__(dataset, metric)
        self._labels = allocate_result((dataset.n_samples,), np.int32)

    def _create_map_function(self, centers: Floats) -> MapFunction[BlockStatistics]:
        return partial(self._assign_block, centers)

    def _assign_block(self, centers: Floats, block: InMemoryDataset, start: int) -> BlockStatistics:
        labels = self._metric.find_nearest(centers, block)
        sums = block.create_cluster_sums(len(centers))
        means, weights, weight_added = sums.update(labels)
        previous_labels = self._labels[start : start + block.n_samples]
        if self._centers is not None:
            moved = np.flatnonzero(labels != previous_labels)
            moved_weights = None if block.weights is None else block.weights[moved]
            weight_added = np.bincount(labels[moved], moved_weights, len(centers)).astype(float)
        previous_labels[:] = labels
        clusters = ClusterStatistics(means, weights, weight_added)
        return BlockStatistics.from_clusters(clusters, sums, centers)

    def get_labels(self) -> Labels:
        return self._labels


class DaskAssigner(BlockedAssigner):
    """Keeps an `InMemoryAssigner` in each block's cache.

    The cache only saves time, so the scheduler is free to move, spill or recompute a block.
    """

    _dataset: Any  # a DaskDataset, whose module imports Dask

    def _create_map_function(self, centers: Floats) -> MapFunction[BlockStatistics]:
        return partial(_assign_cached_block, self._metric, self._centers, centers)

    def get_labels(self) -> Labels:
        assert self._centers is not None
        return self._dataset.persist_labels(partial(_pop_labels, self._metric, self._centers))


class GatheredAssigner(InMemoryAssigner):
    """Assigns the gathered block of a `DaskDataset`, and returns labels as a Dask collection."""

    def __init__(self, dataset: Any, metric: Metric, n_clusters: int) -> None:
        super().__init__(dataset.gathered_block, metric, n_clusters)
        self._source, self._metric = dataset, metric

    def assign(self, centers: Floats) -> ClusterStatistics:
        self._centers = centers.copy()
        clusters = super().assign(centers)
        check_any_weight(clusters.weights)
        return clusters

    def get_labels(self) -> Labels:
        label_block = partial(self._metric.find_nearest, self._centers)
        return self._source.persist_labels(label_block, self._kernel.labels)


def _assign_cached_block(
    metric: Metric, last_centers: Floats | None, centers: Floats, block: InMemoryDataset, start: int
) -> BlockStatistics:
    # Popping the assigner hides it from any other task that the scheduler starts on this block.
    assigner = None if last_centers is None else block.cache.pop(last_centers.tobytes(), None)
    block.cache.clear()
    if assigner is None:
        assigner = InMemoryAssigner(block, metric, len(centers))
        if last_centers is not None:
            assigner.assign(last_centers)
    clusters = assigner.assign(centers)
    statistics = BlockStatistics.from_clusters(clusters, assigner.sums, centers)
    block.cache[centers.tobytes()] = assigner
    return statistics


def _pop_labels(metric: Metric, centers: Floats, block: InMemoryDataset) -> Labels:
    assigner = block.cache.pop(centers.tobytes(), None)
    return metric.find_nearest(centers, block) if assigner is None else assigner.get_labels()
