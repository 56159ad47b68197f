"""A file that exceeds the working memory gives the study that it gives in memory."""

import errno
import json
import os
import tempfile
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.storage import limit_working_memory
from kmeans_fast import analyze
from kmeans_fast.cli import main
from kmeans_fast.study import InputError

N_ROWS = 12_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    groups = np.sort(
        rng.choice(3, N_ROWS, p=[0.2, 0.5, 0.3])
    )  # sorted, so no batch is representative
    X = rng.normal(size=(N_ROWS, 3)) + 12 * np.eye(3)[groups]
    frame = pd.DataFrame(X * [1, 100, 0.01] + [1e9, 0, 0], columns=list("abc"))
    return frame.assign(serial=range(N_ROWS), kind=np.array(["x", "y", "z"])[groups])


def save_table(frame, directory, suffix=".parquet"):
    path = directory / f"rows{suffix}"
    frame.to_parquet(path) if suffix == ".parquet" else np.save(path, frame[list("abc")])
    return path


def run_with_memory_limit(capsys, *arguments, megabytes=1, status=0):
    with limit_working_memory(megabytes):
        assert main(list(map(str, arguments))) == status, capsys.readouterr().err
    return capsys.readouterr()


def run_streamed_and_in_memory(capsys, *arguments):
    return [
        json.loads(run_with_memory_limit(capsys, *arguments, "--json", megabytes=m).out)
        for m in (1, 1000)
    ]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".npy", "--k-range 2:4"),
        (".parquet", "--k 3 --scale minmax"),
        (".parquet", "--k 3 --columns a,b,kind"),
    ],
)
def test_streamed_study_equals_in_memory_study(frame, suffix, options, tmp_path, capsys):
    actual, expected = run_streamed_and_in_memory(
        capsys, "cluster", save_table(frame, tmp_path, suffix), *options.split()
    )
    for key in ("k", "n_rows", "columns", "sizes"):
        assert actual[key] == expected[key]
    assert_allclose(actual["centers"], expected["centers"], rtol=1e-10)
    assert actual["inertia"] == pytest.approx(expected["inertia"], rel=1e-6)
    assert actual["silhouette"] == pytest.approx(expected["silhouette"], abs=0.02)


def test_sample_covers_rare_values(frame, tmp_path, capsys):
    rare = frame.assign(flag=0.0)
    rare.loc[7777, "flag"], rare.loc[8888, "kind"] = 1, "w"
    path = save_table(rare, tmp_path)
    for options in ([], ["--columns", "a,b,c,kind"]):
        options += ["--k", 4, "--categorical", "scaled"]
        actual, expected = run_streamed_and_in_memory(capsys, "cluster", path, *options)
        assert actual["columns"] == expected["columns"]
        assert actual["sizes"] == expected["sizes"]
        assert actual["sizes"][-1] == 1


def test_files_agree_with_predict(frame, tmp_path, capsys):
    incomplete = frame.copy()
    incomplete.loc[3000:4500, "b"] = np.nan  # whole batches without a row to cluster
    path, out = save_table(incomplete, tmp_path), tmp_path / "study"
    options = "--k", 3, "--missing", "drop", "--pca", 2, "--out", out
    printed = run_with_memory_limit(capsys, "cluster", path, *options).out
    assert "read in batches" in printed
    assert "for a missing value: 1,501" in printed
    written = pd.read_parquet(out / "clusters.parquet")
    pd.testing.assert_frame_equal(written[incomplete.columns], incomplete)

    in_memory = analyze(path, k=3, missing="drop", pca=2)
    assert_array_equal(written.cluster.fillna(-1), in_memory.labels)
    assert_allclose(written.silhouette, in_memory.silhouettes, atol=0.05)
    page = (out / "report.html").read_text()
    for row in written.dropna().groupby("cluster").distance.idxmax():
        assert f"row {row + 1}<" in page

    assert (
        "for a missing value: 1,501"
        in run_with_memory_limit(capsys, "predict", out, path, "--out", tmp_path / "new").err
    )
    predicted = pd.read_parquet(tmp_path / "new" / "predictions.parquet")
    pd.testing.assert_frame_equal(predicted, written.drop(columns="silhouette"))
    actual, expected = run_streamed_and_in_memory(capsys, "predict", out, path)
    assert actual == expected


def test_peak_memory_is_below_the_data_size(tmp_path, capsys):
    X = np.random.default_rng(0).random((300_000, 8), np.float32)
    np.save(tmp_path / "rows.npy", X)
    tracemalloc.start()
    run_with_memory_limit(capsys, "cluster", tmp_path / "rows.npy", "--k", 2, megabytes=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_an_error_names_the_row_of_the_file(frame, tmp_path, capsys):
    invalid = frame.copy()
    invalid.loc[9000, "b"] = np.inf
    assert (
        "row 9001, column 'b'"
        in run_with_memory_limit(capsys, "cluster", save_table(invalid, tmp_path), status=1).err
    )


def test_infinity_in_different_batches(frame, tmp_path, capsys):
    (tmp_path / "model.json").write_text(
        analyze(frame[::10].drop(columns="serial"), k=3).model.to_json()
    )
    invalid = frame.copy()
    invalid.loc[5, "a"], invalid.loc[[9000, 11_000], "c"] = np.inf, -np.inf
    path = save_table(invalid, tmp_path)
    for arguments in ["cluster", path, "--k", 3], ["predict", tmp_path, path]:
        assert "'a' 1, 'c' 2)" in run_with_memory_limit(capsys, *arguments, "--json", status=1).err
        actual, expected = run_streamed_and_in_memory(capsys, *arguments, "--missing", "drop")
        assert actual["n_rows"] == N_ROWS - 3
        assert actual["sizes"] == expected["sizes"]


def test_scatter_variance_is_that_of_all_rows(frame, tmp_path, capsys):
    run_with_memory_limit(
        capsys, "cluster", save_table(frame, tmp_path), "--k", 3, "--out", tmp_path / "study"
    )
    svg = (tmp_path / "study/scatter.svg").read_text()
    ratios = np.linalg.eigvalsh(frame[list("abc")].corr())[::-1] / 3
    for number, ratio in enumerate(ratios[:2], 1):
        assert f"component {number} ({ratio:.0%} of variance)" in svg


@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_truncated_file(frame, suffix, tmp_path, capsys):
    path = save_table(frame, tmp_path, suffix)
    os.truncate(path, 100_000)
    error = run_with_memory_limit(
        capsys, "cluster", path, "--out", tmp_path / "study", status=1
    ).err
    assert "not a readable" in error
    assert list(tmp_path.iterdir()) == [path]


def test_full_disk(frame, tmp_path, capsys, monkeypatch):
    path = save_table(frame, tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda directory: SimpleNamespace(free=1000))
    error = run_with_memory_limit(
        capsys, "cluster", path, "--k", 3, "--out", tmp_path / "study", status=1
    ).err
    assert os.strerror(errno.ENOSPC) in error
    assert "TMPDIR" in error
    assert list(tmp_path.iterdir()) == [path]


def test_a_fixed_k_gives_the_clusters_of_the_sweep_that_chose_it(tmp_path, capsys):
    np.save(path := tmp_path / "rows.npy", np.random.default_rng(0).random((N_ROWS, 3)))
    chosen = run_with_memory_limit(capsys, "cluster", path, "--k-range", "5:7", "--json").out
    assert (
        run_with_memory_limit(capsys, "cluster", path, "--k", json.loads(chosen)["k"], "--json").out
        == chosen
    )


@pytest.fixture
def streamed_study(frame, tmp_path):
    """A streamed study with unlabeled rows, whose per-row arrays exceed the working memory."""
    incomplete = frame.assign(
        name=[f"shop {'abcdefghij'[i % 10]} {i // 10}" for i in range(N_ROWS)]
    )
    incomplete.loc[3000:4500, "b"] = np.nan
    with limit_working_memory(0.3):
        return analyze(save_table(incomplete, tmp_path), k=3, missing="drop")


def test_analyze_streams_and_returns_every_row(streamed_study, tmp_path):
    actual, expected = streamed_study, analyze(tmp_path / "rows.parquet", k=3, missing="drop")
    assert any("read in batches" in note for note in actual.notes)
    assert_array_equal(actual.labels, expected.labels)
    assert_allclose(actual.distances, expected.distances, rtol=1e-5)
    assert_allclose(actual.silhouettes, expected.silhouettes, atol=0.05)
    for profile, expected_profile in zip(actual.profiles, expected.profiles, strict=True):
        assert profile.typical == expected_profile.typical
        assert actual.get_row_name(profile.farthest) == expected.get_row_name(profile.farthest)
    result = actual.to_frame()
    pd.testing.assert_frame_equal(result.iloc[:, :-2], expected.to_frame().iloc[:, :-2])
    with limit_working_memory(1):
        actual.save(tmp_path / "study")
    saved = pd.read_parquet(tmp_path / "study/clusters.parquet")
    assert_array_equal(saved.silhouette, result.silhouette)


def test_a_modified_file_is_not_joined_to_stale_labels(streamed_study, tmp_path):
    path = tmp_path / "rows.parquet"
    pd.read_parquet(path)[::-1].to_parquet(path, index=False)
    with pytest.raises(InputError, match="changed after it was opened"):
        streamed_study.to_frame()
    path.unlink()
    assert np.count_nonzero(streamed_study.labels < 0) == 1501
