"""Sizes beyond int32, failed allocations and interrupts."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from helpers.estimators import (
    make_estimator,
    parametrize_estimators,
    requires_linux,
    run_python,
)
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans
from kmeans_fast._runtime import threads


@parametrize_estimators
def test_row_offsets_beyond_int32(Estimator):
    # Pages that are never written take no memory.
    X = np.zeros((2**31 // 1024 + 8, 1024), np.uint8)
    X[-4:] = 9
    strided = X[-1 :: -(len(X) // 50)][::-1]
    model = make_estimator(Estimator, 2, n_init=1).fit(strided)
    assert model.cluster_centers_[model.labels_[[0, -1]], 0].tolist() == [0, 9]
    assert np.flatnonzero(model.predict(X) == model.labels_[-1]).tolist() == [
        *range(len(X) - 4, len(X))
    ]


def test_n_samples_times_n_clusters_beyond_int32():
    X = np.zeros((2**20 + 1, 1), np.uint16)
    X[-1] = 2047
    labels = KMeans.from_centers(np.arange(2048.0)[:, None]).predict(X)
    assert_array_equal(labels, X[:, 0])


@parametrize_estimators
@pytest.mark.skipif("KMEANS_FAST_BIG" not in os.environ, reason="needs 16 GB: set KMEANS_FAST_BIG")
def test_fit_and_transform_beyond_int32(Estimator):
    X = np.zeros((2**31 // 1024 + 8, 1024), np.uint8)
    X[-4:] = 9
    model = Estimator(2, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert np.count_nonzero(model.labels_ == model.labels_[-1]) == 4
    model = Estimator(2048, random_state=0).fit(np.arange(2048, dtype=np.float32)[:, None])
    X = np.zeros((2**20 + 1, 1), np.float32)
    X[-1] = 5
    assert_array_equal(model.transform(X)[-1], abs(model.cluster_centers_[:, 0] - 5))


@requires_linux
def test_failed_allocation_raises_memory_error():
    code = """
        import resource, numpy as np, scipy.sparse
        from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

        X = np.random.default_rng(0).random((400_000, 8))
        inputs = X, scipy.sparse.csr_array(X)
        models = KMeans(4), MiniBatchKMeans(4, max_no_improvement=1), BisectingKMeans(3)
        previous = resource.getrlimit(resource.RLIMIT_AS)
        for model in models:
            for rows in inputs:
                model.set_params(random_state=0, max_iter=1).fit(rows)  # starts the threads
                inertia, outcomes = model.inertia_, set()
                for megabytes in (1, 3, 6, 12, 20, 32, 48, 400):
                    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, previous[1]))
                    try:
                        model.fit(rows).predict(rows)
                        outcomes.add("done")
                    except MemoryError:
                        outcomes.add("MemoryError")
                    resource.setrlimit(resource.RLIMIT_AS, previous)
                    assert model.inertia_ == inertia
                print(*sorted(outcomes))
    """
    # Make malloc return freed memory immediately, so that the limit is reached.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    assert run_python(code, env=environment).splitlines() == ["MemoryError done"] * 6


def iter_long_running_calls():
    """Yield calls that take minutes each."""
    X = np.random.default_rng(0).random((60_000, 64), np.float32)
    as_csr, n = sparse.csr_array(X), 10**6
    yield lambda: KMeans(20_000, n_init=n).fit(X)
    yield lambda: KMeans(20_000, n_init=n, init="random").fit(X)
    yield lambda: KMeans(20_000, n_init=n, init="random").fit(as_csr)
    yield lambda: MiniBatchKMeans(max_iter=n, max_no_improvement=None).fit(X)
    yield lambda: BisectingKMeans(n_init=n).fit(X)
    yield lambda: KMeans.from_centers(X).predict(np.broadcast_to(X[0], (20 * n, 64)))
    # Far from the origin, every sparse distance is recomputed directly.
    offset_csr = sparse.csr_array(X.astype(np.float64) + 1e12)
    yield lambda: KMeans.from_centers(offset_csr[:20_000].toarray()).predict(offset_csr)


@requires_linux
def test_sigint_interrupts_a_long_call():
    for call in iter_long_running_calls():
        signal_times = []

        def send_sigint(signal_times=signal_times):
            signal_times.append(time.process_time())
            os.kill(os.getpid(), signal.SIGINT)

        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.15, send_sigint)
        try:
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                call()
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, previous)
        # CPU time, which does not depend on the machine's load.
        assert time.process_time() - signal_times[0] < threads.get_thread_count()
