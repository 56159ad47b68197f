"""Find the limits beyond which a column's values are isolated from all others."""

import numpy as np

_MIN_ROWS = 10
# The tail that may hold outliers: 1% of the values, or up to 4 values and 5% of a small table.
_TAIL_DIVISOR = 100
_SMALL_TAIL_DIVISOR = 20
_MIN_GROUP_SIZE = 5
_MIN_GROUP_DIVISOR = 2000
_MIN_DISTANCE_STEPS = 3  # in a count, a few unused values isolate nothing


def get_core(sorted_values: np.ndarray) -> np.ndarray:
    """Return the values without the two tails."""
    n_values = len(sorted_values)
    if n_values < _MIN_ROWS:
        return sorted_values
    small_tail_size = min(_MIN_GROUP_SIZE - 1, n_values // _SMALL_TAIL_DIVISOR)
    tail_size = max(1, small_tail_size, n_values // _TAIL_DIVISOR)
    return sorted_values[tail_size:-tail_size]


def estimate_step(sorted_values: np.ndarray) -> float:
    """Return the smallest difference between distinct values, or 0 if there is one value."""
    differences = np.diff(sorted_values)
    return float(differences[differences > 0].min()) if differences.any() else 0.0


def find_limits(
    sorted_values: np.ndarray, max_distance: float = np.inf
) -> tuple[float, float] | None:
    """Return the inliers' range, extended by the isolation distance. None if there is no basis.

    That distance is the core's range, or `max_distance` if less. Values beyond an empty interval
    that is wider are outliers, unless they form a compact group.
    """
    core = get_core(sorted_values)
    tail_size, span = (len(sorted_values) - len(core)) // 2, core[-1] - core[0]
    if not tail_size or not span:
        return None
    step = min(span, estimate_step(core[:: len(core) // 1000 + 1]))
    distance = max(min(span, max_distance), _MIN_DISTANCE_STEPS * step)
    min_group_size = max(_MIN_GROUP_SIZE, len(sorted_values) // _MIN_GROUP_DIVISOR)
    lower = -_find_last_inlier(-sorted_values[tail_size::-1], distance, min_group_size)
    upper = _find_last_inlier(sorted_values[-tail_size - 1 :], distance, min_group_size)
    return float(lower - distance), float(upper + distance)


def select_within(sorted_values: np.ndarray, limits: tuple[float, float] | None) -> np.ndarray:
    if limits is None:
        return sorted_values
    start = sorted_values.searchsorted(limits[0])
    return sorted_values[start : sorted_values.searchsorted(limits[1], side="right")]


def _find_last_inlier(tail: np.ndarray, distance: float, min_group_size: int) -> float:
    """`tail` ascends from the last value of the core."""
    connected, *runs = np.split(tail, np.flatnonzero(np.diff(tail) > distance) + 1)
    groups = [
        run
        for run in runs
        if len(run) >= min_group_size and run[3 * len(run) // 4] - run[len(run) // 4] <= distance
    ]
    return float([connected, *groups][-1][-1])
