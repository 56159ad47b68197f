"""The assignment step under size limits."""

import math

import numpy as np

from kmeans_fast._algorithms.assigner import FarthestRows, InMemoryAssigner
from kmeans_fast._algorithms.constrained.limits import (
    SAMPLE_DIVISOR,
    SizeLimits,
    compute_total_size,
    convert_to_fixed_point,
    draw_sample,
)
from kmeans_fast._algorithms.constrained.rounding import Shares, round_shares
from kmeans_fast._algorithms.statistics import ClusterStatistics
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats

_MIN_SAMPLE_ROWS_PER_CLUSTER = 8
_SAMPLE_DRIFT_FACTOR = 2


class ConstrainedAssigner(InMemoryAssigner):
    """Assigns the rows so that the inertia is minimal within `limits`.

    With weights, the optimum splits a few rows among clusters. The labels are its rounding, but the
    means are those of the optimum itself: its inertia never rises, so the Lloyd loop cannot cycle.
    """

    def __init__(self, dataset: Dataset, limits: SizeLimits) -> None:
        self._dataset = dataset = require_dense(dataset)
        sizes = convert_to_fixed_point(dataset, limits)
        self._kernel = self._solver = kernels.ConstrainedAssigner(
            dataset.X, *sizes, dataset.n_threads
        )
        self.sums = dataset.create_cluster_sums(len(limits.size_min))
        self._total_size = compute_total_size(dataset)
        self._drift = 1.0
        # The shortest paths move one row each, so they need prices that are almost right. While the
        # drift exceeds a sample's error, the sample's prices are closer than the previous ones.
        self._sample_assigner = None
        rows_per_cluster = dataset.n_samples / SAMPLE_DIVISOR / len(limits.size_min)
        if rows_per_cluster >= _MIN_SAMPLE_ROWS_PER_CLUSTER:
            sample = draw_sample(dataset, limits, np.random.default_rng(0))
            self._sample_assigner = ConstrainedAssigner(*sample)
            self._min_sample_drift = _SAMPLE_DRIFT_FACTOR / math.sqrt(rows_per_cluster)

    def assign(self, centers: Floats) -> ClusterStatistics:
        prices = self._solver.prices
        if self._sample_assigner is not None and self._drift > self._min_sample_drift:
            self._sample_assigner.assign(centers)
            prices[:] = self._sample_assigner._solver.prices
        max_initial_price = np.abs(prices).max()
        clusters = self._solve(centers)
        # A price above the inertia, as after filling a distant center, can round the costs away.
        mean_weight = self._total_size / self._dataset.n_samples
        if max_initial_price * mean_weight > self.compute_inertia(centers).sum():
            prices[:] = 0
            weight_added = clusters.weight_added.copy()
            clusters = self._solve(centers)
            clusters.weight_added[:] += weight_added
        self._drift = clusters.weight_added.sum() / self._total_size
        return clusters

    def _solve(self, centers: Floats) -> ClusterStatistics:
        self._solver.update(centers)
        shares = self._solver.shares
        labels = round_shares(shares)
        self._solver.labels[list(labels)] = list(labels.values())
        clusters = ClusterStatistics._make(self.sums.update(self._solver.labels))
        return self._include_shares(clusters, shares) if shares else clusters

    def _include_shares(self, clusters: ClusterStatistics, shares: Shares) -> ClusterStatistics:
        """Return the statistics in which each split row counts by its shares, not by its label."""
        assert self._dataset.weights is not None
        indices, amounts = list(shares), np.array(list(shares.values()))
        fractions = amounts / amounts.sum(axis=1, keepdims=True)
        fractions[np.arange(len(indices)), self._solver.labels[indices]] -= 1
        rows, targets = fractions.nonzero()
        corrections = fractions[rows, targets] * self._dataset.weights[indices][rows]
        weights = clusters.weights + np.bincount(targets, corrections, len(clusters.weights))
        values, means = self._dataset.take(indices)[rows], clusters.means
        is_empty = clusters.weights[targets] == 0
        means[targets[is_empty]] = values[is_empty]
        np.add.at(
            means, targets, (values - means[targets]) * (corrections / weights[targets])[:, None]
        )
        return ClusterStatistics(means, weights, clusters.weight_added)

    def find_farthest_rows(self, centers: Floats, count: int) -> FarthestRows:
        """Omit the rows that `size_min` would keep in their cluster even at cost 0 elsewhere."""
        farthest = super().find_farthest_rows(centers, count)
        is_movable = farthest.sq_distances + self._solver.prices[farthest.labels] > 0
        return FarthestRows._make(values[is_movable] for values in farthest)


def require_dense(dataset: Dataset) -> DenseDataset:
    if not isinstance(dataset, DenseDataset):
        raise TypeError(
            "Size limits need dense data in memory, not sparse or streamed data. Convert a sparse "
            "matrix with X.toarray(), or reduce it with sklearn.decomposition.TruncatedSVD."
        )
    return dataset
