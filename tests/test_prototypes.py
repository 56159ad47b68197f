"""`KPrototypes`."""

import os
import pickle
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers.estimators import BLOBS, GROUPS, SEEDS, assert_same_fit
from helpers.reference import compute_means, compute_sq_distances, is_same_partition
from helpers.storage import SliceableArray
from kmeans_fast import KPrototypes

TABLE = {
    "color": np.array(["red", "green", "blue"])[GROUPS].tolist(),
    "east": BLOBS[:, 0],
    "is_member": GROUPS == 1,
    "north": BLOBS[:, 1],
}
FRAME = pd.DataFrame(TABLE)


def compute_costs(X, centers, n_numeric, gamma):
    mismatches = (X[:, None, n_numeric:] != centers[:, n_numeric:]).sum(axis=2)
    return compute_sq_distances(X[:, :n_numeric], centers[:, :n_numeric]) + gamma * mismatches


def make_mixed_rows(rng, n_samples, n_numeric, level_counts):
    codes = rng.integers(level_counts, size=(n_samples, len(level_counts)))
    return np.hstack([rng.normal(size=(n_samples, n_numeric)), codes])


@pytest.mark.usefixtures("instruction_set")
@settings(max_examples=30)
@given(
    shape=st.sampled_from([(41, 1, 2), (530, 3, 5), (1100, 9, 12)]),
    level_counts=st.sampled_from([[2], [3, 7, 2], [5000, 4]]),
    gamma=st.sampled_from([0, 0.3, 4]),
    is_weighted=st.booleans(),
    seed=SEEDS,
)
def test_iterations_match_numpy(shape, level_counts, gamma, is_weighted, seed):
    (n, d, k), rng = shape, np.random.default_rng(seed)
    X = make_mixed_rows(rng, n, d, level_counts)
    weights = np.r_[np.ones(k), rng.integers(4, size=n - k)] if is_weighted else np.ones(n)
    model = KPrototypes(k, gamma=gamma, categorical=range(d, X.shape[1]), init=X[:k], max_iter=3)
    model.fit(X, sample_weight=weights)
    centers = X[:k]
    for _ in range(3):
        labels = compute_costs(X, centers, d, gamma).argmin(axis=1)
        centers = compute_means(X, labels, k, weights)
        for label, column in np.ndindex(k, len(level_counts)):
            codes = X[:, d + column].astype(int)
            centers[label, d + column] = np.bincount(codes, weights * (labels == label)).argmax()
    costs = compute_costs(X, centers, d, gamma)
    assert_allclose(model.cluster_centers_.astype(float), centers, atol=1e-12)
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.transform(X) ** 2, costs, atol=1e-12)
    assert_array_equal(model.find_nearest_centers(X, 2)[1], costs.argsort(stable=True)[:, :2])
    cost = pytest.approx(costs.min(axis=1) @ weights)
    assert model.cost_ == cost
    assert -model.score(X, sample_weight=weights) == cost


@pytest.mark.parametrize(
    "X",
    [
        FRAME,
        FRAME.astype({"color": "category", "east": "Float64", "is_member": "boolean"}),
        FRAME.astype(object),
        pl.DataFrame(TABLE),
        pl.DataFrame(TABLE).cast({"color": pl.Categorical}),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
    ],
    ids=["pandas", "extension", "objects", "polars", "polars_categorical", "array", "list"],
)
def test_containers_give_the_same_prototypes_in_the_original_labels(X):
    model = pickle.loads(pickle.dumps(KPrototypes(3, random_state=0).fit(X)))
    assert_same_fit(model, KPrototypes(3, random_state=0).fit(FRAME))
    assert_array_equal(model.is_categorical_, [True, False, True, False])
    assert is_same_partition(model.predict(X), GROUPS)
    color, east, is_member, _ = model.cluster_centers_[model.labels_[1]]
    assert (color, east) == ("green", pytest.approx(BLOBS[GROUPS == 1, 0].mean()))
    assert is_member is True


def test_numbers_in_an_array_of_strings_are_numeric():
    model = KPrototypes(1).fit(np.array([[1, "a"], [2, "b"], [6, "b"]]))
    assert model.cluster_centers_.tolist() == [[3, "b"]]


@pytest.mark.parametrize("categorical", [1, -1, "zip", ["zip"], [False, True], np.array([1])])
def test_categorical_selects_columns(categorical):
    X = pd.DataFrame({"size": [1, 2, 6], "zip": [10115, 80331, 80331]})
    model = KPrototypes(1, categorical=categorical, gamma=5).fit(X)
    assert (model.cluster_centers_.tolist(), model.cost_) == ([[3, 80331]], 14 + 5)


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_unseen_category_is_a_mismatch_and_missing_is_a_category(Frame):
    model = KPrototypes(2, gamma=4, init=[["a"], [None]]).fit(Frame({"c": ["a", None, None]}))
    assert model.cluster_centers_.tolist() == [["a"], [None]]
    assert model.transform(Frame({"c": ["new", None]})).tolist() == [[2, 2], [2, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_one_start_finds_every_group_including_a_rare_one(seed):
    rng, groups = np.random.default_rng(seed), np.r_[np.arange(8000) % 8, [8] * 3]
    numbers = np.where(groups == 8, 1000, 10 * (groups // 2)) + rng.normal(size=len(groups))
    model = KPrototypes(9, gamma=20, categorical=1, n_init=1, random_state=seed)
    assert is_same_partition(model.fit_predict(np.column_stack([numbers, groups % 2])), groups)


def test_default_gamma_follows_the_unit():
    expected = KPrototypes(5, random_state=0).fit(FRAME)
    assert expected.gamma_ == pytest.approx(BLOBS.var(axis=0).mean() / 2)
    X = FRAME.assign(east=FRAME.east * 1024 + 1e6, north=FRAME.north * 1024)
    assert_array_equal(KPrototypes(5, random_state=0).fit_predict(X), expected.labels_)


def test_relocating_an_empty_cluster_keeps_the_modes():
    X = [[0, "b"], [1, "b"], [2, "a"], [30, "z"]]
    model = KPrototypes(2, init=[[0, "b"], [1e3, "unseen"]], max_iter=1).fit(X)
    assert model.cluster_centers_.tolist() == [[1, "b"], [30, "z"]]


def test_many_levels_need_no_one_hot_matrix():
    X = make_mixed_rows(np.random.default_rng(0), 20_000, 2, [10_000])
    tracemalloc.start()
    KPrototypes(50, categorical=2, n_init=1, max_iter=2, random_state=0).fit(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * X.nbytes


@pytest.mark.parametrize("n_numeric", [0, 3])
def test_converged_prototypes_are_a_fixed_point(n_numeric):
    X = make_mixed_rows(np.random.default_rng(0), 5000, n_numeric, [3, 40, 2000])
    model = KPrototypes(40, gamma=0.5, categorical=[-3, -2, -1], init=X[:40]).fit(X)
    centers = model.cluster_centers_.astype(float)
    costs = compute_costs(X, centers, n_numeric, 0.5)
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    for label, center in enumerate(centers):
        codes = X[model.labels_ == label, n_numeric:].astype(int)
        assert_array_equal(center[n_numeric:], [np.bincount(c).argmax() for c in codes.T])
    for n_nearest in (1, 5, 40):
        labels = model.find_nearest_centers(X, n_nearest)[1]
        assert_array_equal(labels, costs.argsort(axis=1, stable=True)[:, :n_nearest])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot truncate a mapped file")
def test_truncated_memmap_raises_an_error(tmp_path):
    X = np.memmap(tmp_path / "rows", np.float64, "w+", shape=(5000, 2))
    X[:] = np.arange(5000)[:, None] % 7
    model = KPrototypes(3, categorical=[0], n_init=1).fit(X)
    os.truncate(tmp_path / "rows", 0)
    for method in (model.fit, model.predict):
        with pytest.raises(OSError, match="truncated"):
            method(X)


def test_thread_count_changes_no_bit():
    rng = np.random.default_rng(0)
    X, weights = make_mixed_rows(rng, 30_000, 4, [3, 50, 9]), rng.random(30_000)
    model = KPrototypes(7, categorical=[4, 5, 6], n_init=1, max_iter=5, random_state=0)
    expected = pickle.loads(pickle.dumps(model.set_params(n_threads=1).fit(X, None, weights)))
    assert_same_fit(model.set_params(n_threads=3).fit(X, None, weights), expected)


@pytest.mark.parametrize(
    ("X", "categorical", "message"),
    [
        (FRAME, ["east"], "'color' of X is not numeric"),
        (FRAME, ["shape"], "holds 'shape'"),
        (FRAME, [4], "holds 4"),
        (FRAME, [True], "has 1 values"),
        (FRAME.assign(east=np.nan), None, "'east' of X contains NaN"),
        (FRAME.assign(east=BLOBS[:, 0] * 1e200), None, "overflow"),
        (FRAME.assign(day=pd.Timestamp(0)), None, "'day' of X holds times"),
        (FRAME[:0], None, "at least 1 sample"),
        ([[1, "a"], [None, "b"]], None, "column 0 of X contains NaN"),
    ],
)
def test_invalid_columns_are_named(X, categorical, message):
    with pytest.raises(ValueError, match=message):
        KPrototypes(2, categorical=categorical).fit(X)


@pytest.mark.parametrize("convert", [sparse.csr_array, da.from_array, SliceableArray, pl.LazyFrame])
def test_unsupported_storage_is_rejected(convert):
    with pytest.raises(TypeError, match="data frame or a dense array in memory"):
        KPrototypes(2).fit(convert(BLOBS))
