"""A NumPy array in memory in which NaN marks a missing value."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import (
    AssignmentKernel,
    InMemoryDataset,
    RowBuffer,
    SeedingState,
)
from kmeans_fast._datasets.ranking import rank_centers
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels, Rng

_MEAN_SAMPLE_SIZE = 4096
_MIN_DONORS = 32
_MAX_DONORS = 128
_ROWS_PER_DONOR = 16
_CANDIDATES_PER_DONOR = 4
_MIN_WIDE_FEATURES = 64
_MAX_WIDE_DONORS = 8
_MAX_WIDE_MISSING_FRACTION = 0.2
_GOLDEN_RATIO = 1.618033988749895


class IncompleteDataset(InMemoryDataset):
    """Squared distances are sums over the observed features. A row with no value has label -1."""

    is_complete = False

    @cached_property
    def _column_means(self) -> Floats:
        """The unweighted means of a sample, or of all rows if it has no value in some column."""
        for X in (self.X[:: self.n_samples // _MEAN_SAMPLE_SIZE + 1], self.X):
            sums = kernels.IncompleteClusterSums(X, None, 1, self.n_threads)
            means = sums.update(np.zeros(len(X), np.int32))[0]
            if sums.feature_weights.all():
                break
        return means[0]

    @cached_property
    def _donors(self) -> Floats:
        """The most complete rows of a fixed sample, with column means for their missing values."""
        count = min(_MAX_DONORS, max(_MIN_DONORS, self.n_samples // _ROWS_PER_DONOR))
        # Multiples of the golden ratio spread over sorted and over periodic data.
        indices = np.arange(_CANDIDATES_PER_DONOR * count) * _GOLDEN_RATIO % 1 * self.n_samples
        rows = np.asarray(self.X[np.unique(indices.astype(int))], np.float64, order="C")
        rows = rows[np.isnan(rows).sum(axis=1).argsort(kind="stable")[:count]]
        is_missing = np.isnan(rows)
        return np.where(is_missing, self._column_means, rows) if is_missing.any() else rows

    def _has_few_missing_values(self) -> bool:
        sample = self.X[:: self.n_samples // _MAX_DONORS + 1]
        return bool(np.isnan(sample).mean() <= _MAX_WIDE_MISSING_FRACTION)

    def impute_from_centers(self, centers: Floats) -> DenseDataset:
        """Return a copy in which each row takes its missing values from a near one of `centers`.

        It is accurate enough to rank `centers`, but not to draw seeds.
        """
        if self.n_features >= _MIN_WIDE_FEATURES and self._has_few_missing_values():
            # The imputed values are a small part of any distance, so a few centers are enough.
            centers = np.ascontiguousarray(centers[:: 1 + (len(centers) - 1) // _MAX_WIDE_DONORS])
        return self._impute_from_nearest(centers)

    def _impute_from_nearest(self, centers: Floats) -> DenseDataset:
        rows = kernels.fill_missing_values(
            self.X, centers, self.find_nearest(centers), self.n_threads
        )
        return DenseDataset(rows, self.weights, self.n_threads)

    @cached_property
    def _seeding_rows(self) -> DenseDataset:
        """Hot-deck imputation from the nearest donor. Means would put rows between the clusters."""
        return self._impute_from_nearest(self._donors)

    def _copy_rows(self, indices: np.ndarray, buffer: RowBuffer) -> np.ndarray:
        return DenseDataset(self.X, None, self.n_threads)._copy_rows(indices, buffer)

    def take(self, indices: Sequence[int] | np.ndarray) -> Floats:
        """Return rows that can serve as centers: their missing values are imputed."""
        rows = np.asarray(self.X[indices], np.float64, order="C")
        if not np.isnan(rows).any():
            return rows
        return IncompleteDataset(rows, None, self.n_threads)._impute_from_nearest(self._donors).X

    def take_resampled(self, indices: np.ndarray, rng: Rng) -> Floats:
        """Like `take`, but impute random values of the same column, which form no clusters."""
        distinct_indices, inverse = np.unique(indices, return_inverse=True)
        rows = self.take(distinct_indices)
        for column, is_missing in zip(rows.T, np.isnan(self.X[distinct_indices]).T, strict=True):
            if len(observed := column[~is_missing]):
                positions = rng.random(len(column) - len(observed)) * len(observed)
                column[is_missing] = observed[positions.astype(int)]
        return rows[inverse]

    def has_kdtree(self, n_clusters: int) -> bool:
        return DenseDataset(self.X, None, self.n_threads).has_kdtree(n_clusters)

    @cached_property
    def _patterns(self) -> list[_Pattern]:
        """The rows with a value, grouped by the columns that they have. For narrow rows only."""
        bits = 1 << np.arange(self.n_features, dtype=np.uint8)
        codes = sum(bit * (column == column) for bit, column in zip(bits, self.X.T, strict=True))
        patterns = []
        for code in range(1, 1 << self.n_features):
            if len(indices := np.flatnonzero(codes == code)):
                columns = np.flatnonzero(code & bits)
                rows = self._copy_rows(indices, RowBuffer()).take(columns, axis=1)
                patterns.append(
                    _Pattern(indices, columns, DenseDataset(rows, None, self.n_threads))
                )
        return patterns

    def create_assignment_kernel(self, n_clusters: int) -> AssignmentKernel:
        if self.has_kdtree(n_clusters):
            return _PatternAssigner(self._patterns, self.n_samples, n_clusters)
        return kernels.IncompleteAssigner(self.X, n_clusters, self.n_threads)

    def create_cluster_sums(self, n_clusters: int) -> IncompleteClusterSums:
        return IncompleteClusterSums(self, n_clusters)

    def create_seeding_state(
        self, n_seeds: int, n_candidates: int, farthest_first: bool = False
    ) -> SeedingState:
        return self._seeding_rows.create_seeding_state(n_seeds, n_candidates, farthest_first)

    def find_nearest(self, centers: Floats, sq_distances: Floats | None = None) -> Labels:
        centers = np.asarray(centers, np.float64)
        kernel = kernels.IncompleteAssigner(self.X, len(centers), self.n_threads, True)
        kernel.update(centers)
        if sq_distances is not None:
            sq_distances[:] = self.compute_assigned_sq_distances(centers, kernel.labels)
        return kernel.labels

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None = None
    ) -> Labels:
        """Unlike `find_nearest`, scale the squared distances as `compute_distances` does."""
        centers = np.asarray(centers, np.float64)

        def compute_sq_distances(block: IncompleteDataset) -> Floats:
            return kernels.compute_incomplete_distances(block.X, centers, True, self.n_threads)

        labels = rank_centers(self, compute_sq_distances, centers, n_nearest, sq_distances)
        counts = kernels.count_observed_values(self.X, self.n_threads)[0]
        labels[counts == 0] = -1
        if sq_distances is not None:
            sq_distances *= (self.n_features / np.where(counts > 0, counts, np.nan))[:, None]
        return labels

    def compute_assigned_sq_distances(self, centers: Floats, labels: Labels) -> Floats:
        return kernels.compute_incomplete_assigned_sq_distances(
            self.X, centers, labels, self.n_threads
        )

    def compute_distances(self, centers: Floats, reproducible: bool = True) -> np.ndarray:
        """Scale each row's squared distances by n_features over its count of values."""
        centers = np.asarray(centers, np.float64)
        return kernels.compute_incomplete_distances(self.X, centers, False, self.n_threads)


class _Pattern(NamedTuple):
    row_indices: np.ndarray
    columns: np.ndarray
    rows: DenseDataset  # only the observed `columns`


class _PatternAssigner:
    """Rows that miss the same columns are complete in the others, so they can use a kd-tree."""

    def __init__(self, patterns: list[_Pattern], n_samples: int, n_clusters: int) -> None:
        self.labels = np.full(n_samples, -1, np.int32)
        self._patterns = patterns
        self._kernels = [pattern.rows.create_assignment_kernel(n_clusters) for pattern in patterns]

    def update(self, centers: Floats) -> None:
        for pattern, kernel in zip(self._patterns, self._kernels, strict=True):
            kernel.update(centers.take(pattern.columns, axis=1))
            self.labels[pattern.row_indices] = kernel.labels


class IncompleteClusterSums:
    """`ClusterSums` whose means each have their own weight, `feature_weights`."""

    def __init__(self, dataset: IncompleteDataset, n_clusters: int) -> None:
        self._kernel = kernels.IncompleteClusterSums(
            dataset.X, dataset.weights, n_clusters, dataset.n_threads
        )

    def update(self, labels: Labels) -> tuple[Floats, Floats, Floats]:
        means, weights, weight_added = self._kernel.update(labels)
        self.feature_weights = self._kernel.feature_weights
        fill_unobserved_means(means, self.feature_weights)
        return means, weights, weight_added

    def compute_inertia(self, centers: Floats) -> Floats:
        return self._kernel.compute_inertia(centers)


def fill_unobserved_means(means: Floats, feature_weights: Floats) -> None:
    """Where a cluster has no value of a feature, write the mean over all clusters; 0 if none."""
    if not feature_weights.all():
        totals = feature_weights.sum(axis=0)
        column_means = (means * (feature_weights / np.where(totals > 0, totals, 1))).sum(axis=0)
        np.copyto(means, column_means, where=feature_weights == 0)
