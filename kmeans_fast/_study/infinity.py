"""Report infinite values in the clustered columns, all columns in one error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table
from kmeans_fast._io.columns import ColumnParser, is_infinite
from kmeans_fast._io.names import to_single_line

_MAX_CELL_LENGTH = 40


class InfiniteValueError(InputError):
    """Keeps the arguments of `make_infinity_error`, so that other batches can be checked too."""

    column_indices: list[int]
    decimal: str | None


def make_infinity_error(
    tables: Iterable[Table], column_indices: list[int], decimal: str | None
) -> InfiniteValueError:
    """Name the first infinite cell, and each of the numeric `column_indices` that has one."""
    first_error, counts = None, dict.fromkeys(column_indices, 0)
    for table in tables:
        parser = ColumnParser(table, decimal)
        for index in column_indices:
            rows = _find_infinite_rows(parser, index)
            counts[index] += len(rows)
            if first_error is None and len(rows):
                row = int(rows[0])
                cell = to_single_line(table.format_cell(row, index), _MAX_CELL_LENGTH)
                first_error = table.make_cell_error(row, index, f"{cell!r} is not a finite number")
    columns = ", ".join(f"{table.names[i]!r} {count:,}" for i, count in counts.items() if count)
    error = InfiniteValueError(
        t"{first_error} (infinite values by column: {columns}); "
        t"{Parameter('missing', 'drop')} drops these rows"
    )
    error.column_indices, error.decimal = column_indices, decimal
    return error


@contextmanager
def report_infinity_in(batches: Iterable[Table]) -> Iterator[None]:
    """Extend an `InfiniteValueError` from one batch or a sample to all `batches`."""
    try:
        yield
    except InfiniteValueError as error:
        raise make_infinity_error(batches, error.column_indices, error.decimal) from None


def mask_infinite_vectors(components: list[np.ndarray]) -> bool:
    """Set each vector with an infinite component to NaN, and return whether there was one."""
    is_masked = _is_infinite_vector(components)
    for component in components:
        component[is_masked] = np.nan
    return bool(is_masked.any())


def _find_infinite_rows(parser: ColumnParser, index: int) -> np.ndarray:
    if not parser.is_vector(index):
        return parser.parse_numbers(index).infinite_rows
    components = parser.parse_vectors(index) if parser.get_vector_length(index) else []
    return np.flatnonzero(_is_infinite_vector(components))


def _is_infinite_vector(components: list[np.ndarray]) -> np.ndarray:
    return np.any([is_infinite(component) for component in components], axis=0)
