"""The fitted map from a table's cells to the space in which it is clustered."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from kmeans_fast._algorithms.pca import BlockReader, PrincipalComponents, fit_pca
from kmeans_fast._io import InputError, Table
from kmeans_fast._io.columns import ColumnParser, NumericColumn
from kmeans_fast._io.names import find_name
from kmeans_fast._study.columns import MISSING_CODE, Column, EncodedColumn, one_hot_encode
from kmeans_fast._study.date_parsing import parse_dates
from kmeans_fast._study.decisions import Decision
from kmeans_fast._study.imputation import ImputedData, impute_missing
from kmeans_fast._study.infinity import mask_infinite_vectors
from kmeans_fast._study.missing_codes import mask_codes
from kmeans_fast._study.positions import Position, unwrap_positions
from kmeans_fast._study.scaling import Scaler

_UNKNOWN_CODE = -2
_PCA_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Encodes, imputes, scales and projects any table or batch as the training table was."""

    columns: list[Column]
    has_header: bool
    n_table_columns: int
    decimal: str | None
    missing: str
    scale_method: str
    scaler: Scaler
    pca_mean: np.ndarray | None = None
    pca_components: np.ndarray | None = None
    positions: list[Position] = field(default_factory=list)
    has_outliers: bool = False  # in the training table; the results then have an outlier column
    decisions: list[Decision] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def feature_columns(self) -> list[Column]:
        """The column of each feature."""
        return [column for column in self.columns for _ in column.fill]

    @property
    def expected_names(self) -> list[str]:
        """The names by which a reader tells a header from a first data row."""
        return [column.name for column in self.columns] if self.has_header else []

    def encode_table(self, table: Table, missing: str | None = None) -> ImputedData:
        """Return the features of `table` in original units. `missing` overrides training's."""
        parser = ColumnParser(table, self.decimal)
        encoded = [
            _encode_column(parser, replace(column, position=index + 1))
            for column, index in zip(self.columns, self._find_columns(table), strict=True)
        ]
        data = impute_missing(table, encoded, missing or self.missing, self.decimal)
        unwrap_positions(data.values, self.positions)
        data.flag_outliers(self.columns)
        data.has_outlier_column = self.has_outliers
        return data

    def to_dimensions(self, values: np.ndarray) -> np.ndarray:
        """Apply the nonlinear maps. Each position appends its third coordinate as a dimension."""
        log_scales = {i: c.log_scale for i, c in enumerate(self.feature_columns) if c.log_scale}
        if not log_scales and not self.positions:
            return values
        n_rows, n_features = values.shape
        result = np.empty((n_rows, n_features + len(self.positions)), order="F")
        result[:, :n_features] = values
        for index, log_scale in log_scales.items():
            np.arcsinh(values[:, index] / log_scale, out=result[:, index])
        for index, position in enumerate(self.positions, n_features):
            result.T[[position.latitude, position.longitude, index]] = position.to_cartesian(values)
        return result

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Map a matrix in original units to the scaled space. NaN stays NaN."""
        return self.scaler.transform(self.to_dimensions(values))

    def clip_outliers(self, data: ImputedData, points: np.ndarray) -> np.ndarray:
        """Return `points` with the outliers at the limits, where they distort no mean distance."""
        if not data.counts.n_outliers:
            return points
        lower, upper = np.transpose([c.limits or (-np.inf, np.inf) for c in self.feature_columns])
        points = points.copy()
        points[data.is_outlier] = self.transform(data.values[data.is_outlier].clip(lower, upper))
        return points

    @np.errstate(over="ignore", invalid="ignore")  # `Model.assign_points` reports the row
    def transform(self, values: np.ndarray) -> np.ndarray:
        """Scale `values`, and project them if there are principal components."""
        scaled = self.scale(values)
        if self.pca_components is None:
            return scaled
        scaled -= self.pca_mean
        return scaled @ self.pca_components.T

    def fit_pca(
        self, read_values: BlockReader, n_rows: int, n_components: int
    ) -> PrincipalComponents:
        """Return principal components of the scaled values, without a scaled copy of all rows."""

        def read_scaled() -> Iterator[np.ndarray]:
            for values in read_values():
                for start in range(0, len(values), _PCA_BLOCK_ROWS):
                    yield self.scale(values[start : start + _PCA_BLOCK_ROWS])

        return fit_pca(read_scaled, (n_rows, len(self.scaler.offset)), n_components)

    def _find_columns(self, table: Table) -> list[int]:
        """Match the columns by name, or by position if either table has no header."""
        names = [column.name for column in self.columns]
        if table.header is not None and (self.has_header or set(names) <= set(table.names)):
            return [find_name(name, table.names, table.source) for name in names]
        indices = [column.position - 1 for column in self.columns]
        n_columns = len(table.columns) - table.n_index_columns
        if n_columns == self.n_table_columns:
            return indices
        if n_columns == len(indices):
            ranks = {index: rank for rank, index in enumerate(sorted(indices))}
            return [ranks[index] for index in indices]
        raise InputError(
            f"{table.source}: columns are matched by position, because a table has no header: "
            f"expected {self.n_table_columns} (all training columns) or {len(indices)} "
            f"(clustered columns), got {n_columns}"
        )


def _encode_column(parser: ColumnParser, column: Column) -> EncodedColumn:
    index = column.position - 1
    if column.is_vector:
        components = parser.parse_vectors(index, len(column.fill))
        return EncodedColumn(column, components, has_infinity=mask_infinite_vectors(components))
    if column.date_order:
        return EncodedColumn(column, [parse_dates(parser, index, column.date_order)[0]])
    if column.categories is None:
        numbers = parser.parse_numbers(index, column.unit)
        if len(numbers.invalid_rows):
            raise parser.make_invalid_cell_error(index, numbers)
        mask_codes(numbers.values, column.missing_codes)
        _check_unit(parser.table, column, numbers)
        return EncodedColumn(column, [numbers.values], has_infinity=len(numbers.infinite_rows) > 0)
    texts, text_codes = parser.parse_categories(index)
    exact = {category: code for code, category in enumerate(column.categories)}
    exact |= dict.fromkeys(column.pooled, len(column.categories) - 1)
    exact |= {alias: exact[text] for alias, text in column.aliases.items()}
    caseless = {category.casefold(): code for category, code in exact.items()}
    mapping = [exact.get(text, caseless.get(text.casefold(), _UNKNOWN_CODE)) for text in texts]
    codes = np.array([*mapping, MISSING_CODE])[text_codes]
    n_unknown = int(np.count_nonzero(codes == _UNKNOWN_CODE))
    return EncodedColumn(column, one_hot_encode(codes, len(column.categories)), n_unknown=n_unknown)


def _check_unit(table: Table, column: Column, numbers: NumericColumn) -> None:
    """Reject another unit than in training, and fractions for percentages or the reverse."""
    if numbers.unit == column.unit or not len(rows := np.flatnonzero(np.abs(numbers.values) > 0)):
        return
    maximum, training_median = np.abs(numbers.values[rows]).max(), abs(column.fill[0])
    if (
        (numbers.unit and column.unit)
        or (column.unit == "%" and maximum <= 1 < training_median)
        or (numbers.unit == "%" and training_median <= 1 < maximum)
    ):
        row, index = int(rows[0]), column.position - 1
        cause = (
            f"{table.format_cell(row, index)!r} is not in the unit of the training table, "
            f"whose median was {column.fill[0]:g} {column.unit}".rstrip()
        )
        raise table.make_cell_error(row, index, cause)
