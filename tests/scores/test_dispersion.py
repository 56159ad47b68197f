"""The Calinski-Harabasz and Davies-Bouldin scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics

from helpers import reference
from kmeans_fast import calinski_harabasz_score, davies_bouldin_score
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._scores.dispersion import (
    compute_calinski_harabasz,
    compute_cluster_moments,
    compute_davies_bouldin,
)


@pytest.mark.parametrize("score", [calinski_harabasz_score, davies_bouldin_score])
@given(
    n=st.sampled_from([5, 67, 900]),
    d=st.sampled_from([1, 3, 20]),
    k=st.sampled_from([2, 3, 40]),
    container=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix]),
    dtype=st.sampled_from(["f4", "f8", "i4"]),
)
def test_scores_match_sklearn(score, n, d, k, container, dtype):
    rng = np.random.default_rng([n, d, k])
    X = (1000 * reference.make_mixture(rng, n, d) * (rng.random((n, d)) < 0.8)).astype(dtype)
    labels = rng.permutation(n) % min(k, n - 1)
    expected = getattr(metrics, score.__name__)(X.astype(np.float64), labels)
    assert score(container(X), labels) == pytest.approx(expected, rel=1e-7)


def test_davies_bouldin_with_more_means_than_one_block_holds():
    X, labels = np.random.default_rng(0).normal(size=(1800, 9)), np.arange(1800) % 600
    assert davies_bouldin_score(X, labels) == pytest.approx(metrics.davies_bouldin_score(X, labels))


def test_clusters_with_zero_inertia_or_equal_means():
    groups = [0, 0, 1, 1]
    assert calinski_harabasz_score([[0.1], [0.1], [0.7], [0.7]], groups) == 1
    assert davies_bouldin_score([[0.1], [0.1], [0.7], [0.7]], groups) == 0
    assert calinski_harabasz_score([[-1], [1], [-2], [2]], groups) == 0
    assert davies_bouldin_score([[-1], [1], [-2], [2]], groups) == 0
    assert davies_bouldin_score([[0.1], [0.5], [-0.7], [1.3]], groups) == 0


def compute_internal_scores(X, labels, n_clusters):
    dataset = DenseDataset(X, None, 1)
    moments = compute_cluster_moments(dataset, labels, n_clusters)
    return compute_calinski_harabasz(moments), compute_davies_bouldin(dataset, labels, moments)


def test_internal_functions_skip_empty_clusters():
    X, groups = reference.make_blobs()
    labels = groups.astype(np.int32)
    expected = calinski_harabasz_score(X, groups), davies_bouldin_score(X, groups)
    assert compute_internal_scores(X, 2 * labels + 1, 7) == pytest.approx(expected)
    assert np.isnan(compute_internal_scores(X, 0 * labels, 2)).all()
