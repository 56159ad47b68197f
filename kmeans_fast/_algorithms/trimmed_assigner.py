"""The assignment step of trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán 1997)."""

import math

import numpy as np

from kmeans_fast._algorithms.assigner import InMemoryAssigner
from kmeans_fast._algorithms.statistics import ClusterStatistics
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels

_MAX_SORTED_SIZE = 1024
_MAX_PARTITIONED_SIZE = 1 << 15  # above it, discarding most rows first takes less time
_PIVOT_SAMPLE_SIZE = 1021
_WEIGHT_TOLERANCE = 1e-9  # so that 0.29 * 100 trims 29 rows


def compute_trimmed_weight(dataset: InMemoryDataset, trim_fraction: float) -> float:
    total_weight = dataset.n_samples if dataset.weights is None else float(dataset.weights.sum())
    return trim_fraction * total_weight * (1 + _WEIGHT_TOLERANCE)


def find_cutoff(distances: Floats, weights: Floats | None, max_weight: float) -> float:
    """Return the smallest of `distances` that rows of at most `max_weight` exceed. O(n)."""
    if weights is None:
        n_above = min(int(max_weight), len(distances) - 1)
        if len(distances) > _MAX_PARTITIONED_SIZE:
            above = distances.compress(
                distances > _select_pivot(distances, n_above / len(distances))
            )
            distances = above if len(above) > n_above else distances
        return float(np.partition(distances, -1 - n_above)[-1 - n_above])
    while len(distances) > _MAX_SORTED_SIZE:
        pivot = _select_pivot(distances, max_weight / (weights.sum() or 1))
        remaining = np.flatnonzero(distances > pivot)
        if (weight_above := weights[remaining].sum()) <= max_weight:
            max_weight -= weight_above + weights[distances == pivot].sum()
            remaining = np.flatnonzero(distances < pivot)
            if max_weight < 0 or not len(remaining):
                return pivot
        distances, weights = distances[remaining], weights[remaining]
    order = distances.argsort(kind="stable")[::-1]
    count = weights[order[:-1]].cumsum().searchsorted(max_weight, side="right")
    return float(distances[order[count]])


def _select_pivot(distances: Floats, fraction: float) -> float:
    """Return a value that a little more than `fraction` of the rows exceed, but at most half."""
    sample = distances[:: 1 + len(distances) // _PIVOT_SAMPLE_SIZE]
    index = -1 - int(len(sample) * min(1.25 * fraction + 0.02, 0.5))
    return float(np.partition(sample, index)[index])


class _SparseLabeler:
    """`TrimmedLabeler` without bounds: on sparse rows, the distances are a small part of a pass."""

    def __init__(self, dataset: InMemoryDataset, n_clusters: int) -> None:
        self._dataset, self._n_clusters = dataset, n_clusters
        self._is_trimmed = np.zeros(dataset.n_samples, bool)

    def compute_expired_distances(
        self, centers: Floats, nearest: Labels
    ) -> tuple[Floats, Floats | None, float]:
        weights, self._nearest = self._dataset.weights, nearest
        self._sq_distances = self._dataset.compute_assigned_sq_distances(centers, nearest)
        trimmed = self._is_trimmed if weights is None else weights[self._is_trimmed]
        return self._sq_distances, weights, float(trimmed.sum())

    def verify_cutoff(self, cutoff: float) -> bool:
        return True

    def apply_cutoff(self, cutoff: float) -> Labels:
        self._is_trimmed = np.sqrt(self._sq_distances) > cutoff
        return np.where(self._is_trimmed, self._n_clusters, self._nearest)


class TrimmedAssigner(InMemoryAssigner):
    """Puts the rows beyond `cutoff` in an extra cluster, which the Lloyd loop does not see."""

    cutoff = math.inf

    def __init__(self, dataset: InMemoryDataset, n_clusters: int, trim_fraction: float) -> None:
        self._dataset, self._n_clusters = dataset, n_clusters
        self._kernel = EUCLIDEAN.create_assignment_kernel(dataset, n_clusters)
        self.sums = dataset.create_cluster_sums(n_clusters + 1)
        self._labeler = (
            _SparseLabeler(dataset, n_clusters)
            if dataset.is_sparse
            else kernels.TrimmedLabeler(dataset.X, dataset.weights, n_clusters, dataset.n_threads)
        )
        self._max_trimmed_weight = compute_trimmed_weight(dataset, trim_fraction)
        self._trimmed_weight = 0.0

    def assign(self, centers: Floats) -> ClusterStatistics:
        self._kernel.update(centers)
        self.cutoff = self._find_cutoff(centers)
        if not self._labeler.verify_cutoff(self.cutoff):
            self.cutoff = self._find_cutoff(centers)
        self._labels = self._labeler.apply_cutoff(self.cutoff)
        means, weights, weight_added = self.sums.update(self._labels)
        self._trimmed_weight = weights[-1]
        return ClusterStatistics(means[:-1], weights[:-1], weight_added[:-1])

    def _find_cutoff(self, centers: Floats) -> float:
        sq_distances, weights, released_weight = self._labeler.compute_expired_distances(
            centers, self._kernel.labels
        )
        max_weight = self._max_trimmed_weight - (self._trimmed_weight - released_weight)
        return math.sqrt(find_cutoff(sq_distances, weights, max(0, max_weight)))

    def compute_inertia(self, centers: Floats) -> Floats:
        return self.sums.compute_inertia(np.concatenate([centers, centers[:1]]))[:-1]

    def _compute_sq_distances(self, centers: Floats) -> Floats:
        return np.where(self._labels == self._n_clusters, 0, super()._compute_sq_distances(centers))

    def get_labels(self) -> Labels:
        labels = np.multiply(self._labels == self._n_clusters, -1, dtype=np.int32)
        labels |= self._labels  # -1 has every bit set
        return labels
