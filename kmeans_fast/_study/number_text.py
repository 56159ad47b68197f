"""The one format of numbers in the terminal, the report and the plots."""

import numpy as np

from kmeans_fast._study.date_parsing import DATE_UNIT

MISSING_TEXT = "–"
_PREFIX_UNITS = ("$", "£", "¥", "€", "₹")
_FIXED_POINT_RANGE = (1e-5, 1e15)
_MAX_DECIMALS = 8
_MIN_RELATIVE_SPAN = 1e-9  # smaller differences are rounding errors
_YEAR_WORDS = ("year", "年")
_MAX_YEAR = 9999


def format_numbers(
    values: np.ndarray, unit: str = "", n_digits: int = 4, column_name: str = ""
) -> list[str]:
    """Format values for comparison: one number of decimals, enough to distinguish them."""
    if (is_missing := np.isnan(values)).any():
        observed = values[~is_missing]
        texts = iter(format_numbers(observed, unit, n_digits, column_name) if len(observed) else ())
        return [MISSING_TEXT if each else next(texts) for each in is_missing]
    if unit == DATE_UNIT:
        return [str(np.datetime64(int(day), "D")) for day in np.floor(values)]
    magnitude, span = np.abs(values).max(), np.ptp(values)
    if not magnitude:
        return [_attach_unit("0", unit)] * len(values)
    if not _FIXED_POINT_RANGE[0] < magnitude < _FIXED_POINT_RANGE[1]:
        return [_attach_unit(f"{value:.{n_digits}g}", unit) for value in values]
    max_decimals = _MAX_DECIMALS if magnitude < 0.1 else n_digits - 1
    n_decimals = min(n_digits - 1 - int(np.floor(np.log10(magnitude))), max_decimals)
    if span > magnitude * _MIN_RELATIVE_SPAN:
        n_decimals = max(n_decimals, 1 - int(np.floor(np.log10(span))))
    if not np.any(values % 1):
        n_decimals = 0
    is_year = magnitude <= _MAX_YEAR and any(word in column_name.lower() for word in _YEAR_WORDS)
    specifier = f"z{'' if is_year else ','}.{max(n_decimals, 0)}f"
    return [_attach_unit(format(value, specifier), unit) for value in values]


def _attach_unit(number: str, unit: str) -> str:
    if unit.endswith(_PREFIX_UNITS):
        return f"-{unit}{number[1:]}" if number.startswith("-") else unit + number
    return f"{number} {unit}" if unit.isalpha() else number + unit


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_fraction(fraction: float) -> str:
    if np.isnan(fraction):
        return MISSING_TEXT
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def format_score(score: float) -> str:
    """Format a silhouette, a stability, a separation or a scaled distance."""
    return MISSING_TEXT if np.isnan(score) else f"{score:z,.3f}"
