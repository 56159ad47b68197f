"""Blockwise PCA against scikit-learn's."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from kmeans_fast._algorithms.pca import fit_pca


@settings(max_examples=20)
@given(st.sampled_from([3, 40, 600]), st.integers(1, 70), st.sampled_from([0, 1e6]))
def test_pca_equals_sklearn_for_any_blocks(n_features, n_blocks, origin):
    X = np.random.default_rng(0).normal(size=(60, n_features)) * 0.7 ** np.arange(n_features)
    X += origin
    actual = fit_pca(lambda: np.array_split(X, n_blocks), X.shape, 3)
    expected = PCA(3, svd_solver="full").fit(X)
    assert_allclose(actual.mean, expected.mean_, atol=1e-9)
    assert_allclose(actual.components, expected.components_, atol=1e-6)
    assert_allclose(actual.explained_variance_ratio, expected.explained_variance_ratio_, rtol=1e-6)
