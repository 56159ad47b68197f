"""The command ``fit``."""

import os
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.estimators import run_python
from helpers.storage import limit_working_memory, make_grid_blobs
from helpers.vectors import as_list_array, write_npy, write_parquet, write_shards
from kmeans_fast import KMeans, train_codebook
from kmeans_fast.cli import main

X = make_grid_blobs(3000, 4, np.float32)
NAMES = ["centers.npy", "labels.npy", "distances.npy"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)


def run_fit(*arguments, k=5, out="out"):
    return main(["fit", *map(str, arguments), "--k", str(k), "--out", out])


def load_outputs():
    return [np.load(f"out/{name}") for name in NAMES]


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_outputs_equal_those_of_the_python_calls(kind, metric, megabytes, tmp_path, capsys):
    shards = write_shards(X, tmp_path, kind)
    with limit_working_memory(megabytes):
        assert run_fit(*shards, "--metric", metric, "--seed", 3) == 0
        model = KMeans(5, metric=metric, random_state=3).fit(shards)
    centers, labels, distances = load_outputs()
    assert_array_equal(centers, model.cluster_centers_, strict=True)
    assert_array_equal(labels, model.labels_, strict=True)
    assert_array_equal(distances, model.find_nearest_centers(X)[0][:, 0], strict=True)
    output = capsys.readouterr()
    assert output.out.startswith("3,000 vectors of 4 values in 5 clusters\n")
    assert (len(output.out.splitlines()), output.err) == (4, "")


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("effort", ["low", "medium", "high"])
def test_effort_trains_a_codebook_and_labels_exactly(effort, metric, megabytes, tmp_path):
    shards = write_shards(X, tmp_path, "npy")
    with limit_working_memory(megabytes):
        assert run_fit(*shards, "--effort", effort, "--metric", metric, k=40) == 0
        expected = train_codebook(shards, 40, effort=effort, metric=metric, random_state=0)
    centers, labels, distances = load_outputs()
    assert_allclose(centers, expected, rtol=1e-6, strict=True)
    nearest = KMeans.from_centers(centers, metric=metric).find_nearest_centers(X)
    assert_array_equal(distances, nearest[0][:, 0])
    assert_array_equal(labels, nearest[1][:, 0])


def test_column_selects_the_vectors(capsys):
    pq.write_table(pa.table({"a": as_list_array(X), "b": as_list_array(X[:, 1:])}), "X.parquet")
    assert run_fit("X.parquet") == run_fit("X.parquet", "--column", "c") == 1
    assert run_fit("X.npy", "--column", "b") == 1
    errors = capsys.readouterr().err.splitlines()
    assert "--column on the command line" in errors[0]
    assert "'c' is not a column of vectors; the file has ['a', 'b']" in errors[1]
    assert "--column applies to Parquet" in errors[2]
    assert run_fit("X.parquet", "--column", "b") == 0
    assert load_outputs()[0].shape == (5, 3)


@pytest.mark.parametrize("megabytes", [0.2, 100])
@pytest.mark.parametrize("options", [[], ["--effort", "low"]])
def test_invalid_input_gives_one_line_and_no_output(options, megabytes, capsys):
    for arguments, k, message in [
        (["X.npy", write_npy("narrow.npy", X[:, 1:])], 5, "narrow.npy: row 0 (counting"),
        (["X.npy", write_npy("nan.npy", np.r_[X, X + np.nan])], 5, "nan.npy: row 3000 (counting"),
        ([write_parquet("null.parquet", [[1.0], None])], 1, "null.parquet: row 1 (counting"),
        ([write_npy("zeros.npy", 0 * X), "--metric", "cosine"], 5, "not all zeros"),
        (["missing.npy"], 5, "missing.npy: No such file"),
        (["X.npy"], 0, "--k 0 must be from 1 to the 3,000 rows"),
        (["X.npy"], 3001, "--k 3001 must be"),
    ]:
        with limit_working_memory(megabytes):
            assert run_fit(*arguments, *options, k=k) == 1
        (error,) = capsys.readouterr().err.splitlines()
        assert message in error
        assert not os.path.exists("out")


def test_empty_clusters_give_a_warning(capsys):
    assert run_fit(write_npy("duplicates.npy", np.eye(2).repeat(5, axis=0))) == 0
    assert "3 of the 5 clusters have no rows" in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_only_unchanged_earlier_output_is_replaced(name, capsys):
    assert run_fit("X.npy") == run_fit("X.npy", k=2) == 0
    assert len(load_outputs()[0]) == 2
    assert run_fit("out/centers.npy", k=1) == 1
    assert "would overwrite this input" in capsys.readouterr().err
    for directory in ("out", "."):
        np.save(f"{directory}/{name}", [7])
        assert run_fit("X.npy", out=directory) == 1
        assert f"would overwrite {name}, not recognized" in capsys.readouterr().err
        assert np.load(f"{directory}/{name}") == [7]


def test_failed_write_keeps_the_earlier_output():
    assert run_fit("X.npy") == 0
    expected_names, expected_labels = sorted(os.listdir("out")), load_outputs()[1]
    with mock.patch("pathlib.Path.write_text", side_effect=OSError(28, "No space left")):
        assert run_fit("X.npy", k=2) == 1
    assert sorted(os.listdir("out")) == expected_names
    assert_array_equal(load_outputs()[1], expected_labels)


def test_terminal_shows_a_progress_bar(capsys):
    with mock.patch("sys.stderr.isatty", return_value=True):
        assert run_fit("X.npy") == 0
    progress = capsys.readouterr().err
    assert progress.index("Training 5") < progress.index("100%") < progress.index("Labeling")


def test_neither_sklearn_nor_pandas_is_imported():
    code = """
        import sys
        from kmeans_fast.cli import main
        for options in ([], ["--effort", "medium"]):
            assert main(["fit", "X.npy", "X.parquet", "--k", "2", "--out", "out", *options]) == 0
        print(sys.modules.keys() & {"sklearn", "pandas"})
    """
    write_parquet("X.parquet", as_list_array(X))
    assert run_python(code).endswith("to out\nset()")
