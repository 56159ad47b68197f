"""Spherical k-means (Dhillon and Modha 2001): Euclidean k-means on unit rows and unit centers.

For unit vectors, |x - c|^2 = 2 (1 - cosine). A zero row has no direction: it gets label 0 and
weight 0.
"""

import math

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import AssignmentKernel, InMemoryDataset
from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._distance_metrics.base import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data, Floats, Labels
from kmeans_fast._validation.arrays import check_value_range, get_result_dtype


def normalize_rows(
    X: Data, n_threads: int, may_have_duplicates: bool = True
) -> tuple[Data, np.ndarray]:
    """Return a copy of an array or valid CSR matrix with unit rows, and its zero rows' indices."""
    magnitudes: np.ndarray
    if isinstance(X, np.ndarray):
        to_float32 = get_result_dtype(X.dtype) is np.float32
        normalized, magnitudes = kernels.normalize_rows(X, to_float32, n_threads)
    else:
        normalized = X.copy()
        if may_have_duplicates:  # this sorts the indices, which takes longer than the rest
            normalized.sum_duplicates()
        indptr = normalized.indptr.astype(np.intp)
        magnitudes = kernels.normalize_sparse_rows(normalized.data, indptr, n_threads)
    # argmax finds a NaN too, in a fraction of the time of max on a few rows.
    if not math.isfinite(magnitudes[magnitudes.argmax()]):
        check_value_range(np.inf, X)
    return normalized, np.logical_not(magnitudes).nonzero()[0]


def normalize_centers(means: Floats) -> Floats:
    centers, zero_rows = normalize_rows(np.asarray(means, np.float64), 1)
    if len(zero_rows):  # for rows that sum to zero, every direction has the same inertia
        centers[zero_rows, 0] = 1
    return centers


def _normalize_block(block: InMemoryDataset) -> InMemoryDataset:
    has_duplicates = isinstance(block, SparseDataset) and block.has_duplicates
    X, zero_rows = normalize_rows(block.X, block.n_threads, has_duplicates)
    if not len(zero_rows):
        return block.wrap_copy(X, block.weights)
    weights = np.ones(block.n_samples) if block.weights is None else block.weights.copy()
    weights[zero_rows] = 0
    normalized = block.wrap_copy(X, weights)
    normalized.excluded_rows = zero_rows
    return normalized


def _fill_zero_rows[T: np.ndarray](block: InMemoryDataset, result: T, value: int | np.ndarray) -> T:
    if block.excluded_rows is not None:
        result[block.excluded_rows] = value
    return result


class CosineMetric(Metric):
    """Every method normalizes its centers, since rounding to float32 changes their norms."""

    name = "cosine"
    inertia_scale = 0.5
    has_unit_centers = True
    transform_block = staticmethod(_normalize_block)

    def compute_centers(self, means: Floats) -> Floats:
        return normalize_centers(means)

    def create_assignment_kernel(self, block: InMemoryDataset, n_clusters: int) -> AssignmentKernel:
        return _CosineAssignmentKernel(block, n_clusters)

    def find_nearest(
        self, centers: Floats, block: InMemoryDataset, sq_distances: Floats | None = None
    ) -> Labels:
        if isinstance(block, DenseDataset) and block.is_center_scan_faster(len(centers)):
            labels = block.scan_centers(centers, 1, sq_distances, normalize=True).ravel()
        elif isinstance(block, SparseDataset) and sq_distances is None:
            labels = block.filter_centers(centers, normalize_centers)
        else:
            labels = block.find_nearest(normalize_centers(centers), sq_distances)
        return _fill_zero_rows(block, labels, 0)

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, block: InMemoryDataset
    ) -> tuple[Floats, Labels]:
        distances = np.empty((block.n_samples, n_nearest))
        if isinstance(block, DenseDataset) and block.is_center_scan_faster(
            len(centers) // n_nearest
        ):
            labels = block.scan_centers(centers, n_nearest, distances, normalize=True)
        else:
            labels = block.find_nearest_centers(normalize_centers(centers), n_nearest, distances)
        distances *= self.inertia_scale
        _fill_zero_rows(block, labels, np.arange(n_nearest))
        return _fill_zero_rows(block, distances, 1), labels

    def compute_labels_and_inertia(
        self, centers: Floats, block: InMemoryDataset
    ) -> tuple[Labels, float]:
        labels, inertia = block.compute_labels_and_inertia(normalize_centers(centers))
        return _fill_zero_rows(block, labels, 0), inertia

    def compute_distances(self, centers: Floats, block: InMemoryDataset) -> np.ndarray:
        """Return 1 - cosine, which is 1 for a zero row."""
        distances = super().compute_distances(normalize_centers(centers), block)
        distances *= distances
        distances *= self.inertia_scale
        return _fill_zero_rows(block, distances, 1)


class _CosineAssignmentKernel:
    def __init__(self, block: InMemoryDataset, n_clusters: int) -> None:
        self._block, self._kernel = block, block.create_assignment_kernel(n_clusters)

    def update(self, centers: Floats) -> None:
        self._kernel.update(normalize_centers(centers))
        self.labels = _fill_zero_rows(self._block, self._kernel.labels, 0)
