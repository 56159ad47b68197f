"""MiniBatchKMeans."""

import pickle

import numpy as np
import pytest
import sklearn
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from helpers.estimators import (
    BLOBS,
    CENTERS,
    GROUPS,
    assert_consistent,
    assert_same_fit,
    make_overlapping_blobs,
    parametrize_containers,
)
from helpers.reference import is_same_partition
from kmeans_fast import MiniBatchKMeans

pytestmark = pytest.mark.usefixtures("instruction_set")


def partial_fit_batches(model, X, n_batches, container=np.asarray):
    for batch in np.array_split(X, n_batches):
        model.partial_fit(container(batch))
    return model


@given(
    arrays(np.int8, st.tuples(st.integers(1, 5), st.integers(3, 20), st.integers(1, 9))),
    st.integers(1, 3),
    st.integers(0, 99),
)
def test_each_center_is_the_mean_of_all_rows_ever_assigned_to_it(batches, k, seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(k, batches.shape[2])) * 50
    model = MiniBatchKMeans(k, init=centers.copy(), reassignment_ratio=0)
    sums, counts = np.zeros_like(centers), np.zeros(k)
    for batch in batches:
        weights = rng.uniform(0.1, 3, len(batch))
        labels = ((batch[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
        np.add.at(sums, labels, batch * weights[:, None])
        np.add.at(counts, labels, weights)
        model.partial_fit(batch, sample_weight=weights)
        assert_allclose(
            model.cluster_centers_[counts > 0],
            (sums.T / counts.clip(1e-9)).T[counts > 0],
            atol=1e-9,
        )
        assert_array_equal(model.cluster_centers_[counts == 0], centers[counts == 0])
        assert_consistent(model, batch, weights)
        centers = model.cluster_centers_
    assert model.n_steps_ == len(batches)


@parametrize_containers
def test_partial_fit_equals_sklearn(container):
    X = make_overlapping_blobs(6000, 8)
    actual = partial_fit_batches(MiniBatchKMeans(40, random_state=0), X, 60, container)
    expected = partial_fit_batches(sklearn.cluster.MiniBatchKMeans(40, random_state=0), X, 60)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    assert_array_equal(actual.labels_, expected.labels_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_partial_fit_continues_identically_after_pickling(dtype):
    X = make_overlapping_blobs(2000, 3).astype(dtype)
    model = partial_fit_batches(
        MiniBatchKMeans(20, random_state=0, reassignment_ratio=0.5), X[:1000], 10
    )
    copy = pickle.loads(pickle.dumps(model))
    assert_same_fit(
        partial_fit_batches(model, X[1000:], 10), partial_fit_batches(copy, X[1000:], 10)
    )


def test_partial_fit_continues_from_fit():
    model = MiniBatchKMeans(3, random_state=0).fit(BLOBS)
    n_steps, centers = model.n_steps_, model.cluster_centers_
    model.partial_fit(BLOBS[:1] + 1)
    assert model.n_steps_ == n_steps + 1
    assert 0 < np.abs(model.cluster_centers_ - centers).max() < 0.01


def test_float32_centers_accumulate_steps_below_their_precision():
    model = MiniBatchKMeans(1).partial_fit(np.float32([[1e5]]), sample_weight=[1000])
    partial_fit_batches(model, np.full((1000, 1), 1e5 + 1, np.float32), 1000)
    assert model.cluster_centers_.dtype == np.float32
    assert model.cluster_centers_[0, 0] == 1e5 + 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_partial_fit_continues_from_edited_centers(dtype):
    model = MiniBatchKMeans(1).partial_fit(np.zeros((1, 1), dtype))
    model.cluster_centers_[0] = 4
    assert model.partial_fit([[8]]).cluster_centers_.tolist() == [[6]]
    assert model.cluster_centers_.dtype == dtype


def test_invalid_batch_leaves_the_model_unchanged():
    model = MiniBatchKMeans(3, random_state=0).partial_fit(BLOBS)
    before = pickle.dumps(model)
    for batch in ([[np.nan, 0]], [[1, 2, 3]]):
        with pytest.raises(ValueError, match=r"NaN|features"):
            model.partial_fit(batch)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_rare", [1, 20])
def test_rare_isolated_cluster_is_kept(seed, n_rare):
    rng = np.random.default_rng(seed)
    centers = np.vstack([CENTERS, [60, 60]])
    groups = np.r_[np.arange(30_000) % 3, [3] * n_rare]
    X = centers[groups] + rng.normal(size=(len(groups), 2))
    model = MiniBatchKMeans(4, init=centers, random_state=seed, compute_labels=False)
    assert_array_equal(model.fit(X).predict(X), groups)
    model = MiniBatchKMeans(4, init=centers, random_state=seed)
    assert_array_equal(partial_fit_batches(model, X, 30).predict(X), groups)


def test_isolated_center_without_rows_is_reassigned():
    init = np.vstack([CENTERS, [-99, -99]])
    fitted = MiniBatchKMeans(4, init=init, random_state=0, compute_labels=False).fit(BLOBS)
    streamed = partial_fit_batches(
        MiniBatchKMeans(4, init=init, random_state=0), np.tile(BLOBS, (210, 1)), 210
    )
    for model in (fitted, streamed):
        assert set(model.predict(BLOBS)) == {0, 1, 2, 3}


def test_only_one_center_per_rare_cluster_is_exempt_from_reassignment():
    model = MiniBatchKMeans(5, init=[*CENTERS, [60, 60], [60, 61]], random_state=0)
    assert np.count_nonzero(model.partial_fit(BLOBS).cluster_centers_[:, 0] == 60) == 1


def test_no_center_is_reassigned_to_a_zero_weight_row():
    X, weights = np.vstack([BLOBS[:30], BLOBS + 500]), np.repeat([1, 0], [30, 300])
    model = MiniBatchKMeans(6, init=np.zeros((6, 2)), random_state=0)
    assert model.partial_fit(X, sample_weight=weights).cluster_centers_.max() < 20


def test_rows_are_drawn_by_weight():
    model = MiniBatchKMeans(1, random_state=0, max_no_improvement=None)
    model.fit([[0], [1]] * 100, sample_weight=[1, 3] * 100)
    assert model.cluster_centers_[0, 0] == pytest.approx(0.75, abs=0.01)


def test_compute_labels_false_estimates_inertia_and_drops_labels():
    X, weights = np.tile(BLOBS, (50, 1)), np.full(15_000, 3)
    model = MiniBatchKMeans(3, random_state=0).fit(X, sample_weight=weights)
    exact = model.inertia_
    model.set_params(compute_labels=False).fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(exact, rel=0.05)
    assert not hasattr(model, "labels_")
    assert is_same_partition(model.fit_predict(BLOBS), GROUPS)


def test_nan_outside_every_batch_is_rejected():
    X = np.tile(BLOBS, (100, 1))
    X[-1, -1] = np.nan
    model = MiniBatchKMeans(3, batch_size=5, compute_labels=False, random_state=0)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X)
