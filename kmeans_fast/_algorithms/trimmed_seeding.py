"""Initial centers for trimmed k-means: plain k-means on the rows without the far outliers."""

import math

import numpy as np

from kmeans_fast._algorithms.convergence import COARSE_CRITERIA
from kmeans_fast._algorithms.kmeans import KMeansConfig, fit_kmeans
from kmeans_fast._algorithms.local_search import LocalSearch
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._algorithms.sampling import draw_subsample
from kmeans_fast._algorithms.trimmed_assigner import compute_trimmed_weight, find_cutoff
from kmeans_fast._datasets.in_memory import InMemoryDataset, RowBuffer
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Rng

_PILOT_SIZE = 256
_MAX_PILOT_SEEDS = 32
_OUTLIER_FACTOR = 1.5  # times a quantile of the distances to the pilot seeds
_MIN_SEARCH_SIZE = 500
_SEARCH_DENSITY = 50  # rows per cluster
_ROWS_PER_SEARCHED = 200
_MAX_SMALL_RATIO = 32  # of a small dataset's rows to the searched ones
_MAX_SEARCH_WORK = 2e6  # operations in a pass, up to which a local search takes milliseconds


class TrimmedSeeder:
    """Works on samples of a dataset of `n_samples` rows, which set the affordable effort."""

    def __init__(self, config: KMeansConfig, n_samples: int, rng: Rng) -> None:
        self._config = config._replace(n_init=1, criteria=COARSE_CRITERIA, verbose=0)
        self._rng = rng
        min_size = max(_MIN_SEARCH_SIZE, _SEARCH_DENSITY * config.n_clusters)
        self._search_size = max(min_size, n_samples // _ROWS_PER_SEARCHED)
        self._is_small = n_samples <= _MAX_SMALL_RATIO * min_size

    def select_centers(self, sample: InMemoryDataset, trim_fraction: float) -> tuple[Floats, float]:
        """Return centers, and the distance from some pilot seeds beyond which they ignore rows.

        That is a multiple of the quantile at twice `trim_fraction`: an inlier's, in any sample.
        """
        n_clusters, rng = self._config.n_clusters, self._rng
        fraction = min(2 * trim_fraction, (1 + trim_fraction) / 2)
        starts_from_pilot = (
            self._is_small and n_clusters <= _MAX_PILOT_SEEDS and self._needs_local_search(sample)
        )
        if starts_from_pilot:
            sample = subsample_rows(sample, self._search_size, rng)
        seeds = _select_pilot_seeds(sample, min(n_clusters, _MAX_PILOT_SEEDS), fraction, rng)
        sq_distances = np.empty(sample.n_samples)
        labels = sample.find_nearest(seeds, sq_distances)
        max_weight = compute_trimmed_weight(sample, fraction)
        sq_radius = _OUTLIER_FACTOR**2 * find_cutoff(sq_distances, sample.weights, max_weight)
        is_inlier = sq_distances <= sq_radius
        inliers = select_inliers(sample, is_inlier, n_clusters)
        labels = labels if inliers is sample else labels[is_inlier]
        if not (starts_from_pilot and np.bincount(labels, inliers.weights, n_clusters).all()):
            return self.fit_inliers(inliers), math.sqrt(sq_radius)
        # These seeds miss few clusters, so one swap trial for each is enough.
        search = kernels.LocalSearch(inliers.X, inliers.weights, labels, n_clusters, seeds[0], 1)
        search.run_hartigan()
        if n_clusters > 1:
            search.run_swaps(rng.random((n_clusters, 3)))
        return search.get_centers(), math.sqrt(sq_radius)

    def fit_inliers(self, inliers: InMemoryDataset) -> Floats:
        config, rng = self._config, self._rng
        if not self._needs_local_search(inliers):
            return fit_kmeans(inliers, EUCLIDEAN, config, rng).centers
        rows = subsample_rows(inliers, self._search_size, rng)
        result = fit_kmeans(rows, EUCLIDEAN, config, rng)
        return LocalSearch(rows, EUCLIDEAN, config.n_clusters, rng).improve_centers(result, 1, rng)

    def _needs_local_search(self, sample: InMemoryDataset) -> bool:
        """A small sample gets one, because trimming would hide a cluster that seeding missed."""
        config = self._config
        work = sample.n_samples * config.n_clusters * (sample.n_features + 1)
        is_default = not config.refine and config.init != "farthest"
        return is_default and not sample.is_sparse and work <= _MAX_SEARCH_WORK


def select_inliers(
    dataset: InMemoryDataset, is_inlier: np.ndarray, n_clusters: int
) -> InMemoryDataset:
    """Return the rows where `is_inlier`, or `dataset` if they are fewer than `n_clusters`."""
    indices = is_inlier.nonzero()[0]
    if not n_clusters <= len(indices) < dataset.n_samples:
        return dataset
    return dataset.gather_rows(indices, RowBuffer())


def subsample_rows(dataset: InMemoryDataset, size: int, rng: Rng) -> InMemoryDataset:
    """Return `size` rows drawn by weight, or `dataset` if that would not halve it."""
    return dataset if 2 * size > dataset.n_samples else draw_subsample(dataset, size, rng)


def _select_pilot_seeds(
    dataset: InMemoryDataset, n_seeds: int, trim_fraction: float, rng: Rng
) -> Floats:
    size = _PILOT_SIZE if dataset.weights is not None else min(_PILOT_SIZE, dataset.n_samples)
    indices, counts = RowSampler(dataset).draw_stratified(size, rng), np.ones(size, np.intp)
    if dataset.weights is not None:  # a heavy row can be drawn repeatedly
        indices, counts = np.unique(indices, return_counts=True)
    pilot = dataset.gather_rows(indices, RowBuffer(), keep_weights=False)
    if pilot.is_sparse:  # as dense rows, all columns might not fit in memory
        pilot = type(pilot)(pilot.X[:, np.union1d(pilot.X.indices, [0])], None, pilot.n_threads)
    distances = pilot.compute_distances(pilot.take(np.arange(len(indices))))
    seeds = kernels.select_trimmed_seeds(
        np.ascontiguousarray(distances, np.float64),
        counts.astype(np.float64),
        n_seeds,
        trim_fraction * size,
    )
    return dataset.take(indices[seeds])
