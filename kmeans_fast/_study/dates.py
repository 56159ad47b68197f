"""Detect dates that are stored as numbers."""

import numpy as np

from kmeans_fast._study import name_patterns

_UNIX_TIME_RANGES = ((5e8, 4e9), (5e11, 4e12))  # 1985 to 2096, in seconds and in milliseconds
_SERIAL_DAY_RANGE = (10_000, 60_000)  # 1927 to 2064, as spreadsheets count days
_YYYYMMDD_RANGE = (1900_01_01, 2099_12_31)


def is_numeric_date(name: str, values: np.ndarray) -> bool:
    """Whether the non-missing `values` are dates such as 20240131, or named as a time count."""
    minimum, maximum = values.min(), values.max()
    words = name_patterns.split_words(name)

    def is_within(bounds: tuple[float, float]) -> bool:
        return bool(bounds[0] < minimum and maximum < bounds[1])

    if name_patterns.TIMESTAMP.search(words) and any(map(is_within, _UNIX_TIME_RANGES)):
        return True
    subject = name_patterns.PREPOSITION.split(words)[0]  # "balance at due date" is a balance
    if name_patterns.DATE.search(subject) and is_within(_SERIAL_DAY_RANGE):
        return True
    return is_compact_date(values)


def is_compact_date(values: np.ndarray) -> bool:
    """Whether the non-missing `values` are all dates such as 20240131."""
    if values.min() < _YYYYMMDD_RANGE[0] or values.max() > _YYYYMMDD_RANGE[1] or np.any(values % 1):
        return False
    months, days = np.divmod(values % 10_000, 100)
    return bool(np.all((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)))
