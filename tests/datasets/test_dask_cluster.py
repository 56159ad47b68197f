"""Dask input on a local cluster of two worker processes."""

import os
import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.dask_inputs import (
    REORDERINGS,
    assert_rows_stay_aligned,
    hide_chunk_lengths,
    make_frame,
    merge_weights,
)
from helpers.storage import assert_same_fit, limit_working_memory, make_grid_blobs
from kmeans_fast import KMeans
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.lloyd import run_lloyd
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import EUCLIDEAN

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_pickle_holds_the_labels_after_the_client_is_closed(client):
    X = make_grid_blobs(4000)
    with distributed.Client(client.scheduler.address):
        model = KMeans(5, init=X[:5]).fit(da.from_array(X, 1500))
        stored = pickle.dumps(model)
    assert_array_equal(pickle.loads(stored).labels_, model.predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.predict(X))


def test_pickle_warns_if_large_labels_were_on_a_closed_client(client):
    X = make_grid_blobs(4000)
    with distributed.Client(client.scheduler.address), limit_working_memory(0.01):
        model = KMeans(5, init=X[:5], max_iter=1).fit(da.from_array(X, 1500))
    with pytest.warns(UserWarning, match="labels_ is not pickled"):
        loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("operation", ["merge", "set_index", "parquet"])
def test_rows_stay_aligned(client, operation, tmp_path):
    assert_rows_stay_aligned(REORDERINGS[operation](make_frame(), tmp_path))


def test_weights_of_another_shuffle_are_rejected(client):
    frame = merge_weights(make_frame())
    with pytest.raises(ValueError, match="cannot be paired"):
        KMeans(2).fit(frame[["x"]].values, sample_weight=frame.weight.values)


def test_results_stay_on_the_workers(client):
    X = make_grid_blobs(40_000)
    lazy = hide_chunk_lengths(da.from_array(X, ((15_000, 0, 25_000), 3)))
    actual = KMeans(5, random_state=0).fit(lazy)
    assert distributed.futures_of(actual.labels_)
    assert_same_fit(actual, KMeans(5, init="k-means||", random_state=0).fit(X))
    assert_array_equal(actual.predict(lazy).compute(), actual.labels_)


def test_nan_in_one_chunk(client):
    X = make_grid_blobs(4000)
    X[2500, 1] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        KMeans(3, init=X[:3]).fit(da.from_array(X, 1000))


def test_fit_recovers_from_a_killed_worker(client):
    X, criteria = make_grid_blobs(8000), ConvergenceCriteria(max_iter=6, tol=0, drift_tol=0)
    iterations, killed_pids = [], []

    def kill_once(iteration, inertia):
        iterations.append(iteration)
        if len(iterations) == 3:
            keys_by_worker = client.has_what()
            worker = max(keys_by_worker, key=lambda address: len(keys_by_worker[address]))
            killed_pids.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed_pids[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    expected = run_lloyd(as_dataset(X), EUCLIDEAN, X[:9], criteria)
    actual = run_lloyd(as_dataset(da.from_array(X, 1000)), EUCLIDEAN, X[:9], criteria, kill_once)
    assert killed_pids[0] not in client.run(os.getpid).values()
    assert_array_equal(actual.labels, expected.labels)
    assert_allclose(actual.centers, expected.centers, rtol=0, atol=1e-10)
    assert_allclose(actual.history, expected.history, atol=1e-10)
