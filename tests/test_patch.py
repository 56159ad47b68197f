import inspect
import multiprocessing.spawn
import pickle
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, metrics
from sklearn.base import clone
from sklearn.cluster import BisectingKMeans, KMeans, MiniBatchKMeans, k_means, kmeans_plusplus
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.utils._param_validation import InvalidParameterError

import kmeans_fast
from helpers.estimators import BLOBS, CENTERS, GROUPS, make_overlapping_blobs, run_python
from helpers.patching import record_kmeans_fast_calls
from kmeans_fast import patch_sklearn, unpatch_sklearn

SKLEARN_CLASSES = [KMeans, MiniBatchKMeans, BisectingKMeans]
parametrize_classes = pytest.mark.parametrize("Estimator", SKLEARN_CLASSES)
SCORES = [getattr(metrics, name) for name in kmeans_fast.__all__ if hasattr(metrics, name)]
X = make_overlapping_blobs(600, 4)


@pytest.fixture(autouse=True)
def apply_patch():
    patch_sklearn()
    yield
    unpatch_sklearn()


@contextmanager
def suspend_patch():
    unpatch_sklearn()
    yield
    patch_sklearn()


def call_with_and_without_patch(function):
    """Return (actual, expected), and check that only the first call ran on kmeans_fast."""
    with record_kmeans_fast_calls() as calls:
        actual = function()
    assert calls
    with suspend_patch(), record_kmeans_fast_calls() as calls:
        expected = function()
    assert not calls
    return actual, expected


def assert_same_state(actual, expected):
    """Compare all attributes, private ones and the nodes of a bisecting tree included."""
    actual = {name: value for name, value in vars(actual).items() if name != "exact_split_centers"}
    assert actual.keys() == vars(expected).keys()
    for name, value in actual.items():
        other = getattr(expected, name)
        if isinstance(other, np.random.RandomState):
            assert_array_equal(value.get_state()[1], other.get_state()[1])
            assert value.get_state()[2] == other.get_state()[2]
        elif type(other).__name__ == "_BisectingTree":
            assert type(value) is type(other)
            assert_same_state(value, other)
        elif isinstance(other, np.ndarray | np.number | float):
            assert np.asarray(value).dtype == np.asarray(other).dtype or np.ndim(other) == 0, name
            assert_allclose(np.ravel(value), np.ravel(other), atol=1e-9, err_msg=name)
        else:
            assert value == other, name


def test_unpatching_restores_every_attribute():
    targets = [*SKLEARN_CLASSES, KMeans.__base__, cluster, cluster._kmeans, multiprocessing.spawn]
    unpatch_sklearn()
    expected = [dict(vars(target)) for target in targets]
    patch_sklearn()
    patch_sklearn()
    assert [dict(vars(target)) for target in targets] != expected
    unpatch_sklearn()
    assert [dict(vars(target)) for target in targets] == expected


@parametrize_classes
@pytest.mark.parametrize("name", ["fit", "fit_predict", "predict", "transform", "score"])
def test_methods_keep_signature_and_docstring(Estimator, name):
    actual = getattr(Estimator, name)
    with suspend_patch():
        expected = getattr(Estimator, name)
    assert actual is not expected
    assert inspect.signature(actual) == inspect.signature(expected)
    assert (actual.__name__, actual.__doc__) == (expected.__name__, expected.__doc__)
    assert pickle.loads(pickle.dumps(actual)) is actual


@pytest.mark.parametrize(
    "name", [f.__name__ for f in [*SKLEARN_CLASSES, k_means, kmeans_plusplus, *SCORES]]
)
def test_public_signatures_start_with_sklearn_parameters(name):
    def list_parameters(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.kind != p.VAR_KEYWORD]

    expected = list_parameters(getattr(cluster, name, None) or getattr(metrics, name))
    assert list_parameters(getattr(kmeans_fast, name))[: len(expected)] == expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("Estimator", "parameters"),
    [
        (KMeans, {}),
        (KMeans, {"init": "random", "tol": 1e-2}),
        (KMeans, {"init": make_overlapping_blobs(15, 4), "tol": 1e-2}),
        (MiniBatchKMeans, {}),
        (MiniBatchKMeans, {"init": "random", "batch_size": 10}),
        (MiniBatchKMeans, {"tol": 1e-2, "n_init": 2, "reassignment_ratio": 0.3}),
        (BisectingKMeans, {}),
        (BisectingKMeans, {"algorithm": "elkan", "init": "k-means++"}),
        (BisectingKMeans, {"bisecting_strategy": "largest_cluster", "n_init": 2, "tol": 0.01}),
    ],
)
def test_script_keeps_its_results(Estimator, parameters, weighted):
    X = make_overlapping_blobs(6000, 4)
    weights = np.random.default_rng(0).integers(4, size=len(X)) if weighted else None

    def fit_and_score():
        model = Estimator(15, random_state=1, **parameters).fit(X, sample_weight=weights)
        return model, model.score(X)

    (actual, score), (expected, expected_score) = call_with_and_without_patch(fit_and_score)
    assert type(actual) is Estimator
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert score == pytest.approx(expected_score)
    assert Estimator is BisectingKMeans or actual.n_iter_ == expected.n_iter_


@settings(max_examples=30)
@given(
    Estimator=st.sampled_from(SKLEARN_CLASSES),
    container=st.sampled_from([np.asarray, sparse.csr_array, sparse.csr_matrix]),
    n_clusters=st.integers(1, 9),
    seed=st.integers(0, 99),
)
def test_fitted_state_equals_sklearn_state(Estimator, container, n_clusters, seed):
    model = Estimator(n_clusters, random_state=seed, tol=1e-3)
    assert_same_state(*call_with_and_without_patch(lambda: clone(model).fit(container(X + 5))))


@pytest.mark.parametrize("patched_steps", [(0, 1, 2, 3), (0, 1), (2, 3), (1, 3)])
@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
def test_partial_fit_continues_across_the_patch(patched_steps, first_method):
    def train(patched_steps):
        model = MiniBatchKMeans(12, random_state=0, reassignment_ratio=0.3)
        for step, batch in enumerate(np.split(X, 4)):
            (patch_sklearn if step in patched_steps else unpatch_sklearn)()
            getattr(model, "partial_fit" if step else first_method)(batch)
        return model

    assert_same_state(train(patched_steps), train(()))


@parametrize_classes
@pytest.mark.parametrize("n_clusters", [1, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_model_answers_queries_on_either_side_of_the_patch(Estimator, n_clusters, dtype, container):
    data = container((X + 3).astype(dtype))
    for model in call_with_and_without_patch(
        lambda: Estimator(n_clusters, random_state=0).fit(data)
    ):
        for method in (model.predict, model.transform, model.score):
            actual, expected = call_with_and_without_patch(lambda method=method: method(data))
            assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
            assert np.ndim(actual) == 0 or actual.dtype == expected.dtype
        assert_array_equal(model.predict(data), model.labels_)


def test_bisecting_predict_equals_labels_despite_an_outlier():
    data = np.vstack([X, np.full(4, 1e19)])
    model = BisectingKMeans(8, random_state=0).fit(data)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(data), model.labels_)


def test_estimated_inertia_equals_sklearn_estimate():
    weights = np.arange(len(X)) % 5 + 1
    model = MiniBatchKMeans(random_state=0, batch_size=200, compute_labels=False)
    actual, expected = call_with_and_without_patch(
        lambda: clone(model).fit(X, sample_weight=weights).inertia_
    )
    assert actual == pytest.approx(expected)
    assert_array_equal(model.fit_predict(X), model.predict(X))


def test_k_means_keeps_its_results():
    X = make_overlapping_blobs(6000, 4)
    actual, expected = call_with_and_without_patch(
        lambda: k_means(X, 15, random_state=0, return_n_iter=True)
    )
    assert_array_equal(actual[1], expected[1])
    assert actual[3] == expected[3] > kmeans_fast.KMeans(15, random_state=0).fit(X).n_iter_


@pytest.mark.parametrize("score", SCORES)
def test_scores_imported_before_the_patch_are_accelerated(score):
    assert_allclose(*call_with_and_without_patch(lambda: score(BLOBS, GROUPS)))


@pytest.mark.parametrize("module", [metrics, kmeans_fast])
@pytest.mark.parametrize(
    "options",
    [{"metric": name} for name in ("chebyshev", "l2", "sqeuclidean", "cosine")]
    + [{"metric": "minkowski", "p": 3}, {"squared": True}, {"n_jobs": 1, "working_memory": 9}],
)
def test_silhouette_accepts_every_metric(module, options):
    with suspend_patch():
        expected = metrics.silhouette_samples(BLOBS, GROUPS, **options)
    assert_allclose(module.silhouette_samples(BLOBS, GROUPS, **options), expected, atol=1e-9)
    assert module.silhouette_score(BLOBS, GROUPS, **options) == pytest.approx(expected.mean())


INTERNAL_CALLERS = {
    "kmeans_plusplus": lambda: kmeans_plusplus(X, 9, random_state=0)[1],
    "spectral": lambda: cluster.SpectralClustering(3, random_state=0).fit_predict(X[:90]),
    "bicluster": lambda: cluster.SpectralCoclustering(2, random_state=0).fit(X**2).row_labels_,
    "mixture": lambda: GaussianMixture(3, random_state=0).fit_predict(X),
    "mixture_seeding": lambda: (
        GaussianMixture(3, init_params="k-means++", random_state=0).fit(X).means_
    ),
    "discretizer": lambda: KBinsDiscretizer(strategy="kmeans", encode="ordinal").fit_transform(X),
}


@pytest.mark.parametrize("name", INTERNAL_CALLERS)
def test_callers_inside_sklearn_are_accelerated(name):
    assert_allclose(*call_with_and_without_patch(INTERNAL_CALLERS[name]))


def test_subclass_is_accelerated():
    class ScaledKMeans(KMeans):
        def __init__(self, scale=2):
            super().__init__(3, random_state=0)
            self.scale = scale

        def fit(self, X, y=None):
            return super().fit(X * self.scale)

    assert_same_state(*call_with_and_without_patch(lambda: ScaledKMeans().fit(X)))


def test_private_overrides_take_effect(monkeypatch):
    class FixedSeeds(KMeans):
        def _init_centroids(self, X, **options):
            return X[:3].copy()

    class SquaredDistances(KMeans):
        def _transform(self, X):
            return super()._transform(X) ** 2

    assert_array_equal(FixedSeeds(3).fit(X).labels_, KMeans(3, init=X[:3]).fit(X).labels_)
    model = SquaredDistances(3).fit(X)
    assert model.transform(X).min(axis=1).sum() == pytest.approx(model.inertia_)
    monkeypatch.setattr(cluster._kmeans, "euclidean_distances", lambda X, Y: np.zeros((len(X), 3)))
    assert not KMeans(3).fit_transform(X).any()


def test_given_rare_center_is_kept():
    X, init = np.vstack([np.tile(BLOBS, (30, 1)), [60, 60]]), [*CENTERS, [60, 60]]
    model = MiniBatchKMeans(4, init=init, random_state=0).fit(X)
    assert model.cluster_centers_[3].tolist() == [60, 60]


@parametrize_classes
def test_feature_names_output_container_and_metadata_routing(Estimator):
    frame, weights = pd.DataFrame(X, columns=list("abcd")), np.arange(len(X)) % 3 + 1

    def run_pipeline():
        with sklearn.config_context(enable_metadata_routing=True):
            model = Estimator(3, random_state=0).set_fit_request(sample_weight=True)
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            pipeline = make_pipeline(scaler, model).set_output(transform="pandas")
            return pipeline.fit_transform(frame, sample_weight=weights), pipeline.transform(frame)

    for actual, expected in zip(*call_with_and_without_patch(run_pipeline), strict=True):
        pd.testing.assert_frame_equal(actual, expected)
    model = Estimator(3).fit(frame)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("dcba")])
    assert not hasattr(model.fit(X), "feature_names_in_")


@parametrize_classes
@pytest.mark.parametrize(
    "parameters",
    [{"n_clusters": 0}, {"init": "farthest"}, {"random_state": np.random.default_rng(0)}],
)
def test_invalid_parameters_raise_sklearn_error(Estimator, parameters):
    with pytest.raises(InvalidParameterError, match=next(iter(parameters))):
        Estimator(**parameters).fit(X)


@parametrize_classes
def test_failed_fit_leaves_the_model_unchanged(Estimator):
    model = Estimator(3)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan)
    for method in (model.predict, model.transform, model.score):
        with pytest.raises(NotFittedError):
            method(X)
    expected = dict(vars(model.fit(X)))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan)
    assert vars(model) == expected


@parametrize_classes
def test_predict_during_refit_sees_a_complete_model(Estimator):
    model = Estimator(12, random_state=0).fit(X)
    expected = model.predict(X)
    thread = threading.Thread(target=lambda: [model.fit(X) for _ in range(20)])
    thread.start()
    while thread.is_alive():
        assert_array_equal(model.predict(X), expected)


def test_pickles_load_without_kmeans_fast(tmp_path):
    data = X.astype(np.float32)
    models = [Estimator(5, random_state=0).fit(data) for Estimator in SKLEARN_CLASSES]
    (tmp_path / "models").write_bytes(pickle.dumps((data, models)))
    code = """
        import pickle, sys
        sys.modules["kmeans_fast"] = sys.modules["_kmeans_fast"] = None
        X, models = pickle.load(open(sys.argv[1], "rb"))
        for model in models:
            assert (model.predict(X) == model.labels_).all()
            assert model.transform(X).shape == (len(X), len(model.get_feature_names_out()))
        print(models[1].partial_fit(X).n_steps_)
    """
    assert int(run_python(code, tmp_path / "models")) == models[1].n_steps_ + 1
