"""Select the columns to profile, clustered or not, and read their values."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmeans_fast._io import InputError, Parameter
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study import name_patterns
from kmeans_fast._study.column_keys import find_columns
from kmeans_fast._study.columns import MISSING_CODE, POOLED_CATEGORY, Column, EncodedColumn
from kmeans_fast._study.date_parsing import parse_dates
from kmeans_fast._study.exclusion import ExclusionReason
from kmeans_fast._study.imputation import ImputedData
from kmeans_fast._study.missing_codes import mask_codes
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.preprocessing import TrainingData
from kmeans_fast._study.selection import encode_by_default, find_identifier_columns

_CANDIDATE_REASONS = (
    *(ExclusionReason.EXCLUDED, ExclusionReason.NOT_REQUESTED, ExclusionReason.TEXT),
    *(ExclusionReason.MOSTLY_EMPTY, ExclusionReason.WEIGHT),
)
_MAX_LISTED_CATEGORIES = 12
# The report is shared, so by default it lists only categories that identify no row or person.
_MAX_SAMPLED_CATEGORIES = 60
_MIN_CATEGORY_ROWS = 5
_MIN_LISTED_FRACTION = 0.5
_IDENTIFIER_TEXT = re.compile(r"\S@\S|\d{4}|(\d\D?){7}")
_PRIVATE_NAMES = name_patterns.IDENTIFIER, name_patterns.CREDENTIAL, re.compile(r"name\b|姓名|名字")


class ProfiledColumn(NamedTuple):
    column: Column
    feature: int | None  # the index of its first feature, if it is clustered
    is_missing_zero: bool = False

    def read_values(self, batch: ImputedData, parser: ColumnParser) -> np.ndarray:
        """Return a number or a category's index per clustered row; NaN if it is missing."""
        column, index = self.column, self.column.position - 1
        if column.date_order:
            return parse_dates(parser, index, column.date_order)[0][batch.row_indices]
        is_complete = column.name not in batch.counts.imputed_cells
        if self.feature is not None and column.is_number and is_complete:
            return batch.values[:, self.feature]
        if column.categories is None:
            values = parser.parse_numbers(index).values[batch.row_indices]
            mask_codes(values, column.missing_codes)
            return np.nan_to_num(values) if self.is_missing_zero else values
        texts, codes = parser.parse_categories(index)
        positions = {category: position for position, category in enumerate(column.categories)}
        mapping = [positions.get(text, len(column.categories) - 1) for text in texts]
        return np.array([*mapping, np.nan])[codes[batch.row_indices]]


def select_profiled_columns(
    data: TrainingData, parser: ColumnParser, options: StudyOptions
) -> Iterator[ProfiledColumn]:
    """Yield the clustered columns but vectors, and then the others that can be profiled."""
    table, feature = parser.table, 0
    for column in data.preprocessor.columns:
        if not column.is_vector:
            yield ProfiledColumn(column, feature, options.missing == "zero")
        feature += len(column.fill)

    requested = find_columns(table, options.total_column)
    if options.profile_columns not in (None, "none") or options.profile_columns in table.names:
        requested += find_columns(table, options.profile_columns)
    identifiers = {}
    if data.source.is_streamed and (options.columns is not None or options.exclude is not None):
        identifiers = find_identifier_columns(data.source.first_batch)
    for index, reason in data.exclusions.items():
        is_candidate = options.profile_columns is None and reason in _CANDIDATE_REASONS
        is_candidate &= index not in identifiers
        if index in requested:
            yield ProfiledColumn(_describe_on_request(parser, index, options), None)
        elif is_candidate and (described := _describe_by_default(parser, index, options)):
            yield ProfiledColumn(described, None)


def _describe_on_request(parser: ColumnParser, index: int, options: StudyOptions) -> Column:
    name = parser.table.names[index]
    if parser.is_text(index):
        return _list_categories(parser, index, min_rows=1)[0]
    numbers = parser.parse_numbers(index)
    if len(numbers.invalid_rows):
        advice = t"; correct it, or remove the column from {Parameter('profile_columns')}"
        raise parser.make_invalid_cell_error(index, numbers, advice)
    return _describe_numbers(parser, index, options) or Column(name, index + 1, [], numbers.unit)


def _describe_by_default(parser: ColumnParser, index: int, options: StudyOptions) -> Column | None:
    words = name_patterns.split_words(parser.table.names[index])
    if parser.is_nested(index) or any(pattern.search(words) for pattern in _PRIVATE_NAMES):
        return None
    if not parser.is_text(index):
        return _describe_numbers(parser, index, options)
    cells = set(parser.sample_cells(index))
    if len(cells) > _MAX_SAMPLED_CATEGORIES or any(map(_IDENTIFIER_TEXT.search, cells)):
        return None
    column, listed_fraction = _list_categories(parser, index, _MIN_CATEGORY_ROWS)
    is_informative = len(column.categories or ()) > 1 and listed_fraction >= _MIN_LISTED_FRACTION
    return column if is_informative else None


def _describe_numbers(parser: ColumnParser, index: int, options: StudyOptions) -> Column | None:
    """Return the column if it is a measurement, by the rules that select columns to cluster."""
    try:
        candidate = encode_by_default(parser, index, options)
    except InputError:  # a malformed column that is not clustered must not end the study
        return None
    return candidate.column if isinstance(candidate, EncodedColumn) else None


def _list_categories(parser: ColumnParser, index: int, min_rows: int) -> tuple[Column, float]:
    """Return the column with its most frequent categories, and the fraction of cells in those."""
    texts, codes = parser.parse_categories(index)
    counts = np.bincount(codes[codes != MISSING_CODE], minlength=len(texts))
    listed = np.argsort(-counts, kind="stable")[:_MAX_LISTED_CATEGORIES]
    listed = listed[counts[listed] >= min_rows]
    column = Column(parser.table.names[index], index + 1, [])
    categories = [texts[code] for code in listed] + [POOLED_CATEGORY] * (len(listed) < len(texts))
    return replace(column, categories=categories), counts[listed].sum() / max(1, int(counts.sum()))
