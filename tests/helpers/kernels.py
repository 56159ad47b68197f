"""Generated inputs and checks that the kernel tests share."""

from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import reference

# Sizes on either side of every vector, tile and block boundary.
ROW_COUNTS = [1, 2, 15, 17, 65, 257, 1025, 2311, 4099]
FEATURE_COUNTS = [1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 33, 52, 64, 131, 270, 1100]


@st.composite
def dense_cases(draw, feature_counts=FEATURE_COUNTS, row_counts=ROW_COUNTS):
    """Generate (X, centers, rng)."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from(row_counts))
    d = draw(st.sampled_from(feature_counts))
    k = draw(st.sampled_from([1, 2, 3, 5, 7, 9, 13, 33, 49, 97, 211]))
    n = min(n, 1 + 300_000 // d)
    X = reference.DATA_GENERATORS[draw(st.sampled_from(list(reference.DATA_GENERATORS)))](rng, n, d)
    X = X.astype(draw(st.sampled_from([np.float32, np.float64])), order=draw(st.sampled_from("CF")))
    return X, np.ascontiguousarray(X[rng.integers(n, size=k)], dtype=np.float64), rng


assigner_kinds = st.sampled_from(["unsorted", "sorted"])


def create_assigner(kernels, kind, matrix, centers, n_rows):
    """Return an assigner for repeated passes. The sorted kind starts from arbitrary labels."""
    if kind == "unsorted" or len(centers) == 1:
        return kernels.QuantizedAssigner(matrix, len(centers))
    labels = np.arange(n_rows, dtype=np.int32) % (len(centers) + 2) - 1
    return kernels.SortedAssigner(matrix, centers, labels)


def check_iterations(assigner, sums, X, centers, weights, rng, rounding=1e-15):
    """Compare Lloyd iterations of an assigner and its cluster sums with the reference."""

    def run_iteration(centers):
        assigner.update(centers)
        return sums.update(assigner.labels)

    state = SimpleNamespace(
        step=run_iteration, labels=lambda: assigner.labels, errors=sums.compute_inertia
    )
    reference.check_iterations(state, X, centers, weights, rng, rounding)


def check_seeding(state, X, weights, n_candidates, rng, potential_tolerance=0.0):
    """Check that a SeedingState samples by D^2 and adds the candidate with the largest gain.

    The selected gain may be below the largest by `potential_tolerance` times the potential.
    """
    weights = np.ones(len(X)) if weights is None else weights
    closest = reference.compute_sq_distances(X, X[[state.add_best_candidate([0])]])[:, 0]
    for _ in range(4):
        uniforms = rng.random(n_candidates)
        rows = state.sample_candidates(uniforms)
        cumulative = np.cumsum(weights * closest)
        assert_array_equal(rows, cumulative.searchsorted(uniforms * cumulative[-1]))
        updated = np.minimum(closest[:, None], reference.compute_sq_distances(X, X[rows]))
        gains = (weights[:, None] * (closest[:, None] - updated)).sum(axis=0)
        best = rows.index(state.add_best_candidate(rows))
        tolerance = max(1e-12 * gains.max(), potential_tolerance * cumulative[-1])
        assert gains[best] >= gains.max() - tolerance
        closest = updated[:, best]
