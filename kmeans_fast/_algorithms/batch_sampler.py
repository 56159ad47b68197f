"""Random mini-batches. Random numbers are consumed in scikit-learn's order."""

import numpy as np

from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.in_memory import InMemoryDataset, RowBuffer
from kmeans_fast._runtime.types import Rng


class BatchSampler:
    """Draws rows with replacement, in a time that is independent of `n_samples`.

    With `skip_zero_weights`, rows of weight 0 are never drawn and do not count in `n_samples`. A
    batch is valid until the next one is drawn.
    """

    def __init__(self, dataset: InMemoryDataset, skip_zero_weights: bool) -> None:
        self.dataset = dataset
        self._buffer, self._row_sampler = RowBuffer(), RowSampler(dataset)
        self._eligible = None
        if skip_zero_weights and dataset.weights is not None and not dataset.weights.all():
            self._eligible = np.flatnonzero(dataset.weights)
        self.n_samples = dataset.n_samples if self._eligible is None else len(self._eligible)

    def get_eligible_rows(self) -> InMemoryDataset:
        if self._eligible is None:
            return self.dataset
        return self.dataset.gather_rows(self._eligible, self._buffer)

    def draw_uniformly(self, size: int, rng: Rng) -> InMemoryDataset:
        """Draw equally likely rows, with their weights."""
        draw_integers = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
        indices = np.asarray(draw_integers(0, self.n_samples, size), np.intp)
        if self._eligible is not None:
            indices = self._eligible[indices]
        batch = self.dataset.gather_rows(indices, self._buffer)
        if batch.weights is None or batch.weights.any():
            return batch
        return self.draw_by_weight(size, rng)

    def draw_by_weight(self, size: int, rng: Rng) -> InMemoryDataset:
        """Draw rows in proportion to their weights, each with weight 1."""
        indices = self._row_sampler.draw(size, rng)
        return self.dataset.gather_rows(indices, self._buffer, keep_weights=False)
