"""Typed columns of arrays, data frames and Parquet files, read whole and in batches."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from kmeans_fast._io import InputError, read_table
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.frames import to_frame
from kmeans_fast._io.parquet import ParquetReader
from kmeans_fast._io.writing import get_output_suffix, write_table

MASKED = np.ma.masked_equal([[1, 2], [-99, 4], [5, 6]], -99)
DURATIONS = pd.to_timedelta([36, None, -6], unit="h")
VECTORS = [[1.0, 2.0], None, [5.0, 6.0], [7.0, None]]


def parse_first_column(data, model_unit=None):
    return ColumnParser(read_table(data)).parse_numbers(0, model_unit)


def read_whole_and_in_batches(path):
    """Return the rows as text, after checking that batches give the same as the whole table."""
    table = read_table(path)
    rows = [table.format_row(i) for i in range(table.n_rows)]
    batches = list(ParquetReader(path).read_batches(2))
    assert [batch.format_row(i) for batch in batches for i in range(batch.n_rows)] == rows
    assert {(*batch.names, batch.n_index_columns) for batch in batches} == {
        (*table.names, table.n_index_columns)
    }
    return table, rows


@pytest.mark.parametrize(
    "data",
    [
        MASKED,
        MASKED.astype(np.float32),
        MASKED.astype(object),
        MASKED.astype(str),
        MASKED[:, 0],
        list(MASKED),
        {"x": MASKED[:, 0]},
        {"x": list(MASKED[:, 0])},
        np.ma.array([(1,), (-99,), (5,)], [("x", int)], mask=[(0,), (1,), (0,)]),
    ],
)
def test_masked_values_are_missing(data):
    assert_array_equal(parse_first_column(data).values, [1, np.nan, 5])


def test_masked_long_integers_keep_their_digits():
    table = read_table(np.ma.masked_equal([2**60 + 1, 0], 0))
    assert [table.format_cell(row, 0) for row in range(2)] == [str(2**60 + 1), ""]


@pytest.mark.parametrize(
    "values",
    [
        *(DURATIONS.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        DURATIONS.to_numpy().astype("m8[h]"),
        list(DURATIONS),
        list(DURATIONS.to_numpy().astype("m8[h]")),
        [datetime.timedelta(hours=36), None, datetime.timedelta(hours=-6)],
        pd.Series(DURATIONS, dtype="category"),
        pl.Series(DURATIONS.to_numpy().astype("m8[ms]")),
    ],
)
def test_durations_are_days(values):
    result = parse_first_column({"x": values})
    assert_array_equal(result.values, [1.5, np.nan, -0.25])
    assert result.unit == "days"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_durations_and_periods_survive_output(tmp_path, suffix):
    months = pd.PeriodIndex(["2024-09", None, "2024-11"], freq="M")
    table = read_table(pd.DataFrame({"wait": DURATIONS, "month": months, "x": [1, 2, 4]}))
    write_table(path := tmp_path / f"out{suffix}", [(table, {})])
    cells = ColumnParser(read_table(path))
    assert_array_equal(cells.parse_numbers(0).values, [1.5, np.nan, -0.25])
    assert cells.is_text(1)
    assert [cells.table.format_cell(row, 1) for row in range(3)] == ["2024-09", "", "2024-11"]


def test_version_1_models_get_ticks_and_ordinals():
    seconds = parse_first_column({"x": DURATIONS.as_unit("s")}, model_unit="")
    assert_array_equal(seconds.values, [129_600, np.nan, -21_600])
    months = parse_first_column({"x": pd.period_range("1970-03", periods=2, freq="M")}, "")
    assert_array_equal(months.values, [2, 3])


@pytest.mark.parametrize(
    ("index", "index_names"),
    [
        (pd.Index([0.5, 0.1, 0.7], name="key"), ["key"]),
        (pd.Index([0.5, 0.1, 0.7]), ["__index_level_0__"]),
        (pd.RangeIndex(10, 16, 2, name="key"), ["key"]),
        (pd.RangeIndex(3), []),
        (pd.MultiIndex.from_arrays([[3, 1, 2], list("abc")], names=["i", "j"]), ["i", "j"]),
        (pd.period_range("2024Q1", periods=3, freq="Q", name="quarter"), ["quarter"]),
    ],
)
def test_parquet_index_is_read_and_written_as_an_index(tmp_path, index, index_names):
    frame = pd.DataFrame({"x": [1.5, 2.5, 4.0]}, index=index)
    frame.to_parquet(path := tmp_path / "in.parquet")
    table, _ = read_whole_and_in_batches(path)
    assert (table.names, table.n_index_columns) == (["x", *index_names], len(index_names))
    write_table(tmp_path / "out.parquet", [(table, {"cluster": np.arange(3)})])
    expected = frame.assign(cluster=np.arange(3))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)


def test_view_types_support_row_selection(tmp_path):
    columns = {
        "text": pa.array(["a", None, "c"], pa.string_view()),
        "bytes": pa.array([b"a", None, b"c"], pa.binary_view()),
        "tags": pa.array([["a"], [], ["c"]], pa.list_(pa.string_view())),
        "record": pa.array([{"a": "x"}] * 3, pa.struct({"a": pa.string_view()})),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    categorical = pl.DataFrame({"x": pl.Series(["a", None, "c"], dtype=pl.Categorical)})
    for table in read_whole_and_in_batches(path)[0], read_table(categorical):
        assert [len(column.take([0, 2])) for column in table.columns] == [2] * len(table.columns)
        assert ColumnParser(table).parse_categories(0)[0] == ["a", "c"]


@pytest.mark.parametrize(
    "data",
    [
        {"v": VECTORS},
        [{"v": vector} for vector in VECTORS],
        {"v": np.array([[1, 2], [np.nan] * 2, [5, 6], [7, np.nan]])},
        pd.DataFrame({"v": [None if v is None else np.array(v, "f4") for v in VECTORS]}),
        pl.DataFrame({"v": VECTORS}),
        pl.DataFrame({"v": VECTORS}, {"v": pl.Array(pl.Float32, 2)}),
        pa.table({"v": pa.array(VECTORS, pa.list_view(pa.float64()))}),
    ],
)
def test_lists_of_numbers_are_vectors(data):
    cells = ColumnParser(read_table(data))
    assert (cells.is_vector(0), cells.get_vector_length(0)) == (True, 2)
    assert_array_equal(cells.parse_vectors(0), [[1, np.nan, 5, np.nan], [2, np.nan, 6, np.nan]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1, 2], [3]], "row 2, column 'v': expected 2 numbers, got 1"),
        (["a", "b"], "must contain lists of numbers"),
    ],
)
def test_invalid_vectors_are_reported(values, message):
    with pytest.raises(InputError, match=message):
        ColumnParser(read_table({"v": values})).parse_vectors(0, 2)


def test_partition_keys_are_columns(tmp_path):
    frame = pd.DataFrame({"x": range(6), "year": [9, 9, 9, 10, 10, 10], "shop": [*"aabaa", None]})
    frame.to_parquet(path := tmp_path / "sales", partition_cols=["year", "shop"])
    (path / "_SUCCESS").touch()
    table, rows = read_whole_and_in_batches(path)
    assert (table.names, get_output_suffix(table)) == (["x", "year", "shop"], ".parquet")
    assert sorted(rows) == frame.fillna("").astype(str).to_numpy().tolist()


def test_parquet_files_are_read_in_natural_order_with_a_common_schema(tmp_path):
    with pytest.raises(InputError, match="no Parquet files"):
        read_table(tmp_path)
    pq.write_table(pa.table({"x": [1], "note": [None]}), tmp_path / "part.2.parquet")
    pq.write_table(pa.table({"x": [2.5], "note": ["a"]}), tmp_path / "part.10.parquet")
    assert read_whole_and_in_batches(tmp_path)[1] == [["1", ""], ["2.5", "a"]]


@pytest.mark.parametrize("data", [pl.LazyFrame({"x": [1, 2]}), pl.Series("x", [1, 2])])
def test_lazy_frames_and_series(data):
    assert_array_equal(parse_first_column(data).values, [1, 2])


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp("2024-01-31"),
        pd.Timestamp("2024-01-31", tz="UTC"),
        pd.Period("2024-01"),
        pd.Timedelta("1h"),
        pd.NA,
        pd.NaT,
        datetime.date(2024, 1, 31),
        np.datetime64("2024-01"),
        np.array(1.5),
        [1.0, 2.0, 3.0],
    ],
)
def test_dict_with_a_scalar_is_one_row(value):
    assert_array_equal(parse_first_column({"x": 1.5, "other": value}).values, [1.5])


def test_to_frame_keeps_long_integers_beside_nulls():
    assert to_frame(read_table({"id": [2**60 + 1, None]}), {})["id"][0] == 2**60 + 1
