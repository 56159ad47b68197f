"""Rows with missing values: their nearest center, and stand-in values for the fit."""

import numpy as np

from kmeans_fast._datasets.incomplete import IncompleteDataset
from kmeans_fast._runtime.threads import get_thread_count
from kmeans_fast._study.imputation import ImputedData
from kmeans_fast._study.preprocessor import Preprocessor

_MAX_DONORS = 256
_DONOR_QUANTILE = 0.1  # of the rows' missing counts; donors are complete if this many rows are


def assign_by_observed_values(
    preprocessor: Preprocessor, values: np.ndarray, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and squared distances of `values`, which have NaN.

    The distances are scaled up to all dimensions, to be comparable with those of complete rows.
    """
    scaled, components = preprocessor.scale(values), preprocessor.pca_components
    if components is not None:
        centers = centers @ components + preprocessor.pca_mean
    labels = _find_nearest(scaled, centers)
    residuals = np.nan_to_num(scaled - centers[labels])
    if components is not None:
        residuals = residuals @ components.T
    n_observed = np.maximum(1, np.count_nonzero(~np.isnan(scaled), axis=1))
    return labels, np.square(residuals).sum(axis=1) * scaled.shape[1] / n_observed


def select_donors(sample: ImputedData, preprocessor: Preprocessor) -> np.ndarray:
    """Return a sample of the most complete inliers, in original units."""
    rows = np.flatnonzero(~sample.is_outlier)
    if sample.is_missing is not None:
        n_missing = sample.is_missing.sum(axis=1)[rows]
        rows = rows[n_missing <= np.quantile(n_missing, _DONOR_QUANTILE)]
    size = min(_MAX_DONORS, len(rows))
    rows = np.random.default_rng(0).choice(rows, size, replace=False)
    donors = sample.values[rows]
    if sample.is_missing is not None and (is_missing := sample.is_missing[rows]).any():
        _complete_donors(donors, is_missing, preprocessor)
    return donors


def _complete_donors(
    donors: np.ndarray, is_missing: np.ndarray, preprocessor: Preprocessor
) -> None:
    """Copy each missing value from the nearest donor that has it, if there is one."""
    scaled = preprocessor.scale(np.where(is_missing, np.nan, donors))
    sq_distances = np.empty((len(donors), len(donors)))
    for donor, target in zip(scaled, sq_distances, strict=True):
        squares = np.square(scaled - donor)
        n_shared = np.count_nonzero(~np.isnan(squares), axis=1)
        target[:] = np.where(n_shared, np.nansum(squares, axis=1) / np.maximum(n_shared, 1), np.inf)
    for values, mask in zip(donors.T, is_missing.T, strict=True):
        if not mask.all():
            values[mask] = values[~mask][sq_distances[np.ix_(mask, ~mask)].argmin(axis=1)]


def impute_from_donors(data: ImputedData, preprocessor: Preprocessor, donors: np.ndarray) -> None:
    """Copy each missing value from the nearest donor (hot deck; Andridge and Little 2010).

    Unlike medians, these values form no cluster of their own, and the fit, the principal
    components and the silhouettes keep the kernels for complete rows.
    """
    rows, values = data.get_incomplete_rows()
    if len(rows):
        nearest = _find_nearest(preprocessor.scale(values), preprocessor.scale(donors))
        data.values[rows] = np.where(np.isnan(values), donors[nearest], values)


def _find_nearest(scaled: np.ndarray, centers: np.ndarray) -> np.ndarray:
    # A row with half a position and nothing else has no observed dimension.
    return np.maximum(IncompleteDataset(scaled, None, get_thread_count()).find_nearest(centers), 0)
