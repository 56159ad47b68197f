"""Dask collections give the same results as the same rows in memory."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers.dask_inputs import hide_chunk_lengths
from helpers.storage import as_hdf5, assert_same_fit, limit_working_memory, make_grid_blobs
from kmeans_fast import KMeans, MiniBatchKMeans, sweep

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")


@settings(max_examples=30)
@given(
    boundaries=st.lists(st.sampled_from([0, 1, 2, 77, 150, 299, 300]), max_size=20),
    columns=st.integers(1, 3),
    has_known_lengths=st.booleans(),
    weighting=st.sampled_from([None, np.asarray, lambda weights: da.from_array(weights, 130)]),
    init=st.sampled_from(["given", "k-means++", "random", "farthest"]),
    megabytes=st.sampled_from([0.03, 100]),
)
def test_fit_is_independent_of_chunking(
    boundaries, columns, has_known_lengths, weighting, init, megabytes
):
    X = make_grid_blobs(300, 3, seed=len(boundaries))
    lazy = da.from_array(X, (tuple(np.diff([0, *sorted(boundaries), 300]).tolist()), columns))
    lazy = lazy if has_known_lengths else hide_chunk_lengths(lazy)
    weights = weighting and np.arange(300) // 100
    lazy_weights = weighting and weighting(weights)
    parameters = {"init": X[-3:] if init == "given" else init, "n_init": 1, "random_state": 0}
    expected = KMeans(3, max_iter=3, **parameters).fit(X, sample_weight=weights)
    with limit_working_memory(megabytes if init != "k-means++" else 100):
        actual = KMeans(3, max_iter=3, **parameters).fit(lazy, sample_weight=lazy_weights)
    assert isinstance(actual.labels_, da.Array)
    assert_same_fit(actual, expected)
    assert_array_equal(actual.predict(lazy), expected.labels_)
    assert_allclose(actual.transform(lazy).compute(), expected.transform(X), atol=1e-9)
    assert actual.score(lazy, sample_weight=lazy_weights) == pytest.approx(-expected.inertia_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_default_seeding_does_not_depend_on_the_chunks(metric):
    X = make_grid_blobs(80_000)
    model = partial(KMeans, 5, metric=metric, random_state=0)
    with limit_working_memory(9):
        assert_same_fit(*(model().fit(da.from_array(X, length)) for length in (7001, 30_000)))
    with limit_working_memory(100):
        assert_same_fit(model().fit(da.from_array(X, 30_000)), model().fit(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sampled_seeding_does_not_depend_on_the_storage(metric):
    X = make_grid_blobs(80_000)
    model = partial(KMeans, 5, metric=metric, drift_tol=0, random_state=0)
    expected = model(init="k-means||").fit(X)
    for length, megabytes in [(7001, 9), (30_000, 9), (30_000, 100)]:
        with limit_working_memory(megabytes):
            assert_same_fit(model().fit(da.from_array(X, length)), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_sweep_on_a_dataframe(weighted):
    X = make_grid_blobs(3000, 1)
    weights = da.from_array(np.arange(3000) % 3, 700) if weighted else None
    lazy = dd.from_array(X, 1000, columns=["x"])
    actual = sweep(lazy, range(2, 6), random_state=0, sample_weight=weights)
    assert actual.best_k == 3
    assert_array_equal(
        actual.best_model.labels_.compute(), actual.best_model.predict(lazy.compute())
    )


def test_restarts_match_the_in_memory_fit():
    X = make_grid_blobs(500)
    expected = KMeans(2, init="random", n_init=4, random_state=0).fit(X)
    actual = KMeans(2, init="random", n_init=4, random_state=0).fit(da.from_array(X, 200))
    assert actual.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize(
    "dtypes", ["float32", {"a": "float32", "b": "Float64"}, {"a": "f4", "b": "i1", "c": "bool"}]
)
@pytest.mark.parametrize("megabytes", [0.01, 100])
def test_filtered_dataframe_matches_the_in_memory_fit(dtypes, megabytes):
    frame = pd.DataFrame(make_grid_blobs(400, 3), columns=list("abc")).astype(dtypes)
    lazy = dd.from_pandas(frame.assign(n=range(400)), npartitions=4)
    lazy = lazy[(lazy.n < 100) | (lazy.n > 250)]
    frame = lazy.compute()
    model = partial(KMeans, 3, init="farthest", random_state=0)
    expected = model().fit(frame[list("abc")], sample_weight=frame.n)
    with limit_working_memory(megabytes):
        actual = model().fit(lazy[list("abc")], sample_weight=lazy.n)
    distances = actual.transform(lazy[list("abc")])
    assert {*distances.dtypes, *distances.compute().dtypes} == {expected.cluster_centers_.dtype}
    assert_same_fit(actual, expected)
    assert list(actual.feature_names_in_) == list("abc")
    assert_array_equal(actual.predict(lazy[list("abc")]).compute(), expected.labels_)
    with pytest.raises(ValueError, match="feature names"):
        actual.predict(lazy[list("cba")])


@pytest.mark.parametrize("has_known_lengths", [True, False])
def test_predict_computes_nothing_and_a_fit_reads_once(has_known_lengths):
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    lazy = da.from_array(make_grid_blobs(400), 100).map_blocks(read, meta=np.empty((0, 0)))
    model = KMeans(3, random_state=0).fit(lazy if has_known_lengths else hide_chunk_lengths(lazy))
    model.predict(hide_chunk_lengths(lazy))
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.labels_)
    assert reads == [100] * 4


@pytest.mark.parametrize("megabytes", [0.1, 100])
def test_labels_do_not_depend_on_the_source_file(megabytes, tmp_path):
    X = make_grid_blobs(3000)
    stored = as_hdf5(X, tmp_path)
    with stored.file, limit_working_memory(megabytes):
        model = KMeans(3, init=X[:3], max_iter=2).fit(da.from_array(stored, 1000))
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.predict(X))


@pytest.mark.parametrize("megabytes", [0.01, 100])
def test_cosine_rejects_all_zero_input(megabytes):
    with limit_working_memory(megabytes), pytest.raises(ValueError, match="not all zeros"):
        KMeans(2, metric="cosine", init=np.eye(2)).fit(da.zeros((500, 2), chunks=200))


def test_loaded_dataframe_keeps_its_column_names():
    frame = pd.DataFrame(make_grid_blobs(300)).add_prefix("x")
    model = MiniBatchKMeans(3, random_state=0).fit(dd.from_pandas(frame, npartitions=2))
    assert list(model.feature_names_in_) == list(frame)


def test_other_collections_are_rejected():
    with pytest.raises(TypeError, match="Dask array or dataframe"):
        KMeans(2).fit(da.ones((9, 2)).to_delayed()[0, 0])


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        (da.ones(9), None, "Expected 2D array"),
        (da.ones((9, 2, 2)), None, "dim 3"),
        (da.ones((0, 2)), None, "n_samples=0"),
        (da.ones((9, 2)), da.ones(8), "sample_weight.shape"),
        (da.ones((9, 2)), -da.ones(9), "Negative values"),
        (da.ones((9, 2)), da.zeros(9), "non-zero"),
        (dd.from_dict({"a": ["x", "y", "z"]}, npartitions=1), None, "could not convert string"),
    ],
)
def test_invalid_input_is_rejected(X, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(X, sample_weight=weights)


@pytest.mark.parametrize("megabytes", [0.01, 100])
def test_masked_chunks_are_rejected(megabytes):
    X = da.from_array(make_grid_blobs(400), 100)
    masked = da.ma.masked_greater(X, 13)
    model = KMeans(2, random_state=0).fit(da.ma.masked_greater(X, 99))
    with limit_working_memory(megabytes):
        for call in (model.fit, model.score, lambda X: model.predict(X).compute()):
            with pytest.raises(ValueError, match="mask"):
                call(masked)
        with pytest.raises(ValueError, match="mask"):
            model.fit(X, sample_weight=masked[:, 0])
