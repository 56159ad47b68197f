"""Selects k from the elbow of the inertia curve, the silhouette and the clusters' separation."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kmeans_fast._model_selection.scoring import Scores

_MAX_SLOPE_RATIO = 1e3
# Isolating a small cluster hardly changes the silhouette; splitting a large one lowers it more.
_MIN_CANDIDATE_SILHOUETTE_RATIO = 0.95
_ZERO_INERTIA_RATIO = 1e-20  # to the total sum of squares; below it, inertia is rounding error


class Selection(NamedTuple):
    elbow_k: int
    silhouette_k: int
    product_k: int  # maximizes the product of slope ratio and silhouette
    best_k: int
    runner_up_k: int | None = None  # the best product among the other ks that are not fragmented
    fragmented_ks: tuple[int, ...] = ()  # passed over for their single-row clusters


def get_neighbor_ks(k: int, n_samples: int) -> tuple[int, int]:
    """Return the end points of the slopes on both sides of `k`.

    The step grows with `k`, so that the change in inertia exceeds the noise of the fits.
    """
    step = max(1, k // 10)
    return max(1, k - step), min(k + step, n_samples)


class InertiaCurve(NamedTuple):
    inertia_by_k: Mapping[int, float]
    n_samples: int
    n_features: int
    rounding_inertia: float  # removed from the data by its discretization

    def compute_slope_ratio(self, k: int) -> float:
        """Return the slope of log inertia against log k before `k`, over the slope after it."""
        lower_k, upper_k = get_neighbor_ks(k, self.n_samples)
        zero_threshold = _ZERO_INERTIA_RATIO * self.inertia_by_k[1]
        if k in (lower_k, upper_k) or self.inertia_by_k[lower_k] <= zero_threshold:
            return 0.0
        previous_inertia, inertia, next_inertia = (
            self.inertia_by_k[each] + self.rounding_inertia for each in (lower_k, k, upper_k)
        )
        if inertia <= zero_threshold:  # a cluster per distinct row: an elbow only if rows repeat
            return _MAX_SLOPE_RATIO if 2 * k <= self.n_samples else 0.0
        slope_before = math.log(previous_inertia / inertia) / math.log(k / lower_k)
        if slope_before <= 0:
            return 0.0
        slope_after = math.log(inertia / max(next_inertia, zero_threshold)) / math.log(upper_k / k)
        # Continuous values would keep gaining from more clusters, as a uniform distribution does.
        uniform_slope = 2 / self.n_features * self.rounding_inertia / inertia
        return slope_before / max(slope_after, uniform_slope, slope_before / _MAX_SLOPE_RATIO)


def select_k(ks: Sequence[int], scores: Sequence[Scores], curve: InertiaCurve) -> Selection:
    """Maximize the product of slope ratio and silhouette; the smallest k wins a tie.

    Both weight a cluster by its size and so overlook small clusters. Hence a larger k wins if all
    its clusters are separated and its silhouette is about as high. A k that splits off
    several single rows wins only if every k does.
    """
    if len(ks) == 1:
        return Selection(ks[0], ks[0], ks[0], ks[0])
    slope_ratios = np.array([curve.compute_slope_ratio(k) for k in ks])
    silhouettes = np.nan_to_num([each.silhouette for each in scores], nan=-2)
    products = np.where(silhouettes > 0, silhouettes * slope_ratios, silhouettes)
    ranking = [i for i in np.argsort(-products, kind="stable").tolist() if ks[i] > 1]
    eligible = [i for i in ranking if not scores[i].is_fragmented] or ranking
    product_index = eligible[0]
    elbow_index = int(slope_ratios.argmax()) if slope_ratios.any() else product_index
    min_silhouette = _MIN_CANDIDATE_SILHOUETTE_RATIO * silhouettes[product_index]
    candidates = [i for i in range(product_index + 1, len(ks)) if silhouettes[i] >= min_silhouette]
    best_index = next((i for i in reversed(candidates) if scores[i].is_separated()), product_index)
    silhouette_index = int(silhouettes.argmax())
    return Selection(
        elbow_k=ks[elbow_index],
        silhouette_k=ks[silhouette_index],
        product_k=ks[product_index],
        best_k=ks[best_index],
        runner_up_k=next((ks[i] for i in eligible if i != best_index), None),
        fragmented_ks=tuple(ks[i] for i in ranking if i not in eligible),
    )
