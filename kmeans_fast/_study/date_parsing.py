"""Parse a column of dates as days since 1970."""

import re
from typing import Any

import numpy as np

from kmeans_fast._io import Parameter
from kmeans_fast._io.arrow_types import to_float64, to_text
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.number_format import MISSING_NUMBER_MARKERS
from kmeans_fast._io.number_parsing import mask_missing

DATE_ORDERS = ("auto", "dmy", "mdy", "ymd")
DATE_UNIT = "date"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    rf"^\s*(?P<first>{_FIELD})[-/. 年]+(?P<second>{_FIELD})[-/., 月]+(?P<third>\d{{4}}|\d\d?)日?"
    r"(?:[t, ]+(?P<hour>\d\d?):(?P<minute>\d\d)[\d:.]* ?(?P<period>[ap]m)?.*)?\s*$"
)
_FULL_YEAR_OFFSET = 10_000  # added to a field of four digits, so that 0001 is not read as 01
_CENTURY_PIVOT = 69  # as in POSIX, a two-digit year from here on is in the 1900s


def is_date_column(parser: ColumnParser, index: int) -> bool:
    """Whether most cells of a text column are written as dates."""
    cells = parser.sample_cells(index)
    matches = filter(None, (re.match(_DATE, cell.lower()) for cell in cells))
    n_dates = sum(len(match["first"]) == 4 or len(match["third"]) > 1 for match in matches)
    return 2 * n_dates > len(cells)


def parse_dates(parser: ColumnParser, index: int, order: str) -> tuple[np.ndarray, str]:
    """Return the days, and the order of the fields: `order`, or for "auto" the one that fits.

    A date that starts with a four-digit year is year, month, day in every order.
    """
    import pyarrow.compute as pc

    table = parser.table
    text = pc.utf8_lower(mask_missing(to_text(table.columns[index]), MISSING_NUMBER_MARKERS))
    text = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    is_present = text.is_valid().to_numpy().copy()
    is_present[table.non_data_rows] = False
    fields = pc.extract_regex(text, _DATE)
    numbers = np.array([_parse_field(fields, name) for name in ("first", "second", "third")])
    numbers[:, ~is_present] = np.nan
    candidates = {
        each: _to_days(numbers, each) for each in (("dmy", "mdy") if order == "auto" else (order,))
    }
    order = min(candidates, key=lambda each: np.isnan(candidates[each]).sum())
    days = candidates[order]
    if len(rows := np.flatnonzero(is_present & np.isnan(days))):
        cause = t"not a date in the order {order}; correct it, or pass {Parameter('date_order')}"
        raise table.make_cell_error(int(rows[0]), index, cause)
    for other in candidates.values():
        is_different = is_present & (other != days)
        if is_different.any() and not np.isnan(other[is_present]).any():
            cause = (
                t"the order of day and month is ambiguous; pass "
                t"{Parameter('date_order', 'dmy')} or {Parameter('date_order', 'mdy')}"
            )
            raise table.make_cell_error(int(is_different.argmax()), index, cause)
    if len(candidates) > 1 and np.array_equal(candidates["dmy"], candidates["mdy"], equal_nan=True):
        order = "auto"  # no evidence for either, so `predict` must not assume one
    times = _parse_time(fields)
    if len(rows := np.flatnonzero(is_present & np.isnan(times))):
        raise table.make_cell_error(int(rows[0]), index, "not a time of day; correct it")
    return days + times, order


def _parse_field(fields: Any, name: str) -> np.ndarray:
    """Return a field's numbers. A month's name gives its negated number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.struct_field(fields, name)
    numbers = to_float64(pc.if_else(pc.ascii_is_decimal(text), text, None))
    numbers += _FULL_YEAR_OFFSET * (to_float64(pc.utf8_length(text)) == 4)
    months = to_float64(pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), pa.array(_MONTHS)))
    return np.where(np.isnan(months), numbers, -1 - months)


def _parse_time(fields: Any) -> np.ndarray:
    """Return the time as a fraction of a day, or NaN. It ignores seconds and time zones."""
    import pyarrow.compute as pc

    hours, minutes = (np.nan_to_num(_parse_field(fields, name)) for name in ("hour", "minute"))
    is_valid = (minutes < 60) & (hours + minutes / 60 <= 24)
    for period, start in ("am", 0), ("pm", 12):
        is_period = pc.equal(pc.struct_field(fields, "period"), period).fill_null(False).to_numpy()
        hours[is_period] = hours[is_period] % 12 + start
    return np.where(is_valid, (hours + minutes / 60) / 24, np.nan)


def _to_days(numbers: np.ndarray, order: str) -> np.ndarray:
    """Return NaN where the three fields in `numbers` are not a date."""
    year, month, day = numbers[[order.index(field) for field in "ymd"]]
    year, month, day = np.where(numbers[0] > 31, numbers, [year, month, day])
    month, day = np.where(day < 0, [day, month], [month, day])
    month = np.abs(month)
    year = np.where(year < 100, year + np.where(year < _CENTURY_PIVOT, 2000, 1900), year)
    year %= _FULL_YEAR_OFFSET
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(int)
    start, stop = ((months + i).astype("M8[M]").astype("M8[D]").astype(float) for i in (0, 1))
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    return np.where(is_valid, start + day - 1, np.nan)
