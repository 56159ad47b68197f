"""Limits on the cluster sizes: validation, feasibility, and their fixed-point form."""

import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._algorithms.sampling import draw_subsample
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.types import Floats, Rng
from kmeans_fast._validation.parameters import ARRAY_LIKE, NONE, real_in_range

SIZE_LIMIT = NONE | real_in_range(0) | ARRAY_LIKE
SAMPLE_DIVISOR = 4
_WEIGHT_RTOL = 1e-12  # k * (total / k) may differ from total by rounding


class SizeLimits(NamedTuple):
    """Feasible limits on each cluster's row count, or on its summed weight."""

    size_min: Floats
    size_max: Floats  # may be infinite


class FixedPointSizes(NamedTuple):
    """Weights and limits as int64, so that the solver's sums are exact."""

    amounts: np.ndarray | None  # None for all ones
    size_min: np.ndarray
    size_max: np.ndarray


def compute_total_size(dataset: Dataset) -> float:
    return dataset.n_samples if dataset.weights is None else float(dataset.weights.sum())


def compute_equal_limits(dataset: Dataset, n_clusters: int) -> SizeLimits:
    """Return the limits for row counts that differ by at most 1, or for equal summed weights."""
    size = compute_total_size(dataset) / n_clusters
    if dataset.weights is None:
        return resolve_size_limits(dataset, n_clusters, math.floor(size), math.ceil(size))
    return resolve_size_limits(dataset, n_clusters, size, size)


def resolve_size_limits(
    dataset: Dataset, n_clusters: int, size_min: Any, size_max: Any
) -> SizeLimits:
    """Broadcast each limit (None, a number, or one per cluster), and check its feasibility."""
    lower = _broadcast_limit("size_min", 0 if size_min is None else size_min, n_clusters)
    upper = _broadcast_limit("size_max", np.inf if size_max is None else size_max, n_clusters)
    if (lower > upper).any():
        cluster = (lower > upper).argmax()
        raise ValueError(
            f"size_min={lower[cluster]:.15g} exceeds size_max={upper[cluster]:.15g} for cluster "
            f"{cluster}."
        )
    total = compute_total_size(dataset)
    if dataset.weights is None:
        tolerance, total_text = 0.0, f"n_samples={total}"
        row_min, row_max = np.ceil(lower), np.floor(upper)
        if (row_min > row_max).any():
            cluster = (row_min > row_max).argmax()
            raise ValueError(
                f"No row count lies between size_min={lower[cluster]:.15g} and "
                f"size_max={upper[cluster]:.15g} for cluster {cluster}."
            )
        lower, upper = row_min, row_max
    else:
        tolerance, total_text = _WEIGHT_RTOL * total, f"the total weight, {total:.15g}"
    if lower.sum() > total + tolerance:
        raise ValueError(
            f"size_min is infeasible: {_describe_sum(lower)} exceeds {total_text}. "
            "Lower size_min or n_clusters."
        )
    if upper.sum() < total - tolerance:
        raise ValueError(
            f"size_max is infeasible: {_describe_sum(upper)} is less than {total_text}. "
            "Raise size_max or n_clusters."
        )
    if not upper.all():
        raise ValueError(f"size_max leaves cluster {upper.argmin()} empty. Lower n_clusters.")
    return SizeLimits(lower, upper)


def _broadcast_limit(name: str, value: Any, n_clusters: int) -> Floats:
    try:
        limits = np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must contain only numbers: {error}") from None
    if limits.shape not in ((), (n_clusters,)):
        raise ValueError(
            f"{name} must be one number, or one for each of n_clusters={n_clusters}; got shape "
            f"{limits.shape}."
        )
    if not (limits >= 0).all():
        raise ValueError(f"{name} must be nonnegative and not NaN; got {limits.min():.15g}.")
    return np.full(n_clusters, limits)


def _describe_sum(limits: Floats) -> str:
    if (limits == limits[0]).all():
        return f"{len(limits)} clusters * {limits[0]:.15g} = {limits.sum():.15g}"
    return f"its sum over {len(limits)} clusters, {limits.sum():.15g},"


def compute_min_fraction(dataset: Dataset, limits: SizeLimits) -> float:
    """Return the smallest fraction of the total size that the limits allow a cluster."""
    total = compute_total_size(dataset)
    size_max = np.minimum(limits.size_max, total)
    return float(np.maximum(limits.size_min, total - (size_max.sum() - size_max)).min() / total)


def draw_sample(
    dataset: InMemoryDataset, limits: SizeLimits, rng: Rng
) -> tuple[InMemoryDataset, SizeLimits]:
    """Return one row in `SAMPLE_DIVISOR`, drawn by weight, and the limits in proportion."""
    size, total = dataset.n_samples // SAMPLE_DIVISOR, compute_total_size(dataset)
    size_min, size_max = np.minimum(limits, total) * (size / total)
    return draw_subsample(dataset, size, rng), SizeLimits(np.floor(size_min), np.ceil(size_max))


def convert_to_fixed_point(dataset: Dataset, limits: SizeLimits) -> FixedPointSizes:
    """Scale by a power of two, which keeps integer weights and limits exact."""
    total, n_clusters = compute_total_size(dataset), len(limits.size_min)
    lower, upper = np.minimum(limits, total)
    if dataset.weights is None:
        return FixedPointSizes(None, lower.astype(np.int64), upper.astype(np.int64))
    scale = 2.0 ** (min(52, 62 - n_clusters.bit_length()) - math.frexp(total)[1])
    amounts, lower, upper = (
        np.ceil(values * scale).astype(np.int64) for values in (dataset.weights, lower, upper)
    )
    # Rounding can make tight limits infeasible, by about _WEIGHT_RTOL at most.
    lower[lower.argmax()] -= max(0, lower.sum() - amounts.sum())
    upper[upper.argmax()] += max(0, amounts.sum() - upper.sum())
    return FixedPointSizes(amounts, lower, upper)
