"""The exact silhouette, and `silhouette_score`'s sample."""

import signal
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

from helpers import reference
from helpers.estimators import parametrize_containers
from helpers.instruction_sets import assert_same_on_all_instruction_sets
from kmeans_fast import silhouette_samples, silhouette_score
from kmeans_fast._scores.silhouette import compute_silhouettes


def compute_expected_silhouettes(X, labelings, metric="euclidean"):
    distances = cdist(X, X, metric)
    return [metrics.silhouette_samples(distances, ls, metric="precomputed") for ls in labelings]


@st.composite
def labeled_cases(draw):
    """Rows and labelings, in sizes on either side of every vector, tile, chunk and block."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([3, 17, 65, 200, 270, 1031, 1280]))
    d = draw(st.sampled_from([1, 2, 4, 7, 33] + [521] * (n < 1000)))
    X = reference.DATA_GENERATORS[draw(st.sampled_from(list(reference.DATA_GENERATORS)))](rng, n, d)
    X = X.astype(draw(st.sampled_from(["f4", "f8"])), order=draw(st.sampled_from("CF")))
    labelings = []
    for k in draw(st.sampled_from([[2], [5], [13], [150], [2, 3, 40]])):
        labels = reference.find_nearest(X, X[rng.integers(n, size=k)].astype(float))
        labels[:3] = 0, 0, k + 1  # an unused label, and a singleton
        labelings.append(labels)
    return X, labelings, rng


@pytest.mark.usefixtures("instruction_set")
@settings(max_examples=60)
@given(labeled_cases())
def test_every_path_matches_direct_distances(case):
    X, labelings, rng = case
    expected = np.array(compute_expected_silhouettes(X, labelings))
    indices = rng.integers(len(X), size=37)
    tolerance = 2e-6 if X.dtype == np.float32 else 1e-12
    assert_allclose(compute_silhouettes(X, labelings), expected, 0, tolerance)
    assert_allclose(
        compute_silhouettes(X, labelings, query_indices=indices), expected[:, indices], 0, tolerance
    )
    assert_allclose(compute_silhouettes(X, labelings, allow_float32=True), expected, 0, 1e-5)
    assert_allclose(compute_silhouettes(sparse.csr_array(X), labelings), expected, 0, 1e-10)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("n", [70, 1100])
def test_sparse_rows_with_repeated_entries_and_unused_columns(n):
    rng = np.random.default_rng(0)
    indptr = np.r_[0, rng.integers(6, size=n).cumsum()]
    values, columns = rng.integers(3, size=indptr[-1]), rng.integers(20, size=indptr[-1])
    labels = rng.integers(3, size=n)
    [expected] = compute_expected_silhouettes(
        sparse.csr_array((values, columns, indptr)).toarray(), [labels]
    )
    X = sparse.csr_array((values, columns << 15, indptr), shape=(n, 2**20))
    X.data.flags.writeable = X.indices.flags.writeable = False
    assert_allclose(silhouette_samples(X, labels), expected, 0, 1e-12)
    assert_allclose(
        compute_silhouettes(X, [labels], query_indices=[5, 3])[0], expected[[5, 3]], 0, 1e-12
    )


@parametrize_containers
@pytest.mark.parametrize("metric", ["euclidean", "l2", "sqeuclidean", "cosine"])
def test_native_metrics_match_sklearn(container, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6)) * (rng.random((400, 6)) < 0.3)  # some rows are all zeros
    labels = np.r_[9, rng.integers(4, size=399)]
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    assert_allclose(silhouette_samples(container(X), labels, metric=metric), expected, 0, 1e-9)
    indices = [7, 0, 7, 399]
    actual, single_cluster = compute_silhouettes(
        container(X), [labels, 0 * labels], query_indices=indices, metric=metric
    )
    assert_allclose(actual, expected[indices], 0, 1e-9)
    assert np.isnan(single_cluster).all()


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_equal_rows_score_zero(metric):
    X, labels = np.tile([0.1, 0.7, 0.3], (50, 1)), np.arange(50) % 3
    assert_array_equal(silhouette_samples(X, labels, metric=metric), 0)


@pytest.mark.parametrize(
    "options",
    [{"metric": "manhattan"}, {"metric": "minkowski", "p": 3}, {"metric": "precomputed"}],
)
@pytest.mark.parametrize("sample_size", [None, 50])
def test_delegated_metrics_match_sklearn(options, sample_size):
    X, groups = reference.make_blobs()
    X = cdist(X, X) if options["metric"] == "precomputed" else X
    options = {**options, "sample_size": sample_size, "random_state": 3}
    assert silhouette_score(X, groups, **options) == metrics.silhouette_score(X, groups, **options)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", "f8"])
def test_any_dtype_and_stride(dtype):
    X = np.random.default_rng(0).integers(9, size=(300, 12)).astype(dtype)[::-2, 1::2]
    labels = np.arange(150) % 4
    actual = silhouette_samples(X, labels)
    assert actual.dtype == (np.float32 if dtype in ("f2", "f4") else np.float64)
    assert_allclose(actual, compute_expected_silhouettes(X, [labels])[0], 0, 1e-6)


@parametrize_containers
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize(
    ("scale", "shift", "dtype"),
    [
        (1, 1e5, "f4"),
        (1, 1.7e9, "f8"),
        (1e-3, (48.85, 2.35), "f4"),
        (1e19, 0, "f4"),
        (1e-25, 0, "f4"),
    ],
)
def test_invariance_to_offset_and_scale(container, metric, scale, shift, dtype):
    blobs, groups = reference.make_blobs()
    X = (blobs * scale + shift).astype(dtype)
    actual = silhouette_samples(container(X), groups, metric=metric)
    assert_allclose(actual, compute_expected_silhouettes(X, [groups], metric)[0], 0, 1e-6)


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("k", [4, 500])
def test_result_does_not_depend_on_the_thread_count(container, k):
    X, labels = (
        container(reference.make_mixture(np.random.default_rng(0), 3001, 5)),
        np.arange(3001) % k,
    )
    expected, *others = (compute_silhouettes(X, [labels], n_threads=t) for t in (1, 2, 3, 7))
    for actual in others:
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("container", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_clusters"),
    [(90, 3, 4), (1100, 5, 3), (1100, 5, 7), (1100, 5, 40), (700, 70, 5), (300, 520, 2)],
)
def test_result_does_not_depend_on_the_instruction_set(
    monkeypatch, container, n_samples, n_features, n_clusters
):
    rng = np.random.default_rng(0)
    X = container(reference.make_mixture(rng, n_samples, n_features))
    labelings = rng.integers(n_clusters, size=(2, n_samples))

    def compute_arrays(kernels):
        for module in ("_scores.mean_distances", "_datasets.sparse"):
            monkeypatch.setattr(f"kmeans_fast.{module}.kernels", kernels)
        return [
            compute_silhouettes(X, labelings, query_indices=indices)
            for indices in (None, np.arange(5, 80))
        ]

    assert_same_on_all_instruction_sets(compute_arrays)


def test_sample_matches_sklearn_and_may_miss_a_cluster():
    X, groups = reference.make_blobs()
    options = {"sample_size": 40, "random_state": 0}
    expected = metrics.silhouette_score(X, groups, **options)
    assert silhouette_score(X, groups, **options) == pytest.approx(expected)

    X, labels = np.r_[X[groups == 0], [[50, 50]]], np.r_[np.zeros(100), 1]
    expected = silhouette_score(X, labels)
    for seed in range(10):
        for size in (1, 2, 10):
            actual = silhouette_score(X, labels, sample_size=size, random_state=seed)
            assert actual == pytest.approx(expected, abs=0.15)
    generator = np.random.default_rng(0)
    assert silhouette_score(X, labels, sample_size=999, random_state=generator) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("options", [{"sample_size": 0}, {"random_state": "x"}, {"metric": "x"}])
def test_invalid_parameters_are_rejected(options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter"):
        silhouette_score(*reference.make_blobs(), **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_memory_does_not_grow_with_rows_times_clusters(metric):
    X, labels = np.random.default_rng(0).random((20_000, 4), "f4"), np.arange(20_000) % 1000
    tracemalloc.start()
    silhouette_score(X, labels, metric=metric, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # a table of rows by clusters would take 160 MB


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("k", [2, 1000])
def test_keyboard_interrupt_stops_the_kernel(k):
    X, labels = np.random.default_rng(0).random((600_000, 4)), np.arange(600_000) % k
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        started = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            silhouette_score(X, labels, n_jobs=2)
        assert time.monotonic() - started < 5  # the full computation takes half a minute
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
