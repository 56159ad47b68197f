"""Tests for cluster structure with a gap statistic (Tibshirani, Walther and Hastie 2001).

The reference is uniform in a box and has exactly the data's covariance. It clusters better than a
Gaussian of that covariance does, so the test rejects both distributions. A skewed cloud
exceeds that reference too, so the data must also exceed it with its columns made symmetric.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._algorithms.local_search import LocalSearch
from kmeans_fast._algorithms.pca import MAX_COMPONENTS, compute_principal_components
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.incomplete import IncompleteDataset
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._model_selection.curve import fit_coarsely
from kmeans_fast._model_selection.symmetry import symmetrize_columns
from kmeans_fast._runtime.types import Data, Floats, Rng

_SAMPLE_SIZE = 2000
_MAX_SMALL_SAMPLE_SIZE = 500
_N_REFERENCES = 8
_K_GRID = (2, 3, 4, 6, 9, 14, 21, 32, 48)
_MIN_GAP = 0.05  # allows for uniform distributions of other shapes, such as a disk
_MIN_Z_SCORE = 4
_SUFFICIENT_GAP = 1.5  # even for very few rows, whose references have a high variance


class _Sample(NamedTuple):
    dataset: DenseDataset
    sum_of_squares: float  # about the mean


def find_structure_k(
    dataset: InMemoryDataset,
    metric: Metric,
    first_ks: Sequence[int],
    rng: Rng,
    is_separated: Callable[[], bool],
) -> int | None:
    """Return a k at which `dataset` exceeds the reference, or None. `first_ks` are tried first.

    `is_separated` means that a clustering has gaps, which no skew explains.
    """
    size = min(dataset.n_samples, max(_SAMPLE_SIZE, 20 * max(first_ks)))
    if dataset.weights is not None:
        size = max(size, _SAMPLE_SIZE)
    indices = RowSampler(dataset).draw_stratified(size, rng)
    if isinstance(dataset, IncompleteDataset):
        X = dataset.take_resampled(indices, rng)
    else:
        X = dataset.X[indices].astype(np.float64)
    # A heavy row is drawn repeatedly, and so is its counterpart in the reference.
    distinct_indices = np.unique(indices, return_inverse=True)[1]

    @cache
    def get_box(index: int, n_features: int) -> Floats:
        return _draw_whitened_box(distinct_indices, n_features, rng)

    def find_k(ks: Sequence[int]) -> int | None:
        distinct_count = distinct_indices[-1] + 1
        ks = [k for k in ks if 1 < k <= distinct_count // 2]
        ks += [k for k in _K_GRID if k <= distinct_count // 10]
        return _find_exceeding_k(X, get_box, metric, ks, dataset.n_threads, rng)

    k = find_k(first_ks)
    if k is None or dataset.is_sparse or metric.has_unit_centers or is_separated():
        return k
    if not symmetrize_columns(X, indices, rng):
        return k
    return None if find_k([k, *first_ks]) is None else k


def _find_exceeding_k(
    X: Data,
    get_box: Callable[[int, int], Floats],
    metric: Metric,
    ks: Sequence[int],
    n_threads: int,
    rng: Rng,
) -> int | None:
    is_on_sphere = metric.has_unit_centers and X.shape[1] <= MAX_COMPONENTS
    X, mean = compute_principal_components(X, rng)
    if not X.size:
        return None
    deviations = X.std(axis=0)
    observed = _Sample(DenseDataset(X, None, n_threads), len(X) * float(deviations @ deviations))

    @cache
    def get_reference(index: int) -> _Sample:
        rows = get_box(index, X.shape[1]) * deviations
        if not is_on_sphere:
            return _Sample(DenseDataset(rows, None, n_threads), float(np.square(rows).sum()))
        residual_norm = np.sqrt(max(0, 1 - mean @ mean - deviations @ deviations))
        rows = np.column_stack([rows + mean, np.full(len(rows), residual_norm)])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return _Sample(DenseDataset(rows, None, n_threads), len(rows) * rows.var(axis=0).sum())

    return next(
        (k for k in dict.fromkeys(ks) if _exceeds_reference(observed, get_reference, k, rng)), None
    )


def _exceeds_reference(
    sample: _Sample, get_reference: Callable[[int], _Sample], k: int, rng: Rng
) -> bool:
    observed = _compute_log_variance_ratio(sample, k, rng)
    references: list[float] = []
    n_references = _N_REFERENCES * (1 if sample.dataset.n_samples > _MAX_SMALL_SAMPLE_SIZE else 3)
    for count in range(1, n_references + 1):
        references.append(_compute_log_variance_ratio(get_reference(count), k, rng))
        if observed < references[-1] + _MIN_GAP:
            return False
        if count % 4 == 0:
            # With `count < n_references` the standard deviation is uncertain, so require more.
            z_score = _MIN_Z_SCORE * (n_references / count) ** 1.5
            if observed > np.mean(references) + _MIN_GAP + z_score * np.std(references, ddof=1):
                return True
    return bool(observed > np.mean(references) + _SUFFICIENT_GAP)


def _compute_log_variance_ratio(sample: _Sample, k: int, rng: Rng) -> float:
    """Return the log of the between-cluster over the within-cluster variance of `k` clusters."""
    dataset, total = sample
    if dataset.n_samples > _MAX_SMALL_SAMPLE_SIZE:
        start, n_trials = fit_coarsely(dataset, EUCLIDEAN, k, rng), None
    else:  # in small clusters, single-row moves do the work of Lloyd iterations and most swaps
        n_trials = max(4, k)
        seeds = initialize_centers(dataset, EUCLIDEAN, k, "k-means++", rng)
        sq_distances = np.empty(dataset.n_samples)
        labels = dataset.find_nearest(seeds, sq_distances)
        weights = np.bincount(labels, minlength=k).astype(np.float64)
        inertias = np.bincount(labels, sq_distances, k)
        start = KMeansResult(seeds, labels, weights, inertias, [], False)
    centers = LocalSearch(dataset, EUCLIDEAN, k, rng, n_trials).improve_centers(start, 1, rng)
    epsilon = 1e-20 * total or 1.0  # with one feature and cosine, a reference can be one point
    within = max(EUCLIDEAN.compute_inertia(centers, dataset), epsilon)
    return float(np.log(max(total - within, epsilon) / within))


def _draw_whitened_box(indices: np.ndarray, n_features: int, rng: Rng) -> Floats:
    """Draw uniform rows, repeat them by `indices`, and apply ZCA whitening, which shears least."""
    rows = rng.random((indices[-1] + 1, n_features))[indices]
    rows -= rows.mean(axis=0)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return rows @ (axes / np.sqrt(np.maximum(variances, 1e-12)) @ axes.T)
