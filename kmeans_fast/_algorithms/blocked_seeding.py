"""`SeedingState` as a map-reduce over blocks, for streamed and Dask datasets."""

import operator
from functools import partial

import numpy as np

from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats


class BlockedSeedingState:
    """Stores nothing per row: every pass recomputes D^2, and a seed costs three or four passes."""

    def __init__(self, dataset: Dataset, metric: Metric) -> None:
        self._dataset, self._metric = dataset, metric
        self._seeds = np.empty((0, dataset.n_features))

    def add_best_candidate(self, candidates: list[int]) -> int:
        rows, best = self._dataset.take(candidates), 0
        if len(candidates) > 1:
            function = partial(_compute_candidate_potentials, self._metric, self._seeds, rows)
            best = int(self._dataset.map_reduce(function, operator.add).argmin())
        self._seeds = np.vstack([self._seeds, rows[best]])
        return candidates[best]

    def sample_candidates(self, uniforms: Floats) -> list[int]:
        function = partial(_compute_block_potential, self._metric, self._seeds)
        potentials = self._dataset.map_reduce(function, operator.or_)
        starts, cumulative = np.array(list(potentials)), np.cumsum([0, *potentials.values()])
        targets = uniforms * cumulative[-1]
        blocks = cumulative[1:-1].searchsorted(targets)
        targets -= cumulative[blocks]
        locate = partial(_locate_targets, self._metric, self._seeds, starts[blocks], targets)
        return self._dataset.map_reduce(locate, operator.add).tolist()

    def compute_potential(self) -> float:
        return self._dataset.map_sum(partial(self._metric.compute_inertia, self._seeds))

    def find_farthest(self) -> int:
        function = partial(_find_farthest_row, self._metric, self._seeds)
        return -self._dataset.map_reduce(function, max)[1]


def _compute_sq_distances(metric: Metric, seeds: Floats, block: InMemoryDataset) -> Floats:
    sq_distances = np.full(block.n_samples, np.inf)
    if len(seeds):
        metric.find_nearest(seeds, block, sq_distances)
    return sq_distances


def _apply_weights(sq_distances: Floats, block: InMemoryDataset) -> Floats:
    return sq_distances if block.weights is None else sq_distances * block.weights


def _compute_candidate_potentials(
    metric: Metric, seeds: Floats, candidates: Floats, block: InMemoryDataset, start: int
) -> Floats:
    closest = _compute_sq_distances(metric, seeds, block)
    trials = (_compute_sq_distances(metric, row[None], block) for row in candidates)
    return np.array([_apply_weights(np.minimum(closest, one), block).sum() for one in trials])


def _compute_block_potential(
    metric: Metric, seeds: Floats, block: InMemoryDataset, start: int
) -> dict[int, float]:
    return {start: metric.compute_inertia(seeds, block)}


def _locate_targets(
    metric: Metric,
    seeds: Floats,
    starts: np.ndarray,
    targets: Floats,
    block: InMemoryDataset,
    start: int,
) -> np.ndarray:
    """Return the row index for each target whose block is this one, and 0 for the others."""
    if start not in starts:
        return np.zeros_like(starts)
    cumulative = _apply_weights(_compute_sq_distances(metric, seeds, block), block).cumsum()
    indices = start + cumulative.searchsorted(np.minimum(targets, cumulative[-1]))
    return np.where(starts == start, indices, 0)


def _find_farthest_row(
    metric: Metric, seeds: Floats, block: InMemoryDataset, start: int
) -> tuple[float, int]:
    sq_distances = _compute_sq_distances(metric, seeds, block)
    if block.weights is not None:
        sq_distances[block.weights == 0] = -1
    # The index is negated so that `max` breaks a tie in favor of the first row.
    return sq_distances.max(), -(start + int(sq_distances.argmax()))
