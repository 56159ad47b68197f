"""The last pass of a study: totals per cluster, and the rows that the report is drawn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kmeans_fast._scores.sampled_silhouette import (
    MAX_EXACT_SAMPLES,
    SilhouetteReference,
    estimate_silhouettes,
)
from kmeans_fast._study.model import Assignment, Model
from kmeans_fast._study.positions import Position
from kmeans_fast._study.preprocessing import TrainingData
from kmeans_fast._study.sampling import get_sample_size

N_EXEMPLARS = 5  # nearest and farthest rows per cluster
_MIN_ROWS_PER_CLUSTER = 32
_N_REFERENCE_ROWS = 4096  # against which the silhouettes of a streamed table are estimated
_SAMPLE_SIZE_DIVISOR = 4  # retained random rows, relative to the first stage's sample


class ClusterTotals:
    """The size and feature sums of each cluster, and the inertia, accumulated over batches.

    Outliers count only in the sizes, and ignored missing values in no sum.
    """

    def __init__(self, n_clusters: int, n_features: int, positions: list[Position]) -> None:
        self.sizes = np.zeros(n_clusters, int)
        self.weights = np.zeros(n_clusters)
        self.inertia = 0.0
        self._sums, self._counts = np.zeros((2, n_clusters, n_features))
        self._directions = {each.longitude: np.zeros((2, n_clusters)) for each in positions}

    def add_batch(self, batch: Assignment) -> None:
        n_clusters, labels = len(self.sizes), batch.labels.astype(np.intp)
        weights = batch.data.weights
        self.sizes += np.bincount(labels, minlength=n_clusters)
        sizes = np.bincount(labels, weights, n_clusters)
        self.weights += sizes

        def apply_weights(values: np.ndarray) -> np.ndarray:
            return values if weights is None else values * weights

        for feature, values in enumerate(batch.data.get_observed_values().T):
            ignored_rows = np.flatnonzero(np.isnan(values))
            ignored_weights = None if weights is None else weights[ignored_rows]
            ignored_sizes = np.bincount(labels[ignored_rows], ignored_weights, n_clusters)
            self._counts[:, feature] += sizes - ignored_sizes
            if feature in self._directions:
                parts = np.nan_to_num([np.sin(np.radians(values)), np.cos(np.radians(values))])
                self._directions[feature] += [
                    np.bincount(labels, apply_weights(x), n_clusters) for x in parts
                ]
            if len(ignored_rows):
                values[ignored_rows] = 0  # a copy, since it has NaN
            self._sums[:, feature] += np.bincount(labels, apply_weights(values), n_clusters)
        self.inertia += float(batch.data.select_inliers(apply_weights(batch.distances**2)).sum())

    def compute_means(self, overall_means: np.ndarray) -> np.ndarray:
        """Return each cluster's means, circular for longitudes; `overall_means` if it has none."""
        means = self._sums / np.where(self._counts > 0, self._counts, 1)
        for feature, (sines, cosines) in self._directions.items():
            means[:, feature] = np.degrees(np.arctan2(sines, cosines))
        return np.where(self._counts > 0, means, overall_means)


@dataclass(eq=False)
class RetainedRows:
    """The rows that stay in memory: all, or each cluster's nearest, farthest and a sample."""

    assignment: Assignment
    source_indices: np.ndarray  # of the clustered rows in `assignment`, ascending
    sizes: np.ndarray  # of the clusters in the whole table
    silhouettes: np.ndarray
    silhouettes_are_exact: bool
    reference: SilhouetteReference | None = None  # scores the rows that are not retained

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The ascending indices in `assignment` of each cluster's rows."""
        labels = self.assignment.labels.astype(np.min_scalar_type(len(self.sizes)))  # radix sort
        return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

    def sample_by_cluster(self, max_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return about `max_rows` indices by cluster, and the row count that each represents."""
        rng, samples = np.random.default_rng(0), []
        quotas = np.maximum(_MIN_ROWS_PER_CLUSTER, self.sizes * max_rows // self.sizes.sum())
        for members, quota in zip(self.members, quotas, strict=True):
            is_complete = len(members) <= quota
            samples.append(members if is_complete else np.sort(rng.choice(members, quota, False)))
        counts = list(map(len, samples))
        return np.concatenate(samples), np.repeat(self.sizes / counts, counts)


class RowCollector(Protocol):
    def add_batch(self, batch: Assignment) -> None: ...

    def collect_rows(self, sizes: np.ndarray) -> RetainedRows: ...


class FullCollector:
    """Retains the only batch of a table in memory."""

    def __init__(self, points: np.ndarray, seed: int | None) -> None:
        self._points, self._seed = points, seed

    def add_batch(self, batch: Assignment) -> None:
        self._batch = batch

    def collect_rows(self, sizes: np.ndarray) -> RetainedRows:
        data, labels, _ = self._batch
        silhouettes = estimate_silhouettes(self._points, labels, random_state=self._seed)
        is_exact = len(labels) <= MAX_EXACT_SAMPLES
        return RetainedRows(self._batch, data.row_indices, sizes, silhouettes, is_exact)


class SampleCollector:
    """Selects rows while the batches pass, and then reads those rows from the source again."""

    def __init__(self, data: TrainingData, model: Model, rng: np.random.Generator) -> None:
        self._data, self._model, self._rng = data, model, rng
        n_clusters = len(model.centers)
        n_random = get_sample_size(data.source) // _SAMPLE_SIZE_DIVISOR // n_clusters
        self._random = TopKPerCluster(n_clusters, max(_MIN_ROWS_PER_CLUSTER, n_random))
        self._nearest = TopKPerCluster(n_clusters, N_EXEMPLARS)
        self._farthest = TopKPerCluster(n_clusters, N_EXEMPLARS)

    def add_batch(self, batch: Assignment) -> None:
        data, labels, distances = batch
        rows = data.table.start_index + data.row_indices
        self._nearest.add_rows(distances, labels, rows)
        self._farthest.add_rows(-distances, labels, rows)
        self._random.add_rows(self._rng.random(len(rows)), labels, rows)

    def collect_rows(self, sizes: np.ndarray) -> RetainedRows:
        selections = self._nearest, self._farthest, self._random
        rows = np.unique(np.concatenate([selection.get_rows() for selection in selections]))
        data = self._data.encode_batch(self._data.source.take_rows(rows))
        points = self._model.preprocessing.transform(data.values)
        batch = self._model.assign_points(data, points)
        labels, points = batch.labels, self._model.preprocessing.clip_outliers(data, points)
        quota = max(_MIN_ROWS_PER_CLUSTER, _N_REFERENCE_ROWS // len(sizes))
        indices = rows.searchsorted(self._random.get_rows(quota))
        reference = SilhouetteReference(points[indices], labels[indices], sizes)
        silhouettes = reference.estimate_silhouettes(points, labels)
        return RetainedRows(batch, rows, sizes, silhouettes, False, reference)


class TopKPerCluster:
    """The `capacity` rows with the smallest keys in each cluster, among all rows added."""

    def __init__(self, n_clusters: int, capacity: int) -> None:
        self._capacity, self._max_keys = capacity, np.full(n_clusters, np.inf)
        self._keys, self._labels, self._rows = np.empty(0), np.empty(0, int), np.empty(0, int)

    def add_rows(self, keys: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> None:
        candidates = np.flatnonzero(keys < self._max_keys[labels])
        if not len(candidates):
            return
        pairs = (self._keys, keys), (self._labels, labels), (self._rows, rows)
        keys, labels, rows = (np.concatenate([old, new[candidates]]) for old, new in pairs)
        order = np.lexsort((keys, labels))
        ranks = _rank_within_cluster(labels[order])
        kept, last = order[ranks < self._capacity], order[ranks == self._capacity - 1]
        self._keys, self._labels, self._rows = keys[kept], labels[kept], rows[kept]
        self._max_keys[labels[last]] = keys[last]

    def get_rows(self, max_per_cluster: int | None = None) -> np.ndarray:
        """Return the rows, ordered by cluster and then by key."""
        return self._rows[_rank_within_cluster(self._labels) < (max_per_cluster or self._capacity)]


def _rank_within_cluster(sorted_labels: np.ndarray) -> np.ndarray:
    return np.arange(len(sorted_labels)) - sorted_labels.searchsorted(sorted_labels)
