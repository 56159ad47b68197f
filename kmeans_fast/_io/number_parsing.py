"""Parse a column of Arrow strings as numbers, given its decimal separator."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kmeans_fast._io import number_format
from kmeans_fast._io.arrow_types import to_float64

MAX_FLAGS_PER_VALUE = 3
COMMON_STATUS_FLAGS = {"p", "e"}  # unlike "s" or "d", these are not also units


@dataclass
class NumericColumn:
    """A column as float64. Missing values, invalid cells and infinities are NaN in `values`."""

    values: np.ndarray
    invalid_rows: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    unit: str = ""
    infinite_rows: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.intp))


def parse_number_text(text: Any, decimal: str) -> NumericColumn:
    """Parse `text`. Infinities remain in the result's `values`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # Most columns are unformatted, and Arrow's cast is ten times faster than its regex matching.
    if decimal == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        plain = text if decimal == "." else pc.replace_substring(text, ",", ".")
        for markers in ((), number_format.MISSING_NUMBER_MARKERS):
            try:
                return NumericColumn(to_float64(mask_missing(plain, markers) if markers else plain))
            except pa.ArrowInvalid:
                continue
    text = mask_missing(pc.utf8_normalize(text, "NFKC"), number_format.MISSING_NUMBER_MARKERS)
    text = pc.replace_substring_regex(
        text, number_format.ACCOUNTING_ZERO_PATTERN, number_format.ACCOUNTING_ZERO_REPLACEMENT
    )
    return _parse_formatted_numbers(text, decimal)


def mask_missing(text: Any, markers: tuple[str, ...]) -> Any:
    """Trim the cells, and replace those that equal one of the lowercase `markers` by null."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.utf8_trim_whitespace(text)
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array(markers))
    return pc.if_else(is_missing, pa.scalar(None, text.type), text)


def _parse_formatted_numbers(text: Any, decimal: str) -> NumericColumn:
    """Parse cells with signs, units and thousands separators."""
    import pyarrow.compute as pc

    matches = pc.extract_regex(text, number_format.build_number_pattern(decimal))

    def join_groups(*names: str) -> Any:
        return pc.binary_join_element_wise(*(pc.struct_field(matches, name) for name in names), "")

    digits = pc.replace_substring_regex(join_groups("digits"), f"[^-+0-9eE{decimal}]", "")
    values = to_float64(pc.replace_substring(digits, ",", "."))
    signs = join_groups("open", "sign", "close")
    is_negative = _to_mask(pc.match_substring_regex(signs, r"^([-−–]|\(\))$"))
    values[is_negative] *= -1
    unit, matches_unit = _detect_unit(
        pc.utf8_trim_whitespace(join_groups("prefix", "suffix")), values
    )
    is_valid = matches_unit & (is_negative | _to_mask(pc.match_substring_regex(signs, r"^\+?$")))
    values[~is_valid] = np.nan
    is_infinite = _to_mask(pc.match_substring_regex(text, number_format.INFINITY_PATTERN))
    values[is_infinite] = np.inf
    invalid_rows = np.flatnonzero(_to_mask(text.is_valid()) & ~is_valid & ~is_infinite)
    return NumericColumn(values, invalid_rows, unit)


def _detect_unit(units: Any, values: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the column's unit, given each cell's, and the mask of the cells that agree with it."""
    import pyarrow.compute as pc

    counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(units).to_pylist()}
    n_unitless = counts.get("", 0)
    unit = max(filter(None, counts), key=lambda name: counts[name], default="")
    is_unitless = _to_mask(pc.equal(units, ""))
    if unit and _are_status_flags(set(filter(None, counts)), n_unitless > 0):
        return "", _to_mask(units.is_valid())
    if unit and counts[unit] < n_unitless and (unit == "%" or unit.isalpha()):
        return "", is_unitless  # one "5 k" or "5%" may not have the scale of the unitless numbers
    if unit == "%":
        is_unitless = is_unitless & ((values == 0) | (np.abs(values) > 1))  # 0.45 may mean 45%
    return unit, is_unitless | _to_mask(pc.equal(units, unit))


def _are_status_flags(suffixes: set[str], has_unitless_cells: bool) -> bool:
    """Return whether the `suffixes` of a column's numbers are flags such as p, not units."""
    pattern = f"[{number_format.STATUS_FLAGS}]{{1,{MAX_FLAGS_PER_VALUE}}}"
    has_mixed_flags = len(suffixes) > 1 and bool(suffixes & COMMON_STATUS_FLAGS)
    is_plausible = has_unitless_cells or has_mixed_flags
    return is_plausible and all(re.fullmatch(pattern, suffix) for suffix in suffixes)


def _to_mask(condition: Any) -> np.ndarray:
    return condition.fill_null(False).to_numpy()
