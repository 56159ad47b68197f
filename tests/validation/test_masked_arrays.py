"""The values under a mask are not data, so they are rejected."""

import numpy as np
import pytest

import kmeans_fast
from helpers.estimators import BLOBS, CENTERS, GROUPS, assert_same_fit, parametrize_estimators
from helpers.storage import limit_working_memory
from kmeans_fast import KMeans, MiniBatchKMeans


def mask_last_value(array):
    masked = np.ma.array(array, copy=True)
    masked[(-1,) * masked.ndim] = np.ma.masked
    return masked


@parametrize_estimators
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
@pytest.mark.parametrize("megabytes", [1000, 0.001], ids=["in_memory", "streamed"])
@pytest.mark.parametrize("container", [np.asanyarray, list])
def test_masked_x_is_rejected(Estimator, method, megabytes, container):
    model = Estimator(3).fit(BLOBS)
    with limit_working_memory(megabytes), pytest.raises(ValueError, match="X has masked values"):
        getattr(model, method)(container(mask_last_value(BLOBS)))


@parametrize_estimators
@pytest.mark.parametrize("method", ["fit", "score"])
@pytest.mark.parametrize("megabytes", [1000, 0.001], ids=["in_memory", "streamed"])
def test_masked_sample_weight_is_rejected(Estimator, method, megabytes):
    model, weights = Estimator(3).fit(BLOBS), mask_last_value(np.ones(len(BLOBS)))
    with limit_working_memory(megabytes), pytest.raises(ValueError, match="sample_weight has mask"):
        getattr(model, method)(np.ma.array(BLOBS), sample_weight=weights)


@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_masked_init_is_rejected(Estimator):
    with pytest.raises(ValueError, match="init has masked values"):
        Estimator(3, init=mask_last_value(CENTERS)).fit(BLOBS)


def test_masked_centers_are_rejected():
    with pytest.raises(ValueError, match="centers has masked values"):
        KMeans.from_centers(mask_last_value(CENTERS))


@pytest.mark.parametrize("name", [name for name in kmeans_fast.__all__ if name.endswith("_score")])
def test_scores_reject_masked_x(name):
    with pytest.raises(ValueError, match="X has masked values"):
        getattr(kmeans_fast, name)(mask_last_value(BLOBS), GROUPS)


@parametrize_estimators
def test_masked_array_without_masked_values_is_accepted(Estimator):
    inputs = np.ma.array(BLOBS, mask=False), BLOBS
    assert_same_fit(*(Estimator(3, random_state=0).fit(X) for X in inputs))
