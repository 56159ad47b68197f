"""Tests whether all pairs of clusters are separated. Unlike inertia, this ignores cluster size.

A pair is projected onto the line through its centers. The statistic is the distance between the
centers over the sum of the two standard deviations. The halves of one Gaussian give 1.3, and those
of a uniform distribution 1.7.
"""

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.types import Floats, Labels

_MIN_SEPARATION_RATIO = 2.0
_MIN_CLUSTER_SIZE = 5  # fewer rows are outliers
_SAMPLE_SIZE_PER_CLUSTER = 500
_MAX_CLUSTERS = 1000  # memory is quadratic in it


def is_separated(
    dataset: InMemoryDataset, centers: Floats, labels: Labels, steps: Floats | None = None
) -> bool:
    """Test a clustering of an unweighted `dataset`. `steps` is from its `ColumnResolution`."""
    k = len(centers)
    if not 1 < k <= _MAX_CLUSTERS:
        return False
    center_distances = DenseDataset(centers, None, dataset.n_threads).compute_distances(centers)
    np.fill_diagonal(center_distances, np.inf)
    nearest_pair = np.array(divmod(int(center_distances.argmin()), k))  # usually fails early
    return all(
        _is_subset_separated(
            dataset,
            labels,
            steps,
            subset,
            centers[subset],
            center_distances[np.ix_(subset, subset)],
        )
        for subset in (nearest_pair, np.arange(k))
    )


def _is_subset_separated(
    dataset: InMemoryDataset,
    labels: Labels,
    steps: Floats | None,
    subset: np.ndarray,
    centers: Floats,
    center_distances: Floats,
) -> bool:
    """Test the clusters whose labels are `subset`; the last two arguments cover only those."""
    # For a small sparse matrix, selecting rows costs more than computing all distances.
    is_small = dataset.n_samples <= _SAMPLE_SIZE_PER_CLUSTER
    all_distances = dataset.compute_distances(centers) if is_small else None
    deviations = np.empty(center_distances.shape)
    effective_sizes, center_variances = np.empty((2, len(subset)))
    for index, label in enumerate(subset):
        members = np.flatnonzero(labels == label)
        if len(members) < _MIN_CLUSTER_SIZE:
            return False
        sample = members[:: len(members) // _SAMPLE_SIZE_PER_CLUSTER + 1]
        if all_distances is None:
            distances = dataset.select_rows(sample).compute_distances(centers).astype(np.float64)
        else:
            distances = all_distances[sample].astype(np.float64)
        own_distances = distances[:, index, None]
        # Kish's effective sample size, because duplicate rows add no evidence.
        duplicate_counts = np.unique(own_distances, return_counts=True)[1]
        effective_sizes[index] = len(sample) ** 2 / np.square(duplicate_counts).sum()
        if effective_sizes[index] < _MIN_CLUSTER_SIZE:
            return False
        # The variance of the rows' distances to the bisecting hyperplane of each pair of centers.
        variances = ((distances**2 - own_distances**2) / center_distances[index]).var(axis=0) / 4
        if steps is not None:  # without this, each value of a count would be a separated cluster
            directions = (centers - centers[index]) / center_distances[index, :, None]
            variances += np.square(directions * steps).sum(axis=1) / 12
        deviations[index] = np.sqrt(variances)
        # With many features and few rows, even the means of random subsets are far apart.
        center_variances[index] = 2 * np.square(own_distances).mean() / (effective_sizes[index] - 1)
    pair_sizes = np.minimum.outer(effective_sizes, effective_sizes)
    min_distances = _MIN_SEPARATION_RATIO * (1 + pair_sizes**-0.5) * (deviations + deviations.T)
    min_sq_distances = min_distances**2 + np.add.outer(center_variances, center_variances)
    return bool((center_distances**2 > min_sq_distances).all())
