"""Missing values and trimming beside a plain ``KMeans``, and ``KPrototypes`` beside kmodes."""

from functools import partial

import numpy as np
import pytest

from . import datasets
from .harness import WARMUP_ROWS, compare
from .timing import Implementation

CASES = [
    "s1",
    "letter",
    "skin",
    "mixture-1Mx4",
    "mixture-1Mx16",
    "mixture-500kx32",
    "fashion-k10",
    "minilm-10k",
]
MISSING_FRACTION = 0.1
# name: (rows, numeric columns, levels of each categorical column, groups, k)
TABLE_CASES = {
    "10k-separated": (10_000, 6, (3, 5, 8, 20), 8, 8),
    "10k-overlapping": (10_000, 3, (2, 4, 6, 12), 20, 6),
}
GAMMA = 1.0


def fit_estimator(name, parameters, X, n_clusters, seed=0):
    import kmeans_fast

    return getattr(kmeans_fast, name)(n_clusters, random_state=seed, **parameters).fit(X).inertia_


def remove_values(X, n_clusters):
    is_missing = np.random.default_rng(1).random(X.shape, np.float32) < MISSING_FRACTION
    return np.where(is_missing, np.nan, X), n_clusters


@compare(
    {
        "kmeans_fast": Implementation(
            partial(fit_estimator, "KMeans", {"metric": "nan_euclidean"}),
            remove_values,
            "lacks 10% of the values, and so about 10% of the inertia",
        ),
        "complete": partial(fit_estimator, "KMeans", {}),
    }
)
@pytest.mark.parametrize("case", CASES)
def test_missing_values(run_benchmark, case):
    """KMeans(k, metric="nan_euclidean") beside KMeans(k) on the complete rows"""
    run_fit_benchmark(run_benchmark, case)


@compare(
    {
        "kmeans_fast": partial(fit_estimator, "TrimmedKMeans", {}),
        "untrimmed": partial(fit_estimator, "KMeans", {}),
    }
)
@pytest.mark.parametrize("case", CASES)
def test_trimming(run_benchmark, case):
    """TrimmedKMeans(k) beside KMeans(k)"""
    run_fit_benchmark(run_benchmark, case)


def load_case(case):
    if case == "s1":  # Fränti and Virmajoki
        return np.load(datasets.get_data_path("known_k/s1.npz"))["X"].astype(float), 15
    if case == "minilm-10k":
        return datasets.load_case("minilm")[0][:10_000], 64
    return datasets.load_case(case)


def run_fit_benchmark(run_benchmark, case):
    X, n_clusters = load_case(case)
    run_benchmark(
        X,
        n_clusters,
        get_metrics=lambda inertia: {"inertia": inertia},
        seeds=range(8),  # the iteration count of either fit varies severalfold with the seed
        warmup=(X[:WARMUP_ROWS], n_clusters),
    )


def make_table(n_samples, n_numeric, level_counts, n_groups):
    """Return numbers, then codes that equal those of the row's group with probability 0.6."""
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=n_samples)
    numbers = 1.5 * rng.normal(size=(n_groups, n_numeric))[groups]
    numbers += rng.normal(size=numbers.shape)
    modes = rng.integers(level_counts, size=(n_groups, len(level_counts)))[groups]
    noise = rng.integers(level_counts, size=modes.shape)
    codes = np.where(rng.random(modes.shape) < 0.6, modes, noise)
    return np.hstack([numbers / numbers.std(axis=0), codes])


def fit_prototypes(X, categorical, n_clusters, seed=0):
    from kmeans_fast import KPrototypes

    model = KPrototypes(
        n_clusters, gamma=GAMMA, categorical=categorical, n_init=1, random_state=seed
    )
    return model.fit(X).cost_


def fit_kmodes(X, categorical, n_clusters, seed=0):
    from kmodes.kprototypes import KPrototypes

    model = KPrototypes(n_clusters, gamma=GAMMA, n_init=1, random_state=seed)
    return model.fit(X, categorical=categorical).cost_


@compare({"kmeans_fast": fit_prototypes, "kmodes": fit_kmodes})
@pytest.mark.parametrize("case", TABLE_CASES)
def test_prototypes(run_benchmark, case, pytestconfig):
    """KPrototypes(k, gamma=1, n_init=1)"""
    *shape, n_clusters = TABLE_CASES[case]
    X = make_table(*shape)
    arguments = list(range(shape[1], X.shape[1])), n_clusters
    run_benchmark(
        X,
        *arguments,
        get_metrics=lambda cost: {"cost": cost},
        seeds=range(pytestconfig.option.seeds or 4),
        warmup=(X[:200], *arguments),
    )
