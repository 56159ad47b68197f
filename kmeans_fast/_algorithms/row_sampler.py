"""Row indices drawn in proportion to weight, from the random numbers that scikit-learn uses."""

from functools import cached_property

import numpy as np

from kmeans_fast._datasets.base import Dataset
from kmeans_fast._runtime.types import Floats, Rng


class RowSampler:
    def __init__(self, dataset: Dataset) -> None:
        self._n_samples, self._weights = dataset.n_samples, dataset.weights

    @cached_property
    def _cumulative_weights(self) -> Floats:
        return np.asarray(self._weights).cumsum()

    def _search(self, targets: Floats) -> np.ndarray:
        return self._cumulative_weights.searchsorted(targets, side="right")

    def draw_one(self, rng: Rng) -> int:
        if self._weights is None:
            return int(rng.random() * self._n_samples)
        return int(self.draw(1, rng)[0])

    def draw(self, size: int, rng: Rng) -> np.ndarray:
        """Draw with replacement, like ``rng.choice(n_samples, size, p=weights)``."""
        uniforms = rng.random(size)
        if self._weights is None:
            return (uniforms * self._n_samples).astype(np.intp)
        return self._search(uniforms * self._cumulative_weights[-1])

    def draw_stratified(self, size: int, rng: Rng) -> np.ndarray:
        """Draw one row from each of `size` equal slices of the weight, in ascending order.

        If `size` is the total weight, an integer weight of w gives w copies.
        """
        if self._weights is None:
            edges = np.arange(size + 1) * self._n_samples // size
            return edges[:-1] + (rng.random(size) * np.diff(edges)).astype(int)
        total_weight = self._cumulative_weights[-1]
        targets = (np.arange(size) + rng.random(size)) * (total_weight / size)
        return self._search(np.minimum(targets, np.nextafter(total_weight, 0)))

    def draw_distinct(self, size: int, rng: Rng) -> list[int]:
        """Draw without replacement, like ``rng.choice``. Rows repeat if too few have weight."""
        if self._weights is not None:
            weights = np.asarray(self._weights)
            n_distinct = min(size, int(np.count_nonzero(weights)))
            indices = rng.choice(self._n_samples, n_distinct, False, weights / weights.sum())
            return np.resize(indices, size).tolist()
        drawn: dict[int, None] = {}  # an ordered set
        while len(drawn) < size:
            ranks = (rng.random(size - len(drawn)) * (self._n_samples - len(drawn))).astype(int)
            if drawn:  # a rank counts only the rows that are not drawn yet
                n_undrawn_before = np.sort(list(drawn)) - np.arange(len(drawn))
                ranks += n_undrawn_before.searchsorted(ranks, side="right")
            drawn.update(dict.fromkeys(ranks.tolist()))
        return list(drawn)
