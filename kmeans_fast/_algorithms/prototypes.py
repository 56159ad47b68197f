"""A complete k-prototypes fit (Huang 1998)."""

from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.assigner import InMemoryAssigner
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.mixed import MixedDataset
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._runtime.types import Floats, Rng

_MIN_SAMPLE_SIZE = 1500
_SAMPLE_DENSITY = 100  # rows per cluster
_SAMPLE_RATIO = 50
_SAMPLE_N_INIT = 3
_SURPLUS_FRACTION = 0.75
_MERGE_BATCH_RATIO = 8  # surplus clusters per merge, between updates of the costs
_SAMPLE_CRITERIA = ConvergenceCriteria(max_iter=30, tol=0, drift_scope="overall")
_SURPLUS_CRITERIA = _SAMPLE_CRITERIA._replace(max_iter=5)


class PrototypesConfig(NamedTuple):
    n_clusters: int
    init: str | Floats
    n_init: int
    max_iter: int


class MixedAssigner(InMemoryAssigner):
    _dataset: MixedDataset

    def remove_row(self, center: Floats, row: Floats, weight_ratio: float) -> None:
        """Keep the modes until the next assignment: codes cannot be averaged."""
        n_numeric = self._dataset.n_numeric
        super().remove_row(center[:n_numeric], row[:n_numeric], weight_ratio)


def fit_prototypes(dataset: MixedDataset, config: PrototypesConfig, rng: Rng) -> KMeansResult:
    # The shift of a code has no size, so only unchanged labels or prototypes end a run.
    criteria = ConvergenceCriteria(config.max_iter, tol=0, drift_tol=0)

    def fit_once() -> KMeansResult:
        if isinstance(config.init, str) and config.init == "k-means++":
            centers = _initialize_with_surplus(dataset, config.n_clusters, rng)
        else:
            centers = initialize_centers(dataset, EUCLIDEAN, config.n_clusters, config.init, rng)
        return _run_lloyd(dataset, centers, criteria)

    return run_restarts(fit_once, config.n_init, _is_cheaper)


def _initialize_with_surplus(dataset: MixedDataset, n_clusters: int, rng: Rng) -> Floats:
    """Cluster a sample with extra seeds and merge them, which corrects the seeding's errors."""
    size = max(_MIN_SAMPLE_SIZE, _SAMPLE_DENSITY * n_clusters, dataset.n_samples // _SAMPLE_RATIO)
    if 2 * size < dataset.n_samples:
        # Rows are drawn half by weight and half by cost, so that rare distant groups are included.
        costs = dataset.compute_costs(dataset.take([RowSampler(dataset).draw_one(rng)]))[0]
        weights = np.ones(dataset.n_samples) if dataset.weights is None else dataset.weights
        costs *= weights
        probabilities = size / 2 * (weights / weights.sum() + costs / (costs.sum() or 1))
        indices = np.flatnonzero(rng.random(dataset.n_samples) < probabilities)
        if len(indices) >= size // 4:  # otherwise a few rows have most of the weight
            dataset = dataset.select_rows(indices)
            dataset.weights = weights[indices] / np.minimum(probabilities[indices], 1)
    n_seeds = min(n_clusters + max(2, int(_SURPLUS_FRACTION * n_clusters)), dataset.n_samples)

    def fit_sample() -> KMeansResult:
        seeds = initialize_centers(dataset, EUCLIDEAN, n_seeds, "k-means++", rng)
        surplus = _run_lloyd(dataset, seeds, _SURPLUS_CRITERIA)
        centers = _merge_prototypes(dataset, surplus, n_clusters)
        return _run_lloyd(dataset, centers, _SAMPLE_CRITERIA)

    return run_restarts(fit_sample, _SAMPLE_N_INIT, _is_cheaper).centers


def _is_cheaper(result: KMeansResult, best: KMeansResult) -> bool:
    """Ignore a renumbering of `best` whose cost is lower by rounding."""
    return result.inertia < best.inertia * (1 - 1e-12)


def _merge_prototypes(dataset: MixedDataset, result: KMeansResult, n_clusters: int) -> Floats:
    """Merge by Ward's criterion. A merged cluster keeps the modes of its heavier part."""
    centers, n_numeric = result.centers.copy(), dataset.n_numeric
    weights = result.cluster_weights / result.cluster_weights.max() + 1e-100
    while (n_excess := len(centers) - n_clusters) > 0:
        prototypes = MixedDataset(centers.T.copy(), n_numeric, dataset.gamma, None, 1)
        costs = prototypes.compute_costs(centers) / np.add.outer(1 / weights, 1 / weights)
        np.fill_diagonal(costs, np.inf)
        is_kept = np.ones(len(centers), bool)
        for _ in range(1 + n_excess // _MERGE_BATCH_RATIO):
            pair = divmod(int(costs.argmin()), len(costs))
            lighter, heavier = sorted(pair, key=lambda index: weights[index])
            weights[heavier] += weights[lighter]
            shift = centers[lighter, :n_numeric] - centers[heavier, :n_numeric]
            centers[heavier, :n_numeric] += shift * (weights[lighter] / weights[heavier])
            costs[pair, :] = costs[:, pair] = np.inf
            is_kept[lighter] = False
        centers, weights = centers[is_kept], weights[is_kept]
    return centers


def _run_lloyd(
    dataset: MixedDataset, centers: Floats, criteria: ConvergenceCriteria
) -> KMeansResult:
    assigner = MixedAssigner(dataset, EUCLIDEAN, len(centers))
    return run_lloyd(dataset, EUCLIDEAN, centers, criteria, create_assigner=lambda *_: assigner)
