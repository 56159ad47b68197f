"""Rows in memory: a dataset of one block, which binds the kernels for its memory layout.

The kernels compute squared Euclidean distances; a `Metric` builds its geometry on them. Centers are
contiguous float64 arrays of shape (n_clusters, n_features); single-pass methods also take float32.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from kmeans_fast._datasets.base import Dataset, MapFunction
from kmeans_fast._runtime.types import Data, Floats, Labels
from kmeans_fast._validation.arrays import get_result_dtype


class AssignmentKernel(Protocol):
    """Nearest-center labels, with bounds that make each update cheaper as the centers converge."""

    labels: Labels

    def update(self, centers: Floats) -> None: ...


class ClusterSums(Protocol):
    def update(self, labels: Labels) -> tuple[Floats, Floats, Floats]:
        """Return each cluster's mean, its weight, and the weight added since the last update."""

    def compute_inertia(self, centers: Floats) -> Floats:
        """Return each cluster's weighted sum of squared distances to its row of `centers`."""


class SeedingState(Protocol):
    """Each row's squared distance D^2 to the nearest of a growing set of seeds."""

    def add_best_candidate(self, candidates: list[int]) -> int:
        """Add the candidate row that lowers the sum of weight * D^2 most, and return its index."""

    def sample_candidates(self, uniforms: Floats) -> list[int]:
        """Return the rows at the quantiles `uniforms` of the distribution weight * D^2."""

    def compute_potential(self) -> float:
        """Return the sum of weight * D^2."""

    def find_farthest(self) -> int:
        """Return the first row of nonzero weight that has the largest D^2."""


class InMemoryDataset(Dataset):
    is_in_memory = True
    is_complete = True  # False if `X` may hold NaN, which only this class's methods can read
    # Indices of the rows for which the metric is undefined, if it has any. Their weight is 0.
    excluded_rows: np.ndarray | None = None
    # The next assignment kernel may order the rows by these, for speed, and overwrite them.
    approximate_labels: Labels | None = None

    def __init__(self, X: Data, weights: Floats | None, n_threads: int) -> None:
        self.X, self.weights, self.n_threads = X, weights, n_threads
        self.n_samples, self.n_features = X.shape
        self.dtype = get_result_dtype(X.dtype)

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """State that an algorithm may reuse in its next pass, if the storage keeps this block."""
        return {}

    def map_reduce[T](self, function: MapFunction[T], merge: Callable[[T, T], T]) -> T:
        return function(self, 0)

    def map_rows(
        self,
        function: Callable[[InMemoryDataset], np.ndarray],
        row_shape: tuple[int, ...],
        dtype: Any,
    ) -> np.ndarray:
        return function(self)

    def map_sum(self, function: Callable[[InMemoryDataset], float]) -> float:
        return function(self)

    def select_rows(self, indices: np.ndarray | slice) -> Self:
        """Return the rows at `indices`, with their weights, as a dataset."""
        return self._wrap_rows(self.X[indices], indices, keep_weights=True)

    def wrap_copy(self, X: Data, weights: Floats | None) -> Self:
        """Return the dataset of `X`, which holds some of these rows, possibly rescaled."""
        return type(self)(X, weights, self.n_threads)

    def _wrap_rows(self, X: Data, indices: np.ndarray | slice, keep_weights: bool) -> Self:
        """Wrap `X`, which holds the rows at `indices`."""
        weights = None
        if keep_weights and self.weights is not None:
            weights = np.ascontiguousarray(self.weights[indices])
        subset = self.wrap_copy(X, weights)
        if self.excluded_rows is not None:
            subset.excluded_rows = np.flatnonzero(self._is_excluded[indices])
        return subset

    @cached_property
    def _is_excluded(self) -> np.ndarray:
        mask = np.zeros(self.n_samples, bool)
        mask[self.excluded_rows] = True
        return mask

    def gather_rows(
        self, indices: np.ndarray, buffer: RowBuffer, keep_weights: bool = True
    ) -> Self:
        """Like `select_rows` for contiguous intp `indices`, but valid until `buffer` is reused."""
        return self._wrap_rows(self._copy_rows(indices, buffer), indices, keep_weights)

    def _copy_rows(self, indices: np.ndarray, buffer: RowBuffer) -> Data:
        return self.X[indices]

    @abstractmethod
    def take(self, indices: Sequence[int] | np.ndarray) -> Floats: ...

    @abstractmethod
    def create_assignment_kernel(self, n_clusters: int) -> AssignmentKernel: ...

    @abstractmethod
    def create_cluster_sums(self, n_clusters: int) -> ClusterSums: ...

    @abstractmethod
    def create_seeding_state(
        self, n_seeds: int, n_candidates: int, farthest_first: bool = False
    ) -> SeedingState: ...

    @abstractmethod
    def find_nearest(self, centers: Floats, sq_distances: Floats | None = None) -> Labels:
        """Return each row's label, and write its squared distance to `sq_distances` if given."""

    @abstractmethod
    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, sq_distances: Floats | None = None
    ) -> Labels:
        """Return the labels (n_samples, n_nearest) of each row's nearest centers, nearest first.

        With `sq_distances`, of that shape, they are in order of distance. Otherwise those after the
        first are in order of label, which needs few float64 distances.
        """

    @abstractmethod
    def compute_assigned_sq_distances(self, centers: Floats, labels: Labels) -> Floats:
        """Return each row's squared distance to ``centers[label]``."""

    @abstractmethod
    def compute_distances(self, centers: Floats, reproducible: bool = True) -> np.ndarray:
        """Return the (n_samples, n_clusters) distances, as `dtype`.

        Without `reproducible`, the last bits may depend on the instruction set.
        """

    def compute_labels_and_inertia(self, centers: Floats) -> tuple[Labels, float]:
        sq_distances = np.empty(self.n_samples)
        labels = self.find_nearest(centers, sq_distances)
        if self.weights is not None:
            sq_distances *= self.weights
        return labels, float(sq_distances.sum())


class RowBuffer:
    """Reusable memory for `gather_rows`, since first touching a page costs more than the copy."""

    def __init__(self, capacity: int = 0) -> None:
        self._capacity = capacity
        self._array: np.ndarray | None = None

    def get_rows(self, row_count: int, like: np.ndarray) -> np.ndarray:
        if self._array is None or len(self._array) < row_count:
            self._array = np.empty((max(row_count, self._capacity), like.shape[1]), like.dtype)
        return self._array[:row_count]
