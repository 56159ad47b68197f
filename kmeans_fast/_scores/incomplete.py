"""The silhouette's mean distances between rows with missing values."""

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.opening import create_in_memory_dataset
from kmeans_fast._distance_metrics import NAN_EUCLIDEAN
from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data, Labels
from kmeans_fast._scores.mean_distances import MeanDistances
from kmeans_fast._validation.arrays import check_data


def _open_rows(X: Data) -> InMemoryDataset:
    X = check_data(NAN_EUCLIDEAN.prepare_input(X))
    return NAN_EUCLIDEAN.prepare_block(create_in_memory_dataset(X, None, 1))


def has_missing_values(X: Data) -> bool:
    return not _open_rows(X).is_complete


def drop_empty_rows(X: Data, labels: Data) -> tuple[Data, Data, np.ndarray | None]:
    """Return the rows that have a value, their labels, and their mask, or None for all rows."""
    dataset = _open_rows(X)
    if dataset.weights is None:
        return dataset.X, labels, None
    lazy_sklearn.check_consistent_length(dataset.X, labels)
    has_values = dataset.weights > 0
    return dataset.X[has_values], np.asanyarray(labels)[has_values], has_values


def compute_observed_mean_distances(
    X: np.ndarray, labelings: list[Labels], query_indices: np.ndarray | None, n_threads: int
) -> MeanDistances:
    """Average scikit-learn's `nan_euclidean_distances` over the pairs that have one. O(q n d)."""
    labels = np.column_stack(labelings)
    if labels.min() < 0:
        raise ValueError(f"labels must be non-negative, got {labels.min()}.")
    intra, nearest = kernels.compute_incomplete_mean_distances(
        np.require(X, np.float64, ["C", "A"]),
        labels,
        int(labels.max()) + 1,
        np.arange(len(X)) if query_indices is None else query_indices,
        n_threads,
    )
    # A row that is comparable with no other cluster scores 0, like a singleton.
    is_incomparable = np.isinf(nearest) & (labels.min(axis=0) < labels.max(axis=0))[:, None]
    intra[is_incomparable], nearest[is_incomparable] = np.nan, 0
    return MeanDistances(intra, nearest)
