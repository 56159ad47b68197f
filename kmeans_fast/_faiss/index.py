"""The counterpart of faiss's `IndexFlatL2` and `IndexFlatIP`, for searching centroids."""

from typing import Any

import numpy as np

from kmeans_fast._algorithms.assignment import find_nearest_centers
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.opening import Access, as_dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Floats, Labels
from kmeans_fast._validation.arrays import check_unmasked
from kmeans_fast._validation.parameters import check_parameters, integer_at_least


def as_vectors(values: Any, d: int, name: str) -> np.ndarray:
    """Return `values` as a float32 array of shape (n, `d`)."""
    check_unmasked(values, name)
    vectors = np.asarray(values, np.float32)
    if vectors.ndim != 2 or vectors.shape[1] != d:
        raise ValueError(f"{name} has shape {vectors.shape}, but the expected shape is (n, {d}).")
    return vectors


class _SquaredEuclideanMetric(Metric):
    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, block: InMemoryDataset
    ) -> tuple[Floats, Labels]:
        sq_distances = np.empty((block.n_samples, n_nearest))
        return sq_distances, block.find_nearest_centers(centers, n_nearest, sq_distances)


class _InnerProductMetric(_SquaredEuclideanMetric):
    """One more coordinate gives all centers the same norm, so the nearest has the largest product.

    See Bachrach et al. (2014).
    """

    @staticmethod
    def transform_block(block: InMemoryDataset) -> InMemoryDataset:  # type: ignore[override]
        return DenseDataset(np.pad(block.X, [(0, 0), (0, 1)]), None, block.n_threads)

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, block: InMemoryDataset
    ) -> tuple[Floats, Labels]:
        sq_norms = np.einsum("ij,ij->i", centers, centers, dtype=np.float64)
        padded = np.column_stack([centers, np.sqrt(sq_norms.max() - sq_norms)])
        sq_distances, labels = super().find_nearest_centers(padded, n_nearest, block)
        row_sq_norms = np.einsum("ij,ij->i", block.X, block.X, dtype=np.float64)
        return (row_sq_norms[:, None] + sq_norms.max() - sq_distances) / 2, labels


class FlatIndex:
    """An exact search among `ntotal` vectors of `d` values."""

    is_trained = True

    def __init__(self, d: int, uses_inner_product: bool) -> None:
        self.d, self._uses_inner_product = d, uses_inner_product
        self.reset()

    @property
    def ntotal(self) -> int:
        return len(self._vectors)

    def reset(self) -> None:
        """Remove all vectors."""
        self._vectors: np.ndarray = np.empty((0, self.d), np.float32)

    def add(self, x: Any) -> None:
        """Append a copy of `x`, of shape (n, d)."""
        vectors = as_vectors(x, self.d, "x")
        if not np.isfinite(vectors).all():
            raise ValueError("The vectors of an index must not contain NaN or infinity.")
        self._vectors = np.ascontiguousarray(np.concatenate([self._vectors, vectors]))

    def search(self, x: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's `k` best vectors.

        Parameters
        ----------
        x : array-like of shape (n, d)
        k : int

        Returns
        -------
        D : float32 ndarray of shape (n, k)
            Squared distances in ascending order, or inner products in descending order.
        I : int64 ndarray of shape (n, k)
            The vectors' indices; -1 in the columns from `ntotal` on.
        """
        check_parameters("search", {"k": integer_at_least(1)}, {"k": k})
        x, n_found = as_vectors(x, self.d, "x"), min(int(k), self.ntotal)
        metric = _InnerProductMetric() if self._uses_inner_product else _SquaredEuclideanMetric()
        limits = np.finfo(np.float32)
        values = np.full((len(x), k), limits.min if self._uses_inner_product else limits.max)
        labels = np.full((len(x), k), -1, np.int64)
        if len(x) and n_found:
            with share_cores():
                dataset = as_dataset(x, None, None, Access.SINGLE_PASS, metric.transform_block)
                values[:, :n_found], labels[:, :n_found] = find_nearest_centers(
                    dataset, metric, self._vectors, n_found
                )
        return values, labels
