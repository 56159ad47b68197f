"""Summarize the training table, and detect the columns of a new table that differ from it."""

from typing import NamedTuple

import numpy as np

from kmeans_fast._study.imputation import ImputedData
from kmeans_fast._study.number_text import format_fraction, format_numbers
from kmeans_fast._study.preprocessor import Preprocessor

QUANTILE_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_MEDIAN_INDEX = 2
_MAX_SAMPLE_ROWS = 5000
_MIN_SAMPLE_ROWS = 200
_MAX_SAMPLE_CELLS = 200_000
# A shift is a difference between cumulative fractions that is both large and significant.
_MIN_DIFFERENCE = 0.25
_CRITICAL_VALUE = 1.95  # of the Kolmogorov-Smirnov test at the level 0.001
_MIN_UNIT_RATIO = 5  # between medians, from which a message suggests another unit


class Distributions(NamedTuple):
    """One entry per feature. Zeros are counted apart, since a change of unit leaves them as is."""

    n_observed: np.ndarray
    n_nonzero: np.ndarray
    quantiles: np.ndarray  # of the nonzero values, at `QUANTILE_LEVELS`
    cumulative_fractions: np.ndarray  # of the nonzero values that are <= each quantile


class TrainingSummary(NamedTuple):
    sizes: list[int]
    distributions: Distributions


def sample_values(batch: ImputedData, n_table_rows: int) -> np.ndarray:
    """Return this batch's part of a uniform sample of the table, with NaN for missing values."""
    n_rows, n_features = batch.values.shape
    fraction = min(_MAX_SAMPLE_ROWS, max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS / n_features))
    fraction /= n_table_rows
    rng = np.random.default_rng(batch.table.start_index)
    rows = rng.choice(n_rows, min(n_rows, int(n_rows * fraction + rng.random())), replace=False)
    values = batch.values[rows]
    return values if batch.is_missing is None else np.where(batch.is_missing[rows], np.nan, values)


def summarize_distributions(values: np.ndarray) -> Distributions:
    nonzero = np.sort(np.where(values == 0, np.nan, values).T)  # NaN sorts last
    n_nonzero = np.count_nonzero(~np.isnan(nonzero), axis=1)
    indices = np.outer(n_nonzero, QUANTILE_LEVELS).astype(int)
    quantiles = np.nan_to_num(np.take_along_axis(nonzero, indices, axis=1))
    n_observed = np.count_nonzero(~np.isnan(values), axis=0)
    return Distributions(n_observed, n_nonzero, quantiles, _compute_fractions(values, quantiles))


def detect_shifts(
    preprocessor: Preprocessor, training: Distributions, values: np.ndarray
) -> dict[str, str]:
    """Describe each column whose sampled `values` have another distribution than in `training`."""
    if not len(values):
        return {}
    new = summarize_distributions(values)
    fractions = _compute_fractions(values, training.quantiles)
    differences = np.abs(fractions - training.cumulative_fractions).max(axis=1)
    has_value_shift = _is_shift(differences, new.n_nonzero, training.n_nonzero)
    nonzero_fractions = np.array(
        [d.n_nonzero / np.maximum(d.n_observed, 1) for d in (new, training)]
    )
    has_zero_shift = _is_shift(
        np.ptp(nonzero_fractions, axis=0), new.n_observed, training.n_observed
    )

    shifts: dict[str, str] = {}
    columns, features = preprocessor.feature_columns, preprocessor.features
    for index in np.flatnonzero(has_value_shift | has_zero_shift):
        column, advice = columns[index], ""
        if has_value_shift[index] and column.categories is None:
            medians = np.array([d.quantiles[index, _MEDIAN_INDEX] for d in (new, training)])
            subject = "median" if nonzero_fractions[:, index].min() == 1 else "nonzero median"
            texts = format_numbers(medians, column.unit, column_name=column.name)
            ratio = float(medians[0]) / float(medians[1] or np.nan)
            if ratio > 0 and max(ratio, 1 / ratio) >= _MIN_UNIT_RATIO:
                advice = f" (a factor of {max(ratio, 1 / ratio):,.0f}; check the unit)"
        else:
            subject = f"share of {features[index] if column.categories else 'nonzero values'}"
            texts = [format_fraction(fraction) for fraction in nonzero_fractions[:, index]]
        shifts.setdefault(
            column.name, f"the {subject} is {texts[0]}, and was {texts[1]} in training{advice}"
        )
    return shifts


def format_shift_notes(shifts: dict[str, str]) -> list[str]:
    return [f"{name} has shifted: {description}." for name, description in shifts.items()]


def _compute_fractions(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    is_nonzero = np.abs(values) > 0
    counts = [np.count_nonzero(is_nonzero & (values <= each), axis=0) for each in quantiles.T]
    return (counts / np.maximum(is_nonzero.sum(axis=0), 1)).T


def _is_shift(differences: np.ndarray, n_new: np.ndarray, n_training: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        threshold = _CRITICAL_VALUE * np.sqrt(1 / n_new + 1 / n_training)
    return differences > np.maximum(threshold, _MIN_DIFFERENCE)
