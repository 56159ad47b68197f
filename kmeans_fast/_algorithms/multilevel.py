"""Multilevel initialization: cluster a small sample, then refine the centers on ever larger ones.

Most Lloyd iterations on all rows only move the centers to where a sample would have put them. The
samples are uniform, which costs no pass over the rows. If they turn out to have missed distant
rows, the fit starts again on importance samples.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.candidate_search import refine_centers
from kmeans_fast._algorithms.convergence import SINGLE_ITERATION
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._algorithms.sampling import (
    compute_sample_size,
    draw_importance_sample,
    draw_uniform_sample,
    is_representative,
)
from kmeans_fast._algorithms.tree_seeding import select_tree_seeds
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset, RowBuffer
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.progress import track_items
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.types import Floats, Rng

_MIN_WORK = 8e6  # operations in a pass; below it, Lloyd iterations on all rows take less time
_LEVEL_RATIO = 5
_MIN_LEVEL_SIZE = 3000
_MIN_SEEDING_SIZE = 2000
_MIN_SEEDING_VALUES = 8000  # with few features, distances vary more and rows cost less
# Sample sizes, in rows per cluster.
_SEEDING_DENSITY = 20
_MIN_LEVEL_DENSITY = 100
_CONVERGED_DENSITY = 800  # from such a sample, Lloyd's algorithm needs only a few iterations
_MAX_LEVEL_DENSITY = 2048
# Merging surplus clusters corrects the seeding's errors, which Lloyd iterations cannot.
_SURPLUS_FRACTION = 0.3
_MAX_STARTS = 4
_ROWS_PER_START = 16  # the dataset's rows per row of the smallest level, which pay for one start

type FinishFunction = Callable[[Floats], KMeansResult]


def is_multilevel_faster(dataset: Dataset, n_clusters: int) -> bool:
    # A kd-tree makes passes so cheap that only samples much smaller than the dataset save time.
    if dataset.has_kdtree(n_clusters):
        return dataset.n_samples >= _LEVEL_RATIO * _CONVERGED_DENSITY * n_clusters
    work = dataset.n_samples * (n_clusters * (dataset.n_features + 1) + 160)
    return n_clusters > 1 and work >= _MIN_WORK and not dataset.is_mostly_zero


def fit_multilevel(
    dataset: Dataset,
    metric: Metric,
    n_clusters: int,
    rng: Rng,
    finish: FinishFunction,
    verbose: int = 0,
) -> KMeansResult:
    """Return ``finish(centers)``, which runs Lloyd iterations on all rows of a dense `dataset`."""
    fit = _MultilevelFit(metric, n_clusters, rng, verbose)
    block = dataset if isinstance(dataset, InMemoryDataset) else dataset.gathered_block
    if block is not None:
        return fit.fit_block(block, finish)
    sample = fit.draw_coreset(dataset)
    finish_sample = partial(run_lloyd, sample, metric, criteria=SINGLE_ITERATION)
    return finish(fit.fit_block(sample, finish_sample).centers)


class _Level(NamedTuple):
    rows: InMemoryDataset
    seeding_indices: np.ndarray | None = None  # of the seeding sample within `rows`


class _MultilevelFit(NamedTuple):
    metric: Metric
    n_clusters: int
    rng: Rng
    verbose: int

    def draw_coreset(self, dataset: Dataset) -> InMemoryDataset:
        """Return a weighted sample that fits in memory, in two passes."""
        metric, n_clusters, rng, verbose = self
        size = compute_sample_size(dataset, n_clusters)
        if dataset.n_samples > size:
            pilot_size = min(size, self._compute_seeding_size(dataset))
            pilot, is_complete = draw_uniform_sample(dataset, metric, pilot_size, draw_seed(rng))
            if not is_complete:
                seeds = select_tree_seeds(pilot, metric, n_clusters, rng, verbose)
                approximate = run_lloyd(pilot, metric, seeds, SINGLE_ITERATION)
                return draw_importance_sample(dataset, metric, size, draw_seed(rng), approximate)
        return draw_uniform_sample(dataset, metric, size, draw_seed(rng))[0]

    def fit_block(self, block: InMemoryDataset, finish: FinishFunction) -> KMeansResult:
        metric, _, rng, _ = self
        sizes = self._plan_level_sizes(block.n_samples)
        levels, seeding_rows = self._draw_levels(block, sizes)
        n_starts = block.n_samples // (_ROWS_PER_START * levels[-1].rows.n_samples)

        def check(result: KMeansResult, level: _Level | None) -> bool:
            labels = None if level is None else result.labels[level.seeding_indices]
            return seeding_rows is block or is_representative(seeding_rows, metric, result, labels)

        starts = self._select_starts(seeding_rows, min(max(1, n_starts), _MAX_STARTS))
        result, is_valid = self._fit_levels(levels, starts, finish, check)
        if is_valid:
            return result

        # The inertia of `result` is that of the farthest rows, which would displace other far ones.
        pilot = run_lloyd(seeding_rows, metric, result.centers, SINGLE_ITERATION)
        total_weight = block.n_samples if block.weights is None else block.weights.sum()
        scale = total_weight / pilot.cluster_weights.sum()
        pilot = pilot._replace(
            cluster_weights=scale * pilot.cluster_weights,
            cluster_inertia=scale * pilot.cluster_inertia,
        )
        levels = [_Level(block)]
        for size in sizes:
            rows = draw_importance_sample(levels[-1].rows, metric, size, draw_seed(rng), pilot)
            levels.append(_Level(rows))
        # Heavy tails make for local optima of very different inertia.
        starts = self._select_starts(levels[-1].rows, _MAX_STARTS - 1 if sizes else 1)
        starts.append(self._add_farthest_rows(levels[-1].rows, result.centers))
        return self._fit_levels(levels, starts, finish, lambda result, level: True)[0]

    def _compute_seeding_size(self, dataset: Dataset) -> int:
        min_size = max(_MIN_SEEDING_SIZE, _MIN_SEEDING_VALUES // dataset.n_features)
        return max(min_size, _SEEDING_DENSITY * self.n_clusters)

    def _draw_levels(
        self, block: InMemoryDataset, sizes: list[int]
    ) -> tuple[list[_Level], InMemoryDataset]:
        """Return `block` and nested samples of `sizes`, and the innermost sample, for seeding."""
        seeding_size = self._compute_seeding_size(block)
        has_seeding_sample = min(sizes, default=block.n_samples) > 2 * seeding_size
        samples, draws = [block], []
        for size in [*sizes, seeding_size] if has_seeding_sample else sizes:
            draws.append(RowSampler(samples[-1]).draw_stratified(size, self.rng))
            samples.append(samples[-1].gather_rows(draws[-1], RowBuffer(), keep_weights=False))
        indices = [np.arange(samples[-1].n_samples)]
        for draw in reversed(draws):
            indices.insert(0, draw[indices[0]])
        return list(map(_Level, samples, indices, strict=True))[: len(sizes) + 1], samples[-1]

    @property
    def _surplus(self) -> int:
        return max(2, int(_SURPLUS_FRACTION * self.n_clusters))

    def _select_starts(self, rows: InMemoryDataset, n_starts: int) -> list[Floats]:
        metric, n_clusters, rng, verbose = self
        # Every other start has no surplus, because merging can favor the same wrong optimum.
        counts = max(n_clusters, min(n_clusters + self._surplus, rows.n_samples)), n_clusters
        return [
            select_tree_seeds(rows, metric, counts[i % 2], rng, verbose) for i in range(n_starts)
        ]

    def _add_farthest_rows(self, rows: InMemoryDataset, centers: Floats) -> Floats:
        sq_distances = np.empty(rows.n_samples)
        self.metric.find_nearest(centers, rows, sq_distances)
        farthest = sq_distances.argsort(stable=True)[-self._surplus :]
        return np.vstack([centers, rows.take(farthest)])

    def _plan_level_sizes(self, n_samples: int) -> list[int]:
        """Return the sizes of the samples, in descending order."""
        k = self.n_clusters
        affordable_size = min(n_samples // 100, _CONVERGED_DENSITY * k)
        min_size = max(_MIN_LEVEL_SIZE, _MIN_LEVEL_DENSITY * k, affordable_size)
        if n_samples < 3 * min_size:
            return []
        max_size = max(min_size, min(n_samples // _LEVEL_RATIO, _MAX_LEVEL_DENSITY * k))
        n_steps = int(math.log(1.5 * max_size / min_size, _LEVEL_RATIO))
        return [max_size // _LEVEL_RATIO**step for step in range(n_steps + 1)]

    def _fit_levels(
        self,
        levels: list[_Level],
        starts: list[Floats],
        finish: FinishFunction,
        check: Callable[[KMeansResult, _Level | None], bool],
    ) -> tuple[KMeansResult, bool]:
        """Pop and fit each of `levels`. Stop early, with False, if a result fails `check`."""
        metric, n_clusters, _, verbose = self
        block = levels[0].rows
        for n_remaining in track_items(range(len(levels) - 1, -1, -1), "samples", verbose):
            level = levels.pop()  # popping frees a sample before the larger passes
            results = (refine_centers(level.rows, metric, seeds, n_clusters) for seeds in starts)
            result = min(results, key=lambda result: result.inertia)
            if not check(result, level):
                return result, False
            if n_remaining == 1 and level.rows.n_samples >= _CONVERGED_DENSITY * n_clusters:
                del level, results
                result = finish(result.centers)
                return result, check(result, None)
            starts = [result.centers]
        block.approximate_labels = result.labels
        return finish(result.centers), True
