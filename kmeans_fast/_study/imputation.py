"""Join encoded columns into a matrix, imputing or dropping missing values, and count both."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kmeans_fast._io import Parameter, Table
from kmeans_fast._study.columns import Column, EncodedColumn
from kmeans_fast._study.infinity import make_infinity_error

MISSING_STRATEGIES = ("observed", "median", "zero", "drop", "error")
_MAX_NAMED_OUTLIERS = 10


@dataclass
class RowCounts:
    """What imputation did to the rows of one batch, or of several."""

    n_rows: int = 0
    n_clustered: int = 0
    n_dropped: int = 0  # for a missing value
    n_empty: int = 0  # data rows without a value in any clustered column
    n_outliers: int = 0
    outlier_cells: list[str] = field(default_factory=list)  # of the first outliers
    imputed_cells: Counter[str] = field(default_factory=Counter)  # by column
    unknown_categories: Counter[str] = field(default_factory=Counter)

    def __iadd__(self, other: RowCounts) -> Self:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)
        del self.outlier_cells[_MAX_NAMED_OUTLIERS:]
        return self

    def format_notes(self) -> list[str]:
        notes = []
        if self.imputed_cells:
            counts = ", ".join(f"{name} {count:,}" for name, count in self.imputed_cells.items())
            notes.append(f"Missing values: {self.imputed_cells.total():,} ({counts}).")
        if self.n_outliers:
            notes.append(f"Rows with an extreme value, flagged as outliers: {self.n_outliers:,}.")
        if self.n_dropped:
            notes.append(f"Rows left unlabeled for a missing value: {self.n_dropped:,}.")
        if self.n_empty:
            notes.append(f"Rows left unlabeled, with no value to cluster: {self.n_empty:,}.")
        return notes + [
            f"Rows with a category of {name} that training did not see: {count:,}."
            for name, count in self.unknown_categories.items()
        ]


@dataclass
class ImputedData:
    """The rows of `table` that can be clustered, in original units and without missing values."""

    table: Table
    row_indices: np.ndarray
    values: np.ndarray  # shape (len(row_indices), n_features)
    counts: RowCounts
    is_outlier: np.ndarray  # for each row of `values`
    is_missing: np.ndarray | None = None  # the cells of `values` that assignment ignores, if any
    has_outlier_column: bool = False  # the same for every batch of a table
    weights: np.ndarray | None = None  # of the rows of `values`, in a training table

    def select_inliers(self, array: np.ndarray) -> np.ndarray:
        """Drop the outliers from `array`, which has an entry for each row of `values`."""
        return array[~self.is_outlier] if self.counts.n_outliers else array

    def get_observed_values(self) -> np.ndarray:
        """Return `values` with NaN in the outliers' rows and in the cells of `is_missing`."""
        if self.is_missing is None and not self.counts.n_outliers:
            return self.values
        values = self.values.copy(order="F")
        values[self.is_outlier] = np.nan
        if self.is_missing is not None:
            np.copyto(values, np.nan, where=self.is_missing)
        return values

    def get_incomplete_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the rows with a cell in `is_missing`, and their values with NaN."""
        if self.is_missing is None:
            return np.empty(0, int), self.values[:0]
        rows = np.flatnonzero(self.is_missing.any(axis=1))
        return rows, np.where(self.is_missing[rows], np.nan, self.values[rows])

    def flag_outliers(self, columns: list[Column]) -> None:
        """Set `is_outlier` and its counts from the columns' limits."""
        self.is_outlier = np.zeros(len(self.values), bool)
        cells: dict[int, str] = {}
        feature_columns = (column for column in columns for _ in column.fill)
        for values, column in zip(self.values.T, feature_columns, strict=True):
            if column.limits:
                rows = np.flatnonzero((values < column.limits[0]) | (values > column.limits[1]))
                self.is_outlier[rows] = True
                for row in rows[:_MAX_NAMED_OUTLIERS].tolist():
                    value = "" if column.date_order else f" = {values[row]:,.15g}"
                    cells.setdefault(row, column.name + value)
        self.counts.n_outliers = int(np.count_nonzero(self.is_outlier))
        self.counts.outlier_cells = [
            f"row {self.table.get_row_number(int(self.row_indices[row]))}, {cells[row]}"
            for row in sorted(cells)[:_MAX_NAMED_OUTLIERS]
        ]

    def scatter_to_rows(self, results: np.ndarray) -> np.ndarray:
        """Expand one result per clustered row to one per table row, with -1 or NaN for the rest."""
        expanded = np.full(self.table.n_rows, np.nan if results.dtype.kind == "f" else -1)
        expanded[self.row_indices] = results
        return expanded


def impute_missing(
    table: Table, columns: list[EncodedColumn], missing: str, decimal: str | None
) -> ImputedData:
    """Apply the `missing` strategy. Rows without any value are clustered only with "zero"."""
    if missing != "drop" and any(encoded.has_infinity for encoded in columns):
        indices = [
            encoded.index
            for encoded in columns
            if encoded.column.categories is None and not encoded.column.date_order
        ]
        raise make_infinity_error([table], indices, decimal)
    is_missing = np.array([np.isnan(encoded.values[0]) for encoded in columns])
    is_empty, is_incomplete = is_missing.all(axis=0), is_missing.any(axis=0)
    if missing == "error":
        for row in np.flatnonzero(is_incomplete).tolist():
            if any(table.format_row(row)) and row not in table.non_data_rows:
                raise table.make_cell_error(
                    row,
                    columns[int(is_missing[:, row].argmax())].index,
                    t"missing value; {Parameter('missing', 'error')} rejects missing values. "
                    t"Use {Parameter('missing', 'observed')} or {Parameter('missing', 'drop')}.",
                )
    if missing == "zero":
        is_empty = np.zeros(table.n_rows, bool)
        is_empty[table.non_data_rows] = True
    rows = np.flatnonzero(~(is_incomplete if missing in ("drop", "error") else is_empty))
    features = [
        (values, 0.0 if missing == "zero" and not encoded.column.date_order else fill_value)
        for encoded in columns
        for values, fill_value in zip(encoded.values, encoded.column.fill, strict=True)
    ]
    matrix = np.empty((len(rows), len(features)), order="F")
    for target, (values, fill_value) in zip(matrix.T, features, strict=True):
        target[:] = values if len(rows) == len(values) else values[rows]
        target[np.isnan(target)] = fill_value

    n_empty = int(np.count_nonzero(is_empty))
    counts = RowCounts(
        n_rows=table.n_rows,
        n_clustered=len(rows),
        n_dropped=table.n_rows - n_empty - len(rows),
        n_empty=n_empty - len(table.non_data_rows),
    )
    for encoded, mask in zip(columns, is_missing, strict=True):
        if mask.any() and (n_imputed := int(np.count_nonzero(mask[rows]))):
            counts.imputed_cells[encoded.column.name] = n_imputed
        if encoded.n_unknown:
            counts.unknown_categories[encoded.column.name] = encoded.n_unknown
    data = ImputedData(table, rows, matrix, counts, np.zeros(len(rows), bool))
    if missing == "observed" and counts.imputed_cells:
        widths = [len(encoded.values) for encoded in columns]
        data.is_missing = np.repeat(is_missing.take(rows, axis=1), widths, axis=0).T
    return data
