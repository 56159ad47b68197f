"""A complete bisecting k-means fit (Steinbach, Karypis and Kumar 2000)."""

import heapq
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._algorithms.bisecting_tree import BisectingTree, partition_indices
from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA, ConvergenceCriteria
from kmeans_fast._algorithms.empty_columns import fit_without_empty_columns
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._datasets.in_memory import InMemoryDataset, RowBuffer
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.progress import track_progress
from kmeans_fast._runtime.types import Floats, Labels, Rng

_SUBSAMPLE_STRIDE = 13  # a prime, to avoid aliasing with a period in the rows
_MIN_SUBSAMPLE_SIZE = 400
_RESTART_MARGIN = 1e-6  # scikit-learn's


class BisectingConfig(NamedTuple):
    n_clusters: int
    init: Any
    n_init: int
    criteria: ConvergenceCriteria  # of each split
    priority: str  # what selects the next leaf to split: "inertia", "weight" or "row_count"
    verbose: int = 0


class BisectingResult(NamedTuple):
    tree: BisectingTree
    centers: Floats  # of the leaves, from left to right
    labels: Labels
    cluster_weights: Floats
    cluster_inertia: Floats
    n_iter: int  # the maximum over the splits
    converged: bool
    priorities: Floats  # (n_splits, 2): the `BisectingConfig.priority` of each split's children

    @property
    def inertia(self) -> float:
        return float(sum(self.cluster_inertia.tolist()))


class _Leaf(NamedTuple):
    """A heap entry: the smallest is split next."""

    is_indivisible: bool
    rank: float
    path: bytes  # the sides taken from the root, which order the leaves from left to right
    parent_link: tuple[int, int]  # the split and the side that lead here
    priority: float
    indices: np.ndarray
    center: Floats
    weight: float
    inertia: float


def fit_bisecting(
    dataset: InMemoryDataset, metric: Metric, config: BisectingConfig, rng: Rng
) -> BisectingResult:
    n_splits = config.n_clusters - 1
    tree = BisectingTree(
        np.empty((n_splits, 2, dataset.n_features)), np.empty((n_splits, 2), np.int32)
    )
    priorities = np.empty((n_splits, 2))
    if not n_splits:
        result = run_lloyd(dataset, metric, dataset.take([0]), DEFAULT_CRITERIA)
        return BisectingResult(tree, *result[:4], n_iter=1, converged=True, priorities=priorities)

    heap: list[_Leaf] = []
    buffer, n_iter, converged = RowBuffer(dataset.n_samples), 1, True
    # Normalizing a center again changes its last bits, so equal unit rows have nonzero inertia.
    noise = float(4 * np.finfo(dataset.dtype).eps) ** 2 if metric.has_unit_centers else 0.0
    rows, path, indices = dataset, b"", np.arange(dataset.n_samples)
    with track_progress(n_splits, "splits", config.verbose) as report:
        for split in range(n_splits):
            if split:
                leaf = heapq.heappop(heap)
                tree.children[leaf.parent_link] = split
                path, indices = leaf.path, leaf.indices
                rows = dataset.gather_rows(indices, buffer)
            result = _bisect_rows(rows, metric, config, rng)
            tree.split_centers[split] = result.centers
            n_iter, converged = max(n_iter, len(result.history)), converged and result.converged
            for child in _create_children(result, config.priority, noise, split, path, indices):
                heapq.heappush(heap, child)
                priorities[child.parent_link] = child.priority
            if config.verbose:
                report(f"New centroids from bisection: {result.centers}")

    leaves = sorted(heap, key=lambda leaf: leaf.path)
    labels = np.empty(dataset.n_samples, np.int32)
    for label, leaf in enumerate(leaves):
        labels[leaf.indices] = label
        tree.children[leaf.parent_link] = ~label
    centers, weights, inertia = map(np.array, zip(*(leaf[-3:] for leaf in leaves), strict=True))
    return BisectingResult(tree, centers, labels, weights, inertia, n_iter, converged, priorities)


def _bisect_rows(
    rows: InMemoryDataset, metric: Metric, config: BisectingConfig, rng: Rng
) -> KMeansResult:
    def fit_once(rows: InMemoryDataset, init: Any, criteria: ConvergenceCriteria) -> KMeansResult:
        if rows.n_samples == 1:
            centers = rows.take([0, 0])
        else:
            centers = initialize_centers(rows, metric, 2, init, rng)
        if criteria.drift_tol and init == "random":
            centers = _warm_start_on_subsample(rows, metric, centers, criteria)
        return run_lloyd(rows, metric, centers, criteria)

    return run_restarts(
        partial(fit_without_empty_columns, fit_once, rows, metric, 2, config.init, config.criteria),
        config.n_init,
        lambda a, b: a.inertia < b.inertia * (1 - _RESTART_MARGIN),
    )


def _warm_start_on_subsample(
    rows: InMemoryDataset, metric: Metric, centers: Floats, criteria: ConvergenceCriteria
) -> Floats:
    """Random seeds are far from converged, so make their first large moves on a subsample."""
    if rows.n_samples < _SUBSAMPLE_STRIDE * _MIN_SUBSAMPLE_SIZE:
        return centers
    subsample = rows.gather_rows(np.arange(0, rows.n_samples, _SUBSAMPLE_STRIDE), RowBuffer())
    if subsample.weights is not None and not subsample.weights.any():
        return centers
    centers = _warm_start_on_subsample(subsample, metric, centers, criteria)
    return run_lloyd(subsample, metric, centers, criteria).centers


def _create_children(
    result: KMeansResult, priority: str, noise: float, split: int, path: bytes, indices: np.ndarray
) -> Iterator[_Leaf]:
    """A child is indivisible if its mean squared distance is at most `noise`."""
    for side, members in enumerate(partition_indices(indices, result.labels)):
        weight, inertia = float(result.cluster_weights[side]), float(result.cluster_inertia[side])
        size = {"inertia": inertia, "weight": weight, "row_count": len(members)}[priority]
        is_indivisible = inertia <= noise * weight
        yield _Leaf(
            is_indivisible=is_indivisible,
            rank=-weight if is_indivisible else -size,  # an empty leaf is never split
            path=path + bytes([side]),
            parent_link=(split, side),
            priority=size,
            indices=members,
            center=result.centers[side],
            weight=weight,
            inertia=inertia,
        )
