"""The `n_init` loop."""

from collections.abc import Callable

import numpy as np

from kmeans_fast._algorithms.lloyd import KMeansResult

_MAX_COMPARED_LABELS = 1 << 24


def run_restarts[T](run: Callable[[], T], n_init: int, is_better: Callable[[T, T], bool]) -> T:
    """Return the best of `n_init` results; ``is_better(result, best)`` decides."""
    best = run()
    for _ in range(n_init - 1):
        if is_better(result := run(), best):
            best = result
    return best


def is_better_partition(result: KMeansResult, best: KMeansResult) -> bool:
    """Ignore a renumbering of `best` whose inertia is lower by rounding, as scikit-learn does."""
    return result.inertia < best.inertia and not _is_same_partition(result, best)


def _is_same_partition(first: KMeansResult, second: KMeansResult) -> bool:
    if not isinstance(first.labels, np.ndarray) or len(first.labels) > _MAX_COMPARED_LABELS:
        return False  # a stable numbering is not worth reading that many labels
    weight_diff = np.sort(first.cluster_weights) - np.sort(second.cluster_weights)
    if np.abs(weight_diff).max() > 1e-9 * first.cluster_weights.max():
        return False
    mapping = np.zeros(len(first.centers), np.int32)
    mapping[first.labels] = second.labels
    return bool((mapping[first.labels] == second.labels).all())
