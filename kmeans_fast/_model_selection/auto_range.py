"""Resolves ``ks="auto"``."""

import numpy as np

from kmeans_fast._algorithms.local_search import LocalSearch
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._datasets.opening import create_in_memory_dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._model_selection.curve import fit_coarsely
from kmeans_fast._model_selection.evaluation import evaluate_ks
from kmeans_fast._model_selection.scoring import Scorer
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.types import Floats, Labels, Rng
from kmeans_fast._scores.silhouette import compute_silhouettes

DEFAULT_KS = range(2, 11)
_MAX_K = 113
_K_GRID = (2, 3, 5, 7, 10, 14, 20, 28, 40, 56, 80, _MAX_K, 160)
_SAMPLE_SIZE = 3000
_MIN_ROWS_PER_CLUSTER = 3
_MIN_PEAK_TO_LAST_RATIO = 1.15  # to the silhouette at the end of the grid
_MIN_PEAK_TO_MAX_RATIO = 0.8
_PLATEAU_RATIO = 0.95  # to the peak; the maximum may lie beyond a grid point that is this high
_MAX_ROWS_FOR_FULL_RANGE = 20_000


def find_auto_ks(dataset: InMemoryDataset, metric: Metric, n_samples: int, rng: Rng) -> list[int]:
    """Return `DEFAULT_KS`, unless the silhouette has a distinct peak at a larger k.

    `dataset` is a sample of `n_samples` rows, or all of them. Most data has no distinct clusters;
    a wide sweep of it is slow, and selects a spurious elbow at a large k.
    """
    size = _SAMPLE_SIZE if dataset.weights is not None else min(dataset.n_samples, _SAMPLE_SIZE)
    indices = np.unique(RowSampler(dataset).draw_stratified(size, rng))
    grid = [k for k in _K_GRID if k * _MIN_ROWS_PER_CLUSTER <= len(indices)]
    if not grid or grid[-1] <= DEFAULT_KS[-1]:
        return list(DEFAULT_KS)
    sample = create_in_memory_dataset(dataset.X[indices], None, dataset.n_threads)
    sample = metric.prepare_block(sample)
    bounds = _bracket_silhouette_peak(sample, metric, grid, rng)
    if bounds is None:
        return list(DEFAULT_KS)
    lower_k, upper_k = bounds
    if n_samples <= _MAX_ROWS_FOR_FULL_RANGE:
        return list(range(2, upper_k + 1))
    ks, scorer = list(range(lower_k, upper_k + 1)), Scorer(sample, metric, rng)
    best_k = evaluate_ks(sample, metric, ks, scorer, "k-means++", draw_seed(rng)).selection.best_k
    return sorted({*(k for k in grid if k < best_k), best_k - 1, best_k, best_k + 1})


def _bracket_silhouette_peak(
    sample: InMemoryDataset, metric: Metric, grid: list[int], rng: Rng
) -> tuple[int, int] | None:
    """Return the grid points around the highest peak at the end of `DEFAULT_KS` or beyond."""
    noise_margin = 0.01 + 0.4 / np.sqrt(sample.n_samples)

    def compute_scores(labelings: list[Labels]) -> Floats:
        silhouettes = compute_silhouettes(
            sample.X, labelings, metric=metric.name, n_threads=sample.n_threads, allow_float32=True
        )
        return np.nan_to_num(silhouettes.mean(axis=1))

    def compute_threshold(scores: Floats) -> float:
        above_last = _MIN_PEAK_TO_LAST_RATIO * abs(scores[-1]) + noise_margin
        return float(max(_MIN_PEAK_TO_MAX_RATIO * scores.max(), above_last))

    first_index = grid.index(DEFAULT_KS[-1])
    starts = [fit_coarsely(sample, metric, k, rng) for k in grid]
    scores = compute_scores([start.labels for start in starts])
    # Coarse fits reject most data. Their noise can create or move a peak, so the rest are refined.
    if scores[first_index:].max() <= compute_threshold(scores):
        return None
    search = LocalSearch(sample, metric, grid[-2], rng)
    all_centers = (search.improve_centers(start, 1, rng) for start in starts)
    scores = compute_scores([metric.find_nearest(centers, sample) for centers in all_centers])
    # Local maxima count, because merged clusters can score a little higher than the true ones.
    peaks = [
        index
        for index in range(first_index, len(grid) - 1)
        if scores[index] >= max(scores[index - 1 : index + 2].max(), compute_threshold(scores))
    ]
    if not peaks:
        return None
    peak = max(peaks, key=lambda index: scores[index])
    is_plateau = peak + 2 < len(grid) and scores[peak + 1] >= _PLATEAU_RATIO * scores[peak]
    return grid[peak - 1], min(grid[peak + (2 if is_plateau else 1)], _MAX_K)
