"""Each storage type, Dask beside dask-ml, k-means|| initialization, and fits from a file.

The file of 100 million rows takes 6.4 GB in pytest's temporary directory while its tests run, so
they are skipped unless ``KMEANS_FAST_FULL_SIZE=1``.
"""

import atexit
import functools
import os
import shutil
import sys
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from . import datasets, fits, machine, peers
from .generators import make_mixture
from .harness import WARMUP_ROWS, compare
from .timing import Implementation

DASK_CASES = {"2Mx20-k40": (2_000_000, 20, 40), "300kx256-k100": (300_000, 256, 100)}
CHUNKS_PER_CORE = 2
STORAGE_TYPES = ["memmap", "streamed", "hdf5", "zarr", "dask-array", "dask-frame"]


def convert_storage(storage, X, directory):
    # At a million rows: too small for an in-memory fit, large enough for full-size blocks.
    os.environ["KMEANS_FAST_MEMORY_MB"] = "140" if storage == "streamed" else ""
    path = Path(directory, str(len(X)))
    if storage in ("memmap", "streamed"):
        np.save(path, X)
        return np.load(f"{path}.npy", mmap_mode="r")
    if storage == "hdf5":
        return import_module("h5py").File(path, "w").create_dataset("X", data=X)
    if storage == "zarr":
        return import_module("zarr").array(X, chunks=(1 << 16, X.shape[1]), store=path)
    dask_array, _ = create_dask_array(X, "threads", None)
    return dask_array if storage == "dask-array" else dask_array.to_dask_dataframe().persist()


def bind_kmeans_fast(X, storage, method, directory):
    return bind_method(
        import_module("kmeans_fast").KMeans, X, method, convert_storage(storage, X, directory)
    )


def bind_sklearn(X, storage, method, directory):
    return bind_method(import_module("sklearn.cluster").KMeans, X, method, X)


def bind_method(estimator_class, X, method, data):
    return getattr(estimator_class(13, random_state=0).fit(X[:1000]), method), data


def call_and_compute(method, data):
    result = method(data)
    if hasattr(result, "compute"):
        result.compute()


@compare(
    {
        "kmeans_fast": Implementation(call_and_compute, bind_kmeans_fast),
        "scikit-learn": Implementation(call_and_compute, bind_sklearn),
    }
)
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
@pytest.mark.parametrize("storage", STORAGE_TYPES)
@pytest.mark.parametrize("n_samples", [10_000, 1_000_000])
def test_storage(run_benchmark, n_samples, storage, method, tmp_path):
    """Reading and computing, against scikit-learn on the same 11 columns in memory, k=13"""
    try:
        run_benchmark(make_mixture(n_samples, 11), storage, method, tmp_path)
    finally:
        shutil.rmtree(tmp_path)


@functools.lru_cache(maxsize=1)
def load_dask_case(case):
    n_samples, n_features, n_clusters = DASK_CASES[case]
    return make_mixture(n_samples, n_features), n_clusters


@functools.cache
def get_local_client():
    from distributed import Client

    client = Client(
        host="127.0.0.1",
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    atexit.register(client.close)
    return client


def create_dask_array(X, scheduler, fit_argument):
    import dask
    import dask.array as da

    dask.config.set(scheduler=get_local_client() if scheduler == "cluster" else scheduler)
    n_chunks = CHUNKS_PER_CORE * os.cpu_count()
    dask_array = da.from_array(X, (-(-len(X) // n_chunks), -1), name=False).persist()
    dask_array.sum().compute()  # waits for the workers
    return dask_array, fit_argument


def fit_from_centers(module, X, centers):
    estimator_class, max_iter = import_module(module).KMeans, peers.EQUAL_WORK_ITERATIONS
    model = estimator_class(len(centers), init=centers, max_iter=max_iter, tol=0).fit(X)
    return model.cluster_centers_, model.n_iter_


def fit_defaults(module, X, n_clusters):
    model = import_module(module).KMeans(n_clusters, random_state=0).fit(X)
    return model.cluster_centers_, model.n_iter_


def create_dask_implementations(fit):
    modules = {"kmeans_fast": "kmeans_fast", "dask-ml": "dask_ml.cluster"}
    return {
        name: Implementation(partial(fit, module), create_dask_array)
        for name, module in modules.items()
    }


@compare(create_dask_implementations(fit_from_centers))
@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
@pytest.mark.parametrize("case", DASK_CASES)
def test_dask_equal_work(run_benchmark, case, scheduler):
    """Dask arrays at equal work: 20 iterations from the same initial centers"""
    X, n_clusters = load_dask_case(case)
    centers = datasets.draw_initial_centers(X, n_clusters)
    warmup = X[:WARMUP_ROWS], scheduler, centers[:2]
    run_benchmark(
        X, scheduler, centers, get_metrics=partial(fits.compute_fit_metrics, X, None), warmup=warmup
    )


@compare(create_dask_implementations(fit_defaults))
@pytest.mark.parametrize("case", ["2Mx20-k40"])
def test_dask_defaults(run_benchmark, case):
    """Dask arrays at defaults, on threads"""
    X, n_clusters = load_dask_case(case)
    warmup = X[:WARMUP_ROWS], "threads", 2
    run_benchmark(
        X,
        "threads",
        n_clusters,
        get_metrics=partial(fits.compute_fit_metrics, X, None),
        warmup=warmup,
    )


def fit_with_init(init, X, n_clusters, seed):
    return fits.fit_kmeans("kmeans_fast", X, None, n_clusters, seed, init=init)


INIT_CASES = "cities-k100 skin mixture-1Mx16 mixture-500kx32 fashion-k10 heavy-tails duplicates"


@compare(
    {
        "k-means||": partial(fit_with_init, "k-means||"),
        "k-means++": partial(fit_with_init, "k-means++"),
    }
)
@pytest.mark.parametrize("case", INIT_CASES.split())
def test_seeding(run_benchmark, case, pytestconfig):
    """Complete in-memory fits, by init"""
    X, n_clusters = datasets.load_case(case)
    seeds = range(pytestconfig.option.seeds or 10)
    run_benchmark(
        X, n_clusters, get_metrics=partial(fits.compute_fit_metrics, X, None), seeds=seeds
    )


@pytest.fixture(scope="module", params=[1, 10, 100], ids="{}M".format)
def rows_file(request, tmp_path_factory):
    """A file of ``request.param`` million rows of 16 float32 values, from one mixture."""
    if sys.platform != "linux":
        pytest.skip("reads Linux's /proc")
    if request.param == 100 and not os.environ.get("KMEANS_FAST_FULL_SIZE"):
        pytest.skip("writes 6.4 GB: set KMEANS_FAST_FULL_SIZE=1")
    path = tmp_path_factory.mktemp("large") / "rows.npy"
    base_rows, rng = make_mixture(10**6, 16, np.float32), np.random.default_rng(0)
    header = {"descr": "<f4", "fortran_order": False, "shape": (request.param * 10**6, 16)}
    try:
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(request.param):
                noise = rng.random(base_rows.shape, np.float32) - np.float32(0.5)
                (base_rows + noise / 4).tofile(file)
            os.fsync(file.fileno())  # only clean pages can be evicted
        yield path
    finally:
        path.unlink(missing_ok=True)


def evict_file(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def evict_periodically(path):
    """Simulate a file that exceeds memory: evict it from the page cache twice a second."""
    stop_event = threading.Event()

    def evict_until_stopped():
        while not stop_event.wait(0.5):
            evict_file(path)

    evict_file(path)
    thread = threading.Thread(target=evict_until_stopped)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def time_sequential_read(path):
    buffer, start = bytearray(8 << 20), time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def limit_memory(path, is_cold, parameters):
    """Limit memory to 1/4 of the file size, so that the default working memory is 1/8."""
    import resource

    import kmeans_fast

    kmeans_fast.KMeans(1).fit([[0]])  # completes the deferred imports
    soft_limit, hard_limit = path.stat().st_size // 4, resource.getrlimit(resource.RLIMIT_DATA)[1]
    if soft_limit > 1e9:
        os.environ.pop("KMEANS_FAST_MEMORY_MB", None)
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
    else:  # the limit would be too small for the interpreter
        os.environ["KMEANS_FAST_MEMORY_MB"] = str(soft_limit / 2e6)
        resource.setrlimit(resource.RLIMIT_DATA, (hard_limit, hard_limit))
    if is_cold:
        evict_file(path)
    else:
        time_sequential_read(path)
    return path, is_cold, parameters, time_sequential_read(path)


def fit_file(path, is_cold, parameters, sequential_seconds):
    from kmeans_fast import KMeans

    initial_rss = machine.reset_peak_rss()
    requested_bytes, device_bytes = (
        machine.read_process_counter("io", "rchar"),
        machine.read_process_counter("io", "read_bytes"),
    )
    with evict_periodically(path) if is_cold else nullcontext():
        start = time.perf_counter()
        KMeans(random_state=0, **parameters).fit(np.load(path, mmap_mode="r"))
        seconds = time.perf_counter() - start
    requested_bytes, device_bytes = (
        machine.read_process_counter("io", "rchar") - requested_bytes,
        machine.read_process_counter("io", "read_bytes") - device_bytes,
    )
    pass_count = round(requested_bytes / path.stat().st_size)
    return {
        "passes": pass_count,
        "seconds per pass": seconds / pass_count,
        "peak RSS, MB": machine.get_peak_rss() / 1e6,
        "RSS before the fit, MB": initial_rss / 1e6,
        "fraction of reads from the device": device_bytes / requested_bytes,
        "sequential read, GB/s": path.stat().st_size / sequential_seconds / 1e9,
        "fraction of sequential throughput": sequential_seconds * pass_count / seconds,
    }


@compare({"kmeans_fast": Implementation(fit_file, limit_memory)})
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_from_file(run_benchmark, rows_file, cache, tmp_path):
    """A file of 16 float32 columns, k=100: a default fit (warm) or one iteration (cold)"""
    is_cold = cache == "cold"
    if is_cold and rows_file.stat().st_size < 5e9:
        pytest.skip("a pass ends before the file has been evicted")
    np.save(tmp_path / "warmup.npy", np.load(rows_file, mmap_mode="r")[: 50 * WARMUP_ROWS])
    warmup = tmp_path / "warmup.npy", False, {"n_clusters": 2}
    parameters = {"n_clusters": 100, "max_iter": 1 if is_cold else 300}
    run_benchmark(rows_file, is_cold, parameters, get_metrics=dict, warmup=warmup)
