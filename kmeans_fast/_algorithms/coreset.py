"""The rows that a local search runs on: all of a small dataset, or a coreset of a large one."""

from kmeans_fast._algorithms.convergence import COARSE_CRITERIA
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.sampling import (
    compute_sample_size,
    draw_importance_sample,
    draw_uniform_sample,
)
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.types import Rng

_MIN_SIZE = 1 << 13
_ROWS_PER_CLUSTER = 256
_AFFORDABLE_DIVISOR = 32  # after a fit of all rows, a search on 1/32 of them adds little time


def build_coreset(
    dataset: Dataset,
    metric: Metric,
    n_clusters: int,
    rng: Rng,
    approximate: KMeansResult | None = None,
) -> InMemoryDataset:
    """Return weighted rows on which up to `n_clusters` centers have about their true inertia.

    An `approximate` clustering saves the pass that it takes to compute one.
    """
    affordable_size = 0 if approximate is None else dataset.n_samples // _AFFORDABLE_DIVISOR
    target_size = max(_MIN_SIZE, _ROWS_PER_CLUSTER * n_clusters, affordable_size)
    size = min(target_size, compute_sample_size(dataset, n_clusters))
    if isinstance(dataset, InMemoryDataset) and dataset.n_samples <= 2 * size:
        return dataset
    if approximate is None or dataset.n_samples <= size:
        sample, is_complete = draw_uniform_sample(dataset, metric, size, draw_seed(rng))
        if is_complete:
            return sample
        seeds = initialize_centers(sample, metric, n_clusters, "k-means++", rng)
        approximate = run_lloyd(sample, metric, seeds, COARSE_CRITERIA)
    return draw_importance_sample(dataset, metric, size, draw_seed(rng), approximate)
