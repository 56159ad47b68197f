"""The search among the centers near each row's cell."""

import numpy as np

from kmeans_fast._algorithms.cells import search_centers
from kmeans_fast._datasets.dense import DenseDataset


def test_narrow_search_finds_nearest_centers_and_outlying_ones():
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(3000, 4))
    centers[:10] *= 1e4
    X = centers + 0.01 * rng.normal(size=centers.shape)
    dataset = DenseDataset(X, None, 2)
    is_nearest = search_centers(dataset, centers, 4, 12)[:, 0] == dataset.find_nearest(centers)
    assert is_nearest[:10].all()
    assert is_nearest.mean() > 0.99
