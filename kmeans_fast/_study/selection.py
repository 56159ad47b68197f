"""Select the columns to cluster, and record why each other column is excluded."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._io.columns import ColumnParser, NumericColumn
from kmeans_fast._io.names import to_single_line
from kmeans_fast._study.categories import merge_aliases, pool_rare_categories
from kmeans_fast._study.column_keys import find_columns
from kmeans_fast._study.columns import (
    MAX_CATEGORIES,
    OUTLIER_COLUMN,
    PREDICTION_COLUMNS,
    RESULT_COLUMNS,
    Column,
    EncodedColumn,
    one_hot_encode,
)
from kmeans_fast._study.date_parsing import DATE_UNIT, is_date_column, parse_dates
from kmeans_fast._study.dates import is_compact_date, is_numeric_date
from kmeans_fast._study.exclusion import ExclusionReason
from kmeans_fast._study.identifiers import detect_identifier
from kmeans_fast._study.infinity import mask_infinite_vectors
from kmeans_fast._study.missing_codes import detect_missing_codes, get_declared_codes, mask_codes
from kmeans_fast._study.options import StudyOptions

# Relative to the fullest column. After imputation, the values of a sparser one would be outliers.
_MIN_FILLED_RATIO = 0.25
_MIN_UNNAMED_FILLED_FRACTION = 0.5
# Invalid cells within either limit are typing errors; more make it a column of codes.
_MAX_DISTINCT_TYPOS = 3
_MIN_NUMBERS_PER_TYPO = 10
_N_INSPECTED_CELLS = 100
_MAX_MESSAGE_LENGTH = 240

type Candidate = EncodedColumn | ExclusionReason


class ColumnSelection(NamedTuple):
    columns: list[EncodedColumn]
    exclusions: dict[int, ExclusionReason]  # by column index, ascending


def select_columns(
    parser: ColumnParser,
    options: StudyOptions,
    known_exclusions: Mapping[int, ExclusionReason],
) -> ColumnSelection:
    """Encode the requested `columns`, or by default every column that is a measurement."""
    table, columns, exclude = parser.table, options.columns, options.exclude
    all_indices = range(len(table.names))
    reasons = dict.fromkeys(find_columns(table, exclude), ExclusionReason.EXCLUDED)
    reasons |= known_exclusions
    candidates: dict[int, Candidate]
    if columns is None:
        if options.weight_column is not None:
            reasons[table.find_column(options.weight_column)] = ExclusionReason.WEIGHT
        candidates = {
            i: encode_by_default(parser, i, options) for i in all_indices if i not in reasons
        }
        if options.missing != "zero":
            candidates |= dict.fromkeys(
                _find_mostly_empty(candidates), ExclusionReason.MOSTLY_EMPTY
            )
    else:
        requested = find_columns(table, columns)
        candidates = {
            i: _encode_on_request(parser, i, options) for i in requested if i not in reasons
        }

    selected = [each for each in candidates.values() if isinstance(each, EncodedColumn)]
    outcomes = dict.fromkeys(all_indices, ExclusionReason.NOT_REQUESTED) | reasons | candidates
    exclusions = {i: each for i, each in outcomes.items() if isinstance(each, ExclusionReason)}
    if not selected:
        details = "; ".join(f"{table.names[i]}: {each.value}" for i, each in exclusions.items())
        raise InputError(
            f"{table.source}: no column to cluster ({to_single_line(details, _MAX_MESSAGE_LENGTH)})"
        )
    return ColumnSelection(selected, exclusions)


def find_identifier_columns(table: Table) -> dict[int, ExclusionReason]:
    """Run only the identifier rules. A row counter shows in consecutive rows, not in a sample."""
    parser, reasons = ColumnParser(table), {}
    for index in range(len(table.names)):
        if not parser.is_text(index):
            values = _drop_missing(parser.parse_numbers(index).values)
            if len(values) and (reason := detect_identifier(parser, index, values)):
                reasons[index] = reason
    return reasons


def _encode_on_request(parser: ColumnParser, index: int, options: StudyOptions) -> Candidate:
    name = parser.table.names[index]
    location = f"{parser.table.source}: column {name!r}"
    if parser.is_vector(index):
        return _encode_vectors(parser, index)
    allow_dates = options.date_order != "none"
    if parser.is_text(index):
        if allow_dates and is_date_column(parser, index):
            return _encode_dates(parser, index, options.date_order)
        categories, codes = parser.parse_categories(index)
        if len(categories) > MAX_CATEGORIES:
            raise InputError(
                t"{location} is text with {len(categories):,} different values, above the limit "
                t"of {MAX_CATEGORIES} for one-hot encoding; remove it from {Parameter('columns')}"
            )
        pooled: list[str] = []
        aliases: dict[str, str] = {}
        if options.categorical == "balanced":
            categories, codes, aliases = merge_aliases(categories, codes)
            categories, codes, pooled = pool_rare_categories(categories, codes)
        values = one_hot_encode(codes, len(categories))
        frequencies = [float(np.nanmean(feature)) for feature in values]
        column = Column(
            name, index + 1, frequencies, categories=categories, pooled=pooled, aliases=aliases
        )
        return EncodedColumn(column, values)
    numbers = parser.parse_numbers(index)
    if len(numbers.invalid_rows):
        raise parser.make_invalid_cell_error(index, numbers)
    observed, missing_codes = _apply_missing_codes(parser.table, index, numbers, options)
    if not len(observed):
        cause = "has no finite value" if len(numbers.infinite_rows) else "is empty"
        raise InputError(f"{location} {cause}")
    if allow_dates and is_compact_date(observed) and not missing_codes:
        return _encode_dates(parser, index, options.date_order)
    return _encode_numbers(name, index, numbers, observed, missing_codes)


def encode_by_default(parser: ColumnParser, index: int, options: StudyOptions) -> Candidate:
    table = parser.table
    name = table.names[index]
    if index >= len(table.names) - table.n_index_columns:
        return ExclusionReason.INDEX
    is_result_name = re.sub(r"_\d+$", "", name) in (*RESULT_COLUMNS, OUTLIER_COLUMN)
    if is_result_name and _has_result_columns(table):
        return ExclusionReason.EARLIER_RESULT
    if parser.is_vector(index):
        has_one_length = parser.get_vector_length(index)
        return _encode_vectors(parser, index) if has_one_length else ExclusionReason.RAGGED_LISTS
    if parser.is_text(index):
        return ExclusionReason.TEXT
    numbers = parser.parse_numbers(index)
    observed, missing_codes = _apply_missing_codes(table, index, numbers, options)
    if len(observed):
        if is_numeric_date(name, observed):
            return ExclusionReason.DATE
        if reason := detect_identifier(parser, index, observed):
            return reason
        is_unnamed = table.header and not table.header[index].strip()
        is_sparse = len(observed) < _MIN_UNNAMED_FILLED_FRACTION * table.n_rows
        if is_unnamed and is_sparse and any(map(str.strip, table.header or ())):
            return ExclusionReason.UNNAMED_MOSTLY_EMPTY
    if len(numbers.invalid_rows):
        _reject_typos(parser, index, numbers, len(observed))
        return ExclusionReason.MIXED_TEXT
    if not len(observed):
        return ExclusionReason.INFINITE if len(numbers.infinite_rows) else ExclusionReason.EMPTY
    has_zeros = options.missing == "zero" and len(observed) < table.n_rows - len(
        table.non_data_rows
    )
    if observed.min() == observed.max() and not (has_zeros and observed[0]):
        return ExclusionReason.CONSTANT
    return _encode_numbers(name, index, numbers, observed, missing_codes)


def _has_result_columns(table: Table) -> bool:
    """Whether the table is the output of a study or of a prediction."""
    return {*RESULT_COLUMNS} <= {*table.names} or PREDICTION_COLUMNS in pairwise(table.names)


def _apply_missing_codes(
    table: Table, index: int, numbers: NumericColumn, options: StudyOptions
) -> tuple[np.ndarray, list[float]]:
    """Set the column's missing-value codes to NaN. Return the other values, and the codes."""
    observed = _drop_missing(numbers.values)
    if options.declared_codes is not None:
        codes = get_declared_codes(table, index, options.declared_codes)
    else:
        codes = detect_missing_codes(observed) if len(observed) else []
    mask_codes(numbers.values, codes)
    return _drop_missing(numbers.values) if codes else observed, codes


def _reject_typos(parser: ColumnParser, index: int, numbers: NumericColumn, n_valid: int) -> None:
    """Raise if the invalid cells are so few that the column is a measurement."""
    table, rows = parser.table, numbers.invalid_rows
    if numbers.unit.isalpha():  # phrases, such as "1 year" among "5 years"
        return
    n_distinct = len({table.format_cell(row, index) for row in rows[:_N_INSPECTED_CELLS]})
    if n_distinct <= _MAX_DISTINCT_TYPOS or len(rows) * _MIN_NUMBERS_PER_TYPO <= n_valid:
        advice = t"; correct it, or add the column to {Parameter('exclude')}"
        if table.header is None and table.path and rows[0] == 0:
            header = Parameter("header", table.first_row_number)
            advice += t"; if the row holds column names, pass {header}"
        raise parser.make_invalid_cell_error(index, numbers, advice)


def _find_mostly_empty(candidates: Mapping[int, Candidate]) -> Iterable[int]:
    counts = {
        index: np.count_nonzero(~np.isnan(candidate.values[0]))
        for index, candidate in candidates.items()
        if isinstance(candidate, EncodedColumn)
    }
    min_count = _MIN_FILLED_RATIO * max(counts.values(), default=0)
    return [index for index, count in counts.items() if count < min_count]


def _encode_numbers(
    name: str, index: int, numbers: NumericColumn, observed: np.ndarray, missing_codes: list[float]
) -> EncodedColumn:
    column = Column(
        name, index + 1, [float(np.median(observed))], numbers.unit, missing_codes=missing_codes
    )
    return EncodedColumn(column, [numbers.values], has_infinity=len(numbers.infinite_rows) > 0)


def _encode_dates(parser: ColumnParser, index: int, date_order: str) -> EncodedColumn:
    days, date_order = parse_dates(parser, index, date_order)
    name, fill = parser.table.names[index], [float(np.nanmedian(days))]
    return EncodedColumn(Column(name, index + 1, fill, DATE_UNIT, date_order=date_order), [days])


def _encode_vectors(parser: ColumnParser, index: int) -> Candidate:
    values = parser.parse_vectors(index)
    has_infinity = mask_infinite_vectors(values)
    if np.isnan(values[0]).all():
        return ExclusionReason.INFINITE
    medians = [float(np.median(_drop_missing(feature))) for feature in values]
    column = Column(parser.table.names[index], index + 1, medians, is_vector=True)
    return EncodedColumn(column, values, has_infinity)


def _drop_missing(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
