"""A refined clustering for each k. It depends on the seed and on k, but not on the other ks."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from kmeans_fast._algorithms.candidate_search import refine_centers
from kmeans_fast._algorithms.convergence import COARSE_CRITERIA
from kmeans_fast._algorithms.coreset import build_coreset
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.local_search import LocalSearch
from kmeans_fast._algorithms.multilevel import is_multilevel_faster
from kmeans_fast._algorithms.sampling import compute_sample_size, draw_importance_sample
from kmeans_fast._algorithms.univariate import can_find_optimum, find_optimal_centers, label_optimum
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.types import Rng

_MAX_SEARCH_ROUNDS = 4
_FIRST_TIER_MAX_K = 12  # covers the default range and its neighbors
_LEVEL_RATIO = 4


def fit_coarsely(
    dataset: InMemoryDataset, metric: Metric, k: int, rng: Rng, init: Any = "k-means++"
) -> KMeansResult:
    """Run one seeding and a few Lloyd iterations, as the start of a local search."""
    centers = initialize_centers(dataset, metric, k, init, rng)
    return run_lloyd(dataset, metric, centers, COARSE_CRITERIA)


def fit_curve(
    dataset: Dataset, metric: Metric, ks: list[int], init: Any, seed: int
) -> Iterator[KMeansResult]:
    """Yield a result for each of the ascending `ks`.

    For large data it is that of a coreset, with the centers refined on a larger sample, as in the
    last level of a multilevel initialization.
    """
    if can_find_optimum(dataset, metric):
        for centers in find_optimal_centers(dataset, ks):
            result = label_optimum(dataset, centers)
            yield result._replace(labels=np.empty(0, np.int32))  # they would take k * n memory
        return
    for max_k, tier_ks in groupby(ks, _get_tier_max_k):
        tier_rng = _create_stream(seed, max_k)
        coreset = build_coreset(dataset, metric, max_k, tier_rng)
        search = LocalSearch(coreset, metric, max_k, tier_rng)
        level = _draw_level(dataset, coreset, metric, max_k, _create_stream(seed, max_k, 0, 1))
        for k in tier_ks:
            rng = _create_stream(seed, max_k, k)
            start = fit_coarsely(coreset, metric, k, rng, init)
            centers = search.improve_centers(start, _MAX_SEARCH_ROUNDS, rng)
            refined = run_lloyd(coreset, metric, centers, COARSE_CRITERIA)
            result = refined if refined.inertia < start.inertia else start
            if level is not None and k > 1:
                result = result._replace(
                    centers=refine_centers(level, metric, result.centers, k).centers
                )
            yield result


def _draw_level(
    dataset: Dataset, coreset: InMemoryDataset, metric: Metric, max_k: int, rng: Rng
) -> InMemoryDataset | None:
    """Return an importance sample that is larger than `coreset`, if it saves passes."""
    size = min(dataset.n_samples // _LEVEL_RATIO, compute_sample_size(dataset, 8 * max_k))
    if size < 2 * coreset.n_samples or not is_multilevel_faster(dataset, max_k):
        return None
    approximate = fit_coarsely(coreset, metric, max_k, rng)
    return draw_importance_sample(dataset, metric, size, draw_seed(rng), approximate)


def _get_tier_max_k(k: int) -> int:
    """Return the largest k that shares its coreset and its sketch with `k`."""
    max_k = _FIRST_TIER_MAX_K
    while max_k < k:
        max_k *= 2
    return max_k


def _create_stream(*entropy: int) -> Rng:
    return np.random.RandomState(np.random.PCG64(entropy))
