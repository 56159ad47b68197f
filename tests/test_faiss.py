"""`kmeans_fast.faiss.Kmeans`, beside faiss's own."""

import pickle

import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.estimators import run_python
from kmeans_fast import faiss as adapter
from kmeans_fast.faiss import Kmeans

N_FEATURES, N_CLUSTERS = 12, 7
X = np.random.default_rng(0).normal(1, 10, (600, N_FEATURES)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).uniform(0.5, 4, len(X)).astype(np.float32)


def train_both(weights=None, **options):
    models = [module.Kmeans(N_FEATURES, N_CLUSTERS, **options) for module in (adapter, faiss)]
    for model in models:
        assert model.train(X, weights, X[:N_CLUSTERS]) == (model.obj[-1] if len(model.obj) else 0)
    return models


def assert_same_results(results, expected_results):
    for result, expected in zip(results, expected_results, strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        assert_allclose(result, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "options", [{}, {"spherical": True}, {"int_centroids": True}, {"niter": 0}], ids=str
)
def test_matches_faiss_from_the_same_centroids(options, weights):
    model, expected = train_both(weights, **{"niter": 3, **options})
    assert_same_results([model.centroids, model.obj], [expected.centroids, expected.obj])
    for record, expected_record in zip(
        model.iteration_stats, expected.iteration_stats, strict=True
    ):
        assert list(record) == list(expected_record)
        assert 0 < record["time_search"] <= record["time"]
        for name in ("obj", "imbalance_factor", "nsplit"):
            assert record[name] == pytest.approx(expected_record[name], rel=1e-5)
    assert (model.index.ntotal, model.index.d) == (expected.index.ntotal, expected.index.d)
    for rows, count in [(X, 1), (X, 3), (X[:1], N_CLUSTERS + 2), (X[:0], 2)]:
        assert_same_results(model.index.search(rows, count), expected.index.search(rows, count))
    assert_same_results(model.assign(X.astype(float)), expected.assign(X.astype(float)))


def test_converges_to_the_centroids_of_faiss():
    model, expected = train_both(niter=300)
    assert len(model.obj) < 300
    assert_same_results([model.centroids, model.obj[-1]], [expected.centroids, expected.obj[-1]])


@pytest.mark.parametrize("spherical", [False, True])
def test_assign_uses_replaced_centroids_of_any_norm(spherical):
    model, expected = train_both(niter=1, spherical=spherical)
    model.centroids = expected.centroids = X[:20] * WEIGHTS[:20, None]
    assert_same_results(model.assign(X[20:]), expected.assign(X[20:]))


def test_has_every_option_of_faiss_with_its_default():
    expected = faiss.ClusteringParameters()
    names = [name for name, value in vars(type(expected)).items() if isinstance(value, property)]
    defaults = {name: getattr(expected, name) for name in names if name != "thisown"}
    assert {name: getattr(Kmeans(2, 3).cp, name) for name in defaults} == defaults
    assert Kmeans(2, 3, gpu=False, **defaults).cp.niter == 25
    for name in ("ClusteringInitMethod_RANDOM", "ClusteringInitMethod_KMEANS_PLUS_PLUS"):
        assert getattr(adapter, name) == getattr(faiss, name)


@pytest.mark.parametrize(
    "options",
    [
        {"gpu": True},
        {"progressive_dim_steps": 4},
        {"early_stop_threshold": 0.01},
        {"use_super_kmeans": True},
        {"init_method": faiss.ClusteringInitMethod_AFK_MC2},
        {"spherical": True, "int_centroids": True},
    ],
    ids=str,
)
def test_unsupported_option_raises(options):
    with pytest.raises(NotImplementedError, match=next(iter(options))):
        Kmeans(N_FEATURES, N_CLUSTERS, **options)
    model = Kmeans(N_FEATURES, N_CLUSTERS)
    for name, value in options.items():
        setattr(model.cp, name, value)
    with pytest.raises(NotImplementedError, match=next(iter(options))):
        model.train(X)


@pytest.mark.parametrize("options", [{"n_iter": 3}, {"niter": -1}, {"nredo": 0}], ids=str)
def test_invalid_option_raises(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        Kmeans(N_FEATURES, N_CLUSTERS, **options)


@pytest.mark.parametrize("init_method", [0, 1])
def test_seed_determines_the_result_and_restarts_improve_it(init_method):
    def train(**options):
        return Kmeans(N_FEATURES, N_CLUSTERS, niter=2, init_method=init_method, **options).train(X)

    assert train() == train() != train(seed=1)
    assert train(nredo=20) < train()
    assert train(nredo=20, spherical=True) > train(spherical=True)


def test_trains_on_a_sample_but_checks_all_rows():
    model = Kmeans(1, 1, min_points_per_centroid=1, max_points_per_centroid=2)
    model.train(np.arange(1000)[:, None], init_centroids=[[1e6]])
    assert model.obj[0] == pytest.approx(2e12, rel=0.01)
    with pytest.raises(ValueError, match="NaN"):
        model.train(np.append(np.ones(1000), np.nan)[:, None])


def test_frozen_centroids_stay_and_the_others_are_trained():
    model = Kmeans(N_FEATURES, N_CLUSTERS, frozen_centroids=True, niter=300)
    model.train(X, init_centroids=X[:2])
    assert_array_equal(model.centroids[:2], X[:2])
    assert_allclose(model.centroids[2], X[model.assign(X)[1] == 2].mean(axis=0), atol=1e-4)


def test_empty_cluster_is_counted_and_refilled():
    model = Kmeans(N_FEATURES, 2)
    model.train(X, init_centroids=X[:2] + np.array([[0], [1e6]]))
    assert [record["nsplit"] for record in model.iteration_stats[:2]] == [1, 0]


def test_invalid_input_raises():
    model = Kmeans(N_FEATURES, N_CLUSTERS)
    with pytest.raises(RuntimeError, match="Call train"):
        model.assign(X)
    with pytest.raises(ValueError, match=r"expected shape is \(n, 12\)"):
        model.train(X[:, 1:])
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=7"):
        model.train(X[:3])
    with pytest.raises(ValueError, match="number of clusters 7"):
        model.train(X, init_centroids=X[:8])


def test_few_rows_warn_and_verbose_prints_each_iteration(capsys):
    model = Kmeans(N_FEATURES, N_CLUSTERS, niter=2, verbose=True)
    with pytest.warns(UserWarning, match="min_points_per_centroid=39"):
        model.train(X[:200])
    assert capsys.readouterr().out.count("objective=") == len(model.obj) == 2


def test_pickle_and_reset():
    model = train_both(niter=1)[0]
    assert_same_results(pickle.loads(pickle.dumps(model)).assign(X), model.assign(X))
    model.reset(3)
    assert (model.centroids, model.obj, model.iteration_stats) == (None, None, None)
    model.train(X)
    assert model.centroids.shape == (3, N_FEATURES)


def test_does_not_import_faiss():
    run_python("import sys, kmeans_fast.faiss; assert 'faiss' not in sys.modules")
