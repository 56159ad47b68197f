"""Initial centers for every value of `init`."""

from typing import Any

from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA, SINGLE_ITERATION
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._algorithms.sampling import (
    compute_sample_size,
    draw_importance_sample,
    draw_uniform_sample,
)
from kmeans_fast._algorithms.seeding import (
    select_farthest_seeds,
    select_plusplus_seeds,
    select_random_seeds,
)
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats, Rng
from kmeans_fast._validation.arrays import check_centers
from kmeans_fast._validation.parameters import ARRAY_LIKE, CALLABLE, one_of

_SAMPLE_N_INIT = 2
_SEEDING_METHODS: dict[str, Any] = {
    "k-means++": select_plusplus_seeds,
    "random": select_random_seeds,
    "farthest": select_farthest_seeds,
}
INIT = one_of(*_SEEDING_METHODS, "k-means||") | CALLABLE | ARRAY_LIKE


def is_array_init(init: Any) -> bool:
    return not (isinstance(init, str) or callable(init))


def initialize_centers(
    dataset: Dataset, metric: Metric, n_clusters: int, init: Any, rng: Rng, verbose: int = 0
) -> Floats:
    """Return centers for any `init` that satisfies the constraint `INIT`."""
    if isinstance(init, str):
        if init == "k-means||" or (init == "k-means++" and not dataset.is_in_memory):
            return _initialize_from_sample(dataset, metric, n_clusters, rng)
        return dataset.take(
            _SEEDING_METHODS[init](dataset, metric, n_clusters, rng, verbose=verbose)
        )
    if callable(init):
        # The callable may write to its argument, so it gets a copy, as in scikit-learn.
        X = dataset.X.astype(dataset.dtype) if dataset.is_in_memory else dataset.X
        init = init(X, n_clusters, random_state=rng)
    return check_centers(init, n_clusters, dataset.n_features)


def _initialize_from_sample(dataset: Dataset, metric: Metric, n_clusters: int, rng: Rng) -> Floats:
    """Cluster a weighted sample, like k-means|| (Bahmani et al. 2012) but in two passes.

    A uniform sample gives approximate centers. The second sample favors the rows that are far from
    those, so it also contains the rare, distant clusters.
    """
    size = compute_sample_size(dataset, n_clusters)
    # A small dataset draws no seeds here, so that it gets the centers of plain k-means++.
    is_small = dataset.n_samples <= size
    uniform_seed, importance_seed = (0, 0) if is_small else map(int, rng.random(2) * 2**53)
    sample, is_complete = draw_uniform_sample(dataset, metric, size, uniform_seed)
    seeds = initialize_centers(sample, metric, n_clusters, "k-means++", rng)
    if is_complete:
        return seeds
    approximate = run_lloyd(sample, metric, seeds, SINGLE_ITERATION)
    sample = draw_importance_sample(dataset, metric, size, importance_seed, approximate)

    def fit_sample() -> KMeansResult:
        seeds = initialize_centers(sample, metric, n_clusters, "k-means++", rng)
        return run_lloyd(sample, metric, seeds, DEFAULT_CRITERIA)

    return run_restarts(fit_sample, _SAMPLE_N_INIT, lambda a, b: a.inertia < b.inertia).centers
