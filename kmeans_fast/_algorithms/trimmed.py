"""A complete trimmed k-means fit: centers from a sample's inliers, refined on ever more rows."""

from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.candidate_search import refine_centers
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.kmeans import KMeansConfig, run_lloyd_verbosely
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.multilevel import is_multilevel_faster
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._algorithms.trimmed_assigner import (
    TrimmedAssigner,
    compute_trimmed_weight,
    find_cutoff,
)
from kmeans_fast._algorithms.trimmed_seeding import TrimmedSeeder, select_inliers, subsample_rows
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._runtime.types import Floats, Rng

_LEVEL_RATIO = 5
_SMALL_SAMPLE_RATIO = 3
_MIN_LEVEL_SIZE = 3000
_MAX_ROWS_PER_SAMPLED = 50
# Sample sizes, in rows per cluster.
_MIN_LEVEL_DENSITY = 100
_LEVEL_DENSITY = 2048
_MAX_CUTOFF_RATIO = 2  # to the distance beyond which seeding ignored rows


class TrimmedResult(NamedTuple):
    clustering: KMeansResult  # of the rows within `cutoff`; the others have label -1
    cutoff: float
    objective: float  # the inertia, if exactly `trim_fraction` of the weight were trimmed


def fit_trimmed(
    dataset: InMemoryDataset, config: KMeansConfig, trim_fraction: float, rng: Rng
) -> TrimmedResult:
    n_clusters, init, criteria = config.n_clusters, config.init, config.criteria
    seeder = TrimmedSeeder(config, dataset.n_samples, rng)

    def finish(centers: Floats, criteria: ConvergenceCriteria) -> TrimmedResult:
        return run_trimmed_lloyd(dataset, centers, trim_fraction, criteria, config.verbose)

    def fit_levels(centers: Floats, *samples: InMemoryDataset) -> TrimmedResult:
        if is_multilevel_faster(dataset, n_clusters):
            for sample in samples:
                kept = _remove_trimmed_rows(sample, centers, trim_fraction)
                centers = refine_centers(kept, EUCLIDEAN, centers, n_clusters).centers
        elif samples[-1] is dataset:
            return finish(centers, criteria)
        else:
            result = run_trimmed_lloyd(samples[-1], centers, trim_fraction, criteria)
            centers = result.clustering.centers
        return finish(centers, criteria.for_warm_start())

    def fit_once() -> TrimmedResult:
        if not isinstance(init, str) or init == "random":
            return finish(initialize_centers(dataset, EUCLIDEAN, n_clusters, init, rng), criteria)
        small, large = _draw_samples(dataset, n_clusters, rng)
        centers, radius = seeder.select_centers(small, trim_fraction)
        # The trimmed rows change as the centers move, which a small sample follows cheaply.
        result = fit_levels(centers, *([large] if small is large else [small, small, large]))
        if result.cutoff <= _MAX_CUTOFF_RATIO * radius:
            return result
        # Some kept rows are far from all centers. They may be a small cluster that seeding ignored.
        kept = _remove_trimmed_rows(large, result.clustering.centers, trim_fraction)
        other = fit_levels(seeder.fit_inliers(kept), large)
        return other if _is_better(other, result) else result

    return run_restarts(fit_once, config.n_init, _is_better)


def _is_better(result: TrimmedResult, best: TrimmedResult) -> bool:
    return result.objective < best.objective * 0.999999


def run_trimmed_lloyd(
    dataset: InMemoryDataset,
    centers: Floats,
    trim_fraction: float,
    criteria: ConvergenceCriteria,
    verbose: int = 0,
) -> TrimmedResult:
    assigner = TrimmedAssigner(dataset, len(centers), trim_fraction)
    iterate = run_lloyd_verbosely if verbose else run_lloyd
    result = iterate(dataset, EUCLIDEAN, centers, criteria, create_assigner=lambda *_: assigner)
    excess_weight = result.cluster_weights.sum() - compute_trimmed_weight(
        dataset, 1 - trim_fraction
    )
    objective = result.inertia - excess_weight * assigner.cutoff**2
    return TrimmedResult(result, assigner.cutoff, objective)


def _draw_samples(
    dataset: InMemoryDataset, n_clusters: int, rng: Rng
) -> tuple[InMemoryDataset, InMemoryDataset]:
    """Return a small and a large sample. Either may be all rows of the next larger one."""
    n_samples, min_size = dataset.n_samples, max(_MIN_LEVEL_SIZE, _MIN_LEVEL_DENSITY * n_clusters)
    size = max(_LEVEL_DENSITY * n_clusters, n_samples // _MAX_ROWS_PER_SAMPLED)
    large = subsample_rows(dataset, max(min_size, min(size, n_samples // _LEVEL_RATIO)), rng)
    if not is_multilevel_faster(dataset, n_clusters):
        return large, large
    return subsample_rows(large, max(min_size, large.n_samples // _SMALL_SAMPLE_RATIO), rng), large


def _remove_trimmed_rows(
    dataset: InMemoryDataset, centers: Floats, trim_fraction: float
) -> InMemoryDataset:
    sq_distances = np.empty(dataset.n_samples)
    dataset.find_nearest(centers, sq_distances)
    max_weight = compute_trimmed_weight(dataset, trim_fraction)
    is_kept = sq_distances <= find_cutoff(sq_distances, dataset.weights, max_weight)
    return select_inliers(dataset, is_kept, len(centers))
