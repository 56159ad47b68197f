"""Weighted samples that represent a dataset, each drawn in one pass (Poisson sampling).

A row is included with its own probability, and its weight is divided by that probability. Its
random number depends only on its index, so the sample does not depend on the block boundaries.
"""

import operator
from functools import partial

import numpy as np

from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.base import Dataset, MapFunction
from kmeans_fast._datasets.in_memory import InMemoryDataset, RowBuffer
from kmeans_fast._datasets.opening import create_in_memory_dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._runtime.types import Data, Floats, Labels, Rng
from kmeans_fast._validation.arrays import check_any_weight

_MIN_SAMPLE_SIZE = 1 << 15
_ROWS_PER_CLUSTER = 256
_MAX_ROWS_PER_CLUSTER = 4096
_MIN_ROWS_PER_CLUSTER = 8
# Fractions of the inertia that a representative sample may leave unexplained, and uncertain.
_MAX_EXCESS = 0.003
_MAX_STANDARD_ERROR = 0.06

type _Part = tuple[Data, Floats]  # drawn rows and their weights


def compute_sample_size(dataset: Dataset, n_clusters: int) -> int:
    """Return enough rows to position the centers, within the memory for them and their copies."""
    capacity = get_working_memory() // (32 * dataset.n_features + 128)
    # A larger sample saves passes, which is worth more the longer they are.
    affordable_size = min(dataset.n_samples // 64, _MAX_ROWS_PER_CLUSTER * n_clusters)
    target_size = max(_MIN_SAMPLE_SIZE, _ROWS_PER_CLUSTER * n_clusters, affordable_size)
    return max(min(target_size, capacity), _MIN_ROWS_PER_CLUSTER * (n_clusters + 8))


def draw_subsample(block: InMemoryDataset, size: int, rng: Rng) -> InMemoryDataset:
    """Return `size` unweighted rows, drawn by weight. It reads no other rows."""
    indices = RowSampler(block).draw_stratified(size, rng)
    return block.gather_rows(indices, RowBuffer(), keep_weights=False)


def draw_uniform_sample(
    dataset: Dataset, metric: Metric, size: int, seed: int
) -> tuple[InMemoryDataset, bool]:
    """Return about `size` rows of nonzero weight, and whether those are all of them.

    If rows were drawn by weight, a few heavy rows could make up the whole sample.
    """
    fraction = size / dataset.n_samples
    while True:
        X, weights = _draw_rows(dataset, partial(_draw_uniformly, fraction, seed))
        if fraction >= 1 or 2 * len(weights) >= size:
            return _create_sample(X, weights, metric, dataset.n_threads), fraction >= 1
        fraction *= size / max(1, len(weights))


def draw_importance_sample(
    dataset: Dataset, metric: Metric, size: int, seed: int, approximate: KMeansResult
) -> InMemoryDataset:
    """Return about `size` rows: half by D^2 to the centers, half equally from each cluster.

    `approximate` clusters a uniform sample. Distant rows that it missed are not in its inertia, so
    they come on top of `size` and cannot displace the others.
    """
    weights = approximate.cluster_weights
    per_sq_distance = size / 2 / max(approximate.inertia, 1e-280)
    per_cluster = size / 2 / len(weights) / np.where(weights > 0, weights, np.inf)
    function = partial(
        _draw_by_importance, metric, approximate.centers, per_sq_distance, per_cluster, seed
    )
    return _create_sample(*_draw_rows(dataset, function), metric, dataset.n_threads)


def _draw_uniformly(fraction: float, seed: int, block: InMemoryDataset, start: int) -> list[_Part]:
    rows = start, block.n_samples, block.weights
    is_drawn = kernels.draw_poisson_sample(
        *rows, np.array([fraction]), None, None, 0, seed, block.n_threads
    )
    return [_take_rows(block, np.flatnonzero(is_drawn), fraction)]


def _draw_by_importance(
    metric: Metric,
    centers: Floats,
    per_sq_distance: float,
    per_cluster: Floats,
    seed: int,
    block: InMemoryDataset,
    start: int,
) -> list[_Part]:
    rows, values = (start, block.n_samples, block.weights), np.empty(block.n_samples)
    labels = metric.find_nearest(centers, block, values)
    is_drawn = kernels.draw_poisson_sample(
        *rows, per_cluster, labels, values, per_sq_distance, seed, block.n_threads
    )
    indices = np.flatnonzero(is_drawn)
    return [_take_rows(block, indices, values[indices])]


def _take_rows(block: InMemoryDataset, indices: np.ndarray, probabilities: Floats | float) -> _Part:
    weights = np.ones(len(indices)) if block.weights is None else block.weights[indices]
    return block.gather_rows(indices, RowBuffer()).X, weights / np.minimum(probabilities, 1)


def _create_sample(X: Data, weights: Floats, metric: Metric, n_threads: int) -> InMemoryDataset:
    check_any_weight(weights)
    return metric.prepare_block(create_in_memory_dataset(X, weights, n_threads))


def _draw_rows(dataset: Dataset, draw_block: MapFunction[list[_Part]]) -> _Part:
    parts = dataset.map_reduce(draw_block, operator.add)
    if len(parts) == 1:
        return parts[0]
    values, weights = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(weights)


def is_representative(
    sample: InMemoryDataset, metric: Metric, result: KMeansResult, labels: Labels | None
) -> bool:
    """Test whether an unweighted `sample` explains each cluster's inertia in `result`.

    It does not if it lacks distant rows that deserve a center, or has heavy tails. `labels`, if
    they are known, are those of the sample's rows in `result`.
    """
    if result.inertia == 0:
        return True
    n_clusters = len(result.centers)
    if labels is None:
        sq_distances = np.empty(sample.n_samples)
        labels = metric.find_nearest(result.centers, sample, sq_distances)
    else:
        sq_distances = sample.compute_assigned_sq_distances(result.centers, labels)
    # Each row estimates its cluster's fraction of the inertia.
    estimates = sq_distances * result.cluster_weights[labels] / result.inertia
    counts = np.bincount(labels, minlength=n_clusters)
    means = np.bincount(labels, estimates, n_clusters) / np.maximum(counts, 1)
    variances = np.bincount(labels, (estimates - means[labels]) ** 2, n_clusters)
    variances /= np.maximum(counts, 1) ** 2
    # Moving a center to distant rows costs about 2 / n_features of a cluster's inertia.
    limits = means + 4 * np.sqrt(variances) + 1 / (n_clusters * sample.n_features)
    excess = np.maximum(result.cluster_inertia / result.inertia - limits, 0)
    excess[counts <= 2] = 0.1 / n_clusters  # too few rows for a test
    return bool(excess.sum() < _MAX_EXCESS and variances.sum() < _MAX_STANDARD_ERROR**2)
