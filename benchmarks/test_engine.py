"""Thread scaling and arithmetic throughput of the kernels."""

from functools import partial

import numpy as np
import pytest

from . import datasets, fits
from .generators import make_mixture
from .harness import WARMUP_ROWS, call_function, compare
from .timing import Implementation


def fit_with_threads(n_threads, X, n_clusters):
    fits.fit_kmeans("kmeans_fast", X, None, n_clusters, seed=0, max_iter=20, n_threads=n_threads)


@compare(
    {"all threads": partial(fit_with_threads, None), "one thread": partial(fit_with_threads, 1)}
)
@pytest.mark.parametrize("case", datasets.CASES)
def test_threads(run_benchmark, case):
    """Seeding and up to 20 iterations, by the number of threads"""
    X, n_clusters = datasets.load_case(case)
    run_benchmark(X, n_clusters, warmup=(X[:WARMUP_ROWS], min(n_clusters, fits.WARMUP_CLUSTERS)))


def bind_assignment(encoding, X, centers):
    """An assignment without bounds, which performs all n * k * d multiply-adds."""
    from kmeans_fast._runtime.kernels import cpu, kernels

    matrix = kernels.QuantizedMatrix(X, None, cpu.get_max_threads(), centers, encoding)
    return (partial(kernels.QuantizedAssigner(matrix, len(centers)).update, centers),)


@compare(
    {
        encoding: Implementation(call_function, partial(bind_assignment, encoding))
        for encoding in ("int8", "int16", "f32_dot")
    }
)
def test_encodings(run_benchmark):
    """One assignment of 50,000 × 384 rows to 1,024 centers (19.7 G multiply-adds), by encoding"""
    X = make_mixture(50_000, 384, np.float32, n_components=1024)
    run_benchmark(X, X[:1024].astype(np.float64))
