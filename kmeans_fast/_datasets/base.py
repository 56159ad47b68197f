"""The interface of every storage: rows and weights, visited one in-memory block at a time."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kmeans_fast._runtime.types import Data, Floats

if TYPE_CHECKING:
    from kmeans_fast._datasets.in_memory import InMemoryDataset

# Functions of blocks must be picklable, because Dask sends them to its workers.
type MapFunction[T] = Callable[[InMemoryDataset, int], T]  # gets a block and its first row's index
type BlockTransform = Callable[[InMemoryDataset], InMemoryDataset]


class Dataset(ABC):
    """Validated rows and their weights. The first pass raises ValueError for non-finite values."""

    X: Data
    weights: Floats | None  # None if all are 1
    n_samples: int
    n_features: int
    dtype: type[np.floating[Any]]  # of the centers and distances that users get
    n_threads: int
    is_in_memory = False
    is_sparse = False

    @cached_property
    def gathered_block(self) -> InMemoryDataset | None:
        """All rows as one block, if another storage has gathered them in this process."""
        return None

    @abstractmethod
    def map_reduce[T](self, function: MapFunction[T], merge: Callable[[T, T], T]) -> T:
        """Apply `function` to each block, and merge the results in row order."""

    @abstractmethod
    def map_rows(
        self,
        function: Callable[[InMemoryDataset], np.ndarray],
        row_shape: tuple[int, ...],
        dtype: Any,
    ) -> np.ndarray:
        """Concatenate the blocks' results, which have `row_shape` for each row."""

    @property
    def is_mostly_zero(self) -> bool:
        """Whether seeding and Lloyd iterations run on the sparse kernels."""
        return self.is_sparse

    def has_kdtree(self, n_clusters: int) -> bool:
        """Return whether assignment and seeding use a kd-tree for this many clusters."""
        return False

    def round_centers(self, centers: Floats) -> Floats:
        """Return a float64 copy of `centers` with the values that they have in `dtype`."""
        return centers.astype(self.dtype).astype(np.float64, copy=False)

    def map_sum(self, function: Callable[[InMemoryDataset], float]) -> float:
        """Sum the blocks' results."""
        return self.map_reduce(partial(_call_without_start, function), operator.add)

    def take(self, indices: Sequence[int] | np.ndarray) -> Floats:
        """Return the rows at `indices` as a new dense float64 array."""
        unique_indices, inverse = np.unique(indices, return_inverse=True)
        parts = self.map_reduce(partial(_take_from_block, unique_indices), operator.add)
        return np.concatenate(parts)[inverse]


def _call_without_start(
    function: Callable[[InMemoryDataset], float], block: InMemoryDataset, start: int
) -> float:
    return function(block)


def _take_from_block(indices: np.ndarray, block: InMemoryDataset, start: int) -> list[Floats]:
    first, stop = indices.searchsorted([start, start + block.n_samples])
    return [block.take(indices[first:stop] - start)]
