"""Pickles, which are the estimators' stored format."""

import io
import os
import pickle

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kmeans_fast
from helpers import stored_models
from helpers.estimators import (
    BLOBS,
    assert_consistent,
    assert_same_fit,
    make_estimator,
    make_overlapping_blobs,
    parametrize_estimators,
    run_python,
)
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans
from kmeans_fast._runtime.kernels import cpu

RELEASES = ["0.1.0", "0.2.0"]


@parametrize_estimators
def test_joblib_loads_a_model_as_a_read_only_memmap(Estimator, tmp_path):
    model = make_estimator(Estimator).fit(BLOBS)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_consistent(mapped, BLOBS)
    if Estimator is MiniBatchKMeans:
        assert_same_fit(mapped.partial_fit(BLOBS), model.partial_fit(BLOBS))


class RestrictedUnpickler(pickle.Unpickler):
    """Loads only kmeans_fast's estimators, NumPy arrays and builtins."""

    def find_class(self, module, name):
        if module.startswith("kmeans_fast."):
            assert name.endswith(("KMeans", "KPrototypes"))
        else:
            assert module.startswith("numpy")
            assert name in ("_reconstruct", "ndarray", "dtype", "scalar")
        return super().find_class(module, name)


def test_pickle_contains_only_arrays_and_builtins():
    stored = io.BytesIO(pickle.dumps(stored_models.fit_models(), 4))
    for model in RestrictedUnpickler(stored).load():
        assert_array_equal(model.predict(stored_models.X), model.labels_)


@pytest.mark.parametrize("release", RELEASES)
def test_pickles_of_earlier_releases_load_and_predict(release):
    X = stored_models.X
    with (stored_models.DIRECTORY / f"{release}.pickle").open("rb") as file:
        models = RestrictedUnpickler(file).load()
    assert len(models) >= 8
    for model in models:
        assert_array_equal(model.predict(X), model.labels_)
        assert model.transform(X).shape == (len(X), 4)
        assert clone(model).fit(X).inertia_ > 0
        if isinstance(model, MiniBatchKMeans) and model.metric == "euclidean":
            assert_consistent(model.partial_fit(X), X)
        elif isinstance(model, MiniBatchKMeans):
            assert_array_equal(model.partial_fit(X).predict(X), model.labels_)


def load_objects(release):
    return pickle.loads((stored_models.DIRECTORY / f"{release}.objects.pickle").read_bytes())


def test_this_release_has_stored_files():
    assert kmeans_fast.__version__ in RELEASES


@pytest.mark.parametrize("release", RELEASES)
def test_sweep_results_of_earlier_releases_load(release):
    result = load_objects(release)["sweep"]
    assert isinstance(result, kmeans_fast.SweepResult)
    assert f"best_k={result.best_model.n_clusters}" in repr(result)
    assert result.runner_up_k != result.best_k
    assert_array_equal(result.best_model.predict(stored_models.X), result.best_model.labels_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", RELEASES[1:])
def test_patched_and_faiss_models_of_earlier_releases_predict(release):
    X, objects = stored_models.X, load_objects(release)
    for is_patched in True, False:
        (kmeans_fast.patch_sklearn if is_patched else kmeans_fast.unpatch_sklearn)()
        for model in objects["patched"]:
            assert_array_equal(model.predict(X), model.labels_)
    model, (sq_distances, labels) = objects["faiss"]
    assert_allclose(model.assign(X)[0], sq_distances, rtol=1e-6)
    assert_array_equal(model.assign(X)[1], labels)
    assert_array_equal(model.index.search(X, 2)[1][:, 0], labels)


def test_pickle_works_with_another_thread_count_and_instruction_set(tmp_path):
    X = make_overlapping_blobs(3000, 20)
    models = [E(9, random_state=0).fit(X) for E in (KMeans, MiniBatchKMeans, BisectingKMeans)]
    (tmp_path / "models").write_bytes(pickle.dumps((X, models)))
    code = """
        import pickle, sys
        from kmeans_fast._runtime.threads import get_thread_count
        X, models = pickle.load(open(sys.argv[1], "rb"))
        for model in models:
            print(get_thread_count(model.n_threads), (model.predict(X) == model.labels_).all())
    """
    baseline = cpu.get_instruction_sets()[-1]
    environment = {**os.environ, "KMEANS_FAST_ISA": baseline, "OMP_NUM_THREADS": "5"}
    assert run_python(code, tmp_path / "models", env=environment).splitlines() == ["5 True"] * 3
