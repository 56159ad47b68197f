"""Silhouettes of large data, estimated from a sample of the queries or of the references."""

from dataclasses import dataclass

import numpy as np

from kmeans_fast._runtime.rng import create_rng
from kmeans_fast._runtime.types import Data, Floats, Seed
from kmeans_fast._scores.labels import encode_labels, sample_each_cluster
from kmeans_fast._scores.silhouette import compute_silhouettes
from kmeans_fast._validation.arrays import check_data

MAX_EXACT_SAMPLES = 50_000  # of `estimate_silhouettes`
_MIN_REFERENCES = 2048
_MIN_QUERIES = 2000


def sample_query_indices(n_samples: int, max_exact_samples: int, seed: int) -> np.ndarray:
    """Return sorted row indices that cost as much to score as `max_exact_samples` rows do."""
    n_queries = max(_MIN_QUERIES, max_exact_samples**2 // n_samples)
    return np.sort(np.random.default_rng(seed).choice(n_samples, n_queries, replace=False))


def compute_standard_errors(silhouettes: Floats, population_size: int) -> Floats:
    """Return the standard error of each labeling's mean, for sampling without replacement."""
    variance_factor = max(0, 1 / silhouettes.shape[1] - 1 / population_size)
    return np.nan_to_num(silhouettes.std(axis=1) * np.sqrt(variance_factor))


def estimate_silhouettes(X: Data, labels: Data, random_state: Seed = None) -> Floats:
    """Return each row's Euclidean silhouette; NaN if there is one cluster.

    Above `MAX_EXACT_SAMPLES` rows, the references are a stratified sample whose size keeps the
    number of pairs constant, down to `_MIN_REFERENCES`.
    """
    X = check_data(X)
    labels, n_clusters = encode_labels(np.asarray(labels))
    n_samples = len(labels)
    if n_samples <= MAX_EXACT_SAMPLES:
        return compute_silhouettes(X, [labels], reproducible=False)[0]
    n_references = max(_MIN_REFERENCES, MAX_EXACT_SAMPLES**2 // n_samples)
    shuffled_indices = create_rng(random_state).permutation(n_samples)
    indices = sample_each_cluster(shuffled_indices, labels, n_clusters, n_references)
    return compute_silhouettes(
        X, [labels], reference_indices=indices, allow_float32=True, reproducible=False
    )[0]


@dataclass(frozen=True)
class SilhouetteReference:
    """A sample of every cluster of streamed data, against which any batch of it is scored."""

    X: np.ndarray
    labels: np.ndarray
    cluster_sizes: np.ndarray  # in the full data

    def estimate_silhouettes(self, X: np.ndarray, labels: np.ndarray) -> Floats:
        """Return the Euclidean silhouette of each row of `X`; NaN if there is one cluster."""
        if not len(X) or len(self.cluster_sizes) == 1:
            return np.full(len(X), np.nan)
        reference_indices, query_indices = np.split(np.arange(len(self.X) + len(X)), [len(self.X)])
        return compute_silhouettes(
            np.concatenate([self.X, X]),
            [np.concatenate([self.labels, labels])],
            query_indices=query_indices,
            reference_indices=reference_indices,
            cluster_sizes=self.cluster_sizes,
            allow_float32=True,
            reproducible=False,
        )[0]
