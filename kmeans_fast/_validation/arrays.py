"""Validation of data, weights and centers. Native arrays skip scikit-learn's slower checks."""

import sys
from typing import Any

import numpy as np

from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.lazy_scipy import issparse
from kmeans_fast._runtime.types import Data, Floats

# Outside this range, squared distances overflow or underflow float64.
_MAX_L1_DEVIATION = 1e145
_MIN_L1_DEVIATION = 1e-140
_FLOAT32_RESULT_DTYPES = frozenset([np.dtype(np.float32), np.dtype(np.float16)])


def is_native_matrix(X: Data) -> bool:
    """Return whether the dense kernels can read `X` without a conversion."""
    return (
        type(X) in (np.ndarray, np.memmap)
        and X.ndim == 2
        and X.size > 0
        and X.dtype.kind in "fiub"
        and X.dtype.itemsize <= 8
        and X.dtype.isnative
        and X.flags.aligned
    )


def _is_native_csr(X: Data) -> bool:
    return (
        X.format == "csr"
        and X.ndim == 2
        and 0 not in X.shape
        and X.dtype in (np.float64, np.float32)
    )


def _is_data_frame(X: Data, library: str) -> bool:
    return library in sys.modules and isinstance(X, sys.modules[library].DataFrame)


def _convert_numeric_table(X: Data) -> np.ndarray | None:
    """Convert a list or data frame of numbers, in a tenth of `check_array`'s time."""
    if _is_data_frame(X, "pandas"):
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes)):
            return None
        return values if is_native_matrix(values := X.to_numpy()) else None
    if type(X) is list or _is_data_frame(X, "polars"):
        values = np.asarray(X) if type(X) is list else X.to_numpy()
        return values.astype(np.float64, copy=False) if is_native_matrix(values) else None
    return None


def check_unmasked(array: Data, name: str) -> None:
    """Reject masked entries, whose underlying values are not data."""
    if type(array) is np.ndarray:
        return
    for part in array if isinstance(array, list | tuple) else [array]:
        if hasattr(part, "_mask") and np.ma.isMaskedArray(part) and np.ma.is_masked(part):
            raise ValueError(
                f"{name} has masked values. Drop the masked rows (numpy.ma.compress_rows) or "
                f"impute them ({name}.filled)."
            )


def _check_sparse_structure(X: Data) -> None:
    """SciPy's format conversions trust the index arrays, and crash if they are out of range."""
    if X.format in ("csr", "csc", "bsr"):
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
    elif X.format == "coo":
        type(X)((X.data, X.coords), shape=X.shape)


def check_data(X: Data) -> Data:
    """Return `X` as an array or a CSR matrix, copied only if necessary.

    Non-finite values are detected in the first pass over them (`check_value_range`), and invalid
    indices of a CSR matrix by `SparseDataset`.
    """
    if is_native_matrix(X):
        return X
    if issparse(X):
        if _is_native_csr(X):
            return X
        _check_sparse_structure(X)
        if X.ndim == 2 and _is_native_csr(X := X.tocsr()):
            return X
    if type(X) is list and (values := kernels.convert_number_rows(X)) is not None:
        return values
    check_unmasked(X, "X")
    if (values := _convert_numeric_table(X)) is not None:
        return values
    X = lazy_sklearn.check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        input_name="X",
    )
    return X if issparse(X) or X.flags.aligned else X.copy()


def check_value_range(l1_deviation: float, X: Data) -> None:
    """Reject `X` if `l1_deviation`, the sum of |x - offset| over its values, is out of range."""
    if l1_deviation == 0 or _MIN_L1_DEVIATION < l1_deviation < _MAX_L1_DEVIATION:
        return
    lazy_sklearn.assert_all_finite(X, input_name="X")
    size, error = ("small", "underflow") if l1_deviation < 1 else ("large", "overflow")
    raise ValueError(
        f"The differences between rows of X are so {size} that squared distances {error} "
        "float64. Rescale X."
    )


def check_sample_weight(sample_weight: Any, n_samples: int) -> Floats | None:
    """Return contiguous float64 weights, or None if all are 1."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    check_unmasked(sample_weight, "sample_weight")
    weights = np.asarray(sample_weight, dtype=np.float64, order="C")
    if weights.ndim != 1:
        raise ValueError(
            f"Sample weights must be 1D array or scalar, but sample_weight is {weights.ndim}D."
        )
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_samples,)}!")
    min_weight, max_weight = weights.min(), weights.max()
    if not np.isfinite(max_weight) or not np.isfinite(min_weight):
        lazy_sklearn.assert_all_finite(weights, input_name="sample_weight")
    if min_weight < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if max_weight == 0:
        raise ValueError("sample_weight must contain at least one non-zero number.")
    if not 1e-100 < max_weight < 1e100:
        raise ValueError(f"The largest sample_weight is {max_weight:g}. Rescale sample_weight.")
    return None if min_weight == max_weight == 1 else np.require(weights, requirements="A")


def check_any_weight(weights: Floats) -> None:
    """Reject a dataset whose metric has excluded every row."""
    if not weights.any():
        raise ValueError(
            "X needs a row of nonzero weight that is not all zeros (with metric='cosine') or not "
            "all missing (with metric='nan_euclidean')."
        )


def check_sample_count(n_samples: int, n_clusters: int) -> None:
    if n_samples < n_clusters:
        raise ValueError(f"n_samples={n_samples} should be >= n_clusters={n_clusters}.")


def check_centers(centers: Data, n_clusters: int, n_features: int) -> Floats:
    """Return initial centers as a new contiguous float64 array."""
    check_unmasked(centers, "init")
    if issparse(centers):
        _check_sparse_structure(centers)
        centers = centers.toarray()
    if not (is_native_matrix(centers) and np.isfinite(centers).all()):
        centers = lazy_sklearn.check_array(centers, dtype=np.float64, input_name="init")
    if centers.shape[0] != n_clusters:
        raise ValueError(
            f"The shape of the initial centers {centers.shape} does not match the number of "
            f"clusters {n_clusters}."
        )
    if centers.shape[1] != n_features:
        raise ValueError(
            f"The shape of the initial centers {centers.shape} does not match the number of "
            f"features of the data {n_features}."
        )
    return np.array(centers, dtype=np.float64, order="C")


def as_query_centers(centers: Data) -> np.ndarray:
    """Return a model's centers as a contiguous array, keeping float32.

    Casting them to float64 would take longer than labeling a few rows.
    """
    centers = np.asarray(centers)
    centers = np.asarray(centers, get_result_dtype(centers.dtype), order="C")
    return centers if centers.flags.aligned else centers.copy()


def get_result_dtype(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Return the dtype of centers and distances for data of `dtype`."""
    return np.float32 if dtype in _FLOAT32_RESULT_DTYPES else np.float64
