"""Draw the sample of a streamed table on which columns are selected and quantiles estimated."""

from collections import defaultdict

import numpy as np

from kmeans_fast._io import Table, TableSource
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._study.columns import MAX_CATEGORIES, MISSING_CODE

_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_ROWS = 200_000
_MEMORY_DIVISOR = 4  # the sample takes this part of the working memory


def get_sample_size(source: TableSource) -> int:
    """Return how many rows of a streamed `source` may be in memory at once."""
    capacity = get_working_memory() // _MEMORY_DIVISOR // source.bytes_per_row
    return min(max(_MIN_SAMPLE_ROWS, capacity), _MAX_SAMPLE_ROWS, source.n_rows)


def draw_sample(source: TableSource, cover_categories: bool, rng: np.random.Generator) -> Table:
    """Draw rows uniformly, and add coverage rows for values that the sample must not miss.

    Those are two distinct values per column, so that none passes for constant, and with
    `cover_categories` every category.
    """
    random_rows = np.sort(rng.choice(source.n_rows, get_sample_size(source), replace=False))
    covered_values: dict[int, set[object]] = defaultdict(set)

    def select_rows(batch: Table) -> np.ndarray:
        parser = ColumnParser(batch)
        coverage_rows = []
        for index in range(len(batch.columns)):
            covered, is_numeric = covered_values[index], parser.has_numeric_type(index)
            n_required = MAX_CATEGORIES + 1 if cover_categories and not is_numeric else 2
            if len(covered) < n_required and not parser.is_nested(index):
                for value, row in _find_distinct_values(parser, index)[:n_required]:
                    if value not in covered:
                        covered.add(value)
                        coverage_rows.append(row)
        return np.union1d(batch.locate_rows(random_rows), np.array(coverage_rows, int))

    return source.gather_rows(select_rows)


def _find_distinct_values(parser: ColumnParser, index: int) -> list[tuple[object, int]]:
    """Return a column's categories, or its minimum and maximum, each with a row that holds it."""
    if not parser.has_numeric_type(index):
        texts, codes = parser.parse_categories(index)
        first_rows = zip(*np.unique(codes, return_index=True), strict=True)
        return [(texts[code], int(row)) for code, row in first_rows if code != MISSING_CODE]
    values = parser.parse_numbers(index).values
    if np.isnan(values).all():
        return []
    return [(values[row], int(row)) for row in (np.nanargmin(values), np.nanargmax(values))]
