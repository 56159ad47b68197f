"""Every public function and method beside scikit-learn's counterpart, and its growth with the size.

The data has 11, 300 or about 20,000 sparse columns, with k=13: shapes that no other benchmark has.
With ``--budget 0.03`` this takes about three minutes.
"""

import inspect
import subprocess
import sys
import time
import tracemalloc
from functools import lru_cache, partial
from importlib import import_module

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from .generators import make_mixture
from .harness import call_function, compare
from .timing import Implementation

N_CLUSTERS = 13
N_NEAREST = 3
SILHOUETTE_SAMPLE_SIZE = 3000
GROWTH_FACTOR = 10


def make_documents(n_samples, n_words=40):
    """Unit-norm word counts. Half of a row's words are specific to one of 30 topics."""
    rng, shape = np.random.default_rng(0), (n_samples, n_words)
    offsets = 300 * rng.integers(30, size=(n_samples, 1)) * (rng.random(shape) < 0.5)
    columns = (11_000 * rng.random(shape) ** 4).astype(np.int32) + offsets.astype(np.int32)
    rows = np.arange(n_samples, dtype=np.int32).repeat(n_words)
    return normalize(sparse.csr_array((np.ones(len(rows)), (rows, columns.ravel()))))


GENERATORS = {
    "narrow": lambda n_samples: make_mixture(n_samples, 11),
    "wide": lambda n_samples: make_mixture(n_samples, 300, np.float32),
    "sparse": make_documents,
}
INPUT_FORMATS = {
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "integer": lambda X: (X * 1000).astype(np.int64),
    "pandas": lambda X: import_module("pandas").DataFrame(X).add_prefix("x"),
    "polars": lambda X: import_module("polars").DataFrame(X),
    "list": np.ndarray.tolist,
    "csr": lambda X: sparse.csr_array(np.where(abs(X) > 0.5, X, 0)),
    "csc": lambda X: sparse.csc_array(np.where(abs(X) > 0.5, X, 0)),
}


@lru_cache(maxsize=2)
def make_data(kind, n_samples):
    return GENERATORS[kind](n_samples)


# Each `bind` function takes the library's name and X, and returns the call to time.


def get_member(library, member, sklearn_module="cluster"):
    module = "kmeans_fast" if library == "kmeans_fast" else f"sklearn.{sklearn_module}"
    return getattr(import_module(module), member)


def create_model(library, estimator="KMeans", **options):
    """scikit-learn ignores the options that it lacks, and their values of ``init``."""
    model = get_member(library, estimator)(N_CLUSTERS, random_state=0)
    if library != "kmeans_fast":
        options = {name: options[name] for name in options.keys() & model.get_params()}
        if str(options.get("init")) in ("farthest", "k-means||"):
            del options["init"]
    return model.set_params(**options)


def bind_rows(method, library, X, options):
    """For scikit-learn, the cosine metric is the Euclidean one after `normalize`."""
    if library != "kmeans_fast" and options.get("metric") == "cosine":
        return lambda: method(normalize(X))
    return partial(method, X)


def bind_fit(library, X, method="fit", **options):
    return bind_rows(getattr(create_model(library, **options), method), library, X, options)


def bind_weighted_fit(library, X):
    return partial(create_model(library).fit, X, sample_weight=np.linspace(0.5, 2, X.shape[0]))


def take_first_rows(X, n_clusters, random_state=None):
    return X[:n_clusters].toarray() if sparse.issparse(X) else X[:n_clusters]


def bind_method(library, X, method, n_rows=None, **options):
    model = create_model(library, **options).fit(X[:1000])
    return bind_rows(getattr(model, method), library, X if n_rows is None else X[:n_rows], options)


def bind_nearest_centers(library, X):
    model = create_model(library).fit(X[:1000])
    if library == "kmeans_fast":
        return partial(model.find_nearest_centers, X, N_NEAREST)
    search = get_member(library, "NearestNeighbors", "neighbors")(algorithm="brute")
    return partial(search.fit(model.cluster_centers_).kneighbors, X, N_NEAREST)


def bind_function(library, X, function):
    return partial(get_member(library, function), X, N_CLUSTERS, random_state=0)


def bind_score(library, X, function, n_rows=None, **options):
    labels = create_model("scikit-learn").fit(X[:1000]).predict(X[:n_rows])
    return partial(get_member(library, function, "metrics"), X[:n_rows], labels, **options)


def bind_sweep(library, X):
    if library == "kmeans_fast":
        return partial(get_member(library, "sweep"), X, random_state=0)
    score = get_member(library, "silhouette_score", "metrics")
    models = [create_model(library, n_clusters=k) for k in range(2, 11)]
    return lambda: [score(X, model.fit_predict(X)) for model in models]


def bind_patched_fit(library, X):
    fit = create_model("scikit-learn").fit
    if library != "kmeans_fast":
        return partial(fit, X)

    def fit_patched():
        get_member(library, "patch_sklearn")()
        try:
            return create_model("scikit-learn").fit(X)
        finally:
            get_member(library, "unpatch_sklearn")()

    return fit_patched


bind_sampled_silhouette = partial(
    bind_score, function="silhouette_score", sample_size=SILHOUETTE_SAMPLE_SIZE, random_state=0
)
CALLS = {
    "fit": bind_fit,
    "fit-weighted": bind_weighted_fit,
    "fit-n_init3": partial(bind_fit, n_init=3),
    "fit-random": partial(bind_fit, init="random", n_init=1),
    "fit-callable": partial(bind_fit, init=take_first_rows, n_init=1),
    "fit-array": lambda library, X: bind_fit(library, X, init=take_first_rows(X, N_CLUSTERS)),
    "fit-farthest": partial(bind_fit, init="farthest"),
    "fit-parallel_init": partial(bind_fit, init="k-means||"),
    "fit-cosine": partial(bind_fit, metric="cosine"),
    "fit_predict": partial(bind_fit, method="fit_predict"),
    "fit_transform": partial(bind_fit, method="fit_transform"),
    "k_means": partial(bind_function, function="k_means"),
    "kmeans_plusplus": partial(bind_function, function="kmeans_plusplus"),
    "patch_sklearn-fit-unpatch_sklearn": bind_patched_fit,
    "predict": partial(bind_method, method="predict"),
    "predict-one_row": partial(bind_method, method="predict", n_rows=1),
    "predict-cosine": partial(bind_method, method="predict", metric="cosine"),
    "transform": partial(bind_method, method="transform"),
    "transform-cosine": partial(bind_method, method="transform", metric="cosine"),
    "score": partial(bind_method, method="score"),
    "score-cosine": partial(bind_method, method="score", metric="cosine"),
    "find_nearest_centers": bind_nearest_centers,
    "MiniBatchKMeans-fit": partial(bind_fit, estimator="MiniBatchKMeans"),
    "partial_fit": partial(bind_method, method="partial_fit", estimator="MiniBatchKMeans"),
    "BisectingKMeans-fit": partial(bind_fit, estimator="BisectingKMeans"),
    "BisectingKMeans-predict": partial(bind_method, method="predict", estimator="BisectingKMeans"),
    "BisectingKMeans-score": partial(bind_method, method="score", estimator="BisectingKMeans"),
    "silhouette_score": bind_sampled_silhouette,
    "silhouette_score-cosine": partial(bind_sampled_silhouette, metric="cosine"),
    "silhouette_samples": partial(
        bind_score, function="silhouette_samples", n_rows=SILHOUETTE_SAMPLE_SIZE
    ),
    "calinski_harabasz_score": partial(bind_score, function="calinski_harabasz_score"),
    "davies_bouldin_score": partial(bind_score, function="davies_bouldin_score"),
    "sweep": lambda library, X: bind_sweep(library, X[:SILHOUETTE_SAMPLE_SIZE]),
}
SPARSE_CALLS = [
    call
    for call in CALLS
    if not call.startswith(("fit-", "fit_", "k_means", "calinski", "davies", "patch"))
]


def bind_faiss(library, X):
    model = import_module("kmeans_fast.faiss").Kmeans(X.shape[1], N_CLUSTERS)
    return lambda: (model.train(X), model.assign(X))


def bind_export(library, X):
    return lambda: get_member(library, "KMeans").from_centers(X[:N_CLUSTERS]).to_sklearn()


def bind_study(library, X):
    return lambda: get_member(library, "analyze")(X, seed=0).predict(X)


# scikit-learn has no counterpart. The benchmark of each topic has its other peers.
CALLS_WITHOUT_PEER = {
    "fit-refine": partial(bind_fit, refine=True),
    "fit-nan_euclidean": lambda library, X: bind_fit(
        library, np.where(abs(X) < 0.05, np.nan, X), metric="nan_euclidean"
    ),
    "from_centers-to_sklearn": bind_export,
    "train_codebook": partial(bind_function, function="train_codebook"),
    "faiss": bind_faiss,
    "ConstrainedKMeans-fit": lambda library, X: bind_fit(
        library, X, estimator="ConstrainedKMeans", size_max=len(X) // 12
    ),
    "TrimmedKMeans-fit": partial(bind_fit, estimator="TrimmedKMeans"),
    "KPrototypes-fit": lambda library, X: bind_fit(
        library, np.c_[X[:, :2] > 0, X], estimator="KPrototypes", categorical=[0, 1], n_init=1
    ),
    "sweep-all_rows": bind_sweep,
    "analyze": bind_study,
}


def test_every_public_call_is_timed():
    package = import_module("kmeans_fast")
    estimators = [name for name in package.__all__ if hasattr(getattr(package, name), "fit")]
    names = {name for name in package.__all__ if inspect.isfunction(getattr(package, name))}
    names = (names | set(estimators)) - {"KMeans", "instruction_set"}
    for estimator in estimators:
        names |= {
            name
            for name, method in inspect.getmembers(getattr(package, estimator), inspect.isroutine)
            if name[0] != "_" and method.__module__.startswith("kmeans_fast")
        }
    timed_names = {name for call in CALLS | CALLS_WITHOUT_PEER for name in call.split("-")}
    untimed_names = {name for name in names - timed_names if not name.startswith("set_")}
    assert not untimed_names, untimed_names


def bind_case(library, X, call, input_format=None):
    function = CALLS[call](library, INPUT_FORMATS[input_format](X) if input_format else X)
    return (lambda: function() is None,)  # avoids pickling the result


IMPLEMENTATIONS = {
    library: Implementation(call_function, partial(bind_case, library))
    for library in ("kmeans_fast", "scikit-learn")
}


def run_case(run_benchmark, kind, n_samples, *arguments):
    X = make_data(kind, n_samples)
    run_benchmark(X, *arguments, warmup=(X[:100], *arguments))


@compare(IMPLEMENTATIONS)
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("n_samples", [100, 100_000])
def test_call(run_benchmark, n_samples, call):
    """Each call, on 11 columns of float64"""
    run_case(run_benchmark, "narrow", n_samples, call)


@compare(IMPLEMENTATIONS)
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("n_samples", [100, 10_000])
def test_wide_call(run_benchmark, n_samples, call):
    """Each call, on 300 columns of float32"""
    run_case(run_benchmark, "wide", n_samples, call)


@compare(IMPLEMENTATIONS)
@pytest.mark.parametrize("call", SPARSE_CALLS)
@pytest.mark.parametrize("n_samples", [100, 20_000])
def test_sparse_call(run_benchmark, n_samples, call):
    """Each call, on sparse documents"""
    run_case(run_benchmark, "sparse", n_samples, call)


@compare(IMPLEMENTATIONS)
@pytest.mark.parametrize("call", ["fit", "predict", "transform"])
@pytest.mark.parametrize("input_format", INPUT_FORMATS)
@pytest.mark.parametrize("n_samples", [100, 30_000])
def test_input(run_benchmark, n_samples, input_format, call):
    """Other input formats"""
    run_case(run_benchmark, "narrow", n_samples, call, input_format)


def measure_call(function):
    """Return the seconds of the second call, and the peak bytes that the first allocates."""
    tracemalloc.start()
    try:
        function()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start, peak_bytes


def measure_growth(X, call):
    bind_call = (CALLS | CALLS_WITHOUT_PEER)[call]
    small, large = (
        measure_call(bind_call("kmeans_fast", rows)) for rows in (X[: len(X) // GROWTH_FACTOR], X)
    )
    return {
        "ratio of the times": large[0] / small[0],
        "seconds on all rows": large[0],
        "new memory on all rows, relative to X": large[1] / X.nbytes,
    }


@compare({"kmeans_fast": measure_growth})
@pytest.mark.parametrize("call", CALLS | CALLS_WITHOUT_PEER)
def test_growth(run_benchmark, call):
    """From 20,000 to 200,000 rows of 11 columns"""
    X = make_data("narrow", 200_000)
    run_benchmark(X, call, get_metrics=dict, warmup=(X[:1000], call))


def run_python(code):
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


@compare(
    {
        "kmeans_fast": partial(run_python, "from kmeans_fast import KMeans"),
        "scikit-learn": partial(run_python, "from sklearn.cluster import KMeans"),
    }
)
def test_import(run_benchmark):
    """Starting Python and importing KMeans"""
    run_benchmark()
