"""The binary tree of a bisecting fit, stored in arrays, and the descent of rows through it."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels
from kmeans_fast._validation.arrays import check_value_range


class BisectingTree(NamedTuple):
    """Split 0 is the root."""

    split_centers: Floats  # (n_splits, 2, n_features)
    children: Labels  # (n_splits, 2): the index of a later split, or ~label for a leaf


def partition_indices(indices: np.ndarray, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Reorder `indices` in place, and return views of those labeled 0 and of the others."""
    n_first = kernels.partition_indices(indices, labels)
    return indices[:n_first], indices[n_first:]


def descend_tree(tree: BisectingTree, metric: Metric, dataset: InMemoryDataset) -> Labels:
    """Return each row's leaf, taking the nearer center at each split; the first wins a tie."""
    if not len(tree.children):  # this pass only validates the values
        return dataset.find_nearest(dataset.take([0]))
    if isinstance(dataset, SparseDataset):
        labels = _descend_sparse_rows(tree, metric, dataset)
    else:
        centers = metric.compute_centers(tree.split_centers.reshape(-1, dataset.n_features))
        labels, sq_distance_sum = kernels.descend_tree(
            dataset.X, centers, tree.children, dataset.n_threads
        )
        check_value_range(math.sqrt(sq_distance_sum), dataset.X)
    if dataset.excluded_rows is not None:  # they take the first side of every split
        labels[dataset.excluded_rows] = 0
    return labels


def _descend_sparse_rows(tree: BisectingTree, metric: Metric, dataset: SparseDataset) -> Labels:
    """Go split by split, so that a small batch reads only the centers on its paths."""
    matrix, labels = dataset.kernel_matrix, np.empty(dataset.n_samples, np.int32)
    check_value_range(matrix.l1_deviation + np.abs(tree.split_centers[0]).max(), dataset.X)
    stack = [(0, np.arange(dataset.n_samples))]
    while stack:
        node, indices = stack.pop()
        if node < 0:
            labels[indices] = ~node
        elif len(indices):
            centers = metric.compute_centers(tree.split_centers[node])
            sides = kernels.split_sparse_rows(matrix, indices, centers)
            children = tree.children[node].tolist()
            stack += zip(children, partition_indices(indices, sides), strict=True)
    return labels


def compute_leaf_inertia(
    tree: BisectingTree, centers: Floats, metric: Metric, dataset: InMemoryDataset
) -> float:
    """Return the weighted sum of squared distances from the rows to their leaves' `centers`."""
    labels = descend_tree(tree, metric, dataset)
    sq_distances = dataset.compute_assigned_sq_distances(metric.compute_centers(centers), labels)
    return float(
        (sq_distances if dataset.weights is None else sq_distances * dataset.weights).sum()
    )
