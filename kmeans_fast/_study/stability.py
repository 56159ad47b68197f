"""The bootstrap stability of each cluster.

Hennig (2007), "Cluster-wise assessment of cluster stability", Computational Statistics & Data
Analysis 52(1): the mean Jaccard similarity of a cluster to its best match in a refit.
"""

import numpy as np

from kmeans_fast._algorithms.constrained.fit import fit_constrained_kmeans
from kmeans_fast._algorithms.constrained.limits import SizeLimits
from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA
from kmeans_fast._algorithms.kmeans import KMeansConfig, fit_kmeans
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._study.aggregation import RetainedRows
from kmeans_fast._study.model import Model
from kmeans_fast._study.size_limits import LimitedFit

N_BOOTSTRAPS = 25
MAX_BOOTSTRAP_ROWS = 2000
_POOR_OPTIMUM_RATIO = 1.02
_MIN_STABILITY_BY_RATING = {"stable": 0.75, "uncertain": 0.6, "unstable": 0.0}


def rate_stability(stability: float) -> str:
    ratings = _MIN_STABILITY_BY_RATING.items()
    return next((rating for rating, minimum in ratings if stability >= minimum), "unstable")


def estimate_stability(
    retained: RetainedRows, model: Model, limited_fit: LimitedFit | None, seed: int | None
) -> np.ndarray:
    """Return a value from 0 to 1 per cluster, or NaN for one that no resample includes."""
    data, labels, _ = retained.assignment
    rows, weights = retained.sample_by_cluster(MAX_BOOTSTRAP_ROWS)
    is_inlier = ~data.is_outlier[rows]
    rows, weights = rows[is_inlier], weights[is_inlier]
    fit_weights = weights if data.weights is None else weights * data.weights[rows]
    points, labels = model.preprocessing.transform(data.values[rows]), labels[rows]

    n_clusters, rng = len(model.centers), np.random.RandomState(seed)
    sums, n_resamples = np.zeros((2, n_clusters))
    for _ in range(N_BOOTSTRAPS):
        counts = np.bincount(rng.randint(len(rows), size=len(rows)), minlength=len(rows))
        drawn = np.flatnonzero(counts * fit_weights)
        if not len(drawn):
            continue
        new_labels = _refit(points[drawn], (counts * fit_weights)[drawn], model, limited_fit, rng)
        overlaps = np.zeros((n_clusters, n_clusters))
        np.add.at(overlaps, (labels[drawn], new_labels), weights[drawn])
        sizes = overlaps.sum(axis=1)
        is_drawn = sizes > 0
        unions = sizes[:, None] + overlaps.sum(axis=0) - overlaps
        sums[is_drawn] += (overlaps[is_drawn] / unions[is_drawn]).max(axis=1)
        n_resamples += is_drawn
    return sums / np.where(n_resamples, n_resamples, np.nan)


def _refit(
    points: np.ndarray,
    weights: np.ndarray,
    model: Model,
    limited_fit: LimitedFit | None,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return the labels of a fit from new seeds, unless the study's centers give a far better one.

    A poor local optimum would count as instability, but a start from the study's centers
    overstates the stability wherever many partitions are about as good.
    """
    if len(points) <= (n_clusters := len(model.centers)):
        return np.arange(len(points))
    dataset = load_dataset(points, weights)
    configs = [
        KMeansConfig(n_clusters, init, n_init, DEFAULT_CRITERIA)
        for init, n_init in ((model.centers, 1), ("k-means++", 2))
    ]
    if limited_fit is None:
        results = [fit_kmeans(dataset, EUCLIDEAN, config, rng) for config in configs]
    else:
        scale = weights.sum() / limited_fit.result.cluster_weights.sum()
        limits = SizeLimits(*(scale * limit[:n_clusters] for limit in limited_fit.limits))
        results = [fit_constrained_kmeans(dataset, limits, config, rng) for config in configs]
    warm, fresh = results
    return (warm if fresh.inertia > _POOR_OPTIMUM_RATIO * warm.inertia else fresh).labels
