"""``KMeans(refine=True)``: its optimality gap to the best known solutions, and its time.

The solutions are from Bagirov (2008) and Aloise et al. (2012); the data from TSPLIB (Reinelt) and
UCI.
"""

import csv

import numpy as np
import pytest

from . import datasets
from .harness import compare


def fit_refined(X, k, seed):
    from kmeans_fast import KMeans

    return KMeans(k, refine=True, random_state=seed).fit(X).inertia_


def fit_default(X, k, seed):
    from kmeans_fast import KMeans

    return KMeans(k, random_state=seed).fit(X).inertia_


def fit_breathing(X, k, seed):
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=seed).fit(X).inertia_


def fit_ten_inits(X, k, seed):
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=10, random_state=seed).fit(X).inertia_


def bind_gap_computation(fit):
    def compute_gaps(cases, seeds):
        return [
            100 * (fit(X, k, seed) / best_inertia - 1)
            for X, k, best_inertia in cases
            for seed in seeds
        ]

    return compute_gaps


@compare(
    {
        "kmeans_fast": bind_gap_computation(fit_refined),
        "bkmeans": bind_gap_computation(fit_breathing),
        "scikit-learn, n_init=10": bind_gap_computation(fit_ten_inits),
    }
)
def test_best_known(run_benchmark):
    """All 30 cases with a published best inertia, three seeds each"""
    lines = datasets.get_data_path("best_known/best_known.csv").read_text().splitlines()
    cases = [
        (
            np.load(datasets.get_data_path(f"best_known/{case['dataset']}.npy")),
            int(case["k"]),
            float(case["best_sse"]),
        )
        for case in csv.DictReader(lines)
    ]
    run_benchmark(
        cases,
        range(3),
        warmup=(cases[:1], range(1)),
        get_metrics=lambda gaps: {
            "largest gap, %": max(gaps),
            "mean gap, %": np.mean(gaps),
            "mean gap clipped at 0, %": np.maximum(gaps, 0).mean(),
        },
    )


@compare({"kmeans_fast": fit_refined, "without refine": fit_default})
@pytest.mark.parametrize(
    "case", ["letter", "cities-k1000", "mixture-1Mx16", "mixture-500kx32", "k2000", "d1536"]
)
def test_cost(run_benchmark, case):
    """Refinement beside a default fit"""
    run_benchmark(
        *datasets.load_case(case), seeds=range(2), get_metrics=lambda inertia: {"inertia": inertia}
    )
