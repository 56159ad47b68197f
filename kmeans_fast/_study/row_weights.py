"""Read the weight of each row from a column."""

import numpy as np

from kmeans_fast._io import Parameter
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study.imputation import ImputedData


def read_weights(batch: ImputedData, column_index: int, decimal: str | None) -> np.ndarray:
    """Return the weight of each row of `batch.values`."""
    table = batch.table
    weights = ColumnParser(table, decimal).parse_numbers(column_index).values[batch.row_indices]
    if len(invalid := np.flatnonzero(~(weights >= 0))):
        row = int(batch.row_indices[invalid[0]])
        cell = table.format_cell(row, column_index)
        cause = t"{Parameter('weight_column')} requires a finite number >= 0, got {cell!r}"
        raise table.make_cell_error(row, column_index, cause)
    return weights
