"""Weights and labels stay with their rows when Dask reorders or repartitions them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.dask_inputs import REORDERINGS, assert_rows_stay_aligned, make_frame, merge_weights
from helpers.storage import limit_working_memory
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans, sweep
from kmeans_fast._datasets.opening import as_dataset

da = pytest.importorskip("dask.array")
pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("operation", REORDERINGS)
@pytest.mark.parametrize("megabytes", [0.01, 100])
def test_rows_stay_aligned(operation, megabytes, tmp_path):
    with limit_working_memory(megabytes):
        assert_rows_stay_aligned(REORDERINGS[operation](make_frame(), tmp_path))


@pytest.mark.parametrize("megabytes", [0.01, 100])
def test_every_pass_reads_the_same_shuffle(megabytes):
    frame = merge_weights(make_frame()).sample(frac=0.5)
    with limit_working_memory(megabytes):
        dataset = as_dataset(frame[["id"]])
        assert_array_equal(dataset.take(range(500)), dataset.take(range(500)))


def test_sweep_after_a_merge():
    frame = merge_weights(make_frame())
    model = sweep(frame[["x"]], [2], 0, sample_weight=frame.weight).best_model
    assert sorted(model.cluster_centers_[:, 0]) == [0, 10]
    joined = frame.assign(cluster=model.labels_).compute()
    assert_array_equal(joined.cluster, model.predict(joined[["x"]]))


def test_columns_of_one_shuffled_array_stay_aligned():
    array = merge_weights(make_frame())[["x", "weight"]].values
    model = KMeans(2, init=[[2], [8]]).fit(array[:, :1], sample_weight=array[:, 1])
    assert_array_equal(model.cluster_centers_, [[0], [10]])
    values, labels = da.compute(array, model.labels_)
    assert_array_equal(labels, values[:, 0] > 5)


@pytest.mark.parametrize("fit", [KMeans(2).fit, MiniBatchKMeans(2).fit])
def test_weights_in_another_row_order_are_rejected(fit):
    frame = make_frame()
    merged = merge_weights(frame)
    for X, weights in [
        (merged[["x"]], frame.weight),
        (merged[["x"]], np.arange(1200)),
        (frame[["x"]], merged.weight),
        (merged[["x"]].values, merged.weight.values),
    ]:
        with pytest.raises(ValueError, match="cannot be paired"):
            fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda weights: weights.repartition(npartitions=4)]
)
def test_other_weights_are_paired_by_position(convert):
    frame = make_frame()
    model = KMeans(2, init=[[2], [8]]).fit(frame[["x"]], sample_weight=convert(frame.weight))
    assert_array_equal(model.cluster_centers_, [[0], [10]])


def test_chunks_that_change_between_passes_are_rejected():
    rng = np.random.default_rng(0)
    X = make_frame()[["x"]].map_partitions(lambda part: part[rng.random(len(part)) < 0.5])
    with limit_working_memory(0.01), pytest.raises(ValueError, match="must be deterministic"):
        KMeans(2, init=[[2], [8]]).fit(X)


@pytest.mark.parametrize("has_unique_index", [True, False])
def test_pickled_labels_can_be_joined_without_holding_the_rows(has_unique_index):
    frame = make_frame().shuffle("id") if has_unique_index else make_frame().reset_index(drop=True)
    pickled = pickle.dumps(KMeans(2, init=[[2], [8]]).fit(frame[["x"]]))
    assert b"unused" not in pickled
    joined = frame.assign(cluster=pickle.loads(pickled).labels_).compute()
    assert_array_equal(joined.cluster, joined.x > 5)


def test_pickled_labels_of_a_merge_cannot_be_misaligned():
    frame = merge_weights(make_frame())
    labels = pickle.loads(pickle.dumps(KMeans(2, init=[[2], [8]]).fit(frame[["x"]]))).labels_
    assert labels.sum() == (frame.x > 5).sum().compute()
    with pytest.raises(TypeError, match="Column assignment"):
        frame.assign(cluster=labels)


@pytest.mark.parametrize("Estimator", [MiniBatchKMeans, BisectingKMeans])
@pytest.mark.parametrize("operation", ["merge", "sample", "parquet"])
def test_rows_stay_aligned_when_loaded(Estimator, operation, tmp_path):
    frame = REORDERINGS[operation](make_frame(), tmp_path)
    X, model = frame[["x"]], Estimator(2, random_state=0)
    labels = model.fit_predict(X, sample_weight=frame.weight)
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [0, 10], atol=1e-12)
    assert model.score(X, sample_weight=frame.weight) == pytest.approx(0)
    joined = frame.assign(fitted=labels, predicted=model.predict(X)).compute()
    assert_array_equal(joined.fitted, model.predict(joined[["x"]]))
    assert_array_equal(joined.predicted, joined.fitted)
    assert len(pickle.loads(pickle.dumps(model)).labels_) == len(joined)


def test_partial_fit_labels_stay_aligned():
    frame = merge_weights(make_frame())
    model = MiniBatchKMeans(2, random_state=0).partial_fit(frame[["x"]], sample_weight=frame.weight)
    joined = frame.assign(cluster=model.labels_).compute()
    assert_array_equal(joined.cluster, model.predict(joined[["x"]]))


def test_transform_supports_pandas_output():
    frame = make_frame()[["x"]]
    model = KMeans(2, init=[[2], [8]]).fit(frame).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.transform(frame), model.transform(frame.compute()))
