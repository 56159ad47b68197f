"""Inputs on which k-means implementations commonly fail, in every estimator."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from helpers.estimators import (
    BLOBS,
    CENTERS,
    GROUPS,
    assert_consistent,
    assert_same_fit,
    make_estimator,
    make_overlapping_blobs,
    parametrize_containers,
    parametrize_estimators,
)
from helpers.reference import is_same_partition
from helpers.storage import as_memmap
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

pytestmark = pytest.mark.usefixtures("instruction_set")


@parametrize_estimators
@parametrize_containers
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
def test_non_finite_value_is_rejected(Estimator, container, value, message, method):
    model = make_estimator(Estimator).fit(BLOBS)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(container(np.vstack([BLOBS, [0, value]])))


parametrize_array_init_estimators = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])


def make_column(*values):
    return np.array(values, np.float64)[:, None]


@parametrize_estimators
@parametrize_containers
def test_groups_far_from_the_origin_and_from_their_mean(Estimator, container):
    X = np.float32(np.vstack([BLOBS - 1e5, BLOBS + 1e5]))
    if Estimator is BisectingKMeans:
        model = make_estimator(Estimator, 6)
    else:
        model = Estimator(6, init=np.vstack([CENTERS - 1e5, CENTERS + 1e5]), random_state=0)
    assert is_same_partition(model.fit_predict(container(X)), np.r_[GROUPS, GROUPS + 3])
    assert_consistent(model, container(X))


@parametrize_estimators
@parametrize_containers
def test_long_float32_sums_are_exact(Estimator, container):
    X = container(np.repeat(np.float32([[0], [255]]), 500_000, axis=0))
    model = Estimator(2, random_state=0).fit(X)
    assert sorted(model.cluster_centers_.ravel()) == [0, 255]
    assert model.inertia_ == 0


@parametrize_containers
@pytest.mark.parametrize(
    "fit",
    [KMeans(1).fit, BisectingKMeans(1).fit, lambda X, **w: MiniBatchKMeans(1).partial_fit(X, **w)],
)
def test_small_weights_are_not_absorbed_by_a_large_one(container, fit):
    X, weights = np.float32([[0]] + [[1]] * 1000), np.float32([2**24] + [1] * 1000)
    center = fit(container(X), sample_weight=weights).cluster_centers_[0, 0]
    assert center == pytest.approx(1000 / (2**24 + 1000), rel=1e-6)


@parametrize_estimators
@parametrize_containers
@pytest.mark.parametrize("unit", [1e160, 1e-170])
def test_fit_rejects_values_whose_squares_overflow_or_underflow(Estimator, container, unit):
    with pytest.raises(ValueError, match="Rescale"):
        make_estimator(Estimator).fit(container(BLOBS * unit))


@parametrize_estimators
@parametrize_containers
def test_predict_rejects_values_whose_squares_overflow(Estimator, container):
    with pytest.raises(ValueError, match="Rescale"):
        make_estimator(Estimator).fit(BLOBS).predict(container(BLOBS * 1e160))


@parametrize_estimators
@parametrize_containers
@pytest.mark.parametrize("seed", range(4))
def test_surplus_centers_stay_within_the_data_range(Estimator, container, seed):
    X = container(make_column(1, 6, 6, 0, 6))
    init = "random" if Estimator is BisectingKMeans else make_column(1, 4, 1, 9)
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = Estimator(4, init=init, random_state=seed).fit(X)
    assert model.inertia_ == 0
    assert 0 <= model.cluster_centers_.min() <= model.cluster_centers_.max() <= 6
    assert_consistent(model, X)


@parametrize_estimators
@parametrize_containers
def test_duplicate_rows_converge_immediately_with_one_warning(Estimator, container):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = Estimator(5, random_state=0).fit(container(np.repeat(BLOBS[:3], 20, axis=0)))
    assert [(w.category, w.filename) for w in caught] == [(ConvergenceWarning, __file__)]
    assert (model.inertia_, model.converged_, len(model.cluster_centers_)) == (0, True, 5)
    assert model.n_iter_ <= (12 if Estimator is MiniBatchKMeans else 3)  # max_no_improvement


@parametrize_estimators
@parametrize_containers
def test_zero_weight_row_is_ignored(Estimator, container):
    X = make_column(0, 1, 10, 11, 500)
    init = "k-means++" if Estimator is BisectingKMeans else make_column(0, 10, -99)
    model = Estimator(3, init=init, random_state=0).fit(container(X), sample_weight=[1, 1, 1, 1, 0])
    without = Estimator(3, init=init, random_state=0).fit(container(X[:4]))
    assert_allclose(model.cluster_centers_, without.cluster_centers_)
    assert model.inertia_ == pytest.approx(0.5, rel=0.1 if Estimator is MiniBatchKMeans else 1e-12)


@parametrize_estimators
@pytest.mark.parametrize("n_weighted", [1, 2, 30])
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_nearly_all_weights_zero(Estimator, n_weighted):
    X, weights = np.vstack([BLOBS[:30], np.full((20_000, 2), 500)]), np.arange(20_030) < n_weighted
    model = Estimator(3, random_state=0).fit(X, sample_weight=weights)
    assert model.cluster_centers_.max() < 20
    assert_consistent(model, X, weights)


@parametrize_estimators
@pytest.mark.parametrize("weights", [[-1, 1, 1], [np.nan, 1, 1], [np.inf, 1, 1], [0, 0, 0], [1, 1]])
def test_invalid_sample_weight_is_named_in_the_error(Estimator, weights):
    model = Estimator(2).fit(BLOBS)
    for method in (model.fit, model.score, getattr(model, "partial_fit", model.fit)):
        with pytest.raises(ValueError, match="sample_weight"):
            method(BLOBS[:3], sample_weight=weights)


@parametrize_estimators
@pytest.mark.parametrize("fit_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.float32, np.float64, np.ndarray.tolist, sparse.csr_array])
def test_predict_accepts_a_different_dtype_than_fit(Estimator, fit_dtype, container):
    model = make_estimator(Estimator).fit(fit_dtype(BLOBS))
    assert_array_equal(model.predict(container(BLOBS)), model.labels_)
    assert_array_equal(model.transform(container(BLOBS)).argmin(axis=1), model.labels_)
    assert -model.score(container(BLOBS)) == pytest.approx(model.inertia_, rel=1e-5)


@parametrize_estimators
@pytest.mark.parametrize("variant", ["csr32", "csr64", "array", "memmap"])
def test_read_only_input(Estimator, variant, tmp_path):
    X, weights = BLOBS, np.full(300, 2.0)
    if variant == "memmap":
        X = as_memmap(BLOBS, tmp_path)
    elif variant != "array":
        X = sparse.csr_array(BLOBS)
        X.indices, X.indptr = (part.astype(f"int{variant[3:]}") for part in (X.indices, X.indptr))
        X.data.flags.writeable = X.indices.flags.writeable = X.indptr.flags.writeable = False
    weights.flags.writeable = False
    model = make_estimator(Estimator).fit(X, sample_weight=weights)
    model.cluster_centers_.flags.writeable = False
    assert is_same_partition(model.labels_, GROUPS)
    assert_consistent(model, X, weights)


@parametrize_array_init_estimators
def test_read_only_init(Estimator):
    init = np.broadcast_to(CENTERS, CENTERS.shape)
    assert_array_equal(Estimator(3, init=init).fit_predict(BLOBS), GROUPS)


@pytest.mark.parametrize("Estimator", [KMeans, BisectingKMeans])
def test_copy_x_false_does_not_modify_x_even_when_interrupted(Estimator):
    def modify_and_interrupt(X, n_clusters, random_state):
        X += 1
        raise KeyboardInterrupt

    X = BLOBS + 1e5
    Estimator(3, copy_x=False).fit(X)
    with pytest.raises(KeyboardInterrupt):
        Estimator(3, copy_x=False, init=modify_and_interrupt).fit(X)
    assert X.tobytes() == (BLOBS + 1e5).tobytes()


@parametrize_estimators
def test_random_state_accepts_a_generator(Estimator):
    X = make_overlapping_blobs(5000, 3)
    first, second = (Estimator(random_state=np.random.default_rng(0)).fit(X) for _ in range(2))
    assert_same_fit(first, second)


@parametrize_estimators
def test_converged_is_false_at_max_iter(Estimator):
    X = make_overlapping_blobs(3000, 5)
    assert Estimator(random_state=0).fit(X).converged_ is True
    assert Estimator(random_state=0, max_iter=1).fit(X).converged_ is False
