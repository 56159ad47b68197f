"""The one Lloyd loop, for every dataset, metric and assigner."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.assigner import Assigner
from kmeans_fast._algorithms.assignment import create_nearest_assigner
from kmeans_fast._algorithms.convergence import ConvergenceCriteria, IterationStatistics
from kmeans_fast._algorithms.statistics import ClusterStatistics, compute_variance
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels

type IterationCallback = Callable[[IterationStatistics, float], None]  # also gets the inertia
type AssignerFactory = Callable[[Dataset, Metric, int], Assigner]


class KMeansResult(NamedTuple):
    """Centers, with the labels and inertia that belong to exactly those centers."""

    centers: Floats  # rounded to the dataset's dtype
    labels: Labels
    cluster_weights: Floats
    cluster_inertia: Floats  # in squared distances, before `Metric.inertia_scale`
    history: list[IterationStatistics]
    converged: bool

    @property
    def inertia(self) -> float:
        return float(self.cluster_inertia.sum())


def run_lloyd(
    dataset: Dataset,
    metric: Metric,
    centers: Floats,
    criteria: ConvergenceCriteria,
    callback: IterationCallback | None = None,
    create_assigner: AssignerFactory = create_nearest_assigner,
) -> KMeansResult:
    """Iterate from `centers` until `criteria` are met."""
    assigner = create_assigner(dataset, metric, len(centers))
    centers = metric.compute_centers(centers)
    history: list[IterationStatistics] = []
    previous_weights = np.zeros(len(centers))
    variance, converged = criteria.variance, False
    while not converged and len(history) < criteria.max_iter:
        if criteria.ends_on_assignment:
            centers = dataset.round_centers(centers)
        means, weights, weight_added = clusters = assigner.assign(centers)
        if variance is None:
            variance = criteria.tol and compute_variance(means, weights, assigner.compute_inertia)
        drift, cluster_drift, n_empty = kernels.compute_label_drift(
            weights, weight_added, previous_weights
        )
        previous_weights = weights.copy() if n_empty else weights
        relocated = n_empty and _relocate_empty_clusters(assigner, centers, clusters, n_empty)
        centers_old, centers = centers, metric.compute_centers(means)
        shift = kernels.compute_center_shift(centers_old, centers)
        history.append(iteration := IterationStatistics(drift, cluster_drift, shift))
        if callback is not None:
            callback(iteration, float(assigner.compute_inertia(centers_old).sum()))
        is_shift_small = shift <= criteria.tol * variance and len(history) >= criteria.min_iter
        converged = is_shift_small or (drift == 0 and not relocated)
        if not (converged or relocated) and criteria.is_drift_within_tolerance(iteration):
            converged = (inertia_tol := criteria.inertia_tol) is None or _is_inertia_stable(
                assigner, centers_old, centers, weights, inertia_tol
            )

    if converged and criteria.ends_on_assignment and not n_empty:
        centers = centers_old
    elif shift > 0 or n_empty or dataset.dtype is not np.float64:
        centers = dataset.round_centers(centers)
        weights = assigner.assign(centers).weights
    labels, cluster_inertia = assigner.get_labels(), assigner.compute_inertia(centers)
    return KMeansResult(centers, labels, weights, cluster_inertia, history, bool(converged))


def _is_inertia_stable(
    assigner: Assigner, centers_old: Floats, centers: Floats, weights: Floats, inertia_tol: float
) -> bool:
    # Moving a center to its cluster's mean lowers the inertia by weight * |shift|^2.
    shifts = centers - centers_old
    decrease = np.einsum("kj,kj,k->", shifts, shifts, weights)
    return bool(decrease < inertia_tol * assigner.compute_inertia(centers_old).sum())


def _relocate_empty_clusters(
    assigner: Assigner, centers: Floats, clusters: ClusterStatistics, n_empty: int
) -> bool:
    """Move the farthest rows to the empty `clusters`, in place. Return whether any row moved."""
    means, weights = clusters.means, clusters.weights
    farthest = assigner.find_farthest_rows(centers, n_empty)
    original_weights = weights.copy()
    for empty, row, weight, donor in zip(np.flatnonzero(weights == 0), *farthest[:3], strict=False):
        means[empty], weights[empty] = row, weight
        weights[donor] -= weight
        if weights[donor] > 1e-9 * original_weights[donor]:
            assigner.remove_row(means[donor], row, weight / weights[donor])
        else:
            weights[donor] = 0
    means[weights == 0] = means[weights.argmax()]
    return len(farthest.rows) > 0
