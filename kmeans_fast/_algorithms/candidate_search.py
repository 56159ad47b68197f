"""Hartigan iterations among each row's few nearest centers, many times cheaper than Lloyd's.

They only improve initial centers, and never decide a label that a user sees.
"""

import math

from kmeans_fast._algorithms.cells import search_centers
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._algorithms.merging import merge_clusters
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.incomplete import IncompleteDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels

_SEARCH_WIDTH = 36  # a narrower search raises the inertia
_MAX_ITER = 25
_MOMENTUM = 0.9
# Limits on the relative inertia decrease of an iteration.
_TOL = 5e-5
_TOL_BEFORE_MERGING = 3e-4
# A center's shift changes a row's distance by about this over sqrt(n_features) times its length.
_SHIFT_FACTOR = 1.5


def refine_centers(
    dataset: InMemoryDataset, metric: Metric, centers: Floats, n_clusters: int
) -> KMeansResult:
    """Improve `centers` on a dense `dataset`, and merge them down to `n_clusters`."""
    if len(centers) > n_clusters:
        candidates = find_candidates(dataset, centers)
        centers, _ = merge_surplus(dataset, metric, centers, candidates, n_clusters, _MAX_ITER // 2)
    candidates = find_candidates(dataset, centers)
    return run_candidate_search(dataset, metric, centers, candidates, _MAX_ITER)


def merge_surplus(
    dataset: InMemoryDataset,
    metric: Metric,
    centers: Floats,
    candidates: Labels,
    n_clusters: int,
    max_iter: int,
) -> tuple[Floats, Labels]:
    """Improve `centers` and merge them down to `n_clusters`. Return them with the rows' labels."""
    result = run_candidate_search(
        dataset, metric, centers, candidates, max_iter, _TOL_BEFORE_MERGING
    )
    means, mapping = merge_clusters(
        result.centers, result.cluster_weights, n_clusters, dataset.n_threads
    )
    return metric.compute_centers(means), mapping[result.labels]


def find_candidates(dataset: InMemoryDataset, centers: Floats) -> Labels:
    """Return each row's nearest centers, the nearest first. They repeat if there are too few."""
    if isinstance(dataset, IncompleteDataset):
        dataset = dataset.impute_from_centers(centers)
    # A row is near the boundary of more clusters the more dimensions it has.
    n_candidates = 4 if len(centers) <= 6 or dataset.n_features < 4 else 8
    return search_centers(dataset, centers, n_candidates, _SEARCH_WIDTH)


def run_candidate_search(
    dataset: InMemoryDataset,
    metric: Metric,
    centers: Floats,
    candidates: Labels,
    max_iter: int,
    tol: float = _TOL,
) -> KMeansResult:
    """Improve the labels until an iteration lowers the inertia by less than `tol` of itself.

    `candidates` lists 4 or 8 possible labels for each row, the initial one first. The result's
    labels need not be nearest. An empty cluster keeps its row of `centers`.
    """
    n_clusters, n_features = centers.shape
    sums = dataset.create_cluster_sums(n_clusters)

    def evaluate_labels(labels: Labels) -> KMeansResult:
        means, weights, _ = sums.update(labels)
        if not weights.all():
            means[weights == 0] = centers[weights == 0]
        means = metric.compute_centers(means)
        return KMeansResult(means, labels, weights, sums.compute_inertia(means), [], True)

    labels = candidates[:, 0].copy()
    result = best = evaluate_labels(labels)
    inertia = min_inertia = result.inertia
    if inertia == 0:
        return result
    # The kernel's float32 values are relative to the heaviest cluster and to a typical distance.
    offset = result.centers[result.cluster_weights.argmax()]
    scale = 1 / math.sqrt(inertia) * math.sqrt(result.cluster_weights.sum())
    shift_factor = min(1, _SHIFT_FACTOR / math.sqrt(n_features))
    rows = dataset.X, dataset.weights, labels, candidates
    assigner = kernels.CandidateAssigner(
        *rows, n_clusters, offset, scale, shift_factor, dataset.n_threads, not dataset.is_complete
    )
    momentum = 0.0
    for _ in range(max_iter):
        assigner.update(result.centers, result.cluster_weights, momentum)
        result = evaluate_labels(assigner.labels)
        decrease = inertia - (inertia := result.inertia)
        if inertia < min_inertia:
            best, min_inertia = result, inertia
        # An increase under momentum is an overshoot, which only restarts the momentum.
        if decrease < tol * inertia and (decrease >= 0 or not momentum):
            break
        momentum = _MOMENTUM if decrease > 0 else 0.0
    return best
