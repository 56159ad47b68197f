"""The thread count under limits, forks and concurrent calls."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_limits

from helpers.estimators import (
    BLOBS,
    make_overlapping_blobs,
    parametrize_estimators,
    requires_linux,
    run_python,
)
from kmeans_fast._runtime import threads


@requires_linux
def test_forked_child_gets_the_same_result_as_its_parent():
    code = """
        import multiprocessing, numpy as np
        from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

        X = np.random.default_rng(0).random((50_000, 16))

        def fit(Estimator):
            return Estimator(5, random_state=0, n_threads=2).fit(X).inertia_

        for Estimator in KMeans, MiniBatchKMeans, BisectingKMeans:
            in_parent = fit(Estimator)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply_async(fit, [Estimator]).get(30) == in_parent == fit(Estimator))
    """
    assert run_python(code).split() == ["True"] * 3


@requires_linux
def test_no_thread_starts_under_a_limit_of_one():
    code = """
        import os, numpy as np, kmeans_fast, threadpoolctl

        X = np.random.default_rng(0).random((50_000, 16))

        def count_started_threads():
            names = "KMeans", "MiniBatchKMeans", "BisectingKMeans"
            models = [getattr(kmeans_fast, name)(5, max_iter=2) for name in names]
            before = len(os.listdir("/proc/self/task"))
            for model in models:
                model.fit(X).score(X), model.predict(X), model.transform(X)
            return len(os.listdir("/proc/self/task")) - before

        with threadpoolctl.threadpool_limits(1):
            print(count_started_threads())
        # OpenMP keeps only its last team, whose size depends on the machine's load.
        print(count_started_threads() > 0, kmeans_fast._runtime.threads.get_thread_count())
    """
    printed = run_python(code, env={**os.environ, "OMP_NUM_THREADS": "3"})
    assert printed.split() == ["0", "True", "3"]


@pytest.fixture
def reset_thread_settings(monkeypatch):
    """Clear OMP_NUM_THREADS and the cached core count."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads._count_physical_cores.cache_clear()
    with threadpool_limits(8, "openmp"):
        yield
    threads._count_physical_cores.cache_clear()


@requires_linux
@pytest.mark.usefixtures("reset_thread_settings")
def test_cpu_quota_limits_the_thread_count(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib takes the minimum of this and the quota
    assert threads.get_thread_count() == 1
    assert threads.get_thread_count(3) == 3


@requires_linux
@pytest.mark.usefixtures("reset_thread_settings")
def test_affinity_change_limits_the_thread_count():
    cpus = os.sched_getaffinity(0)
    before = threads.get_thread_count()
    try:
        os.sched_setaffinity(0, {min(cpus)})
        assert threads.get_thread_count() == 1
    finally:
        os.sched_setaffinity(0, cpus)
    assert threads.get_thread_count() == before


def test_joblib_workers_divide_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)(joblib.delayed(threads.get_thread_count)() for _ in range(2))
    assert sum(counts) <= max(2, joblib.cpu_count())


@parametrize_estimators
def test_concurrent_fits_divide_the_cores(Estimator, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    barrier = threading.Barrier(2, timeout=30)

    def wait_at_barrier(X, n_clusters, random_state):
        barrier.wait()
        barrier.wait()
        return X[:n_clusters]

    with threadpool_limits(8, "openmp"), ThreadPoolExecutor(1) as pool:
        fit = pool.submit(Estimator(2, init=wait_at_barrier, n_init=1).fit, BLOBS)
        barrier.wait()
        during = threads.get_thread_count()
        barrier.wait()
        fit.result()
        assert (during, threads.get_thread_count()) == (4, 8)


@parametrize_estimators
def test_python_threads_share_no_state(Estimator):
    X = make_overlapping_blobs(5000, 10)
    shared = Estimator(random_state=0).fit(X)

    def fit_and_predict(seed):
        return Estimator(random_state=seed).fit(X).inertia_, shared.predict(X[seed:]).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_and_predict, range(8))) == list(map(fit_and_predict, range(8)))


@pytest.mark.parametrize(
    ("class_name", "method"),
    [
        ("KMeans", "fit"),
        ("MiniBatchKMeans", "fit"),
        ("MiniBatchKMeans", "partial_fit"),
        ("BisectingKMeans", "fit"),
    ],
)
def test_query_during_a_refit_sees_a_complete_fit(class_name, method):
    code = """
        import copy, sys, threading, numpy as np, kmeans_fast

        sys.setswitchinterval(1e-5)
        X = np.random.default_rng(0).normal(size=(2000, 8))
        model = getattr(kmeans_fast, sys.argv[1])(20, max_iter=5, random_state=0).fit(X)

        def query(model):
            return model.predict(X).tobytes(), model.score(X)

        def refit(model):
            for step in range(30):
                yield getattr(model.set_params(random_state=step), sys.argv[2])(X)

        expected = {*query(model), *(x for fit in refit(copy.deepcopy(model)) for x in query(fit))}
        thread = threading.Thread(target=list, args=[refit(model)])
        thread.start()
        actual = set(query(model))
        while thread.is_alive():
            actual.update(query(model))
        print(actual <= expected)
    """
    assert run_python(code, class_name, method) == "True"
