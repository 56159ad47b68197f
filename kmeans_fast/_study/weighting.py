"""Weight the columns whose dimensions must not be scaled one by one."""

import numpy as np

from kmeans_fast._study.preprocessor import Preprocessor
from kmeans_fast._study.scaling import Scaler


def weight_dimensions(
    preprocessor: Preprocessor, scaler: Scaler, deviations: np.ndarray, categorical: str
) -> Scaler:
    """Return `scaler` with new divisors for positions and for binary and categorical columns.

    `deviations` are the dimensions' standard deviations. A mismatch counts as one standard
    deviation of a typical numeric column, however rare the value is (Huang 1998). The coordinates
    of a position share a divisor, which keeps distances isotropic, and weigh as two columns.
    """
    if preprocessor.scale_method == "none":
        return scaler
    columns = preprocessor.feature_columns
    spreads = np.zeros(len(deviations))  # the difference that counts as one standard deviation
    if categorical == "balanced":
        # A mismatch changes two indicators.
        spreads[: len(columns)] = [2**0.5 if c.categories else c.binary_span or 0 for c in columns]
    for index, position in enumerate(preprocessor.positions, len(columns)):
        dimensions = [position.latitude, position.longitude, index]
        spreads[dimensions] = np.linalg.norm(deviations[dimensions]) / 2**0.5
    is_numeric = spreads == 0
    scaled_deviations = (deviations / scaler.divisor)[is_numeric]
    unit = min(1.0, np.median(scaled_deviations)) if is_numeric.any() else 1.0
    return Scaler(scaler.offset, np.where(is_numeric, scaler.divisor, spreads / unit))
