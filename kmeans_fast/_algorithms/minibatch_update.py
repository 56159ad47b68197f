"""One mini-batch step (Sculley 2010), with reassignment of centers that attract few rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.types import Floats, Rng

_REASSIGNMENT_INTERVAL = 10  # rows per cluster
# A center is isolated if no other is within three times the rows' root mean square distance.
_ISOLATION_SQ_RATIO = 9


class MiniBatchState(NamedTuple):
    centers: Floats  # each is the mean of all rows ever assigned to it, before `compute_centers`
    counts: Floats  # the weight of those rows
    n_since_last_reassign: int = 0


class ReassignmentPolicy(NamedTuple):
    """A center whose count is below `ratio` times the largest moves to a random row.

    An isolated center represents a rare cluster and is exempt. If its count is still 0,
    `expects_rows` decides, for all centers or for each.
    """

    batch_size: int
    ratio: float
    expects_rows: Callable[[], bool | np.ndarray] | None  # None exempts no center


def update_minibatch(
    state: MiniBatchState,
    batch: InMemoryDataset,
    metric: Metric,
    policy: ReassignmentPolicy,
    rng: Rng,
) -> tuple[MiniBatchState, float]:
    """Return the new state, and the batch's inertia under the old one."""
    n_clusters = len(state.centers)
    labels, inertia = metric.compute_labels_and_inertia(state.centers, batch)
    centers, counts, _ = batch.create_cluster_sums(n_clusters).update(labels)
    kernels.update_minibatch_centers(state.centers, state.counts, centers, counts)
    n_since_last_reassign = state.n_since_last_reassign + policy.batch_size
    if n_since_last_reassign >= _REASSIGNMENT_INTERVAL * n_clusters or not state.counts.all():
        n_since_last_reassign = 0
        to_reassign = counts < policy.ratio * counts.max()
        if to_reassign.any():
            _reassign_centers(centers, counts, to_reassign, batch, metric, inertia, policy, rng)
    return MiniBatchState(centers, counts, n_since_last_reassign), inertia


def _reassign_centers(
    centers: Floats,
    counts: Floats,
    to_reassign: np.ndarray,
    batch: InMemoryDataset,
    metric: Metric,
    inertia: float,
    policy: ReassignmentPolicy,
    rng: Rng,
) -> None:
    """Move the centers in the mask `to_reassign` to random rows of `batch`, in place."""
    to_reassign[counts.argmax()] = False  # a ratio above 1 would select every center
    is_exempt = np.zeros_like(to_reassign)
    candidates = np.arange(batch.n_samples)
    if policy.expects_rows is not None:
        total_weight: float = batch.n_samples
        if batch.weights is not None:
            candidates, total_weight = np.flatnonzero(batch.weights), batch.weights.sum()
        min_sq_distance = _ISOLATION_SQ_RATIO * inertia / total_weight
        isolated = _find_isolated(
            metric.compute_centers(centers),
            counts,
            to_reassign,
            min_sq_distance,
            policy.expects_rows,
        )
        is_exempt[isolated] = True
        to_reassign &= ~is_exempt
    if np.count_nonzero(to_reassign) > len(candidates) / 2:
        order = counts.argsort()
        to_reassign[order[~is_exempt[order]][len(candidates) // 2 :]] = False
    if n_reassigned := int(np.count_nonzero(to_reassign)):
        drawn = rng.choice(len(candidates), n_reassigned, replace=False)
        centers[to_reassign] = batch.take(candidates[drawn])
        # With this count they are not reassigned again at once.
        counts[to_reassign] = counts[~(to_reassign | is_exempt)].min()


def _find_isolated(
    centers: Floats,
    counts: Floats,
    mask: np.ndarray,
    min_sq_distance: float,
    expects_rows: Callable[[], bool | np.ndarray],
) -> np.ndarray:
    """Return the centers in `mask` that are far from those outside it, and from each other."""
    indices = np.flatnonzero(mask)
    sq_distances = np.empty(len(indices))
    DenseDataset(centers[indices], None, 1).find_nearest(centers[~mask], sq_distances)
    indices = indices[sq_distances > min_sq_distance]
    if not counts[indices].all():
        indices = indices[((counts > 0) | expects_rows())[indices]]
    if len(indices) < 2:
        return indices
    indices = indices[np.argsort(-counts[indices], kind="stable")]
    distances = DenseDataset(centers[indices], None, 1).compute_distances(centers[indices])
    return indices[~np.tril(distances**2 <= min_sq_distance, -1).any(axis=1)]
