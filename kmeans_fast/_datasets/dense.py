"""A NumPy array in memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kmeans_fast._datasets.dense_assigner import DenseAssigner
from kmeans_fast._datasets.in_memory import (
    AssignmentKernel,
    ClusterSums,
    InMemoryDataset,
    RowBuffer,
    SeedingState,
)
from kmeans_fast._datasets.mostly_zero import compress_if_mostly_zero
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels
from kmeans_fast._validation.arrays import check_value_range

# The squares of distances in this range are well within the range of float32.
MIN_FLOAT32_DISTANCE = 1e-12
MAX_FLOAT32_DISTANCE = 1e18
_MAX_CONTIGUOUS_COPY_BYTES = 100_000_000
# From approximate labels, sorting the rows is repaid within a few passes above these limits.
_MIN_SORTED_CLUSTERS = 32
_MIN_SORTED_WORK = 4000
_MAX_BRUTE_FORCE_WORK = 1 << 14  # multiply-adds that take less time than preparing a filter


class DenseDataset(InMemoryDataset):
    """Reads `X` in place, whatever its dtype and strides."""

    _quantized_matrix: Any = None

    def _get_quantized_matrix(self, n_clusters: int = 0, stores_rows: bool = True) -> Any:
        """Return the quantized copy that all seedings and Lloyd runs share.

        The first call's arguments configure it. Without `stores_rows`, it checks no values.
        """
        if self._quantized_matrix is None:
            X = self.X
            # Every later visit to a strided row would read a cache line per value.
            # A copy of one-byte rows would double the fit's memory; float16 counts as float32.
            is_small = X.itemsize > 1 and X.size * max(X.itemsize, 4) <= _MAX_CONTIGUOUS_COPY_BYTES
            if is_small and not X.flags.c_contiguous:
                self.X = self._copy_rows(np.arange(len(X)), RowBuffer())
            matrix = kernels.QuantizedMatrix(
                self.X, self.weights, self.n_threads, None, None, stores_rows, n_clusters
            )
            if stores_rows:
                check_value_range(matrix.l1_deviation, self.X)
            self._quantized_matrix = matrix
        return self._quantized_matrix

    @cached_property
    def _kdtree(self) -> Any:
        tree = kernels.KDTree(self.X, self.weights, self.n_threads)
        check_value_range(tree.l1_deviation, self.X)
        return tree

    @cached_property
    def _sparse_copy(self) -> InMemoryDataset | None:
        return compress_if_mostly_zero(self.X, self.weights, self.n_threads)

    @property
    def is_mostly_zero(self) -> bool:
        return self._sparse_copy is not None

    def has_kdtree(self, n_clusters: int) -> bool:
        return self.n_features <= 3 and 32 <= n_clusters <= min(self.n_samples / 16, 2**24)

    def _is_brute_force_faster(self, n_clusters: int) -> bool:
        return self.n_samples * n_clusters * (self.n_features + 16) <= _MAX_BRUTE_FORCE_WORK

    def is_center_scan_faster(self, n_clusters: int) -> bool:
        """Return whether packing the rows takes less time than packing the centers."""
        # The scan has a higher cost per distance, which only wide rows amortize.
        is_small = 4 * self.n_samples <= min(n_clusters, self.n_features**2)
        return is_small and not self._is_brute_force_faster(n_clusters)

    def _copy_rows(self, indices: np.ndarray, buffer: RowBuffer) -> np.ndarray:
        rows = buffer.get_rows(len(indices), like=self.X)
        kernels.take_rows(self.X, indices, rows, self.n_threads)
        return rows

    def take(self, indices: Sequence[int] | np.ndarray) -> Floats:
        # `take` is faster than indexing, but first copies an array that is not contiguous.
        rows = self.X.take(indices, axis=0) if self.X.flags.c_contiguous else self.X[indices]
        return np.asarray(rows, dtype=np.float64, order="C")

    def create_assignment_kernel(self, n_clusters: int) -> AssignmentKernel:
        if self.has_kdtree(n_clusters):
            return kernels.KDTreeAssigner(self._kdtree, n_clusters)
        if self._sparse_copy is not None:
            return self._sparse_copy.create_assignment_kernel(n_clusters)
        labels, self.approximate_labels = self.approximate_labels, None
        is_costly = n_clusters >= _MIN_SORTED_CLUSTERS and (
            n_clusters * (self.n_features + 14) >= _MIN_SORTED_WORK
        )
        if not (is_costly and kernels.can_sort_rows(self.n_samples, n_clusters)):
            labels = None
        matrix = self._get_quantized_matrix(n_clusters, stores_rows=labels is None)
        return DenseAssigner(self.X, matrix, n_clusters, labels)

    def create_cluster_sums(self, n_clusters: int) -> ClusterSums:
        return kernels.ClusterSums(self.X, self.weights, n_clusters, self.n_threads)

    def create_seeding_state(
        self, n_seeds: int, n_candidates: int, farthest_first: bool = False
    ) -> SeedingState:
        if self.has_kdtree(n_seeds):
            return kernels.KDTreeSeedingState(self._kdtree, n_candidates, farthest_first)
        if self._sparse_copy is not None:
            return self._sparse_copy.create_seeding_state(n_seeds, n_candidates, farthest_first)
        matrix = self._get_quantized_matrix()
        return kernels.QuantizedSeedingState(matrix, n_seeds, n_candidates, farthest_first)

    def find_nearest(self, centers: Floats, sq_distances: Floats | None = None) -> Labels:
        if self.is_center_scan_faster(len(centers)):
            return self.scan_centers(centers, 1, sq_distances).ravel()
        if self._is_brute_force_faster(len(centers)):
            labels, total = kernels.find_nearest_brute_force(self.X, centers, sq_distances)
            # Otherwise the values may be out of range, which quantizing them checks.
            if 1e-200 < total < 1e200 or (total == 0 and (centers[labels] == self.X).all()):
                return labels
        centers = np.asarray(centers, np.float64)
        matrix = kernels.QuantizedMatrix(self.X, None, self.n_threads, centers)
        assigner = kernels.QuantizedAssigner(matrix, len(centers))
        assigner.update(centers, sq_distances)
        check_value_range(matrix.l1_deviation, self.X)
        return assigner.labels

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None = None
    ) -> Labels:
        if self.is_center_scan_faster(len(centers) // n_nearest):
            return self.scan_centers(centers, n_nearest, sq_distances)
        centers = np.asarray(centers, np.float64)
        matrix = kernels.QuantizedMatrix(self.X, None, self.n_threads, centers)
        labels = kernels.find_nearest_centers(matrix, centers, n_nearest, sq_distances)
        check_value_range(matrix.l1_deviation, self.X)
        return labels

    def scan_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None, normalize: bool = False
    ) -> Labels:
        """`find_nearest_centers` with no copy of `centers`, even to `normalize` them."""
        rows = np.ascontiguousarray(self.X, np.float64)
        matrix = kernels.QuantizedMatrix(centers, None, self.n_threads, rows)
        labels = kernels.scan_centers(matrix, rows, n_nearest, sq_distances, normalize)
        check_value_range(matrix.l1_deviation, self.X)
        return labels

    def compute_labels_and_inertia(self, centers: Floats) -> tuple[Labels, float]:
        if self._is_brute_force_faster(len(centers)) or self.is_center_scan_faster(len(centers)):
            return super().compute_labels_and_inertia(centers)
        centers = np.asarray(centers, np.float64)
        matrix = kernels.QuantizedMatrix(self.X, self.weights, self.n_threads, centers)
        assigner = kernels.QuantizedAssigner(matrix, len(centers))
        inertia = assigner.compute_inertia(centers)
        check_value_range(matrix.l1_deviation, self.X)
        return assigner.labels, inertia

    def compute_assigned_sq_distances(self, centers: Floats, labels: Labels) -> Floats:
        return kernels.compute_assigned_sq_distances(self.X, centers, labels, self.n_threads)

    def compute_distances(self, centers: Floats, reproducible: bool = True) -> np.ndarray:
        X, distances = self.X, np.empty((self.n_samples, len(centers)), self.dtype)
        if X.dtype == np.float32:
            with np.errstate(over="ignore"):
                downcast = centers.astype(np.float32, copy=False)
            if downcast is centers or (downcast == centers).all():
                total = kernels.compute_distances(
                    X, downcast, distances, self.n_threads, reproducible
                )
                if MIN_FLOAT32_DISTANCE < total / len(X) < MAX_FLOAT32_DISTANCE:
                    return distances
        centers = np.asarray(centers, np.float64)
        total = kernels.compute_distances(X, centers, distances, self.n_threads, reproducible)
        if total == 0:  # every row equals every center, or all squares underflowed
            total = float(np.abs([X.min(axis=0) - centers[0], X.max(axis=0) - centers[0]]).sum())
        check_value_range(total, X)
        return distances
