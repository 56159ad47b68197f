"""A CSR matrix in memory."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from kmeans_fast._datasets.in_memory import (
    AssignmentKernel,
    ClusterSums,
    InMemoryDataset,
    RowBuffer,
    SeedingState,
)
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data, Floats, Labels
from kmeans_fast._validation.arrays import check_value_range

_MAX_INT32 = 2**31 - 1
# Up to this many stored values per column, reading the centers takes most of a pass.
_MAX_SMALL_BATCH_NNZ_PER_FEATURE = 4


class SparseDataset(InMemoryDataset):
    """Reads `X` in place. Only int64 indices and matrices with duplicate entries are copied."""

    is_sparse = True

    def __init__(
        self, X: Data, weights: Floats | None, n_threads: int, may_have_duplicates: bool = True
    ) -> None:
        super().__init__(X, weights, n_threads)
        if self.n_features > _MAX_INT32:
            raise ValueError(
                f"X has {self.n_features} columns, but centers are dense and can have at most "
                f"{_MAX_INT32}. Drop the unused columns."
            )
        # This validates the index arrays, which SciPy's row indexing would trust.
        self.kernel_matrix = self._create_kernel_matrix(X, may_have_duplicates)
        self.has_duplicates: bool = self.kernel_matrix.has_duplicates  # in `X`
        if self.has_duplicates:
            canonical = X.copy()
            canonical.has_canonical_format = canonical.has_sorted_indices = False
            canonical.sum_duplicates()
            self.kernel_matrix = self._create_kernel_matrix(canonical, may_have_duplicates)

    def _create_kernel_matrix(self, X: Data, may_have_duplicates: bool) -> Any:
        indices = X.indices
        if indices.dtype != np.int32:  # an index that is out of range must stay out of range
            indices = indices.clip(-1, self.n_features, out=np.empty(len(indices), np.int32))
        return kernels.SparseMatrix(
            np.require(X.data, self.dtype, ["C", "A"]),
            np.require(indices, None, ["C", "A"]),
            np.require(X.indptr, None, ["C", "A"]),
            self.n_features,
            self.weights,
            self.n_threads,
            may_have_duplicates,
        )

    def wrap_copy(self, X: Data, weights: Floats | None) -> Self:
        # The search for duplicates also finds the empty columns.
        needs_search = self.has_duplicates or self.get_used_columns() is not None
        return type(self)(X, weights, self.n_threads, may_have_duplicates=needs_search)

    def _copy_rows(self, indices: np.ndarray, buffer: RowBuffer) -> Data:
        values, columns, indptr = self.kernel_matrix.gather_rows(indices)
        if len(values) <= _MAX_INT32:  # otherwise SciPy widens `columns` too
            indptr = indptr.astype(np.int32)
        return type(self.X)((values, columns, indptr), shape=(len(indices), self.n_features))

    def get_used_columns(self) -> np.ndarray | None:
        """Return the columns that have entries, or None unless most columns are empty."""
        return self.kernel_matrix.get_used_columns()

    def drop_empty_columns(self, kept_columns: np.ndarray) -> Self:
        """Return the dataset of `kept_columns`, which must include every column with an entry."""
        X, new_indices = self.X, np.empty(self.n_features, np.int32)
        new_indices[kept_columns] = np.arange(len(kept_columns))
        arrays = X.data[: X.nnz], new_indices.take(X.indices[: X.nnz]), X.indptr
        X = type(X)(arrays, shape=(self.n_samples, len(kept_columns)))
        return self._wrap_rows(X, slice(None), keep_weights=True)

    def take(self, indices: Sequence[int] | np.ndarray) -> Floats:
        return self.kernel_matrix.take(np.ascontiguousarray(indices, np.intp))

    def create_assignment_kernel(self, n_clusters: int) -> AssignmentKernel:
        check_value_range(self.kernel_matrix.l1_deviation, self.X)
        return kernels.SparseAssigner(self.kernel_matrix, n_clusters, True)

    def create_cluster_sums(self, n_clusters: int) -> ClusterSums:
        return kernels.SparseClusterSums(self.kernel_matrix, n_clusters)

    def create_seeding_state(
        self, n_seeds: int, n_candidates: int, farthest_first: bool = False
    ) -> SeedingState:
        check_value_range(self.kernel_matrix.l1_deviation, self.X)
        return kernels.SparseSeedingState(self.kernel_matrix, n_candidates, farthest_first)

    def find_nearest(self, centers: Floats, sq_distances: Floats | None = None) -> Labels:
        max_nnz = _MAX_SMALL_BATCH_NNZ_PER_FEATURE * self.n_features
        if sq_distances is None and self.X.nnz <= max_nnz:
            return self.filter_centers(centers)
        return self._find_nearest_directly(centers, sq_distances)

    def filter_centers(
        self, centers: Floats, normalize: Callable[[Floats], Floats] | None = None
    ) -> Labels:
        """`find_nearest` in one read of `centers`. Only near-ties take more, or `normalize` them.

        With `normalize`, the `excluded_rows` get label 0.
        """
        assigner = kernels.SparseAssigner(self.kernel_matrix, len(centers), False)
        assigner.filter_centers(centers, normalize is not None)
        check_value_range(assigner.l1_deviation, self.X)
        labels = assigner.labels
        if self.excluded_rows is not None and normalize is not None:
            labels[self.excluded_rows] = 0
        if labels[labels.argmin()] < 0:  # faster than min on a few rows
            tied_rows = np.flatnonzero(labels < 0)
            ties = self.gather_rows(tied_rows, RowBuffer())
            labels[tied_rows] = ties._find_nearest_directly(
                centers if normalize is None else normalize(centers), None
            )
        return labels

    def _find_nearest_directly(self, centers: Floats, sq_distances: Floats | None) -> Labels:
        assigner = kernels.SparseAssigner(self.kernel_matrix, len(centers), False)
        assigner.update(centers, sq_distances)
        check_value_range(assigner.l1_deviation, self.X)
        return assigner.labels

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None = None
    ) -> Labels:
        labels, l1_deviation = kernels.find_sparse_nearest_centers(
            self.kernel_matrix, centers, n_nearest, sq_distances
        )
        check_value_range(l1_deviation, self.X)
        return labels

    def compute_assigned_sq_distances(self, centers: Floats, labels: Labels) -> Floats:
        return kernels.compute_sparse_assigned_sq_distances(self.kernel_matrix, centers, labels)

    def compute_distances(self, centers: Floats, reproducible: bool = True) -> np.ndarray:
        distances, total = kernels.compute_sparse_distances(self.kernel_matrix, centers)
        check_value_range(total, self.X)
        return distances
