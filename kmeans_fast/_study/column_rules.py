"""Fit each numeric column's transform and outlier limits to its distribution."""

from dataclasses import replace

import numpy as np

from kmeans_fast._study.columns import Column
from kmeans_fast._study.imputation import ImputedData
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.outliers import find_limits, get_core, select_within
from kmeans_fast._study.positions import Position
from kmeans_fast._study.skew import fit_log_scale

# A tenfold jump isolates a value, however wide the column's range is.
_MAX_LOG_DISTANCE = np.log(10)
_MAX_OUTLIER_FRACTION = 0.1  # more rows than this are not isolated


def fit_column_rules(
    columns: list[Column], positions: list[Position], sample: ImputedData, options: StudyOptions
) -> list[Column]:
    """Return `columns` with `log_scale`, `limits` and `binary_span`."""
    coordinates = {feature for position in positions for feature in position[:2]}
    # Unscaled columns are compared in their own units, which a transform would change.
    transform = "none" if (options.scale, options.transform) == ("none", "auto") else None
    fitted, feature = [], 0
    for column in columns:
        if column.is_number:
            values = sample.values[:, feature]
            if sample.is_missing is not None:
                values = values[~sample.is_missing[:, feature]]
            is_amount = feature not in coordinates and column.date_order is None
            column = _fit_rules(column, np.sort(values), is_amount, transform, options)
        fitted.append(column)
        feature += len(column.fill)
    sample.flag_outliers(fitted)
    if sample.is_outlier.mean() > _MAX_OUTLIER_FRACTION:
        fitted = [replace(column, limits=None) for column in fitted]
        sample.flag_outliers(fitted)
    return fitted


def _fit_rules(
    column: Column,
    sorted_values: np.ndarray,
    is_amount: bool,
    transform: str | None,
    options: StudyOptions,
) -> Column:
    if not len(sorted_values):
        return column
    limits = find_limits(sorted_values)
    inliers = select_within(sorted_values, limits if options.outliers == "flag" else None)
    if is_amount and _is_binary(inliers):
        column = replace(column, binary_span=float(inliers[-1] - inliers[0]))
    elif is_amount and (log_scale := fit_log_scale(sorted_values, transform or options.transform)):
        column = replace(column, log_scale=log_scale)
        if limits := find_limits(np.arcsinh(sorted_values / log_scale), _MAX_LOG_DISTANCE):
            limits = float(np.sinh(limits[0]) * log_scale), float(np.sinh(limits[1]) * log_scale)
    if options.outliers == "flag" and limits and np.isfinite(limits).all():
        column = replace(column, limits=list(limits))
    return column


def _is_binary(sorted_values: np.ndarray) -> bool:
    """Whether there are two values, or one with rare exceptions, which act as a flag too."""
    minimum, maximum, core = sorted_values[0], sorted_values[-1], get_core(sorted_values)
    second_value = sorted_values[sorted_values.searchsorted(minimum, side="right") :][:1]
    return bool(minimum < maximum and (second_value[0] == maximum or core[0] == core[-1]))
