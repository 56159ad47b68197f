"""``KMeans(refine=True)`` on one column, beside ckwrap (Ckmeans.1d.dp); both are optimal."""

from functools import partial

import numpy as np
import pytest

from .fits import compute_inertia
from .harness import compare


def fit_refined(X, sample_weight, n_clusters):
    from kmeans_fast import KMeans

    return KMeans(n_clusters, refine=True).fit(X, sample_weight=sample_weight).cluster_centers_


def fit_ckwrap(X, sample_weight, n_clusters):
    import ckwrap

    return ckwrap.ckmeans(X[:, 0], n_clusters, sample_weight).centers[:, None]


def compute_metrics(X, sample_weight, centers):
    return {"inertia": compute_inertia(X, centers, sample_weight)}


@compare({"kmeans_fast": fit_refined, "ckwrap": fit_ckwrap})
@pytest.mark.parametrize(
    ("n_samples", "n_clusters", "is_weighted"),
    [
        *((n, k, False) for n in (128, 1024, 16_384) for k in (4, 16, 64)),
        (16_384, 16, True),
        (16_384, 256, False),
        (1_000_000, 4, False),
        (1_000_000, 4, True),
        (1_000_000, 16, False),
    ],
)
def test_optimum(run_benchmark, n_samples, n_clusters, is_weighted):
    """The optimal clustering of one log-normal column"""
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(n_samples, 1))
    sample_weight = rng.random(n_samples) if is_weighted else None
    run_benchmark(
        X,
        sample_weight,
        n_clusters,
        get_metrics=partial(compute_metrics, X, sample_weight),
        warmup=(X[:100], None, 2),
    )
