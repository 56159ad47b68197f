"""Per-cluster statistics of an assignment, and how those of two blocks merge."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import ClusterSums, InMemoryDataset
from kmeans_fast._runtime.types import Floats

type InertiaFunction = Callable[[Floats], Floats]  # from centers to each cluster's inertia


class ClusterStatistics(NamedTuple):
    """The clusters after an assignment. The caller may modify the arrays."""

    means: Floats  # (n_clusters, n_features); undefined for an empty cluster
    weights: Floats
    weight_added: Floats  # of the rows that had another label in the previous assignment


class BlockStatistics(NamedTuple):
    """`ClusterStatistics` of one or more blocks, with the second moments that merging needs."""

    means: Floats
    weights: Floats
    weight_added: Floats
    scatter: Floats  # the weighted sum of squared distances to the mean
    inertia: Floats  # the same to the center of the assignment
    feature_weights: Floats  # of each mean: (n_clusters, 1), or per feature if values are missing

    @classmethod
    def from_clusters(cls, clusters: ClusterStatistics, sums: ClusterSums, centers: Floats) -> Self:
        """`clusters` is the result of the last update of `sums`."""
        feature_weights = getattr(sums, "feature_weights", clusters.weights[:, None])
        scatter, inertia = sums.compute_inertia(clusters.means), sums.compute_inertia(centers)
        return cls(*clusters, scatter, inertia, feature_weights)

    def merge(self, other: BlockStatistics) -> BlockStatistics:
        """The pairwise update of Chan et al. (1979), which is accurate far from the origin."""
        weights = self.feature_weights + other.feature_weights
        fraction = other.feature_weights / np.where(weights > 0, weights, 1)
        diff = other.means - self.means
        shift = diff * fraction
        between_scatter = np.einsum("kj,kj->k", diff * self.feature_weights, shift)
        return BlockStatistics(
            self.means + shift,
            self.weights + other.weights,
            self.weight_added + other.weight_added,
            self.scatter + other.scatter + between_scatter,
            self.inertia + other.inertia,
            weights,
        )

    def compute_inertia(self, centers: Floats) -> Floats:
        diff = centers - self.means
        return self.scatter + np.einsum("kj,kj->k", diff * self.feature_weights, diff)


def compute_variance(means: Floats, weights: Floats, compute_inertia: InertiaFunction) -> float:
    """Return the features' weighted mean variance from a clustering, without another pass."""
    total_weight = math.fsum(weights.tolist())  # for few clusters, faster than NumPy's sum
    mean = np.einsum("k,kj->j", weights / total_weight, means)
    total_scatter = math.fsum(compute_inertia(mean[None].repeat(len(means), 0)).tolist())
    return total_scatter / (total_weight * len(mean))


def compute_unweighted_variance(dataset: Dataset) -> float:
    """Return the features' mean variance, counting each row of nonzero weight once."""
    total = dataset.map_reduce(_compute_unweighted_moments, BlockStatistics.merge)
    return compute_variance(total.means, total.weights, total.compute_inertia)


def _compute_unweighted_moments(block: InMemoryDataset, start: int) -> BlockStatistics:
    counts = None if block.weights is None or block.weights.all() else np.sign(block.weights)
    sums = type(block)(block.X, counts, block.n_threads).create_cluster_sums(1)
    clusters = ClusterStatistics(*sums.update(np.zeros(block.n_samples, np.int32)))
    return BlockStatistics.from_clusters(clusters, sums, clusters.means)
