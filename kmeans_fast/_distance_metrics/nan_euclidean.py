"""K-means on the observed values: the objective of k-POD (Chi, Chi and Baraniuk 2016).

A block without NaN is left as it is, so it gets the Euclidean kernels and their exact results.
"""

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.incomplete import IncompleteDataset
from kmeans_fast._distance_metrics.base import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Data
from kmeans_fast._validation.arrays import check_value_range, get_result_dtype


def detect_missing_values(block: InMemoryDataset) -> InMemoryDataset:
    """Return `block` if it is complete, and otherwise its rows as an `IncompleteDataset`."""
    X, weights = block.X, block.weights
    if X.dtype.kind != "f":
        return block
    if block.is_sparse:
        if np.isnan(X.data).any():
            raise ValueError(
                "metric='nan_euclidean' does not support NaN in a sparse matrix. Pass X.toarray()."
            )
        return block
    counts, minima, maxima = kernels.count_observed_values(X, block.n_threads)
    if (min_count := counts.min()) == block.n_features:
        return block
    limits = np.array([minima, maxima])[:, minima <= maxima]
    with np.errstate(all="ignore"):
        check_value_range(float((limits[1] - limits[0]).sum()), limits)
    if min_count > 0:
        return IncompleteDataset(X, weights, block.n_threads)
    weights = (counts > 0) * (1.0 if weights is None else weights)
    dataset = IncompleteDataset(X, weights, block.n_threads)
    dataset.excluded_rows = np.flatnonzero(counts == 0)
    return dataset


def _fill_masked_values(X: Data) -> Data:
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "fiub":
        return X.astype(get_result_dtype(X.dtype), copy=False).filled(np.nan)
    return X


class NanEuclideanMetric(Metric):
    name = "nan_euclidean"
    transform_block = staticmethod(detect_missing_values)

    def prepare_input(self, X: Data) -> Data:
        """Replace the masked values of a NumPy or Dask array with NaN."""
        if isinstance(getattr(X, "_meta", None), np.ma.MaskedArray):
            return X.map_blocks(_fill_masked_values, meta=_fill_masked_values(X._meta))
        return _fill_masked_values(X)
