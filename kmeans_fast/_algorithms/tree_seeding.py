"""k-means++ within the cells of a coarse clustering: O(n sqrt(k) d) instead of O(n k d)."""

import math

import numpy as np

from kmeans_fast._algorithms.cells import Cells
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats, Rng

_MIN_TREE_CLUSTERS = 64
_COARSE_ITER = 2


def select_tree_seeds(
    dataset: InMemoryDataset, metric: Metric, n_clusters: int, rng: Rng, verbose: int = 0
) -> Floats:
    """Return `n_clusters` rows of the dense `dataset` as seeds."""
    if not dataset.is_complete:
        rows = dataset.take(np.arange(dataset.n_samples))  # imputed
        dataset = DenseDataset(rows, dataset.weights, dataset.n_threads)
    cells = Cells.create_root(dataset)
    if n_clusters >= _MIN_TREE_CLUSTERS:
        seeds = cells.draw_plusplus_seeds(math.isqrt(n_clusters), rng)
        means = cells.fit_each(seeds, _COARSE_ITER)[0]
        cells = Cells.create(dataset, metric.compute_centers(means))
    return dataset.take(cells.draw_plusplus_seeds(n_clusters, rng, verbose).indices)
