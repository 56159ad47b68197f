"""A complete mini-batch k-means fit."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._algorithms.batch_sampler import BatchSampler
from kmeans_fast._algorithms.convergence import ConvergenceCriteria
from kmeans_fast._algorithms.initialization import initialize_centers
from kmeans_fast._algorithms.lloyd import run_lloyd
from kmeans_fast._algorithms.minibatch_update import (
    MiniBatchState,
    ReassignmentPolicy,
    update_minibatch,
)
from kmeans_fast._algorithms.restarts import run_restarts
from kmeans_fast._algorithms.statistics import compute_unweighted_variance
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.progress import track_progress
from kmeans_fast._runtime.types import Floats, Labels, Rng

_MAX_EMPTY_STEPS = 200  # for which a stream keeps an isolated center that has no rows yet
_RELOCATION_CRITERIA = ConvergenceCriteria(max_iter=3)


class MiniBatchConfig(NamedTuple):
    """The parameters of `MiniBatchKMeans`."""

    n_clusters: int
    init: Any
    n_init: int
    max_iter: int
    batch_size: int
    init_size: int | None
    tol: float
    max_no_improvement: int | None
    reassignment_ratio: float
    compute_labels: bool
    verbose: int
    # Whether to keep rare clusters, relocate empty ones and skip rows of weight 0. Each changes the
    # random numbers that scikit-learn would draw.
    protect_clusters: bool = True

    def compute_sizes(self, n_samples: int) -> tuple[int, int]:
        """Return the batch size and the size of the initialization sample."""
        batch_size = min(int(self.batch_size), n_samples)
        init_size = self.init_size or 3 * batch_size
        if init_size < self.n_clusters:
            init_size = 3 * self.n_clusters
        return batch_size, min(int(init_size), n_samples)


@dataclass
class EarlyStopping:
    """Tracks an exponentially weighted average of the batches' inertia per row."""

    smoothing_factor: float
    max_no_improvement: int | None
    min_shift: float  # the absolute `tol`
    average: float | None = None
    min_average: float = np.inf
    no_improvement_count: int = 0

    def update_average(self, inertia: float) -> None:
        if self.average is not None:
            inertia = self.average * (1 - self.smoothing_factor) + inertia * self.smoothing_factor
        self.average = inertia

    def check_no_improvement(self) -> bool:
        """Count this step, and return whether `max_no_improvement` is reached."""
        if self.average is not None and self.average < self.min_average:
            self.min_average, self.no_improvement_count = self.average, 0
        else:
            self.no_improvement_count += 1
        limit = self.max_no_improvement
        return limit is not None and self.no_improvement_count >= limit


class MiniBatchResult(NamedTuple):
    state: MiniBatchState
    centers: np.ndarray  # in the dataset's dtype
    labels: Labels | None
    inertia: float  # an estimate if `labels` is None
    n_distinct_clusters: int
    batch_size: int
    init_size: int
    n_steps: int
    n_iter: int
    converged: bool
    early_stopping: EarlyStopping


def initialize_minibatch(
    sampler: BatchSampler, metric: Metric, config: MiniBatchConfig, rng: Rng
) -> Floats:
    """Return initial centers from `init_size` random rows."""
    init_size = config.compute_sizes(sampler.n_samples)[1]
    if init_size < sampler.n_samples:
        sample = sampler.draw_uniformly(init_size, rng)
    elif sampler.n_samples >= config.n_clusters:
        sample = sampler.get_eligible_rows()
    else:
        sample = sampler.dataset
    return initialize_centers(sample, metric, config.n_clusters, config.init, rng)


def start_stream(
    batch: InMemoryDataset, metric: Metric, config: MiniBatchConfig, rng: Rng
) -> tuple[MiniBatchState, int, int]:
    """Return the state before the first `partial_fit` step, the batch size and the init size."""
    sampler = BatchSampler(batch, skip_zero_weights=config.protect_clusters)
    centers = initialize_minibatch(sampler, metric, config, rng)
    return MiniBatchState(centers, np.zeros(len(centers))), *config.compute_sizes(sampler.n_samples)


def create_stream_policy(
    batch_size: int, ratio: float, n_steps: int, protect_clusters: bool = True
) -> ReassignmentPolicy:
    """Return the policy of the `partial_fit` step that follows `n_steps` steps."""
    expects_rows = (lambda: n_steps < _MAX_EMPTY_STEPS) if protect_clusters else None
    return ReassignmentPolicy(batch_size, ratio, expects_rows)


def fit_minibatch(
    dataset: InMemoryDataset, metric: Metric, config: MiniBatchConfig, rng: Rng
) -> MiniBatchResult:
    sampler = BatchSampler(dataset, skip_zero_weights=config.protect_clusters)
    batch_size, init_size = config.compute_sizes(sampler.n_samples)
    initial_centers = _select_initial_centers(sampler, metric, config, init_size, rng)

    @cache
    def expects_rows() -> bool | np.ndarray:
        if isinstance(config.init, str):  # the centers are rows
            return True
        labels = metric.find_nearest(initial_centers, dataset)
        return _find_nonempty_clusters(labels, dataset.weights, config.n_clusters)

    policy = ReassignmentPolicy(
        batch_size, config.reassignment_ratio, expects_rows if config.protect_clusters else None
    )
    state = MiniBatchState(initial_centers, np.zeros(config.n_clusters))
    state, mean_inertia, n_steps, converged, stopping = _run_steps(
        sampler, metric, state, config, policy, rng
    )
    centers = metric.compute_centers(state.centers).astype(dataset.dtype, copy=False)
    labels, n_distinct = None, config.n_clusters
    if config.compute_labels:
        rounded_centers = np.asarray(centers, np.float64)
        labels, inertia = metric.compute_labels_and_inertia(rounded_centers, dataset)
        if (
            config.protect_clusters
            and not _find_nonempty_clusters(labels, dataset.weights, config.n_clusters).all()
        ):
            result = run_lloyd(dataset, metric, rounded_centers, _RELOCATION_CRITERIA)
            centers = result.centers.astype(dataset.dtype, copy=False)
            labels, inertia = result.labels, result.inertia
            if inertia == 0:
                n_distinct = int(np.count_nonzero(result.cluster_weights))
    else:
        dataset.find_nearest(initial_centers[:1])  # rejects invalid values that no batch contained
        total_weight = dataset.n_samples if dataset.weights is None else dataset.weights.sum()
        inertia = float(mean_inertia * total_weight)
    n_iter = -(-n_steps * batch_size // sampler.n_samples)
    return MiniBatchResult(
        state,
        centers,
        labels,
        inertia,
        n_distinct,
        batch_size,
        init_size,
        n_steps,
        n_iter,
        converged,
        stopping,
    )


def _select_initial_centers(
    sampler: BatchSampler, metric: Metric, config: MiniBatchConfig, init_size: int, rng: Rng
) -> Floats:
    validation_set = sampler.draw_uniformly(init_size, rng)  # scikit-learn draws it even if unused
    initialize = partial(initialize_minibatch, sampler, metric, config, rng)
    if config.n_init == 1:
        return initialize()
    # The sampler's next draw overwrites its buffer.
    validation_set = validation_set.select_rows(np.arange(init_size))

    def initialize_and_score() -> tuple[Floats, float]:
        centers = initialize()
        return centers, metric.compute_inertia(centers, validation_set)

    return run_restarts(initialize_and_score, config.n_init, lambda a, b: a[1] < b[1])[0]


def _run_steps(
    sampler: BatchSampler,
    metric: Metric,
    state: MiniBatchState,
    config: MiniBatchConfig,
    policy: ReassignmentPolicy,
    rng: Rng,
) -> tuple[MiniBatchState, float, int, bool, EarlyStopping]:
    """Return the last state, the inertia per unit weight, the step count, and why it stopped."""
    batch_size, n_samples = policy.batch_size, sampler.n_samples
    max_steps = int(config.max_iter) * n_samples // batch_size
    min_shift = config.tol * compute_unweighted_variance(sampler.dataset) if config.tol else 0
    stopping = EarlyStopping(
        min(1, 2 * batch_size / (n_samples + 1)), config.max_no_improvement, min_shift
    )
    reason = None
    with track_progress(max_steps, "mini-batches", config.verbose) as report:
        for step in range(1, max_steps + 1):
            batch, centers_old = sampler.draw_by_weight(batch_size, rng), state.centers
            state, inertia = update_minibatch(state, batch, metric, policy, rng)
            inertia /= batch_size
            if config.verbose:
                scaled = inertia * metric.inertia_scale
                line = f"Minibatch step {step}/{max_steps}: mean batch inertia: {scaled}"
                report(line, inertia=scaled)
            if step == 1:  # this is the inertia of the initial centers
                continue
            stopping.update_average(inertia)
            if min_shift and _compute_shift(metric, centers_old, state.centers) <= min_shift:
                reason = "small centers change"
            elif stopping.check_no_improvement():
                reason = "lack of improvement in inertia"
            if reason:
                break
    if reason and config.verbose:
        print(f"Converged ({reason}) at step {step}/{max_steps}")
    mean_inertia = inertia if stopping.average is None else stopping.average
    return state, mean_inertia, step, reason is not None, stopping


def _compute_shift(metric: Metric, means_old: Floats, means: Floats) -> float:
    return kernels.compute_center_shift(*map(metric.compute_centers, (means_old, means)))


def _find_nonempty_clusters(labels: Labels, weights: Floats | None, n_clusters: int) -> np.ndarray:
    """Return a mask of the clusters that have weight. The first rows usually cover them all."""
    for rows in (slice(100 * n_clusters), slice(None)):
        totals = np.bincount(labels[rows], None if weights is None else weights[rows], n_clusters)
        if totals.all():
            break
    return totals > 0
