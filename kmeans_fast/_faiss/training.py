"""faiss's training procedure: subsample, then keep the best of `nredo` runs of `niter` steps."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from kmeans_fast._algorithms.assigner import InMemoryAssigner
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.lloyd import run_lloyd
from kmeans_fast._algorithms.seeding import select_plusplus_seeds
from kmeans_fast._algorithms.statistics import ClusterStatistics
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._distance_metrics.cosine import normalize_centers
from kmeans_fast._faiss.parameters import INIT_RANDOM, ClusteringParameters
from kmeans_fast._runtime import lazy_sklearn
from kmeans_fast._runtime.types import Floats

type IterationRecord = dict[str, Any]


class _CentroidUpdate(Metric):
    """Unlike the cosine metric, `spherical` normalizes only the centers."""

    def __init__(self, parameters: ClusteringParameters, frozen_centers: np.ndarray) -> None:
        self.parameters, self.frozen_centers = parameters, frozen_centers

    def compute_centers(self, means: Floats) -> Floats:
        centers = np.concatenate([self.frozen_centers, means[len(self.frozen_centers) :]])
        if self.parameters.int_centroids:
            return np.trunc(centers + np.copysign(0.5, centers))  # C's round
        return normalize_centers(centers) if self.parameters.spherical else centers


class _RecordingAssigner(InMemoryAssigner):
    """Records faiss's statistics of each assignment. They ignore the weights."""

    def __init__(self, dataset: InMemoryDataset, update: _CentroidUpdate, n_clusters: int) -> None:
        super().__init__(dataset, update, n_clusters)
        self.records: list[IterationRecord] = []
        self._n_frozen, self._is_spherical = len(update.frozen_centers), update.parameters.spherical
        self._start_time, self._search_time = time.perf_counter(), 0.0
        if self._is_spherical:
            self._sq_norm_sum = np.einsum("ij,ij->", dataset.X, dataset.X, dtype=np.float64)

    def assign(self, centers: Floats) -> ClusterStatistics:
        dataset, start_time = self._dataset, time.perf_counter()
        clusters = super().assign(centers)
        self._search_time += time.perf_counter() - start_time
        if dataset.weights is None:
            sizes, objective = clusters.weights, self.compute_inertia(centers).sum()
        else:
            sizes = np.bincount(self.get_labels(), minlength=len(centers)).astype(np.float64)
            objective = dataset.compute_assigned_sq_distances(centers, self.get_labels()).sum()
        if self._is_spherical:  # the sum of inner products with unit centers
            objective = (self._sq_norm_sum + dataset.n_samples - objective) / 2
        self.records.append(
            {
                "obj": float(objective),
                "time": time.perf_counter() - self._start_time,
                "time_search": self._search_time,
                "imbalance_factor": float(len(sizes) * np.square(sizes / sizes.sum()).sum()),
                "nsplit": int(np.count_nonzero(clusters.weights[self._n_frozen :] == 0)),
            }
        )
        return clusters


def train_centroids(
    dataset: InMemoryDataset,
    n_clusters: int,
    initial_centers: np.ndarray,
    parameters: ClusteringParameters,
) -> tuple[Floats, list[IterationRecord]]:
    """Return the centers and statistics of the best run. `initial_centers` may be too few."""
    rng = np.random.default_rng(parameters.seed if parameters.seed >= 0 else None)
    sample_size = n_clusters * parameters.max_points_per_centroid
    if dataset.n_samples > sample_size:
        if parameters.check_input_data_for_NaNs:  # the Lloyd loop checks only the sample
            lazy_sklearn.assert_all_finite(dataset.X, input_name="x")
        dataset = dataset.select_rows(np.sort(rng.choice(dataset.n_samples, sample_size, False)))
    runs = _generate_runs(dataset, n_clusters, initial_centers, parameters, rng)
    if parameters.niter == 0:
        return next(runs)
    return (max if parameters.spherical else min)(runs, key=lambda run: run[1][-1]["obj"])


def _generate_runs(
    dataset: InMemoryDataset,
    n_clusters: int,
    initial_centers: np.ndarray,
    parameters: ClusteringParameters,
    rng: np.random.Generator,
) -> Iterator[tuple[Floats, list[IterationRecord]]]:
    n_frozen = len(initial_centers) if parameters.frozen_centroids else 0
    update = _CentroidUpdate(parameters, initial_centers[:n_frozen])
    n_seeds = n_clusters - len(initial_centers)
    for _ in range(parameters.nredo):
        seeds: Any
        if parameters.init_method == INIT_RANDOM or n_seeds == 0:
            seeds = rng.choice(dataset.n_samples, n_seeds, replace=False)
        else:
            seeds = select_plusplus_seeds(dataset, EUCLIDEAN, n_seeds, rng, n_local_trials=1)
        yield _run_iterations(
            dataset, update, np.concatenate([initial_centers, dataset.take(seeds)])
        )


def _run_iterations(
    dataset: InMemoryDataset, update: _CentroidUpdate, centers: Floats
) -> tuple[Floats, list[IterationRecord]]:
    if update.parameters.niter == 0:
        return update.compute_centers(centers), []
    assigner = _RecordingAssigner(dataset, update, len(centers))

    def print_record(*_: object) -> None:
        record = assigner.records[-1]
        print(
            f"Iteration {len(assigner.records) - 1} ({record['time']:.2f} s): "
            f"objective={record['obj']:g} imbalance={record['imbalance_factor']:.3f} "
            f"nsplit={record['nsplit']}"
        )

    criteria = ConvergenceCriteria(update.parameters.niter, tol=0, drift_tol=0)
    callback = print_record if update.parameters.verbose else None
    result = run_lloyd(dataset, update, centers, criteria, callback, lambda *_: assigner)
    return result.centers, assigner.records[: len(result.history)]
