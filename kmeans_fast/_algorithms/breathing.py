"""Breathing k-means (Fritzke 2020), with Ward merges to remove centers."""

import numpy as np

from kmeans_fast._algorithms.convergence import COARSE_CRITERIA
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.merging import merge_clusters
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.types import Floats, Rng


def run_breathing(
    dataset: InMemoryDataset, metric: Metric, best: KMeansResult, rng: Rng
) -> KMeansResult:
    """Repeatedly add `depth` centers and remove as many; each failure lowers `depth`."""
    n_clusters = len(best.centers)
    depth = min(n_clusters, max(5, n_clusters // 8))
    while depth and best.inertia > 0:
        centers = split_clusters(dataset, metric, best, depth, rng)
        expanded = run_lloyd(dataset, metric, centers, COARSE_CRITERIA)
        centers, _ = merge_clusters(
            expanded.centers, expanded.cluster_weights, n_clusters, dataset.n_threads
        )
        result = run_lloyd(dataset, metric, centers, COARSE_CRITERIA)
        if result.inertia > best.inertia * (1 - 1e-4):
            depth = depth * 4 // 5 if depth < 6 else depth // 2
        if result.inertia < best.inertia:
            best = result
    return best


def split_clusters(
    dataset: InMemoryDataset, metric: Metric, result: KMeansResult, count: int, rng: Rng
) -> Floats:
    """Return the centers of `result` and `count` more, in clusters of high inertia."""
    row_inertia = dataset.compute_assigned_sq_distances(result.centers, result.labels)
    if dataset.weights is not None:
        row_inertia *= dataset.weights
    inertia = result.cluster_inertia
    order = np.argsort(-inertia * (1 + rng.random(len(inertia))), kind="stable")
    clusters = np.resize(order, count)
    # Draw a row of each of these clusters by D^2, and step from the center toward it.
    rows_by_cluster = result.labels.argsort(kind="stable")
    targets = (inertia.cumsum() - inertia)[clusters] + rng.random(count) * inertia[clusters]
    indices = rows_by_cluster[row_inertia[rows_by_cluster].cumsum()[:-1].searchsorted(targets)]
    origins = result.centers[result.labels[indices]]
    step_sizes = np.ldexp(1.0, -(7 * rng.random((count, 1))).astype(int))  # exact on any CPU
    added = metric.compute_centers(origins + step_sizes * (dataset.take(indices) - origins))
    return np.vstack([result.centers, added])
