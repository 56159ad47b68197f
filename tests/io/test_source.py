import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kmeans_fast._io import InputError, open_table, read_table
from kmeans_fast._io.columns import ColumnParser

X = np.arange(2000.0).reshape(1000, 2)


@pytest.fixture(params=[".npy", ".parquet"])
def path(request, tmp_path):
    np.save(tmp_path / "table.npy", X)
    pd.DataFrame(X, columns=["a", "b"]).to_parquet(tmp_path / "table.parquet")
    return tmp_path / f"table{request.param}"


@pytest.mark.parametrize(("megabytes", "is_streamed"), [("0.05", True), ("100", False)])
def test_batches_and_selected_rows_match_the_file(path, monkeypatch, megabytes, is_streamed):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", megabytes)
    source = open_table(path, decimal=",")
    batches = list(source)
    assert (source.is_streamed, len(batches) > 1) == (is_streamed, is_streamed)
    assert (source.n_rows, source.first_batch.path, batches[-1].decimal) == (1000, path, ",")
    assert_array_equal(np.concatenate([np.transpose(batch.columns) for batch in batches]), X)
    indices = np.array([0, 63, 64, 999])
    selected = source.take_rows(indices)
    assert_array_equal(np.transpose(selected.columns), X[indices])
    assert [selected.get_row_number(row) for row in range(4)] == [1, 64, 65, 1000]


def test_options_are_validated_for_a_streamed_file(path, monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "0.05")
    with pytest.raises(InputError, match="sheet applies to workbooks only"):
        open_table(path, sheet=1)


def test_table_in_memory_is_its_own_batch(write_text):
    table = read_table(write_text("Title\nname,x,y\nAnn,1,5\nBo,2,9\nCy,4,2\nTotal,7,16\n"))
    source = open_table(table)
    assert list(source) == list(source) == [table]
    selected = source.take_rows(np.array([1, 3]))
    assert [selected.get_row_number(row) for row in range(2)] == [4, 6]
    assert_array_equal(ColumnParser(selected).parse_numbers(1).values, [2, np.nan])
