"""Codebook training: centers from a sample, with every search restricted by a two-level tree.

The rows are divided into about sqrt(k) cells, and each cell is clustered on its own. A global round
then lists candidate centers for a cell's rows among the centers near that cell, and runs Hartigan
iterations on those lists.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.candidate_search import merge_surplus, run_candidate_search
from kmeans_fast._algorithms.cells import Cells
from kmeans_fast._algorithms.nonempty import ensure_nonempty_clusters, relocate_unused_centers
from kmeans_fast._algorithms.sampling import draw_subsample, draw_uniform_sample
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._runtime.rng import draw_seed
from kmeans_fast._runtime.threads import map_in_threads
from kmeans_fast._runtime.types import Floats, Labels, Rng


class Effort(NamedTuple):
    rows_per_cluster: int  # in the sample
    init: str  # of each cell
    cell_iter: int  # iterations within each cell
    surplus_fraction: float  # of extra centers, which the first global round merges
    rounds: tuple[int, ...]  # the centers that each global round searches, over sqrt(k)
    max_iter: int  # Hartigan iterations in a round


EFFORTS = {
    "low": Effort(64, "random", 4, 0, (), 0),
    "medium": Effort(256, "random", 3, 0.25, (6, 8), 7),
    "high": Effort(1024, "k-means++", 3, 0.3, (12, 12, 24), 15),
}
_MIN_SAMPLE_SIZE = 1 << 13
_MIN_ROWS_PER_CLUSTER = 4  # even if they exceed the working memory
_TREE_ROWS_PER_CLUSTER = 64
_CLUSTERS_PER_CELL = 48
_N_CANDIDATES = 8


def fit_codebook(
    dataset: Dataset, metric: Metric, n_clusters: int, effort: str, rng: Rng
) -> Floats:
    """Return centers, rounded to the dtype of the dense `dataset`."""
    sample = draw_training_sample(dataset, metric, n_clusters, effort, rng)
    return fit_sample(sample, metric, n_clusters, effort, rng)


def fit_subspace_codebooks(
    sample: InMemoryDataset, n_clusters: int, n_subspaces: int, effort: str, rng: Rng
) -> Floats:
    """Return the Euclidean codebooks of `n_subspaces` equal, consecutive ranges of features."""
    n_threads = max(1, sample.n_threads // n_subspaces)

    def fit_subspace(columns: np.ndarray, seed: int) -> Floats:
        subspace = DenseDataset(np.ascontiguousarray(columns), sample.weights, n_threads)
        return fit_sample(subspace, EUCLIDEAN, n_clusters, effort, np.random.default_rng(seed))

    tasks = [(columns, draw_seed(rng)) for columns in np.hsplit(sample.X, n_subspaces)]
    return np.stack(map_in_threads(fit_subspace, tasks, sample.n_threads))


def draw_training_sample(
    dataset: Dataset, metric: Metric, n_clusters: int, effort: str, rng: Rng
) -> InMemoryDataset:
    target_size = max(_MIN_SAMPLE_SIZE, EFFORTS[effort].rows_per_cluster * n_clusters)
    capacity = get_working_memory() // (2 * dataset.dtype().itemsize * dataset.n_features + 128)
    size = max(min(target_size, capacity), _MIN_ROWS_PER_CLUSTER * n_clusters)
    if isinstance(dataset, InMemoryDataset):
        if dataset.n_samples <= 1.25 * size:  # a copy would cost more than it saves
            return dataset
        if dataset.weights is None:
            return draw_subsample(dataset, size, rng)
    sample = draw_uniform_sample(dataset, metric, size, draw_seed(rng))[0]
    if sample.weights is not None and not np.ptp(sample.weights):  # equal weights only cost time
        return DenseDataset(sample.X, None, sample.n_threads)
    return sample


def fit_sample(
    sample: InMemoryDataset, metric: Metric, n_clusters: int, effort: str, rng: Rng
) -> Floats:
    """Return centers, rounded to the dtype of the dense `sample`."""
    _, init, cell_iter, surplus_fraction, rounds, max_iter = EFFORTS[effort]
    # A subsample is enough for the tree, and for the round that merges its surplus.
    tree_size = max(_MIN_SAMPLE_SIZE, _TREE_ROWS_PER_CLUSTER * n_clusters)
    rows = sample
    if rounds and sample.n_samples > 2 * tree_size:
        rows = draw_subsample(sample, tree_size, rng)
    # A cell is iterated several times, so 2 sqrt(k) cells cost least, but small cells lose inertia.
    sqrt_k = math.isqrt(n_clusters)
    cells = Cells.fit(rows, min(max(sqrt_k, n_clusters // _CLUSTERS_PER_CELL), 2 * sqrt_k), rng)
    n_seeds = max(n_clusters, min(int(n_clusters * (1 + surplus_fraction)), rows.n_samples))
    draw_seeds = cells.draw_random_seeds if init == "random" else cells.draw_plusplus_seeds
    means, labels, cost_margins = cells.fit_each(draw_seeds(n_seeds, rng), cell_iter)
    centers = metric.compute_centers(means)
    if not rounds:
        return ensure_nonempty_clusters(sample, metric, centers, labels, cost_margins)

    def find_candidates(search_width: int) -> Labels:
        n_searched = math.ceil(search_width * len(centers) / sqrt_k)
        known_labels = labels if len(labels) == cells.dataset.n_samples else None
        searched = cells.list_nearby_centers(centers, n_searched, known_labels)
        return cells.find_candidates(centers, _N_CANDIDATES, searched)

    relocate_unused_centers(rows, centers, labels)
    candidates = find_candidates(rounds[0])
    centers, labels = merge_surplus(rows, metric, centers, candidates, n_clusters, max_iter)
    if rows is not sample:
        cells = Cells.create(sample, cells.centers)
    for search_width in rounds[1:]:
        candidates = find_candidates(search_width)
        centers, labels = run_candidate_search(sample, metric, centers, candidates, max_iter)[:2]
    return ensure_nonempty_clusters(sample, metric, centers, labels)
