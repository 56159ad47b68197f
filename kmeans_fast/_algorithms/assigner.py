"""The `Assigner` interface (the assignment step of the Lloyd loop), and its in-memory form."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.statistics import ClusterStatistics
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats, Labels


class FarthestRows(NamedTuple):
    """Rows of nonzero weight that are far from their centers, to relocate empty clusters to."""

    rows: Floats
    weights: Floats
    labels: Labels
    sq_distances: Floats  # all positive


class Assigner(ABC):
    """The state of one Lloyd run. It keeps the labels, so later assignments cost less."""

    @abstractmethod
    def assign(self, centers: Floats) -> ClusterStatistics:
        """Label every row."""

    @abstractmethod
    def compute_inertia(self, centers: Floats) -> Floats:
        """Return each cluster's weighted sum of squared distances under the last labels."""

    @abstractmethod
    def find_farthest_rows(self, centers: Floats, count: int) -> FarthestRows:
        """Return up to `count` rows that are farthest from their centers under the last labels."""

    @abstractmethod
    def get_labels(self) -> Labels:
        """Return the last labels. The next assignment may overwrite them."""

    def remove_row(self, mean: Floats, row: Floats, weight_ratio: float) -> None:
        """Update a cluster's `mean` in place. The ratio is the row's weight over the remainder."""
        mean += (mean - row) * weight_ratio


class InMemoryAssigner(Assigner):
    """Assigns each row to its nearest center."""

    def __init__(self, dataset: InMemoryDataset, metric: Metric, n_clusters: int) -> None:
        self._dataset = dataset
        self._kernel = metric.create_assignment_kernel(dataset, n_clusters)
        self.sums = dataset.create_cluster_sums(n_clusters)

    def assign(self, centers: Floats) -> ClusterStatistics:
        self._kernel.update(centers)
        return ClusterStatistics(*self.sums.update(self._kernel.labels))

    def compute_inertia(self, centers: Floats) -> Floats:
        return self.sums.compute_inertia(centers)

    def _compute_sq_distances(self, centers: Floats) -> Floats:
        return self._dataset.compute_assigned_sq_distances(centers, self._kernel.labels)

    def find_farthest_rows(self, centers: Floats, count: int) -> FarthestRows:
        dataset, labels = self._dataset, self._kernel.labels
        sq_distances = self._compute_sq_distances(centers)
        if dataset.weights is not None:
            sq_distances[dataset.weights == 0] = 0
        count = min(count, len(sq_distances))
        # This is scikit-learn's order, which decides which empty cluster gets which row.
        if count == 1:
            indices = np.array([sq_distances.argmax()])
        else:
            indices = sq_distances.argpartition(-count)[: -count - 1 : -1]
        indices = indices[sq_distances[indices] > 0]
        weights = np.ones(len(indices)) if dataset.weights is None else dataset.weights[indices]
        rows = dataset.take(indices)
        if not dataset.is_complete:
            np.copyto(rows, centers[labels[indices]], where=np.isnan(dataset.X[indices]))
        return FarthestRows(rows, weights, labels[indices], sq_distances[indices])

    def get_labels(self) -> Labels:
        return self._kernel.labels
