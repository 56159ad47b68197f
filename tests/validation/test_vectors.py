"""Columns of vectors give the results of the matrix that they contain."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from helpers.estimators import assert_same_fit, parametrize_estimators
from helpers.storage import make_grid_blobs
from helpers.vectors import as_fixed_size_list, as_list_array
from kmeans_fast import KMeans
from kmeans_fast._datasets.opening import load_dataset

X = make_grid_blobs(200, 3, np.float32)
FIXED, LISTS = as_fixed_size_list(X), as_list_array(X)
ZERO_COPY_COLUMNS = {
    "fixed-size list": FIXED,
    "list": LISTS,
    "large list": LISTS.cast(pa.large_list(pa.float32())),
    "list view": pa.ListViewArray.from_arrays(LISTS.offsets[:-1], [3] * 200, LISTS.values),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "one chunk": pa.chunked_array([LISTS[:0], LISTS]),
    "table": pa.table({"embedding": FIXED}),
    "record batch": pa.record_batch({"embedding": LISTS}),
    "pandas Arrow": pd.Series(pd.arrays.ArrowExtensionArray(LISTS)),
    "polars array": pl.Series(FIXED),
    "polars list": pl.Series(LISTS),
    "polars frame": pl.DataFrame({"embedding": FIXED}),
}
COLUMNS = ZERO_COPY_COLUMNS | {
    "chunks": pa.chunked_array([LISTS[:70], LISTS[70:]]),
    "polars chunks": pl.concat([pl.Series(LISTS[:70]), pl.Series(LISTS[70:])], rechunk=False),
    "pandas objects": pd.Series(list(X), index=np.arange(200)[::-1]),
    "pandas frame": pd.DataFrame({"embedding": list(X)}),
    "object array": pd.Series(list(X)).to_numpy(),
}


@parametrize_estimators
@pytest.mark.parametrize("name", COLUMNS)
def test_column_gives_the_fit_of_its_matrix(Estimator, name):
    expected, actual = (Estimator(4, random_state=0).fit(data) for data in (X, COLUMNS[name]))
    assert_same_fit(actual, expected)
    assert actual.cluster_centers_.dtype == np.float32
    assert (actual.n_features_in_, hasattr(actual, "feature_names_in_")) == (3, False)
    assert_array_equal(expected.predict(COLUMNS[name]), expected.labels_)


@pytest.mark.parametrize("name", ZERO_COPY_COLUMNS)
def test_contiguous_column_and_its_slices_are_not_copied(name):
    rows = load_dataset(ZERO_COPY_COLUMNS[name][5:150]).X
    assert_array_equal(rows, X[5:150])
    assert np.shares_memory(rows, X)


@pytest.mark.parametrize("dtype", ["f2", "f8", "u1", "i8"])
def test_values_keep_their_dtype(dtype):
    rows = load_dataset(as_list_array(X.astype(dtype))).X
    assert_array_equal(rows, X.astype(dtype), strict=True)


@pytest.mark.parametrize("create_column", [pa.array, pl.Series, pd.Series])
def test_decimals_become_float64(create_column):
    column = create_column([[Decimal("1.5"), Decimal("2.0")]] * 2)
    assert_array_equal(load_dataset(column).X, np.array([[1.5, 2]] * 2), strict=True)


@pytest.mark.parametrize(
    "create_column",
    [pa.array, lambda cells: pa.chunked_array([cells[:1], cells[1:]]), pl.Series, pd.Series],
)
@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        (None, "is null"),
        ([], "is an empty vector"),
        ([1.0, 2.0, 3.0], "has 3 values, expected 2"),
        ([1.0, None], "has a null value"),
    ],
)
def test_invalid_vector_error_names_the_row(create_column, cell, problem):
    column = create_column([[0.0, 1.0], [2.0, 3.0], cell, [4.0, 5.0]])
    with pytest.raises(ValueError, match=rf"X: row 2 \(counting from 0\) {problem}") as caught:
        KMeans(2).fit(column)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("convert", [lambda column: column, pl.Series])
def test_null_in_a_fixed_size_list(convert):
    with pytest.raises(ValueError, match=r"row 0 .* is null"):
        KMeans(1).fit(convert(pa.array([None, [1, 2]], pa.list_(pa.int8(), 2))))


def test_empty_and_nested_columns_are_rejected():
    with pytest.raises(ValueError, match="X has no rows"):
        KMeans(1).fit(LISTS[:0])
    with pytest.raises(ValueError, match="not nested arrays"):
        KMeans(1).fit(pd.Series([np.eye(2), np.eye(2)]))
