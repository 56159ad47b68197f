"""Detect numeric columns that identify rows instead of measuring them."""

import re

import numpy as np

from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study import name_patterns
from kmeans_fast._study.exclusion import ExclusionReason

_N_PRECHECKED_VALUES = 100  # most measurements show a fraction among these
_MIN_ROWS = 10  # for the rules that rest on a pattern in the values
# (max - min + 1) / n_rows: the minimum for any rule that needs distinct values, and the maximum
# for a sorted sequence with omissions.
_MIN_SPAN_RATIO = 0.5
_MAX_SEQUENCE_SPAN_RATIO = 1.5
_MIN_RANK_FRACTION = 0.3  # of values that equal their row number; the others are ties
_MIN_RANK_DISTINCT_FRACTION = 0.5  # with fewer distinct values, a rank is a grade
_MAX_CLUSTER_LABEL = 200
# For the first column of a table without a header.
_MIN_KEY_VALUE = 1000
_MIN_KEY_MEDIAN = 100_000
_MIN_KEY_DISTINCT_FRACTION = 0.9


def detect_identifier(
    parser: ColumnParser, column_index: int, values: np.ndarray
) -> ExclusionReason | None:
    """Return why the column with these non-missing `values` is an identifier, or None."""
    words = name_patterns.split_words(parser.table.names[column_index])
    if (
        name_patterns.RANK.search(words)
        and not np.any(values % 0.5)  # ties may share their mean rank
        and len(np.unique(values)) > _MIN_RANK_DISTINCT_FRACTION * len(values)
    ):
        return ExclusionReason.RANK
    if np.any(values[:_N_PRECHECKED_VALUES] % 1) or np.any(values % 1):
        return None
    if name_patterns.CLUSTER_LABEL.search(words) and np.abs(values).max() <= _MAX_CLUSTER_LABEL:
        return ExclusionReason.EARLIER_RESULT
    if name_patterns.IDENTIFIER.search(words) or name_patterns.UNNAMED_INDEX.search(words):
        return ExclusionReason.IDENTIFIER_NAME
    cells = [cell.strip() for cell in parser.sample_cells(column_index)]
    if any(re.fullmatch(r"0\d\d+", cell) for cell in cells) and all(map(str.isdigit, cells)):
        return ExclusionReason.ZERO_PADDED

    n_rows, span = len(values), np.ptp(values) + 1
    if span < _MIN_SPAN_RATIO * n_rows:
        return None
    n_distinct = len(np.unique(values))
    is_distinct = n_distinct == n_rows
    if is_distinct and name_patterns.IDENTIFIER_IF_DISTINCT.search(words):
        return ExclusionReason.IDENTIFIER_NAME
    if n_rows < _MIN_ROWS:
        return None
    is_fixed_width = len(str(int(values.min()))) == len(str(int(values.max())))
    if is_distinct and is_fixed_width and name_patterns.IDENTIFIER_IF_FIXED_WIDTH.search(words):
        return ExclusionReason.IDENTIFIER_NAME
    is_sorted = bool(np.all(np.diff(values) >= 0))
    is_rank = is_sorted and np.mean(values == np.arange(1, n_rows + 1)) > _MIN_RANK_FRACTION
    is_sequence = span == n_rows or (is_sorted and span < _MAX_SEQUENCE_SPAN_RATIO * n_rows)
    if is_rank or (is_distinct and is_sequence):
        return ExclusionReason.ROW_NUMBER
    if (
        column_index == 0
        and parser.table.header is None
        and cells  # read from text, not from an array
        and values.min() >= _MIN_KEY_VALUE
        and np.median(values) > _MIN_KEY_MEDIAN
        and n_distinct > _MIN_KEY_DISTINCT_FRACTION * n_rows
    ):
        return ExclusionReason.UNNAMED_KEY
    return None
