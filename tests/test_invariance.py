"""What must not change a result, for every estimator, metric and storage."""

import os
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from helpers import reference
from helpers.estimators import (
    BLOBS,
    GROUPS,
    SEEDS,
    SHAPES,
    assert_consistent,
    assert_same_fit,
    make_estimator,
    make_overlapping_blobs,
    make_sparse_rows,
)
from helpers.missing_values import remove_values
from helpers.reference import is_same_partition
from helpers.storage import SliceableArray, limit_working_memory
from kmeans_fast import (
    BisectingKMeans,
    ConstrainedKMeans,
    KMeans,
    KPrototypes,
    MiniBatchKMeans,
    TrimmedKMeans,
)
from kmeans_fast._runtime.memory import estimate_fit_bytes

pytestmark = pytest.mark.usefixtures("instruction_set")

EUCLIDEAN_ESTIMATORS = {
    "kmeans": KMeans,
    "refined": partial(KMeans, refine=True),
    "minibatch": MiniBatchKMeans,
    "bisecting": BisectingKMeans,
    "nan_euclidean": partial(KMeans, metric="nan_euclidean"),
}
COSINE_ESTIMATORS = {
    "cosine": partial(KMeans, metric="cosine"),
    "refined_cosine": partial(KMeans, metric="cosine", refine=True),
    "bisecting_cosine": partial(BisectingKMeans, metric="cosine"),
}
ESTIMATORS = EUCLIDEAN_ESTIMATORS | COSINE_ESTIMATORS


def as_streamed(X):
    """Wrap `X`, and set the working memory below what a fit of wider values than int8 needs."""
    n_bytes = estimate_fit_bytes(X.shape, np.dtype(np.int8), is_loaded=False)
    os.environ["KMEANS_FAST_MEMORY_MB"] = str(n_bytes / 1e6)
    return SliceableArray(X)


STORAGES = {
    "dense": np.asarray,
    "csr": sparse.csr_array,
    "streamed": as_streamed,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 2 + 1, -1)),
}


def parametrize_estimators(estimators):
    return pytest.mark.parametrize("Estimator", estimators.values(), ids=estimators)


@pytest.fixture(params=STORAGES)
def container(request):
    """A function that puts an array in one kind of storage."""
    with limit_working_memory(1000), dask.config.set(scheduler="synchronous"):
        yield STORAGES[request.param]


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("weighted", [False, True])
def test_fitted_attributes_agree_with_queries(Estimator, container, dtype, weighted):
    X = (10 * make_overlapping_blobs(1500, 7)).astype(dtype)
    weights = np.arange(1500) % 4 if weighted else None
    model = Estimator(9, max_iter=5, random_state=0).fit(container(X), sample_weight=weights)
    distances = np.asarray(model.transform(container(X)))
    expected_dtype = np.float32 if dtype == np.float32 else np.float64
    assert distances.dtype == model.cluster_centers_.dtype == expected_dtype
    if getattr(model, "metric", None) == "cosine":
        expected = 1 - reference.normalize_rows(X) @ model.cluster_centers_.T
        assert_allclose(distances, expected, atol=1e-6)
        if not isinstance(model, BisectingKMeans):
            assert_array_equal(model.labels_, expected.argmin(axis=1))
        assert_array_equal(model.labels_, model.predict(container(X)))
        assert -model.score(container(X), sample_weight=weights) == pytest.approx(model.inertia_)
    else:
        expected = reference.compute_sq_distances(X, model.cluster_centers_)
        assert_allclose(distances**2, expected, rtol=1e-5)
        assert_consistent(model, container(X), weights)


# Thread count


def assert_thread_count_invariant(model, X, weights=None, thread_counts=(2, 3, 7)):
    expected = clone(model).set_params(n_threads=1).fit(X, sample_weight=weights)
    for n_threads in thread_counts:
        actual = model.set_params(n_threads=n_threads).fit(X, sample_weight=weights)
        assert_same_fit(actual, expected)
        assert_array_equal(getattr(actual, "history_", []), getattr(expected, "history_", []))
    assert_array_equal(actual.transform(X), expected.transform(X))


@parametrize_estimators(ESTIMATORS)
def test_thread_count_changes_no_bit(Estimator, container):
    X, model = container(make_overlapping_blobs(30_000, 20)), Estimator(12, random_state=0)
    if container in (as_streamed, STORAGES["dask"]):
        model.set_params(max_iter=3)
    assert_thread_count_invariant(model, X, thread_counts=[3])


@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_clusters"),
    [(70_001, 3, 5), (40_000, 2, 150), (30_000, 19, 90), (5_000, 140, 70)],
)
def test_thread_count_changes_no_bit_in_any_dense_kernel(n_samples, n_features, n_clusters):
    rng = np.random.default_rng(0)
    X, weights = reference.make_mixture(rng, n_samples, n_features), rng.random(n_samples)
    assert_thread_count_invariant(KMeans(n_clusters, max_iter=15, random_state=0), X, weights)


@pytest.mark.parametrize("init", ["k-means++", "farthest"])
def test_thread_count_changes_no_bit_for_wide_sparse_rows(init):
    X, weights = make_sparse_rows(40_000, 900, 9), np.random.default_rng(0).random(40_000)
    model = KMeans(20, init=init, max_iter=6, random_state=0)
    assert_thread_count_invariant(model, X, weights, thread_counts=(2, 5))


@pytest.mark.parametrize(("n_samples", "n_clusters"), [(3000, 60), (50_000, 12)])
def test_thread_count_changes_no_bit_in_local_search(n_samples, n_clusters):
    X = np.random.default_rng(0).standard_t(4, (n_samples, 6))
    model = KMeans(n_clusters, refine=True, random_state=1)
    assert_thread_count_invariant(model, X, thread_counts=(2, 5))


# Origin and unit


@parametrize_estimators(ESTIMATORS)
def test_unit_and_origin_do_not_change_labels(Estimator, container):
    X, model = make_overlapping_blobs(2000, 3), Estimator(7, random_state=0)
    if container is as_streamed:
        model.set_params(max_iter=5)
    expected = clone(model).fit(container(X))
    for unit in (2.0**-40, 2.0**40):
        assert_array_equal(model.fit(container(X * unit)).labels_, expected.labels_)
    # The cosine depends on the origin, but not on the length of each row.
    is_cosine = getattr(model, "metric", None) == "cosine"
    model.fit(container(X * 2.0 ** (np.arange(2000) % 9)[:, None] if is_cosine else X + 1e6))
    if getattr(model, "refine", False):  # rounding can lead a random search to another optimum
        assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-3)
    else:
        assert_array_equal(model.labels_, expected.labels_)


@parametrize_estimators(EUCLIDEAN_ESTIMATORS)
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        pytest.param(1, 1e5, np.float32, id="offset"),
        pytest.param(1, 1.7e9, np.float64, id="timestamps"),
        pytest.param(1e-3, (48.85, 2.35), np.float32, id="gps"),
        pytest.param(1e19, 0, np.float32, id="float32_overflow"),
        pytest.param(1e-25, 0, np.float32, id="float32_underflow"),
        pytest.param(1e100, 0, np.float64, id="large"),
        pytest.param(1e-100, 0, np.float64, id="small"),
    ],
)
def test_groups_are_found_at_extreme_origin_and_unit(Estimator, container, scale, offset, dtype):
    X = container((BLOBS * scale + offset).astype(dtype))
    model = make_estimator(Estimator).fit(X)
    assert is_same_partition(model.labels_, GROUPS)
    assert_array_equal(np.asarray(model.transform(X)).argmin(axis=1), model.labels_)
    assert_array_equal(model.transform(model.cluster_centers_).diagonal(), 0)
    assert_consistent(model, X)


# Weights


def select_extreme_rows(X, n_clusters, random_state):
    """An `init` for a split that does not depend on the order or multiplicity of the rows."""
    X = X.toarray() if sparse.issparse(X) else X
    return X[[X[:, 0].argmin(), X[:, 0].argmax()]]


@pytest.mark.parametrize("name", ["kmeans", "cosine", "minibatch", "bisecting"])
def test_weight_acts_as_copies(name, container):
    X = make_overlapping_blobs(600, 4)
    counts = np.arange(1, 601) % 4 + (name == "bisecting")  # its `init` would see weight-0 rows

    def fit_model(data, weights):
        init = select_extreme_rows if name == "bisecting" else X[[0, 1, 2, 4, 5]]
        model = ESTIMATORS[name](5, init=init, random_state=0)
        return getattr(model, "partial_fit", model.fit)(container(data), sample_weight=weights)

    actual, expected = fit_model(X, counts), fit_model(X.repeat(counts, axis=0), None)
    assert_array_equal(np.asarray(actual.labels_).repeat(counts), expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert actual.inertia_ == pytest.approx(expected.inertia_)


@given(SHAPES, SEEDS)
def test_weight_acts_as_copies_in_every_iteration(shape, seed):
    (n_samples, n_features, n_clusters), rng = shape, np.random.default_rng(seed)
    X, counts = reference.make_mixture(rng, n_samples, n_features), rng.integers(4, size=n_samples)
    counts[:n_clusters] = 1
    actual = KMeans(n_clusters, init=X[:n_clusters]).fit(X, sample_weight=counts)
    expected = KMeans(n_clusters, init=X[:n_clusters]).fit(X.repeat(counts, axis=0))
    assert_array_equal(actual.labels_.repeat(counts), expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_allclose(actual.history_["drift"], expected.history_["drift"])


# Container, dtype and memory layout

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X[::-1].repeat(2, axis=1)[::-1, ::2],
    "big_endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "csr_matrix": sparse.csr_matrix,
    "coo": sparse.coo_array,
}


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("convert", LAYOUTS.values(), ids=LAYOUTS)
def test_container_and_layout_do_not_change_the_result(Estimator, convert):
    X, model = make_overlapping_blobs(1000, 5), Estimator(6, random_state=0)
    # Sparse rows are refined by another algorithm than dense ones.
    is_refined_sparse = getattr(model, "refine", False) and sparse.issparse(convert(X))
    expected = clone(model).fit(sparse.csr_array(X) if is_refined_sparse else X)
    actual = model.fit(convert(X))
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_integers_give_the_result_of_float64(Estimator, container, dtype):
    X = (1000 * make_overlapping_blobs(500, 5)).round()
    actual, expected = (
        Estimator(4, max_iter=5, random_state=0).fit(container(data))
        for data in (X.astype(dtype), X)
    )
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-9)


@parametrize_estimators(ESTIMATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_input_is_never_written(Estimator, container, dtype):
    # Kernels ignore the read-only flag, so the bytes are compared as well.
    X, weights = (make_overlapping_blobs(600, 3) + 9).astype(dtype), np.arange(600) % 3 / 2
    data = container(X)
    init = "random" if isinstance(Estimator(), BisectingKMeans) else X[:4].copy()
    arrays = [X, weights, np.asarray(init)]
    if sparse.issparse(data):
        arrays += [data.data, data.indices, data.indptr]
    expected = [array.tobytes() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    model = Estimator(4, init=init, max_iter=5, random_state=0).fit(data, sample_weight=weights)
    dask.compute(model.predict(data), model.transform(data))
    model.score(data, sample_weight=weights)
    assert [array.tobytes() for array in arrays] == expected


# Size limits, which need dense data and depend on each test's n_samples and n_clusters


@pytest.mark.parametrize("container", ["dense", "streamed", "dask"], indirect=True)
@pytest.mark.parametrize(
    ("test", "size_min", "arguments"),
    [
        (test_thread_count_changes_no_bit, 2400, ()),
        (test_unit_and_origin_do_not_change_labels, 280, ()),
        (test_groups_are_found_at_extreme_origin_and_unit, 100, (1, 1.7e9, np.float64)),
        (test_groups_are_found_at_extreme_origin_and_unit, 100, (1e19, 0, np.float32)),
        (test_groups_are_found_at_extreme_origin_and_unit, 100, (1e-100, 0, np.float64)),
        (test_integers_give_the_result_of_float64, 125, (np.int16,)),
        (test_input_is_never_written, 70, (np.float32,)),
    ],
)
def test_invariance_with_size_limits(container, test, size_min, arguments):
    test(partial(ConstrainedKMeans, size_min=size_min), container, *arguments)


@pytest.mark.parametrize("layout", ["fortran", "strided", "big_endian", "list", "pandas"])
def test_layout_does_not_change_the_result_with_size_limits(layout):
    Estimator = partial(ConstrainedKMeans, size_max=170)
    test_container_and_layout_do_not_change_the_result(Estimator, LAYOUTS[layout])


# Variants, each on the kind of data that it is for

VARIANTS = {
    "nan_euclidean": (partial(KMeans, metric="nan_euclidean"), remove_values),
    "trimmed": (TrimmedKMeans, np.asarray),
    "prototypes": (
        partial(KPrototypes, categorical=-1, n_init=1),
        lambda X: np.column_stack([X[:, :-1], X[:, -1].round()]),
    ),
}


@pytest.mark.parametrize(("Estimator", "convert"), VARIANTS.values(), ids=VARIANTS)
class TestVariants:
    def test_thread_count_changes_no_bit(self, Estimator, convert):
        X = convert(make_overlapping_blobs(30_000, 20))
        model, weights = Estimator(12, max_iter=5, random_state=0), np.arange(30_000) % 7 / 3
        assert_thread_count_invariant(model, X, weights, thread_counts=[3])

    def test_unit_origin_and_layout_do_not_change_labels(self, Estimator, convert):
        X, model = convert(make_overlapping_blobs(2000, 4)), Estimator(7, random_state=0)
        X.flags.writeable = False
        expected_labels, expected_bytes = clone(model).fit_predict(X), X.tobytes()
        layouts = [LAYOUTS[name](X) for name in ("fortran", "strided", "big_endian", "pandas")]
        for data in (X * 2.0**-40, X * 2.0**40, X + 1e6, *layouts):
            assert_array_equal(model.fit_predict(data), expected_labels)
        assert X.tobytes() == expected_bytes

    def test_weight_acts_as_copies(self, Estimator, convert):
        X, counts = convert(make_overlapping_blobs(600, 4)), np.arange(1, 601) % 4
        model = Estimator(5, init=np.nan_to_num(X[[0, 1, 2, 4, 5]]))
        actual, expected = clone(model).fit(X, None, counts), model.fit(X.repeat(counts, axis=0))
        assert_array_equal(actual.labels_.repeat(counts), expected.labels_)
        assert actual.inertia_ == pytest.approx(expected.inertia_)


def test_storage_does_not_change_trimmed_labels(container):
    X = make_overlapping_blobs(1500, 7)
    expected = TrimmedKMeans(5, init=X[:5]).fit(X)
    actual = clone(expected).fit(container(X))
    assert_array_equal(actual.labels_, expected.labels_)
    assert_array_equal(actual.predict(container(X)), expected.labels_)
    assert -actual.score(container(X)) == pytest.approx(expected.inertia_)
