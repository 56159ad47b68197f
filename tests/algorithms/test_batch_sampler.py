"""Drawing mini-batches."""

import tracemalloc

import numpy as np
import pytest

from kmeans_fast._algorithms.batch_sampler import BatchSampler
from kmeans_fast._datasets.dense import DenseDataset


@pytest.mark.parametrize("weighted", [False, True])
def test_batch_memory_is_independent_of_n_samples(weighted):
    n = 1_000_000
    dataset = DenseDataset(np.zeros((n, 1), np.uint8), np.full(n, 2.0) if weighted else None, 1)
    sampler, rng = BatchSampler(dataset, skip_zero_weights=True), np.random.RandomState(0)
    sampler.draw_by_weight(100, rng)
    tracemalloc.start()
    sampler.draw_by_weight(100, rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n / 50
