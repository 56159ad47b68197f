"""A complete size-constrained fit, and a single assignment within the limits."""

import numpy as np

from kmeans_fast._algorithms.constrained.assigner import ConstrainedAssigner, require_dense
from kmeans_fast._algorithms.constrained.limits import (
    SAMPLE_DIVISOR,
    SizeLimits,
    compute_min_fraction,
    draw_sample,
)
from kmeans_fast._algorithms.convergence import (
    COARSE_CRITERIA,
    DEFAULT_CRITERIA,
    ConvergenceCriteria,
)
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.kmeans import KMeansConfig, run_lloyd_verbosely
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._runtime.types import Floats, Labels, Rng

_MIN_SAMPLE_CLUSTER_ROWS = 100
_SAMPLE_N_INIT = 3


def fit_constrained_kmeans(
    dataset: Dataset, limits: SizeLimits, config: KMeansConfig, rng: Rng
) -> KMeansResult:
    """The result's labels are those of `assign_within_limits` for its centers."""
    dataset = require_dense(dataset)
    _check_values(dataset)

    def fit_once() -> KMeansResult:
        centers = _initialize_within_limits(dataset, limits, config, rng)
        return _run_constrained_lloyd(dataset, limits, centers, config.criteria, config.verbose)

    best = run_restarts(fit_once, config.n_init, _has_lower_inertia)
    # Which of several tied rows crosses a boundary depends on the earlier iterations' prices.
    labels = assign_within_limits(dataset, limits, best.centers)
    sums = dataset.create_cluster_sums(config.n_clusters)
    weights = sums.update(labels)[1]
    return best._replace(
        labels=labels, cluster_weights=weights, cluster_inertia=sums.compute_inertia(best.centers)
    )


def assign_within_limits(dataset: Dataset, limits: SizeLimits, centers: Floats) -> Labels:
    centers = np.ascontiguousarray(centers, np.float64)
    _check_values(require_dense(dataset))
    assigner = ConstrainedAssigner(dataset, limits)
    assigner.assign(centers)
    return assigner.get_labels()


def _check_values(dataset: InMemoryDataset) -> None:
    """Reject non-finite and out-of-range values, which only a nearest-center pass detects."""
    dataset.find_nearest(dataset.take([0]))


def _run_constrained_lloyd(
    dataset: InMemoryDataset,
    limits: SizeLimits,
    centers: Floats,
    criteria: ConvergenceCriteria,
    verbose: int = 0,
) -> KMeansResult:
    def create_assigner(*_: object) -> ConstrainedAssigner:
        return ConstrainedAssigner(dataset, limits)

    iterate = run_lloyd_verbosely if verbose else run_lloyd
    return iterate(dataset, EUCLIDEAN, centers, criteria, create_assigner=create_assigner)


def _has_lower_inertia(result: KMeansResult, best: KMeansResult) -> bool:
    return result.inertia < best.inertia


def _initialize_within_limits(
    dataset: InMemoryDataset, limits: SizeLimits, config: KMeansConfig, rng: Rng
) -> Floats:
    """Return initial centers. For k-means++, they come from fits of ever larger samples."""
    if not isinstance(config.init, str):
        return initialize_centers(dataset, EUCLIDEAN, config.n_clusters, config.init, rng)
    levels = [(dataset, limits)]
    # Only a cluster that the limits keep large is sure to appear in a uniform sample.
    min_fraction = compute_min_fraction(dataset, limits) if config.init == "k-means++" else 0
    while levels[-1][0].n_samples // SAMPLE_DIVISOR * min_fraction >= _MIN_SAMPLE_CLUSTER_ROWS:
        levels.append(draw_sample(*levels[-1], rng))
    if len(levels) == 1:
        return _select_seeds(dataset, limits, config.init, rng)
    smallest = levels.pop()

    def fit_smallest() -> KMeansResult:
        seeds = _select_seeds(*smallest, config.init, rng)
        return _run_constrained_lloyd(*smallest, seeds, DEFAULT_CRITERIA)

    centers = run_restarts(fit_smallest, _SAMPLE_N_INIT, _has_lower_inertia).centers
    for level in reversed(levels[1:]):
        centers = _run_constrained_lloyd(*level, centers, DEFAULT_CRITERIA).centers
    return centers


def _select_seeds(dataset: InMemoryDataset, limits: SizeLimits, init: str, rng: Rng) -> Floats:
    """If the clusters' limits differ, give the largest to the largest unconstrained cluster."""
    seeds = initialize_centers(dataset, EUCLIDEAN, len(limits.size_min), init, rng)
    if all((values == values[0]).all() for values in limits):
        return seeds
    result = run_lloyd(dataset, EUCLIDEAN, seeds, COARSE_CRITERIA)
    typical_sizes = np.clip(result.cluster_weights.mean(), *limits)
    order = np.lexsort((*limits, typical_sizes))
    seeds[order] = result.centers[result.cluster_weights.argsort(stable=True)]
    return seeds
