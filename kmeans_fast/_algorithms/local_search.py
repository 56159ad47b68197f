"""Escapes local optima with center swaps and Hartigan's single-row moves."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from kmeans_fast._algorithms.breathing import run_breathing
from kmeans_fast._algorithms.convergence import COARSE_CRITERIA, ConvergenceCriteria
from kmeans_fast._algorithms.coreset import build_coreset
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.pca import compute_sketch
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels, Rng

_MAX_ROUNDS = 4
_MAX_SKETCH_WIDTH = 128  # a wider sketch takes longer to compute than it saves
_SMALL_CLUSTER_SIZE = 64  # in larger clusters, single-row moves gain little over Lloyd iterations
# A cost is the number of values that swap trials read; a million take under a millisecond.
_CHEAP_ROUND_COST = 4e6
_MAX_COST_PER_VALUE = 100  # of the dataset, which limits a search to a few times a plain fit
_MAX_KERNEL_COST = 2**31  # the kernel indexes its copy of the rows with 32 bits


def refine_result(
    dataset: Dataset, metric: Metric, initial: KMeansResult, criteria: ConvergenceCriteria, rng: Rng
) -> KMeansResult:
    """Return a result with at most the inertia of `initial`."""
    n_clusters = len(initial.centers)
    if n_clusters == 1 or initial.inertia == 0:
        return initial
    coreset = build_coreset(dataset, metric, n_clusters, rng, initial)
    start = initial
    if coreset is not dataset:
        start = run_lloyd(coreset, metric, initial.centers, COARSE_CRITERIA)
    search = LocalSearch(coreset, metric, n_clusters, rng)
    pass_cost = _estimate_cost(dataset.n_samples, dataset.n_features)
    budget = max(_MAX_ROUNDS * _CHEAP_ROUND_COST, _MAX_COST_PER_VALUE * pass_cost)
    max_rounds = min(_MAX_ROUNDS, math.ceil(budget / search.estimate_round_cost(n_clusters)))
    centers = search.improve_centers(start, max_rounds, rng, use_all_features=True)
    result = run_lloyd(dataset, metric, centers, criteria)
    return result if result.inertia < initial.inertia * (1 - 1e-12) else initial


class LocalSearch:
    """Improves clusterings of `dataset` that have up to about `max_clusters` clusters.

    Wide rows are searched in a sketch, since k centers lie near the first k principal axes.
    """

    def __init__(
        self,
        dataset: InMemoryDataset,
        metric: Metric,
        max_clusters: int,
        sketch_rng: Rng,
        n_trials: int | None = None,  # per round; the default grows with the cluster count
    ) -> None:
        self._n_trials = n_trials
        self._dataset, self._metric, self._sketch_rng = dataset, metric, sketch_rng
        sketch_width = 8 * math.ceil((max_clusters + 12) / 8)
        self._is_sketched = sketch_width <= min(_MAX_SKETCH_WIDTH, dataset.n_features / 3)
        self._width = sketch_width if self._is_sketched else dataset.n_features

    @cached_property
    def _sketch(self) -> Floats:
        return compute_sketch(self._dataset, self._width, self._sketch_rng)

    def _count_trials(self, n_clusters: int) -> int:
        return self._n_trials or min(24, 4 * n_clusters) + 2 * n_clusters

    def estimate_round_cost(self, n_clusters: int) -> float:
        """A swap trial reads all centers, and the rows of up to 16 clusters."""
        n_rows_read = n_clusters + self._dataset.n_samples * min(1, 16 / n_clusters)
        return self._count_trials(n_clusters) * _estimate_cost(n_rows_read, self._width)

    def improve_centers(
        self, start: KMeansResult, max_rounds: int, rng: Rng, use_all_features: bool = False
    ) -> Floats:
        """Return centers that are very likely better than those of `start`.

        After a search in the sketch, Hartigan passes on all features follow if the clusters are
        small or `use_all_features` is set.
        """
        dataset, metric, n_clusters = self._dataset, self._metric, len(start.centers)
        if n_clusters == 1 or start.inertia == 0:
            return start.centers
        if not dataset.is_complete:
            return run_breathing(dataset, metric, start, rng).centers
        fits_kernel = not dataset.is_sparse and _estimate_cost(*dataset.X.shape) < _MAX_KERNEL_COST
        labels = start.labels
        if self._is_sketched and _estimate_cost(dataset.n_samples, self._width) < _MAX_KERNEL_COST:
            origin = np.zeros(self._width)
            state = self._search(self._sketch, origin, labels, n_clusters, max_rounds, rng)
            labels = state.get_labels()
            has_small_clusters = dataset.n_samples <= _SMALL_CLUSTER_SIZE * n_clusters
            if not (fits_kernel and (use_all_features or has_small_clusters)):
                means = dataset.create_cluster_sums(n_clusters).update(labels)[0]
                return metric.compute_centers(means)
            max_rounds = 0
        elif not fits_kernel:
            return run_breathing(dataset, metric, start, rng).centers
        center = None if metric.has_unit_centers else start.centers[start.cluster_weights.argmax()]
        state = self._search(dataset.X, center, labels, n_clusters, max_rounds, rng)
        return metric.compute_centers(state.get_centers())

    def _search(
        self,
        X: np.ndarray,
        origin: Floats | None,
        labels: Labels,
        n_clusters: int,
        max_rounds: int,
        rng: Rng,
    ) -> Any:
        weights, n_threads = self._dataset.weights, self._dataset.n_threads
        state = kernels.LocalSearch(X, weights, labels, n_clusters, origin, n_threads)
        is_cheap = self.estimate_round_cost(n_clusters) < _CHEAP_ROUND_COST
        max_no_improvement, min_improvement = (2, 2e-4) if is_cheap else (1, 1e-3)
        state.run_hartigan()
        no_improvement_count = 0
        for _ in range(max_rounds):
            target_inertia = state.inertia * (1 - min_improvement)
            state.run_swaps(rng.random((self._count_trials(n_clusters), 3)))
            no_improvement_count = 0 if state.inertia < target_inertia else no_improvement_count + 1
            if no_improvement_count == max_no_improvement:
                break
        if max_rounds:
            state.run_hartigan()
        return state


def _estimate_cost(n_rows: float, n_features: int) -> float:
    return n_rows * (n_features + 8)
