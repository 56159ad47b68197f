"""Splits a data frame or array into columns, and converts them to numbers or category codes."""

from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.types import Data, Floats
from kmeans_fast._validation.arrays import check_unmasked, check_value_range


class Column(NamedTuple):
    name: Any  # its index, in an array
    values: Any  # a pandas series, a narwhals series or a 1-D array
    kind: str  # a NumPy dtype kind; "O" if only the values can tell, and "C" for labels


def split_columns(X: Data) -> list[Column]:
    """Return the columns of an eager data frame, or of an array-like in memory."""
    if nw.dependencies.is_pandas_dataframe(X):
        columns = [Column(name, series, _get_pandas_kind(series)) for name, series in X.items()]
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        columns = [Column(s.name, s, _get_narwhals_kind(s.dtype)) for s in frame.iter_columns()]
    else:
        array = _check_array(X)
        columns = [Column(index, values, array.dtype.kind) for index, values in enumerate(array.T)]
    if not columns or not len(columns[0].values):
        raise ValueError(f"X has shape {X.shape}, but needs at least 1 sample and 1 feature.")
    return columns


def _check_array(X: Data) -> np.ndarray:
    is_stored = hasattr(X, "chunks") or hasattr(X, "__dask_graph__") or hasattr(X, "collect")
    if issparse(X) or is_stored or (hasattr(X, "shape") and not hasattr(X, "__array__")):
        raise TypeError(
            f"X must be a data frame or a dense array in memory, not a {type(X).__name__}: sparse, "
            "lazy and streamed data are not supported with categorical columns. Load X first."
        )
    check_unmasked(X, "X")
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # otherwise one string would turn all numbers into strings
    return lazy_sklearn.check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _get_pandas_kind(series: Any) -> str:
    kind = series.dtype.kind
    return "C" if kind in "OU" and not isinstance(series.dtype, np.dtype) else kind


def _get_narwhals_kind(dtype: Any) -> str:
    return "f" if dtype.is_numeric() else "M" if dtype.is_temporal() else "C"


def resolve_categorical(columns: list[Column], categorical: Any) -> np.ndarray:
    """Return the mask of the columns that `categorical` selects; by their dtypes if it is None."""
    if categorical is None:
        return np.array([_is_categorical(column) for column in columns])
    is_single = isinstance(categorical, str) or not isinstance(categorical, Iterable)
    keys = [categorical] if is_single else list(categorical)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(columns):
            raise ValueError(
                f"The mask `categorical` has {len(keys)} values, but X has {len(columns)} columns."
            )
        return np.array(keys)
    mask, names = np.zeros(len(columns), bool), [column.name for column in columns]
    for key in keys:
        if isinstance(key, Integral) and -len(columns) <= int(key) < len(columns):
            mask[int(key)] = True
        elif isinstance(key, str) and key in names:
            mask[names.index(key)] = True
        else:
            raise ValueError(
                f"`categorical` holds {key!r}, which is neither the name nor the index of one of "
                f"the {len(columns)} columns of X."
            )
    return mask


def _is_categorical(column: Column) -> bool:
    if column.kind in "US":  # NumPy stores the numbers of a mixed table as strings too
        try:
            column.values.astype(np.float64)
        except ValueError:
            return True
        return False
    if column.kind == "O":
        # A missing value says nothing, so one value of each type is checked for that.
        values = np.asarray(column.values).tolist()
        return any(
            kind is bool or not (issubclass(kind, Real | Decimal) or _is_missing(value))
            for kind, value in dict(zip(map(type, values), values, strict=True)).items()
        )
    return column.kind in "bCT"


def _is_missing(value: Any) -> bool:
    """None, NaN, NaT and pandas.NA, whose comparisons are not booleans."""
    is_equal = value == value
    return value is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)


def convert_to_numbers(column: Column) -> Floats:
    """Return a numeric column as finite float64 values."""
    advice = "Convert it, or list it in `categorical`."
    if column.kind in "mMc":
        raise ValueError(f"Column {column.name!r} of X holds times or complex numbers. {advice}")
    try:
        values = np.asarray(column.values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {column.name!r} of X is not numeric ({error}). {advice}"
        ) from None
    if not np.isfinite(values).all():
        raise ValueError(
            f"The numeric column {column.name!r} of X contains NaN or infinity. Impute those "
            "values, or drop their rows."
        )
    return values


def check_numeric_range(columns: Floats) -> None:
    with np.errstate(over="ignore"):
        check_value_range(float(np.ptp(columns, axis=1).sum()), columns)


def factorize_column(column: Column) -> tuple[np.ndarray, list[Any]]:
    """Return codes and the label of each code, which is None for every kind of missing value."""
    values = column.values
    try:
        if hasattr(values, "factorize"):
            codes, uniques = values.factorize(use_na_sentinel=False)
            labels = uniques.tolist()
        elif isinstance(values, np.ndarray) and column.kind in "biuf":
            uniques, codes = np.unique(values, return_inverse=True)
            labels = uniques.tolist()
        else:
            items = values.tolist() if isinstance(values, np.ndarray) else values.to_list()
            labels = list(dict.fromkeys(items))
            code_by_label = {label: code for code, label in enumerate(labels)}
            codes = np.fromiter(map(code_by_label.__getitem__, items), np.intp, len(items))
    except TypeError as error:
        raise TypeError(
            f"Each value of the X argument must be a string, a number or another hashable label, "
            f"but column {column.name!r} has an {error}."
        ) from None
    return codes, [None if _is_missing(label) else label for label in labels]


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    """Return the distinct labels in an order that depends on neither row order nor container."""
    return sorted(
        set(labels),
        key=lambda label: (0, label) if isinstance(label, Real) else (1, str(label), repr(label)),
    )


def encode_column(codes: np.ndarray, labels: list[Any], levels: list[Any]) -> Floats:
    """Renumber the result of `factorize_column` as indices into `levels`; -1 for other labels."""
    index_by_level = {level: index for index, level in enumerate(levels)}
    return np.array([index_by_level.get(label, -1) for label in labels], np.float64).take(codes)
