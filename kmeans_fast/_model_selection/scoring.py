"""The scores of a sweep's clusterings: exact on small data, and from samples on large data."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._algorithms.sampling import draw_uniform_sample
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import COSINE, Metric
from kmeans_fast._model_selection.resolution import estimate_resolution
from kmeans_fast._model_selection.separation import is_separated
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.types import Floats, Rng
from kmeans_fast._scores.dispersion import (
    ClusterMoments,
    compute_calinski_harabasz,
    compute_cluster_moments,
    compute_davies_bouldin,
)
from kmeans_fast._scores.sampled_silhouette import compute_standard_errors, sample_query_indices
from kmeans_fast._scores.silhouette import compute_silhouettes

_MAX_EXACT_SAMPLES = 20_000
_MAX_FLOAT64_SAMPLES = 10_000  # above this, float32 distances give the silhouette to about 1e-6
_MAX_LOADED_SAMPLES = 100_000
_MAX_SINGLETON_FRACTION = 0.02  # of the rows
_MAX_LABELS_PER_BATCH = 1 << 24


class Scores(NamedTuple):
    silhouette: float
    silhouette_error: float
    calinski_harabasz: float
    davies_bouldin: float
    is_separated: Callable[[], bool]  # lazy, because the selection needs it for few ks
    is_fragmented: bool  # more clusters hold a single row than a few outliers would explain


class Scorer:
    """Scores all clusterings on the same rows, so that sampling hardly affects their ranking."""

    def __init__(
        self, dataset: Dataset, metric: Metric, rng: Rng, max_samples: int | None = None
    ) -> None:
        self._metric = metric
        self._population_size, has_integer_weights = _count_population(dataset)
        self.sample = _load_sample(dataset, metric, rng, max_samples)
        X, size = self.sample.X, self.sample.n_samples
        if dataset.weights is not None:  # repeat rows by weight, as exactly as is affordable
            sufficient_size = self._population_size * (1 if has_integer_weights else 16)
            size = min(sufficient_size, max(size, _MAX_EXACT_SAMPLES))
            X = X[RowSampler(self.sample).draw_stratified(size, rng)]
        self._unweighted = type(self.sample)(X, None, dataset.n_threads)
        self.resolution = estimate_resolution(self._unweighted)
        self._query_indices = None
        if size > _MAX_EXACT_SAMPLES and metric is not COSINE:  # whose silhouettes take linear time
            self._query_indices = sample_query_indices(size, _MAX_EXACT_SAMPLES, draw_seed(rng))
        # Clusterings that are scored together share the pairwise distances.
        self.batch_size = max(10, _MAX_LABELS_PER_BATCH // size)

    def compute_scores(self, all_centers: list[Floats]) -> list[Scores]:
        dataset = self._unweighted
        labelings = [dataset.find_nearest(centers) for centers in all_centers]
        silhouettes = compute_silhouettes(
            dataset.X,
            labelings,
            query_indices=self._query_indices,
            metric=self._metric.name,
            n_threads=dataset.n_threads,
            allow_float32=dataset.n_samples > _MAX_FLOAT64_SAMPLES,
        )
        errors = compute_standard_errors(silhouettes, self._population_size)
        scores = []
        for silhouette, error, labels, centers in zip(
            silhouettes.mean(axis=1), errors, labelings, all_centers, strict=True
        ):
            moments = compute_cluster_moments(dataset, labels, len(centers))
            scores.append(
                Scores(
                    silhouette,
                    error,
                    self._estimate_calinski_harabasz(moments),
                    compute_davies_bouldin(dataset, labels, moments),
                    cache(partial(self._is_separated, centers)),
                    _is_fragmented(moments.sizes),
                )
            )
        return scores

    def _is_separated(self, centers: Floats) -> bool:
        labels = self._unweighted.find_nearest(centers)  # keeping them would take k * n memory
        return is_separated(self._unweighted, centers, labels, self.resolution.steps)

    def _estimate_calinski_harabasz(self, moments: ClusterMoments) -> float:
        score = compute_calinski_harabasz(moments)
        k, size = len(moments.sizes), self._unweighted.n_samples
        if k < size != self._population_size:  # the score is proportional to n_samples - k
            score *= max(0, self._population_size - k) / (size - k)
        return score


def _is_fragmented(cluster_sizes: Floats) -> bool:
    n_singletons = np.count_nonzero(cluster_sizes == 1)
    return bool(n_singletons > max(1, _MAX_SINGLETON_FRACTION * cluster_sizes.sum()))


def _load_sample(
    dataset: Dataset, metric: Metric, rng: Rng, max_samples: int | None
) -> InMemoryDataset:
    if isinstance(dataset, InMemoryDataset):
        if max_samples is None or dataset.n_samples <= max_samples:
            return dataset
        size = max_samples
    else:
        capacity = max(1024, get_working_memory() // (32 * dataset.n_features))
        size = min(_MAX_LOADED_SAMPLES, capacity)
    return draw_uniform_sample(dataset, metric, size, draw_seed(rng))[0]


def _count_population(dataset: Dataset) -> tuple[int, bool]:
    """Return the number of rows that `dataset` represents, and whether its weights are counts."""
    weights = dataset.weights  # may be a Dask array
    if weights is None:
        return dataset.n_samples, True
    if (weights % 1 == 0).all() and (total_weight := int(weights.sum())) < 2**53:
        return total_weight, True
    return int((weights > 0).sum()), False
