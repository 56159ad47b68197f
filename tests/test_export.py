import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from helpers.estimators import make_overlapping_blobs
from kmeans_fast import KMeans, MiniBatchKMeans

X = make_overlapping_blobs(500, 4)


@pytest.mark.parametrize("metric", ["cosine", "nan_euclidean"])
def test_other_metric_is_refused_with_a_route_to_its_labels(metric):
    model = KMeans(5, metric=metric, random_state=0).fit(X)
    with pytest.raises(ValueError, match=rf"{metric}.*from_centers\(model.cluster_centers_\)"):
        model.to_sklearn()
    converted = KMeans.from_centers(model.cluster_centers_).to_sklearn()
    assert_array_equal(converted.predict(X), model.labels_)


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_conversion_copies_and_does_not_fit(Estimator, monkeypatch):
    monkeypatch.setattr(getattr(cluster, Estimator.__name__), "fit", None)
    model = Estimator(5, random_state=0).fit(X)
    converted = model.to_sklearn()
    assert converted.score(X) == pytest.approx(model.score(X))
    assert_array_equal(converted.get_feature_names_out(), model.get_feature_names_out())
    for name in ("cluster_centers_", "labels_"):
        assert_array_equal(getattr(converted, name), getattr(model, name))
        assert not np.shares_memory(getattr(converted, name), getattr(model, name))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_converted_model_continues_partial_fit(dtype):
    first, second = np.split(X.astype(dtype), 2)
    model = MiniBatchKMeans(5, random_state=0).partial_fit(first)
    actual = model.to_sklearn().partial_fit(second).cluster_centers_
    assert_allclose(actual, model.partial_fit(second).cluster_centers_, atol=1e-5)
