"""The silhouette's mean distances from query rows to clusters of reference rows."""

from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._datasets.dense import MAX_FLOAT32_DISTANCE, MIN_FLOAT32_DISTANCE
from kmeans_fast._datasets.opening import create_in_memory_dataset
from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._distance_metrics.cosine import normalize_rows
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data, Floats, Labels
from kmeans_fast._scores.dispersion import compute_cluster_moments
from kmeans_fast._validation.arrays import check_value_range

_BLOCK_SIZE = 2**19  # elements of the n x k distance matrix that are in memory at once
# Rounding a row to float32 affects distances below this fraction of its norm.
_DOWNCAST_RESOLUTION = 2**-7
_MIN_FLOAT32_WORK = 2**15  # multiply-adds; below this, float64 is no slower
_ORIGIN_SAMPLE_SIZE = 32


class MeanDistances(NamedTuple):
    """Both arrays have shape (n_labelings, n_queries)."""

    intra: Floats  # to the other rows of the query's cluster; NaN if there are none
    nearest: Floats  # to the nearest other cluster; inf if there is none


class EuclideanReferences:
    """The reference rows of `X`, sorted into runs that have the same label in every labeling.

    `reference_indices` (default: all rows) must include a row of every cluster that has a query.
    """

    def __init__(
        self,
        X: Data,
        labelings: list[Labels],
        reference_indices: np.ndarray | None,
        n_threads: int,
        reproducible: bool,
    ) -> None:
        self._X, self._labelings, self._reference_indices = X, labelings, reference_indices
        self._n_threads, self._reproducible = n_threads, reproducible
        if reference_indices is None:
            self._order, run_offsets = kernels.group_equal_rows(np.column_stack(labelings))
        else:
            labels = np.column_stack(list(self._take_labels(reference_indices)))
            order, run_offsets = kernels.group_equal_rows(labels)
            self._order = reference_indices[order]
        run_labels = self._take_labels(self._order[run_offsets[:-1]])
        if run_labels.min() < 0:
            raise ValueError(f"labels must be non-negative, got {run_labels.min()}.")
        # A cluster index numbers the clusters of all labelings consecutively.
        cluster_offsets = np.array([0, *(run_labels.max(axis=1) + 1).cumsum()], np.intp)
        self._label_offsets = cluster_offsets[:-1, None]
        run_clusters = run_labels + self._label_offsets
        run_lengths = np.concatenate([run_offsets[1:] - run_offsets[:-1]] * len(labelings))
        self._cluster_sizes = np.bincount(run_clusters.ravel(), run_lengths)
        self._layout = run_offsets, run_clusters, cluster_offsets, self._cluster_sizes

    def compute_mean_distances(
        self, query_indices: np.ndarray | None, allow_float32: bool
    ) -> MeanDistances:
        """Compare the rows at `query_indices` (default: all) with the references. O(q n d)."""
        X = self._X
        # The kernel halves its work if the queries are the references, in the same order.
        is_symmetric = query_indices is None and self._reference_indices is None
        if query_indices is None:
            query_indices = self._order if is_symmetric else np.arange(X.shape[0])
        if isinstance(X, np.ndarray):
            is_large = len(query_indices) * X.size >= _MIN_FLOAT32_WORK
            use_float32 = is_large and (allow_float32 or X.dtype == np.float32)
            result = self._compare_dense(query_indices, use_float32)
        else:
            result = self._compare_sparse(query_indices)
        if is_symmetric:
            for distances in result:
                distances[:, query_indices] = distances.copy()
        return result

    def _take_labels(self, indices: np.ndarray) -> Labels:
        return np.array([labels.take(indices) for labels in self._labelings])

    def _compare_dense(self, indices: np.ndarray, use_float32: bool) -> MeanDistances:
        """With `use_float32`, queries that float32 cannot resolve are recomputed in float64."""
        X = self._X
        # Rows that are rounded to float32 are first centered on the median of a sample.
        is_downcast = use_float32 and not np.can_cast(X.dtype, np.float32)
        sample = X[:: len(X) // _ORIGIN_SAMPLE_SIZE + 1]
        origin = np.sort(sample, axis=0)[len(sample) // 2] if is_downcast else X[0]
        options = origin.astype(np.float64), use_float32, is_downcast, self._n_threads
        references, l1_deviation = kernels.gather_rows(X, self._order, *options)
        queries = references
        if indices is not self._order:
            queries, query_deviation = kernels.gather_rows(X, indices, *options)
            l1_deviation += query_deviation
        check_value_range(l1_deviation, X)
        if not use_float32:
            return self._run_kernel(queries, indices, references)
        if not MIN_FLOAT32_DISTANCE < l1_deviation < MAX_FLOAT32_DISTANCE:
            return self._compare_dense(indices, use_float32=False)

        intra, nearest = result = self._run_kernel(queries, indices, references)
        resolution: Floats | float = MIN_FLOAT32_DISTANCE
        if is_downcast:
            resolution += _DOWNCAST_RESOLUTION * np.sqrt(np.einsum("ij,ij->i", queries, queries))
        unresolved = np.flatnonzero((np.maximum(intra, nearest) < resolution).any(axis=0))
        if len(unresolved):
            recomputed = self._compare_dense(indices[unresolved], use_float32=False)
            intra[:, unresolved], nearest[:, unresolved] = recomputed
        return result

    def _compare_sparse(self, indices: np.ndarray) -> MeanDistances:
        def create_kernel_matrix(X: Data) -> Any:
            return SparseDataset(X, None, self._n_threads).kernel_matrix

        X = self._X
        check_value_range(create_kernel_matrix(X).l1_deviation, X)
        queries = references = create_kernel_matrix(X[self._order].sorted_indices())
        if indices is not self._order:
            queries = create_kernel_matrix(X[indices].sorted_indices())
        return self._run_kernel(queries, indices, references)

    def _run_kernel(self, queries: Data, indices: np.ndarray, references: Data) -> MeanDistances:
        """`queries` holds the rows at `indices`."""
        labels = self._take_labels(indices)
        intra, nearest = kernels.compute_cluster_distances(
            queries, labels, references, *self._layout, self._n_threads, self._reproducible
        )
        is_reference = self._reference_indices is None or np.isin(indices, self._reference_indices)
        with np.errstate(invalid="ignore"):
            intra /= self._cluster_sizes.take(labels + self._label_offsets) - is_reference
        return MeanDistances(intra, nearest)


def compute_mean_sq_distances(
    X: Data,
    labelings: list[Labels],
    query_indices: np.ndarray | None,
    n_threads: int,
    normalize: bool,
) -> MeanDistances:
    """Use mean(|x - y|^2 for y in a cluster) = |x - mean|^2 + variance. O(n k d).

    With `normalize`, the results are those of the unit rows: twice the cosine distances. A zero row
    is orthogonal to every other row, as if it had a 1 in a column of its own.
    """
    is_zero_row = np.zeros(X.shape[0])
    if normalize:
        X, zero_rows = normalize_rows(X if X.dtype.kind == "f" else X.astype(np.float64), n_threads)
        is_zero_row[zero_rows] = 1
    dataset = create_in_memory_dataset(X, None, n_threads)
    queries = dataset if query_indices is None else dataset.select_rows(query_indices)
    selection = slice(None) if query_indices is None else query_indices
    intra, nearest = np.empty((2, len(labelings), queries.n_samples))
    for index, labels in enumerate(labelings):
        means, sizes, inertias = compute_cluster_moments(dataset, labels, int(labels.max()) + 1)
        inertias += np.bincount(labels, is_zero_row)
        variances = np.divide(inertias, sizes, out=np.full(len(sizes), np.inf), where=sizes > 0)
        query_labels, block_rows = labels[selection], max(256, _BLOCK_SIZE // len(means))
        for start in range(0, queries.n_samples, block_rows):
            block = slice(start, start + block_rows)
            distances = queries.select_rows(block).compute_distances(means)
            sq_distances = np.square(distances, dtype=np.float64, order="F")
            sq_distances += variances
            own_cells = np.arange(len(sq_distances)), query_labels[block]
            intra[index, block], sq_distances[own_cells] = sq_distances[own_cells], np.inf
            nearest[index, block] = sq_distances.min(axis=1)
        sizes = sizes[query_labels]
        intra[index] *= sizes
        intra[index] += is_zero_row[selection] * (sizes - 2)  # its distance to itself is 0, not 2
        intra[index] /= np.where(sizes > 1, sizes - 1, np.nan)
        nearest[index] += is_zero_row[selection]
    return MeanDistances(intra, nearest)
