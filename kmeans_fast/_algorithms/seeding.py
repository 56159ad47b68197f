"""Selects rows as seeds. Random numbers are consumed in scikit-learn's order."""

import math

from kmeans_fast._algorithms.blocked_seeding import BlockedSeedingState
from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset, SeedingState
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.progress import track_items
from kmeans_fast._runtime.types import Rng


def _create_state(
    dataset: Dataset, metric: Metric, n_seeds: int, n_candidates: int, farthest_first: bool
) -> SeedingState:
    if not dataset.is_in_memory:
        dataset = dataset.gathered_block or dataset
    if isinstance(dataset, InMemoryDataset):
        return dataset.create_seeding_state(n_seeds, n_candidates, farthest_first)
    return BlockedSeedingState(dataset, metric)


def select_plusplus_seeds(
    dataset: Dataset,
    metric: Metric,
    n_clusters: int,
    rng: Rng,
    n_local_trials: int | None = None,
    verbose: int = 0,
) -> list[int]:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few rows drawn by D^2."""
    n_local_trials = n_local_trials or 2 + int(math.log(n_clusters))
    state = _create_state(dataset, metric, n_clusters, n_local_trials, farthest_first=False)
    seeds = [state.add_best_candidate([RowSampler(dataset).draw_one(rng)])]
    for uniforms in track_items(rng.random((n_clusters - 1, n_local_trials)), "seeds", verbose):
        seeds.append(state.add_best_candidate(state.sample_candidates(uniforms)))
    return seeds


def select_farthest_seeds(
    dataset: Dataset, metric: Metric, n_clusters: int, rng: Rng, verbose: int = 0
) -> list[int]:
    """Farthest-first traversal (Gonzalez 1985) from a random row."""
    state = _create_state(dataset, metric, n_clusters, 1, farthest_first=True)
    seeds = [state.add_best_candidate([RowSampler(dataset).draw_one(rng)])]
    for _ in track_items(range(n_clusters - 1), "seeds", verbose):
        seeds.append(state.add_best_candidate([state.find_farthest()]))
    return seeds


def select_random_seeds(
    dataset: Dataset, metric: Metric, n_clusters: int, rng: Rng, verbose: int = 0
) -> list[int]:
    return RowSampler(dataset).draw_distinct(n_clusters, rng)
