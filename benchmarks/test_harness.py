"""Tests of the harness itself. None depends on the machine's speed."""

import ast
import os
import pickle
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from . import datasets, fits, random_shapes
from .comparison import FASTEST_PEER, Comparison, Measurement
from .generators import make_mixture, resample_rows
from .harness import WARMUP_ROWS, truncate_samples
from .markdown import format_summary
from .report import Report
from .worker import (
    INTERPRETERS_VARIABLE,
    UnsupportedError,
    Worker,
    WorkerError,
    get_peer_interpreters,
)


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def comparison():
    seconds = {
        "x": {"subject": 1, "a": 8, "b": 2},
        "y": {"subject": 2, "a": 4},
        "z": {"a": 1, "b": 1},
    }
    rows = {
        case: {name: Measurement(value, 1, {"inertia": value}) for name, value in row.items()}
        for case, row in seconds.items()
    }
    return Comparison("Title", dict.fromkeys(["subject", "a", "b"], ""), rows)


def test_inertia_is_accurate_far_from_the_origin():
    X = make_mixture(3000, 5) + 1e9
    centers, weights = X[:700], np.linspace(0, 2, len(X))
    expected = cdist(X, centers, "sqeuclidean").min(axis=1)
    assert fits.compute_inertia(X, centers) == pytest.approx(expected.sum(), rel=1e-12)
    assert fits.compute_inertia(X, centers, weights) == pytest.approx(expected @ weights, rel=1e-12)


def test_initial_centers_are_distinct():
    X = resample_rows(make_mixture(60, 3), 5000)
    assert len(np.unique(datasets.draw_initial_centers(X, 40), axis=0)) == 40


def test_warmup_truncates_only_arrays_with_one_row_per_sample():
    arguments = [np.ones((5000, 2)), np.ones(5000), np.ones((3000, 2)), 7]
    X, labels, centers, k = truncate_samples(arguments)
    assert (len(X), len(labels), len(centers), k) == (WARMUP_ROWS, WARMUP_ROWS, 3000, 7)


@pytest.mark.parametrize("seed", range(20))
def test_random_shapes_are_reproducible_and_in_range(seed):
    shapes = random_shapes.draw_shapes(seed)
    assert shapes == random_shapes.draw_shapes(seed)
    assert len(set(map(str, shapes + random_shapes.draw_shapes(seed + 1)))) == 20
    for shape in shapes:
        assert 10_000 <= shape.n_samples <= 1_000_000
        assert 1 <= shape.n_features <= 1500
        assert 2 <= shape.n_clusters <= 1000
        assert shape.cost <= random_shapes.MAX_COST


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("distribution", random_shapes.DISTRIBUTIONS)
def test_smallest_random_shape_has_enough_distinct_rows(distribution, dtype):
    X = random_shapes.RandomShape(distribution, 10_000, 8, 1000, dtype, 1).make_data()
    assert (X.shape, X.dtype) == ((10_000, 8), dtype)
    assert len(datasets.draw_initial_centers(X, 1000)) == 1000


def test_worker_is_reused_until_it_crashes(worker):
    process_id = worker.call(os.getpid)
    worker.call(os.write, 1, b"output of a library")
    with pytest.raises(WorkerError, match="ZeroDivisionError"):
        worker.call(lambda: 1 / 0)
    with pytest.raises(UnsupportedError, match="uninstalled_peer"):
        worker.call(import_module, "uninstalled_peer")
    with pytest.raises(WorkerError, match="ModuleNotFoundError"):
        worker.call(import_module, "_kmeans_fast.missing_module")
    assert worker.call(os.getpid) == process_id != os.getpid()
    with pytest.raises(WorkerError, match="status 3"):
        worker.call(os._exit, 3)
    assert worker.call(os.getpid) != process_id


def test_worker_restarts_after_a_timeout(worker):
    with pytest.raises(TimeoutError):
        worker.call(time.sleep, 3600, timeout=0.1)
    assert worker.call(abs, -1) == 1


def test_peer_interpreter_runs_only_importable_functions(monkeypatch):
    monkeypatch.setenv(INTERPRETERS_VARIABLE, f"peer={sys.executable}")
    monkeypatch.setenv("PYTHONPATH", "packages_of_the_parent")
    worker = Worker(get_peer_interpreters()["peer"])
    assert worker.call(os.getenv, "PYTHONPATH") is None
    with pytest.raises(pickle.PicklingError):
        worker.call(lambda: 1)
    worker.close()


@pytest.mark.parametrize("entry", ["peer", "peer=missing/python"])
def test_invalid_peer_interpreter_is_rejected(monkeypatch, entry):
    monkeypatch.setenv(INTERPRETERS_VARIABLE, entry)
    with pytest.raises(ValueError, match=entry):
        get_peer_interpreters()


@pytest.mark.parametrize("file_name", ["peers.py", "timing.py", "worker.py"])
def test_modules_of_peer_interpreters_have_python_313_syntax(file_name):
    source = Path(__file__).with_name(file_name).read_text(encoding="utf-8")
    assert ast.parse(source, feature_version=(3, 13)).body


def test_speedups_omit_missing_measurements(comparison):
    expected = {"a": {"x": 8, "y": 2}, "b": {"x": 2}, FASTEST_PEER: {"x": 2, "y": 2}}
    assert comparison.compute_speedups() == expected


def test_summary_has_geometric_means_and_worst_cases(comparison):
    lines = format_summary(comparison).splitlines()[2:]
    assert [line.replace("|", " ").split()[-4:] for line in lines] == [
        ["2", "4.00×", "2.00×", "y"],
        ["1", "2.00×", "2.00×", "x"],
        ["2", "2.00×", "2.00×", "x"],
        ["2", "-75.00%", "-50.00%", "y"],
    ]


def test_report_round_trips_through_json(comparison, tmp_path):
    report = Report("machine", {"test_name": comparison}, {"a": "a 1.0"})
    report.save_tables(tmp_path / "name")
    assert Report.load_json(tmp_path / "name.json") == report
    assert (tmp_path / "name.md").read_text(encoding="utf-8") == report.format_markdown()
