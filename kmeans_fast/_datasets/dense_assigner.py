"""Selects between the two assignment kernels for quantized rows, as the centers move."""

from typing import Any

import numpy as np

from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Labels
from kmeans_fast._validation.arrays import check_value_range

# The order of the rows goes stale as labels change, and near convergence a bound per row suffices.
# So the selection starts over once the passes have cost this many times the sorting. The first
# passes are costly because the centers move far, which no order changes.
_MAX_RELATIVE_COST = 6
_MIN_SORTED_PASSES = 32


class DenseAssigner:
    """Uses a bound per row until sorting the rows, for a bound per center, would save time.

    With `approximate_labels`, it sorts the rows of `X` by them before the first pass, and it
    overwrites them.
    """

    labels: Labels

    def __init__(
        self, X: np.ndarray, matrix: Any, n_clusters: int, approximate_labels: Labels | None = None
    ) -> None:
        self._X, self._matrix, self._pass_count = X, matrix, 0
        self._unsorted: Any = None
        self._sorted: Any = None
        if approximate_labels is None:
            self._start_unsorted(n_clusters)
        else:
            self.labels = approximate_labels

    def _start_unsorted(self, n_clusters: int) -> None:
        self._sorted = None
        self._unsorted = kernels.QuantizedAssigner(self._matrix, n_clusters)
        self.labels = self._unsorted.labels

    def _start_sorted(self, centers: Floats) -> None:
        self._sorted = kernels.SortedAssigner(
            self._matrix, centers, self.labels, self._unsorted and self._unsorted.bound_gaps
        )
        self._unsorted = None  # so that the tiles can reuse the memory of its rows
        self._sorted.update(centers)
        check_value_range(self._matrix.l1_deviation, self._X)

    def update(self, centers: Floats) -> None:
        self._pass_count += 1
        is_long_run = self._sorted is not None and self._pass_count > _MIN_SORTED_PASSES
        if is_long_run and self._sorted.relative_cost > _MAX_RELATIVE_COST:
            self._start_unsorted(len(centers))
        if self._sorted is not None:
            self._sorted.update(centers)
        elif self._unsorted is None or not self._unsorted.try_update(centers):
            self._start_sorted(centers)
