"""Data, parametrizations and assertions for the estimators' tests."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import sparse

from helpers.reference import compute_sq_distances, make_blobs
from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans

ESTIMATORS = [KMeans, MiniBatchKMeans, BisectingKMeans]
parametrize_estimators = pytest.mark.parametrize("Estimator", ESTIMATORS)
parametrize_containers = pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array], ids=["dense", "csr"]
)
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

# (n_samples, n_features, n_clusters)
SHAPES = st.sampled_from(
    [
        (40, 1, 3),
        (200, 2, 1),
        (333, 3, 7),
        (5000, 2, 70),
        (1100, 9, 17),
        (700, 20, 64),
        (300, 150, 5),
    ]
)
SEEDS = st.integers(0, 2**32 - 1)

# Three interleaved unit Gaussians.
CENTERS = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]])
BLOBS, GROUPS = make_blobs()
BLOBS.flags.writeable = False


def make_estimator(Estimator, n_clusters=3, **parameters):
    """Return an estimator that reliably finds well-separated groups."""
    defaults = {"init": "k-means++", "n_init": 3, "random_state": 0}
    return Estimator(n_clusters, **defaults | parameters)


def make_overlapping_blobs(n_samples, n_features, seed=0):
    """Return groups that overlap, so that a fit takes many iterations."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(12, n_features))
    return means[rng.integers(12, size=n_samples)] + rng.normal(size=(n_samples, n_features))


def make_sparse_rows(n_samples, n_features, row_nnz, seed=0):
    """Return a CSR matrix with int32 indices, whose low columns are the most frequent."""
    rng, nnz = np.random.default_rng(seed), n_samples * row_nnz
    rows = np.repeat(np.arange(n_samples), row_nnz)
    columns = (n_features * rng.random(nnz) ** 2).astype(np.int32)
    X = sparse.csr_array((rng.random(nnz), (rows, columns)), (n_samples, n_features))
    return sparse.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)


def shuffle_row_entries(X, rng):
    """Return the same matrix with each row's entries in random order."""
    order = np.lexsort((rng.random(X.nnz), np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))))
    return sparse.csr_array((X.data[order], X.indices[order], X.indptr), X.shape)


def assert_same_fit(actual, expected):
    np.testing.assert_array_equal(actual.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(actual.labels_, expected.labels_)
    assert actual.inertia_ == expected.inertia_


def assert_consistent(model, X, weights=None):
    """Assert that `labels_` and `inertia_` agree with `predict`, `score` and the centers."""
    dense = X.toarray() if sparse.issparse(X) else np.asarray(X[:])
    sq_distances = compute_sq_distances(dense, model.cluster_centers_)
    assigned = sq_distances[np.arange(len(sq_distances)), np.asarray(model.labels_)]
    if not isinstance(model, BisectingKMeans):
        np.testing.assert_allclose(assigned, sq_distances.min(axis=1), rtol=1e-12)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    inertia = pytest.approx(
        assigned.sum() if weights is None else assigned @ weights, rel=1e-9, abs=1e-20
    )
    assert model.inertia_ == inertia
    assert -model.score(X, sample_weight=weights) == inertia


def run_python(code, *arguments, **options):
    """Return the stdout of a new interpreter. A crash or a timeout fails the test."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
