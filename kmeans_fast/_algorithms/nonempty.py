"""Ensures that every center is the nearest for some row, without labeling all rows."""

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats, Labels

_MAX_ROUNDS = 32
_ROWS_PER_ATTEMPT = (1, 4, np.inf)  # of each cluster that is not yet proven to be nonempty


def ensure_nonempty_clusters(
    dataset: InMemoryDataset,
    metric: Metric,
    centers: Floats,
    labels: Labels,
    priorities: np.ndarray | None = None,
) -> Floats:
    """Return `centers` in the dataset's precision, with each empty one moved to a distant row.

    `labels` are approximate, and most reliable for a cluster's rows of high `priorities`, by
    default the innermost. Clusters stay empty only if there are too few distinct rows.
    """
    n_clusters = len(centers)
    centers = dataset.round_centers(centers)
    if priorities is None:
        priorities = -dataset.compute_assigned_sq_distances(centers, labels)
    is_pending = np.ones(len(labels), bool) if dataset.weights is None else dataset.weights > 0
    ranks = np.where(is_pending, -priorities, np.inf)
    labels, sq_distances = labels.copy(), np.zeros(len(labels))
    exact = np.empty(0, np.intp)  # the rows whose `labels` and `sq_distances` are exact

    def label_exactly(indices: np.ndarray) -> np.ndarray:
        """Return a mask of the centers that are nearest for no row labeled so far."""
        nonlocal exact
        if len(indices):
            exact_sq_distances = np.empty(len(indices))
            rows = dataset.select_rows(indices)
            labels[indices] = metric.find_nearest(centers, rows, exact_sq_distances)
            exact = np.concatenate([exact, indices[is_pending[indices]]])
            sq_distances[indices], is_pending[indices] = exact_sq_distances, False
        return np.bincount(labels[exact], minlength=n_clusters) == 0

    # One row of each cluster almost always proves that it is not empty.
    min_ranks = np.full(n_clusters, np.inf, ranks.dtype)
    np.minimum.at(min_ranks, labels, ranks)
    rows = np.flatnonzero((ranks == min_ranks.take(labels)) & is_pending)
    is_empty = label_exactly(_select_first_rows(rows, labels, ranks, 1))
    for round_index in range(_MAX_ROUNDS):
        rows = np.flatnonzero(is_empty.take(labels))
        for count in _ROWS_PER_ATTEMPT:
            is_unproven = is_empty.take(labels.take(rows))
            rows = rows[is_unproven & is_pending.take(rows)]
            is_empty = label_exactly(_select_first_rows(rows, labels, ranks, count))
        if not is_empty.any():
            break
        if round_index == 0:
            assigned_sq_distances = dataset.compute_assigned_sq_distances(centers, labels)
            np.copyto(sq_distances, assigned_sq_distances, where=is_pending)
        targets = _find_distant_rows(dataset, sq_distances, is_empty.sum())
        if not len(targets):
            break
        moved = np.flatnonzero(is_empty)[: len(targets)]
        centers[moved] = dataset.take(targets).astype(dataset.dtype)
        # Only the moved centers can change an exact label.
        moved_sq_distances = np.empty(len(exact))
        metric.find_nearest(centers[moved], dataset.select_rows(exact), moved_sq_distances)
        is_empty = label_exactly(
            np.union1d(targets, exact[moved_sq_distances <= sq_distances[exact]])
        )
    return centers


def relocate_unused_centers(dataset: InMemoryDataset, centers: Floats, labels: Labels) -> None:
    """Move the `centers` that no row has as its label to distant rows, in place."""
    unused = np.flatnonzero(np.bincount(labels, dataset.weights, len(centers)) == 0)
    if len(unused):
        sq_distances = dataset.compute_assigned_sq_distances(centers, labels)
        targets = _find_distant_rows(dataset, sq_distances, len(unused))
        centers[unused[: len(targets)]] = dataset.take(targets)


def _select_first_rows(
    rows: np.ndarray, labels: Labels, ranks: np.ndarray, count: float
) -> np.ndarray:
    """Return each cluster's `count` `rows` of lowest rank."""
    row_labels = labels[rows]
    order = np.lexsort((ranks[rows], row_labels))
    rows, row_labels = rows[order], row_labels[order]
    positions = np.arange(len(rows)) - row_labels.searchsorted(row_labels)
    return rows[positions < count]


def _find_distant_rows(dataset: InMemoryDataset, sq_distances: Floats, count: int) -> np.ndarray:
    """Return up to `count` rows of distinct positive `sq_distances`, which are distinct rows."""
    if dataset.weights is not None:
        sq_distances = np.where(dataset.weights > 0, sq_distances, 0)
    values, indices = np.unique(sq_distances, return_index=True)
    return indices[values > 0][-count:]
