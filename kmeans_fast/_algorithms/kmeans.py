"""A complete k-means fit: initialization, restarts and refinement."""

from itertools import count
from typing import Any, NamedTuple

from kmeans_fast._algorithms.assignment import create_nearest_assigner
from kmeans_fast._algorithms.convergence import ConvergenceCriteria, IterationStatistics
from kmeans_fast._algorithms.empty_columns import fit_without_empty_columns
from kmeans_fast._algorithms.initialization import initialize_centers, is_array_init
from kmeans_fast._algorithms.lloyd import AssignerFactory, KMeansResult, run_lloyd
from kmeans_fast._algorithms.local_search import refine_result
from kmeans_fast._algorithms.multilevel import fit_multilevel, is_multilevel_faster
from kmeans_fast._algorithms.restarts import is_better_partition, run_restarts
from kmeans_fast._algorithms.statistics import compute_unweighted_variance
from kmeans_fast._algorithms.univariate import can_find_optimum, fit_optimum
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.progress import is_terminal, track_progress
from kmeans_fast._runtime.types import Floats, Rng


class KMeansConfig(NamedTuple):
    n_clusters: int
    init: Any
    n_init: int
    criteria: ConvergenceCriteria
    refine: bool = False
    verbose: int = 0


def fit_kmeans(dataset: Dataset, metric: Metric, config: KMeansConfig, rng: Rng) -> KMeansResult:
    if config.refine and can_find_optimum(dataset, metric):
        return fit_optimum(dataset, config.n_clusters, config.init)
    if not dataset.is_sparse:
        return _fit_dataset(dataset, metric, config, rng)

    def fit_columns(columns: Dataset, init: Any, criteria: ConvergenceCriteria) -> KMeansResult:
        return _fit_dataset(columns, metric, config._replace(init=init, criteria=criteria), rng)

    return fit_without_empty_columns(
        fit_columns, dataset, metric, config.n_clusters, config.init, config.criteria
    )


def _fit_dataset(dataset: Dataset, metric: Metric, config: KMeansConfig, rng: Rng) -> KMeansResult:
    n_clusters, init, n_init, criteria, refine, verbose = config
    iterate = run_lloyd_verbosely if verbose else run_lloyd
    # With drift_tol=0 a fit reproduces scikit-learn's, so it needs the same seeds.
    is_multilevel = (
        criteria.drift_tol > 0
        and isinstance(init, str)
        and init in ("k-means++", "k-means||")
        and is_multilevel_faster(dataset, n_clusters)
    )
    if is_multilevel:
        criteria = criteria.for_warm_start()
    elif dataset.weights is not None and criteria.variance is None and not is_array_init(init):
        # From given centers a weight acts as copies. After a seeding, `tol` ignores the weights as
        # in scikit-learn, so that the same seed gives the same run.
        criteria = criteria._replace(variance=criteria.tol and compute_unweighted_variance(dataset))

    def finish(centers: Floats) -> KMeansResult:
        return iterate(dataset, metric, centers, criteria)

    def fit_once() -> KMeansResult:
        if is_multilevel:
            return fit_multilevel(dataset, metric, n_clusters, rng, finish, verbose)
        return finish(initialize_centers(dataset, metric, n_clusters, init, rng, verbose))

    best = run_restarts(fit_once, n_init, is_better_partition)
    return refine_result(dataset, metric, best, criteria, rng) if refine else best


def run_lloyd_verbosely(
    dataset: Dataset,
    metric: Metric,
    centers: Floats,
    criteria: ConvergenceCriteria,
    create_assigner: AssignerFactory = create_nearest_assigner,
) -> KMeansResult:
    if not is_terminal():
        print("Initialization complete")
    indices = count()
    with track_progress(criteria.max_iter, "k-means") as report:

        def report_iteration(iteration: IterationStatistics, inertia: float) -> None:
            line = f"Iteration {next(indices)}, inertia {inertia}."
            report(line, inertia=inertia, drift=f"{iteration.drift:.2%}")

        result = run_lloyd(dataset, metric, centers, criteria, report_iteration, create_assigner)
    if result.converged:
        reason = criteria.describe_convergence(result.history[-1])
        print(f"Converged at iteration {len(result.history) - 1}: {reason}.")
    return result
