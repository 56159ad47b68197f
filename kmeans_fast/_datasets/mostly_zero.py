"""A sparse copy of a dense array that is mostly zeros, such as one-hot rows.

Such rows are at exactly the same distance from many centers, so the dense kernels would compare
all of those in float64. The sparse kernels give the same labels from the nonzero values alone.
"""

import numpy as np

from kmeans_fast._datasets.sparse import SparseDataset
from kmeans_fast._runtime.types import Floats

_MIN_VALUES_PER_NONZERO = 32
_SAMPLE_ROW_COUNT = 16
_BLOCK_VALUE_COUNT = 1 << 18


def compress_if_mostly_zero(
    X: np.ndarray, weights: Floats | None, n_threads: int
) -> SparseDataset | None:
    n_samples, n_features = X.shape
    if n_features < _MIN_VALUES_PER_NONZERO:
        return None
    sample = X[:: -(-n_samples // _SAMPLE_ROW_COUNT)]
    if np.count_nonzero(sample) * _MIN_VALUES_PER_NONZERO > sample.size:
        return None
    block_rows = max(1, _BLOCK_VALUE_COUNT // n_features)
    blocks, nonzero_count = [], 0
    for start in range(0, n_samples, block_rows):
        blocks.append(np.flatnonzero(X[start : start + block_rows] != 0) + start * n_features)
        nonzero_count += len(blocks[-1])
        if nonzero_count * _MIN_VALUES_PER_NONZERO > X.size:
            return None
    from scipy.sparse import csr_array  # slow to import, and rarely needed

    rows, columns = np.divmod(np.concatenate(blocks), n_features)
    values = X[rows, columns].astype(np.result_type(X.dtype, np.float32), copy=False)
    indptr = rows.searchsorted(np.arange(n_samples + 1))
    return SparseDataset(csr_array((values, columns, indptr), shape=X.shape), weights, n_threads)
