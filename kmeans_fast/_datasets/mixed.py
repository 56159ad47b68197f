"""Numeric and categorical columns in memory. A "squared distance" is the k-prototypes cost."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from kmeans_fast._datasets.in_memory import AssignmentKernel, InMemoryDataset
from kmeans_fast._datasets.ranking import rank_centers
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels


class MixedDataset(InMemoryDataset):
    """Each row of `columns` is a feature: `n_numeric` numbers, then integer codes of categories.

    Centers have the same layout. Each unequal code costs `gamma`.
    """

    def __init__(
        self, columns: Floats, n_numeric: int, gamma: float, weights: Floats | None, n_threads: int
    ) -> None:
        super().__init__(columns.T, weights, n_threads)
        self.columns, self.n_numeric, self.gamma = columns, n_numeric, gamma

    @cached_property
    def level_counts(self) -> np.ndarray:
        return self.columns[self.n_numeric :].max(axis=1).astype(np.intp) + 1

    def _wrap_rows(self, X: Floats, indices: np.ndarray | slice, keep_weights: bool) -> Self:
        weights = None
        if keep_weights and self.weights is not None:
            weights = np.ascontiguousarray(self.weights[indices])
        columns = np.ascontiguousarray(X.T)
        return type(self)(columns, self.n_numeric, self.gamma, weights, self.n_threads)

    def take(self, indices: Sequence[int] | np.ndarray) -> Floats:
        return np.ascontiguousarray(self.X[indices])

    def create_assignment_kernel(self, n_clusters: int) -> AssignmentKernel:
        return kernels.PrototypeAssigner(
            self.columns, self.n_numeric, self.gamma, n_clusters, self.n_threads
        )

    def create_cluster_sums(self, n_clusters: int) -> _ClusterSums:
        return _ClusterSums(self, n_clusters)

    def create_seeding_state(
        self, n_seeds: int, n_candidates: int, farthest_first: bool = False
    ) -> _SeedingState:
        return _SeedingState(self)

    def compute_costs(self, centers: Floats) -> Floats:
        """Return the costs with shape (n_clusters, n_samples)."""
        return kernels.compute_prototype_costs(
            self.columns, self.n_numeric, self.gamma, centers, self.n_threads
        )

    def find_nearest(self, centers: Floats, sq_distances: Floats | None = None) -> Labels:
        kernel = self.create_assignment_kernel(len(centers))
        kernel.update(centers)
        if sq_distances is not None:
            sq_distances[:] = self.compute_assigned_sq_distances(centers, kernel.labels)
        return kernel.labels

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None = None
    ) -> Labels:
        return rank_centers(
            self, lambda rows: rows.compute_costs(centers).T, centers, n_nearest, sq_distances
        )

    def compute_assigned_sq_distances(self, centers: Floats, labels: Labels) -> Floats:
        costs, indices = np.zeros(self.n_samples), labels.astype(np.intp)
        for index, (column, values) in enumerate(zip(self.columns, centers.T, strict=True)):
            diff = column - values.take(indices)
            costs += diff * diff if index < self.n_numeric else self.gamma * (diff != 0)
        return costs

    def compute_distances(self, centers: Floats, reproducible: bool = True) -> np.ndarray:
        return np.sqrt(self.compute_costs(centers).T, order="C")


class _ClusterSums:
    """Means of the numeric columns, and modes of the categorical ones."""

    def __init__(self, dataset: MixedDataset, n_clusters: int) -> None:
        self._dataset = dataset
        # Without a numeric column, the sums of one column of codes supply the weights.
        X = dataset.X[:, : max(1, dataset.n_numeric)]
        self._sums = kernels.ClusterSums(X, dataset.weights, n_clusters, dataset.n_threads)
        self._modes = None
        if len(codes := dataset.columns[dataset.n_numeric :]):
            self._modes = kernels.ClusterModes(
                codes, dataset.level_counts, dataset.weights, n_clusters, dataset.n_threads
            )

    def update(self, labels: Labels) -> tuple[Floats, Floats, Floats]:
        self._labels = labels
        means, weights, weight_added = self._sums.update(labels)
        if self._modes is not None:
            numeric_means = means[:, : self._dataset.n_numeric]
            means = np.concatenate([numeric_means, self._modes.update(labels)], axis=1)
        return means, weights, weight_added

    def compute_inertia(self, centers: Floats) -> Floats:
        costs = self._dataset.compute_assigned_sq_distances(centers, self._labels)
        if self._dataset.weights is not None:
            costs *= self._dataset.weights
        return np.bincount(self._labels, costs, len(centers))


class _SeedingState:
    def __init__(self, dataset: MixedDataset) -> None:
        self._dataset = dataset
        self._masses = np.full(dataset.n_samples, np.inf)  # weight * the cost of the nearest seed

    def add_best_candidate(self, candidates: list[int]) -> int:
        masses = self._dataset.compute_costs(self._dataset.take(candidates))
        if self._dataset.weights is not None:
            masses *= self._dataset.weights
        best = int(np.minimum(masses, self._masses, out=masses).sum(axis=1).argmin())
        self._masses = masses[best]
        return candidates[best]

    def sample_candidates(self, uniforms: Floats) -> list[int]:
        cumulative = self._masses.cumsum()
        return cumulative.searchsorted(uniforms * cumulative[-1]).tolist()

    def compute_potential(self) -> float:
        return float(self._masses.sum())

    def find_farthest(self) -> int:
        weights = self._dataset.weights
        if weights is None:
            return int(self._masses.argmax())
        costs = np.divide(self._masses, weights, out=np.full(len(weights), -1.0), where=weights > 0)
        return int(costs.argmax())
