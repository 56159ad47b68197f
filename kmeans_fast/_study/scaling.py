"""Fit an offset and a divisor to each feature."""

from typing import NamedTuple

import numpy as np

SCALE_METHODS = ("standard", "minmax", "robust", "none")


class Scaler(NamedTuple):
    offset: np.ndarray
    divisor: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        result = np.subtract(values, self.offset, order="C")
        result /= self.divisor
        return result


def fit_scaler(values: np.ndarray, method: str) -> Scaler:
    """Fit one of `SCALE_METHODS`, ignoring NaN. A constant feature is only shifted."""
    offset, divisor = np.zeros(values.shape[1]), np.ones(values.shape[1])
    for index, feature in enumerate(values.T if method != "none" else ()):
        if not len(feature := _drop_nan(feature)):
            continue
        minimum, maximum = feature.min(), feature.max()
        if minimum == maximum:
            offset[index] = minimum
        elif method == "minmax":
            offset[index], divisor[index] = minimum, maximum - minimum
        else:
            # Squares of the raw values could overflow or underflow.
            std = ((feature - minimum) / (maximum - minimum)).std() * (maximum - minimum)
            if method == "standard":
                offset[index], divisor[index] = feature.mean(), std
            else:
                lower_quartile, offset[index], upper_quartile = np.percentile(feature, [25, 50, 75])
                # A mostly constant feature has no interquartile range, but must be scaled.
                divisor[index] = upper_quartile - lower_quartile or std
    return Scaler(offset, divisor)


def _drop_nan(values: np.ndarray) -> np.ndarray:
    is_nan = np.isnan(values)
    return values[~is_nan] if is_nan.any() else values


class FeatureMoments:
    """Accumulates each feature's range, mean and variance over batches.

    The sums are of values standardized by `estimate`, so they neither cancel nor overflow.
    """

    def __init__(self, estimate: Scaler) -> None:
        self._estimate = estimate
        self._counts, self._sums, self._square_sums = np.zeros((3, len(estimate.offset)))
        self._minimum = np.full_like(self._sums, np.inf)
        self._maximum = np.full_like(self._sums, -np.inf)

    def add_batch(self, values: np.ndarray) -> None:
        """Add `values`, ignoring NaN."""
        self._minimum = np.fmin(self._minimum, np.fmin.reduce(values, initial=np.inf))
        self._maximum = np.fmax(self._maximum, np.fmax.reduce(values, initial=-np.inf))
        values = values - self._estimate.offset
        values /= self._estimate.divisor
        is_nan = np.isnan(values)
        np.copyto(values, 0, where=is_nan)
        self._counts += len(values) - is_nan.sum(axis=0)
        self._sums += values.sum(axis=0)
        self._square_sums += np.einsum("ij,ij->j", values, values)

    def get_scalers(self) -> dict[str, Scaler]:
        """Return the scaler of each method that needs no quantiles."""
        offset, divisor = self._estimate
        counts = np.maximum(self._counts, 1)
        mean = self._sums / counts
        std = np.sqrt(np.maximum(self._square_sums / counts - mean**2, 0)) * divisor
        span = self._maximum - self._minimum
        return {
            "standard": Scaler(offset + mean * divisor, np.where(span > 0, std, 1)),
            "minmax": Scaler(np.where(span >= 0, self._minimum, 0), np.where(span > 0, span, 1)),
        }
