"""Profile each cluster: its top features, its exemplars and its outliers."""

from dataclasses import dataclass

import numpy as np

from kmeans_fast._study.aggregation import N_EXEMPLARS, ClusterTotals, RetainedRows
from kmeans_fast._study.positions import unwrap_positions
from kmeans_fast._study.preprocessing import TrainingData

_N_TOP_FEATURES = 5
_MIN_TOP_FEATURE_DEVIATION = 0.25  # standard deviations
_OUTLIER_IQR_FACTOR = 1.5  # Tukey's fence


@dataclass(frozen=True, eq=False)
class Profile:
    """The description of one cluster. Rows are given by their index in the table.

    Attributes
    ----------
    size : int
    center : ndarray
        The mean of its rows' observed values, in original units, without flagged outliers.
    deviations : ndarray
        The center minus the overall mean, in each feature's standard deviations.
    traits : list of int
        The features with the largest absolute deviations, largest first.
    silhouette : float
        The mean over its rows.
    typical : list of int
        The rows nearest to the center.
    outliers : list of int
        The farthest of the `n_outliers` rows.
    n_outliers : int
        The number of rows whose distance exceeds the cluster's upper quartile by more than 1.5
        interquartile ranges.
    farthest : int
        The farthest row, whether or not it is an outlier.
    """

    size: int
    center: np.ndarray
    deviations: np.ndarray
    traits: list[int]
    silhouette: float
    typical: list[int]
    outliers: list[int]
    n_outliers: int
    farthest: int


def build_profiles(
    totals: ClusterTotals, retained: RetainedRows, data: TrainingData
) -> list[Profile]:
    """Profile the clusters. If `retained` is a sample, outlier counts are extrapolated from it."""
    profiles = []
    centers = totals.compute_means(data.standardizer.offset)
    unwrapped_centers = centers.copy()
    unwrap_positions(unwrapped_centers, data.preprocessor.positions)
    all_deviations = data.standardizer.transform(unwrapped_centers)
    for size, center, deviations, members in zip(
        totals.sizes.tolist(), centers, all_deviations, retained.members, strict=True
    ):
        top_features = np.argsort(-np.abs(deviations), kind="stable")[:_N_TOP_FEATURES].tolist()
        distances = retained.assignment.distances[members]
        lower_quartile, upper_quartile = np.percentile(distances, [25, 75])
        fence = upper_quartile + _OUTLIER_IQR_FACTOR * (upper_quartile - lower_quartile)
        n_outliers = int(np.count_nonzero(distances > fence))
        # The `N_EXEMPLARS` farthest rows are always retained, so only the others are a sample.
        n_unsampled = max(0, n_outliers - N_EXEMPLARS) * (size - len(members)) // len(members)
        nearest = retained.source_indices[members[_find_smallest(distances)]].tolist()
        farthest = retained.source_indices[members[_find_smallest(-distances)]].tolist()
        profiles.append(
            Profile(
                size=size,
                center=center,
                deviations=deviations,
                traits=[
                    i for i in top_features if abs(deviations[i]) >= _MIN_TOP_FEATURE_DEVIATION
                ],
                silhouette=float(retained.silhouettes[members].mean()),
                typical=nearest[: len(members) - n_outliers],
                outliers=farthest[:n_outliers],
                n_outliers=n_outliers + n_unsampled,
                farthest=farthest[0],
            )
        )
    return profiles


def _find_smallest(keys: np.ndarray) -> np.ndarray:
    """Return the indices of the `N_EXEMPLARS` smallest keys; the lowest index wins a tie."""
    count = min(N_EXEMPLARS, len(keys))
    candidates = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return candidates[np.argsort(keys[candidates], kind="stable")[:count]]
