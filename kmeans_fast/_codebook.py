"""`train_codebook`."""

from typing import Any

import numpy as np

from kmeans_fast._algorithms.codebook import (
    EFFORTS,
    draw_training_sample,
    fit_sample,
    fit_subspace_codebooks,
)
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import METRICS
from kmeans_fast._runtime.rng import get_thread_local_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Seed
from kmeans_fast._validation.arrays import check_any_weight, check_sample_count
from kmeans_fast._validation.parameters import (
    N_THREADS,
    RANDOM_STATE,
    check_parameters,
    integer_at_least,
    one_of,
)

_CONSTRAINTS = {
    "n_clusters": integer_at_least(1),
    "effort": one_of(*EFFORTS),
    "metric": one_of("euclidean", "cosine"),
    "n_subspaces": integer_at_least(1),
    "random_state": RANDOM_STATE,
    "n_threads": N_THREADS,
}


def train_codebook(
    X: Data,
    n_clusters: int,
    *,
    effort: str = "medium",
    metric: str = "euclidean",
    n_subspaces: int = 1,
    sample_weight: Any = None,
    random_state: Seed = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """Train the centers of a vector quantizer on a sample of `X`, without labeling every row.

    Every center is the nearest for some row, if the sample has `n_clusters` distinct rows.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Any dense input of `KMeans.fit`. Only the sampled rows are checked for NaN and infinity.
    n_clusters : int
    effort : {"low", "medium", "high"}, default="medium"
        These sample 64, 256 and 1,024 rows per cluster, and follow a two-level tree with 0, 2 and
        3 global rounds.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" normalizes the rows, and gives centers of length 1 if `n_subspaces` is 1.
    n_subspaces : int, default=1
        Above 1, train a product quantizer: a Euclidean codebook for each of this many equal,
        consecutive ranges of features.
    sample_weight : array-like of shape (n_samples,), default=None
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
        None uses the cores that the process may use. The result is the same for any number.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        Or (n_subspaces, n_clusters, n_features // n_subspaces) if `n_subspaces` is above 1.

    Examples
    --------
    >>> from kmeans_fast import train_codebook
    >>> sorted(train_codebook([[0], [1], [10], [11]], 2, effort="high").ravel().tolist())
    [0.5, 10.5]
    """
    check_parameters("train_codebook", _CONSTRAINTS, locals())
    geometry, rng = METRICS[metric], get_thread_local_rng(random_state)
    with share_cores():
        dataset = as_dataset(X, sample_weight, n_threads)  # only the sample is normalized
        if dataset.is_sparse:
            raise TypeError("train_codebook needs dense rows. Use KMeans for a sparse matrix.")
        if dataset.n_features % n_subspaces:
            raise ValueError(
                f"n_subspaces={n_subspaces} does not divide n_features={dataset.n_features}."
            )
        check_sample_count(dataset.n_samples, n_clusters)
        sample = draw_training_sample(dataset, METRICS["euclidean"], n_clusters, effort, rng)
        sample = geometry.prepare_block(sample)
        if sample.weights is not None:
            check_any_weight(sample.weights)
        if n_subspaces == 1:
            centers = fit_sample(sample, geometry, n_clusters, effort, rng)
        else:
            centers = fit_subspace_codebooks(sample, n_clusters, n_subspaces, effort, rng)
    return centers.astype(dataset.dtype, copy=False)
