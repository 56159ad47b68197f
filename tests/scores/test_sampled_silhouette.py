"""Silhouettes from a sample of the queries or of the references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference
from helpers.estimators import parametrize_containers
from kmeans_fast import silhouette_samples
from kmeans_fast._scores import sampled_silhouette
from kmeans_fast._scores.sampled_silhouette import (
    SilhouetteReference,
    compute_standard_errors,
    estimate_silhouettes,
    sample_query_indices,
)


@parametrize_containers
def test_estimates_are_exact_for_few_rows_and_close_for_many(container, monkeypatch):
    X, groups = reference.make_blobs(6000)
    groups[:3] = 3, 4, 4
    exact = silhouette_samples(X, groups)
    assert_array_equal(
        estimate_silhouettes(container(X), groups), silhouette_samples(container(X), groups)
    )
    monkeypatch.setattr(sampled_silhouette, "MAX_EXACT_SAMPLES", 1000)
    estimate = estimate_silhouettes(container(X), groups, 0)
    assert 0 < np.abs(estimate - exact).max() < 0.05
    assert np.abs(estimate - exact).mean() < 0.01
    assert_array_equal(estimate_silhouettes(container(X), groups, 0), estimate)


def test_a_reference_of_all_rows_gives_the_exact_silhouettes():
    X, labels = reference.make_blobs()
    labels[0] = 3  # a singleton
    actual = SilhouetteReference(X, labels, np.bincount(labels)).estimate_silhouettes(
        X[:70], labels[:70]
    )
    assert_allclose(actual, silhouette_samples(X, labels)[:70], atol=1e-5)


def test_a_reference_handles_an_empty_batch_and_a_single_cluster():
    X, labels = reference.make_blobs()
    three_clusters = SilhouetteReference(X, labels, np.bincount(labels))
    assert three_clusters.estimate_silhouettes(X[:0], labels[:0]).shape == (0,)
    one_cluster = SilhouetteReference(X, 0 * labels, np.array([len(X)]))
    assert np.isnan(one_cluster.estimate_silhouettes(X, 0 * labels)).all()


@pytest.mark.parametrize(("n_samples", "expected_count"), [(6250, 4000), (100_000, 2000)])
def test_query_indices_are_sorted_and_distinct(n_samples, expected_count):
    indices = sample_query_indices(n_samples, 5000, seed=0)
    assert len(indices) == expected_count
    assert (np.diff(indices) > 0).all()


def test_standard_errors_have_the_finite_population_correction():
    silhouettes = np.array([[0.0, 0.0, 1.0, 1.0], [np.nan] * 4])
    assert_allclose(compute_standard_errors(silhouettes, 8), [0.5 / np.sqrt(8), 0])
    assert_array_equal(compute_standard_errors(silhouettes, 4), 0)
