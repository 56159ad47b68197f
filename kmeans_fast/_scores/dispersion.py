"""Scores that compare the dispersion within clusters with that of their means."""

from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Floats, Labels
from kmeans_fast._scores.labels import check_labeled_data
from kmeans_fast._validation.arrays import check_value_range

_BLOCK_SIZE = 2**18  # elements of the k x k distance matrix that are in memory at once
_EQUAL_MEANS_TOLERANCE = 1e-12  # relative to the sum of the two clusters' radii


class ClusterMoments(NamedTuple):
    means: Floats
    sizes: Floats
    inertias: Floats


def calinski_harabasz_score(X: Data, labels: Data) -> float:
    """Return the ratio of between-cluster to within-cluster variance. Higher is better.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The data.
    labels : array-like of shape (n_samples,)
        The cluster of each row, with 2 to ``n_samples - 1`` distinct values.

    Returns
    -------
    float
        The variance ratio of Calinski and Harabasz (1974); 1 if the inertia is 0.
    """
    with share_cores():
        return compute_calinski_harabasz(compute_cluster_moments(*check_labeled_data(X, labels)))


def davies_bouldin_score(X: Data, labels: Data) -> float:
    """Return the mean similarity of each cluster to its most similar cluster. Lower is better.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The data.
    labels : array-like of shape (n_samples,)
        The cluster of each row, with 2 to ``n_samples - 1`` distinct values.

    Returns
    -------
    float
        The index of Davies and Bouldin (1979). Clusters with the same mean are not compared.
    """
    with share_cores():
        data = check_labeled_data(X, labels)
        return compute_davies_bouldin(data.dataset, data.labels, compute_cluster_moments(*data))


def compute_cluster_moments(
    dataset: InMemoryDataset, labels: Labels, n_clusters: int
) -> ClusterMoments:
    """Return the moments of each cluster; raise if the data's values are out of range."""
    sums = dataset.create_cluster_sums(n_clusters)
    means, sizes, _ = sums.update(labels)
    inertias = sums.compute_inertia(means)
    with np.errstate(all="ignore"):
        deviations = np.abs(means[sizes > 0] - means[labels[0]])
        check_value_range(float(deviations.sum() + np.sqrt(inertias.sum())), dataset.X)
    return ClusterMoments(means, sizes, inertias)


def compute_calinski_harabasz(moments: ClusterMoments) -> float:
    """Score the clusters of an unweighted dataset; NaN for a single cluster."""
    means, sizes, inertias = moments
    n_samples, n_nonempty, within = sizes.sum(), np.count_nonzero(sizes), inertias.sum()
    if n_nonempty < 2:
        return np.nan
    if within == 0:
        return 1.0
    means = means - means[sizes.argmax()]  # avoids cancellation far from the origin
    means -= np.einsum("k,kj->j", sizes / n_samples, means)
    between = np.einsum("kj,kj->k", means, means) @ sizes
    return float(between / within * (n_samples - n_nonempty) / (n_nonempty - 1))


def compute_davies_bouldin(
    dataset: InMemoryDataset, labels: Labels, moments: ClusterMoments
) -> float:
    """Score the clusters of an unweighted dataset; NaN for a single cluster."""
    means, sizes, _ = moments
    sq_distances = dataset.compute_assigned_sq_distances(means, labels)
    distance_sums = kernels.sum_distances_by_cluster(sq_distances, labels, len(sizes))
    is_nonempty = sizes > 0
    means, radii = means[is_nonempty], distance_sums[is_nonempty] / sizes[is_nonempty]
    if len(means) < 2:
        return np.nan
    total, block_rows = 0.0, max(64, _BLOCK_SIZE // len(means))
    for start in range(0, len(means), block_rows):
        block = slice(start, start + block_rows)
        distances = DenseDataset(means[block], None, dataset.n_threads).compute_distances(means)
        radius_sums = radii[block, None] + radii
        distances[distances <= _EQUAL_MEANS_TOLERANCE * radius_sums] = np.inf
        total += (radius_sums / distances).max(axis=1).sum()
    return float(total / len(means))
