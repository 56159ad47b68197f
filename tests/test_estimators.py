"""The three estimators' common interface, and their use with scikit-learn's tools."""

import io
import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers.estimators import (
    BLOBS,
    CENTERS,
    GROUPS,
    assert_same_fit,
    make_estimator,
    make_overlapping_blobs,
    parametrize_estimators,
)
from helpers.reference import is_same_partition
from helpers.storage import as_hdf5, as_memmap
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

parametrize_frames = pytest.mark.parametrize(
    "Frame", [pd.DataFrame, pl.DataFrame], ids=["pd", "pl"]
)
COLUMNS = {"east": BLOBS[:, 0], "north": BLOBS[:, 1]}


@pytest.mark.parametrize("Estimator", [MiniBatchKMeans, BisectingKMeans])
@pytest.mark.parametrize("storage", ["memmap", "hdf5", "dask"])
def test_random_access_estimators_load_stored_arrays(Estimator, storage, tmp_path, monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "1")
    X = make_overlapping_blobs(40_000, 5)
    if storage == "memmap":
        stored = as_memmap(X, tmp_path)
    elif storage == "hdf5":
        stored = as_hdf5(X, tmp_path)
    else:
        stored = pytest.importorskip("dask.array").from_array(X, chunks=(9000, 5))
    model = Estimator(6, random_state=0).fit(stored)
    assert_same_fit(model, Estimator(6, random_state=0).fit(X))
    assert_array_equal(model.predict(stored), model.labels_)


@parametrize_estimators
@pytest.mark.parametrize("init", ["farthest", "random", lambda X, k, random_state: X[:k]])
def test_every_init_finds_the_groups(Estimator, init):
    assert is_same_partition(
        make_estimator(Estimator, init=init, n_init=10).fit_predict(BLOBS), GROUPS
    )


@parametrize_estimators
@pytest.mark.parametrize(
    ("name", "value"), [("n_clusters", 0), ("init", "best"), ("tol", -1), ("n_threads", 0)]
)
def test_invalid_parameter_is_named_in_the_error(Estimator, name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of {Estimator.__name__}"):
        Estimator(**{name: value}).fit(BLOBS)


def raise_keyboard_interrupt(X, n_clusters, random_state):
    raise KeyboardInterrupt


@parametrize_estimators
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    ("X", "init", "error"),
    [
        (np.full((9, 5), np.nan), "random", ValueError),
        (pd.DataFrame({"a": [1, 2]}), "random", ValueError),
        (np.eye(5), raise_keyboard_interrupt, KeyboardInterrupt),
        (np.ones((9, 5)), "random", UserWarning),
    ],
    ids=["nan", "too few rows", "interrupted", "warning as error"],
)
def test_failed_fit_leaves_the_model_unchanged(Estimator, fitted, X, init, error):
    model = make_estimator(Estimator)
    if fitted:
        model.fit(pd.DataFrame(COLUMNS))
    before = pickle.dumps(model.set_params(init=init))
    with pytest.raises(error), warnings.catch_warnings(action="error"):
        model.fit(X)
    assert pickle.dumps(model) == before


@parametrize_estimators
def test_refit_discards_the_previous_fit(Estimator):
    X = make_overlapping_blobs(200, 4)
    refitted = Estimator(3, random_state=0).fit(pd.DataFrame(COLUMNS)).fit(X)
    assert not hasattr(refitted, "feature_names_in_")
    assert_same_fit(refitted, Estimator(3, random_state=0).fit(X))


@parametrize_estimators
def test_estimator_is_a_clusterer_and_clones_unfitted(Estimator):
    model = make_estimator(Estimator, n_threads=1).fit(BLOBS)
    assert is_clusterer(model)
    assert model._estimator_type == "clusterer"
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(BLOBS)


@parametrize_estimators
def test_grid_search_in_worker_processes(Estimator):
    name = f"{Estimator.__name__.lower()}__n_clusters"
    pipeline = make_pipeline(StandardScaler(), make_estimator(Estimator))
    search = GridSearchCV(pipeline, {name: [2, 3, 5]}, scoring="adjusted_rand_score", n_jobs=2)
    assert search.fit(BLOBS, GROUPS).best_params_ == {name: 3}
    assert search.best_score_ == 1


@parametrize_estimators
def test_weights_are_routed_as_metadata(Estimator):
    weights, all_indices = np.arange(300) % 5, np.arange(300)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_estimator(Estimator).set_fit_request(sample_weight=True)
        scores = cross_validate(
            model.set_score_request(sample_weight=True),
            BLOBS,
            params={"sample_weight": weights},
            cv=[(all_indices, all_indices)],
        )
    expected = make_estimator(Estimator).fit(BLOBS, sample_weight=weights).inertia_
    assert scores["test_score"] == pytest.approx([-expected])


@parametrize_estimators
@parametrize_frames
def test_feature_names_are_stored_checked_and_output(Estimator, Frame):
    model = make_estimator(Estimator).set_output(transform=Frame.__module__.split(".")[0])
    distances = model.fit_transform(Frame(COLUMNS))
    assert list(model.feature_names_in_) == ["east", "north"]
    assert isinstance(distances, Frame)
    assert list(distances.columns) == [f"{Estimator.__name__.lower()}{i}" for i in range(3)]
    with pytest.raises(ValueError, match="same order"):
        model.predict(Frame(dict(reversed(COLUMNS.items()))))
    for unnamed in (BLOBS, BLOBS.tolist()):
        with pytest.warns(UserWarning, match="feature names"):
            model.predict(unnamed)


@parametrize_frames
def test_from_centers_predicts_with_feature_names(Frame):
    model = KMeans.from_centers(Frame({"east": CENTERS[:, 0], "north": CENTERS[:, 1]}))
    assert_array_equal(model.predict(Frame(COLUMNS)), GROUPS)
    assert_array_equal(model.to_sklearn().predict(Frame(COLUMNS)), GROUPS)


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_to_sklearn_returns_an_equivalent_sklearn_model(Estimator, dtype):
    X = pd.DataFrame(COLUMNS, dtype=dtype)
    with pytest.raises(NotFittedError):
        Estimator().to_sklearn()
    model = Estimator(3, init="farthest", random_state=np.random.default_rng(0)).fit(X)
    converted = model.to_sklearn()
    assert type(converted) is getattr(sklearn.cluster, Estimator.__name__)
    assert_same_fit(converted, model)
    assert_array_equal(converted.predict(X), model.labels_)
    assert_allclose(converted.transform(X), model.transform(X), atol=1e-3)
    assert is_same_partition(clone(converted).fit_predict(X), GROUPS)


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@parametrize_estimators
@pytest.mark.parametrize("verbose", [0, 1])
@pytest.mark.parametrize("Stream", [FakeTerminal, io.StringIO])
def test_verbose_shows_a_progress_bar_on_a_terminal_and_lines_otherwise(
    Estimator, verbose, Stream, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    Estimator(3, verbose=verbose, random_state=0).fit(BLOBS)
    n_lines = len(capsys.readouterr().out.splitlines())
    assert ("100%|" in stream.getvalue()) == (verbose and Stream is FakeTerminal)
    assert (n_lines > 1) == (verbose and Stream is not FakeTerminal)
    assert verbose or n_lines == 0
