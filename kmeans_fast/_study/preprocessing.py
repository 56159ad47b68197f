"""The first stage of a study: select columns and fit the preprocessor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table, TableSource
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study.column_rules import fit_column_rules
from kmeans_fast._study.decision_texts import list_decisions
from kmeans_fast._study.exclusion import ExclusionReason
from kmeans_fast._study.imputation import ImputedData, RowCounts, impute_missing
from kmeans_fast._study.incomplete_rows import impute_from_donors, select_donors
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.positions import find_positions, unwrap_positions
from kmeans_fast._study.preprocessor import Preprocessor
from kmeans_fast._study.row_names import find_name_column
from kmeans_fast._study.row_weights import read_weights
from kmeans_fast._study.sampling import draw_sample
from kmeans_fast._study.scaling import FeatureMoments, Scaler, fit_scaler
from kmeans_fast._study.selection import find_identifier_columns, select_columns
from kmeans_fast._study.weighting import weight_dimensions

_MIN_ROWS = 3


@dataclass(eq=False)
class TrainingData:
    """A table with its fitted preprocessor. Iteration yields the `ImputedData` of each batch."""

    source: TableSource
    preprocessor: Preprocessor
    standardizer: Scaler  # each feature's mean and standard deviation, for any scale method
    counts: RowCounts
    exclusions: dict[int, ExclusionReason]
    name_column: int | None
    notes: list[str]
    cached_batch: ImputedData | None  # the only one, unless `source` is streamed
    donors: np.ndarray  # see `impute_from_donors`
    weight_column: int | None = None

    def __iter__(self) -> Iterator[ImputedData]:
        if self.cached_batch is not None:
            return iter([self.cached_batch])
        return map(self.encode_batch, self.source)

    @property
    def n_inliers(self) -> int:
        return self.counts.n_clustered - self.counts.n_outliers

    def encode_batch(self, table: Table) -> ImputedData:
        batch = self.preprocessor.encode_table(table)
        impute_from_donors(batch, self.preprocessor, self.donors)
        self.attach_weights(batch)
        return batch

    def attach_weights(self, batch: ImputedData) -> None:
        if self.weight_column is not None:
            batch.weights = read_weights(batch, self.weight_column, self.preprocessor.decimal)

    def read_values(self) -> Iterator[np.ndarray]:
        """Yield the values of the `n_inliers` rows to which the model is fitted."""
        return (batch.select_inliers(batch.values) for batch in self)


def fit_preprocessing(
    source: TableSource, options: StudyOptions, rng: np.random.Generator
) -> tuple[TrainingData, ImputedData]:
    """Fit on a sample, which is the whole table unless it is streamed. Also return the sample."""
    table, identifiers = source.first_batch, {}
    if source.is_streamed:
        if options.columns is None:
            identifiers = find_identifier_columns(table)
        table = draw_sample(source, options.columns is not None, rng)
    parser = ColumnParser(table)
    encoded, exclusions = select_columns(parser, options, identifiers)
    positions = find_positions(table, encoded, options.coordinates)
    sample = impute_missing(table, encoded, options.missing, parser.decimal)
    columns = [each.column for each in encoded]
    del encoded
    _check_row_count(sample)

    unwrap_positions(sample.values, positions)
    columns = fit_column_rules(columns, positions, sample, options)
    preprocessor = Preprocessor(
        columns=columns,
        has_header=table.header is not None,
        n_table_columns=len(table.columns) - table.n_index_columns,
        decimal=parser.decimal,
        missing=options.missing,
        scale_method=options.scale,
        scaler=Scaler(np.empty(0), np.empty(0)),  # fitted below
        positions=positions,
    )
    name_column = (
        find_name_column(parser, exclusions)
        if options.name_column is None
        else table.find_column(options.name_column)
    )
    counts, standardizer, scaler = _fit_scalers(source, sample, preprocessor, options)
    preprocessor = replace(
        preprocessor,
        scaler=scaler,
        has_outliers=counts.n_outliers > 0,
        decisions=list_decisions(table, preprocessor, exclusions, counts, options),
    )
    donors = (
        select_donors(sample, preprocessor) if counts.imputed_cells else sample.values[:0].copy()
    )
    sample.has_outlier_column = preprocessor.has_outliers
    impute_from_donors(sample, preprocessor, donors)
    data = TrainingData(
        source=source,
        preprocessor=preprocessor,
        standardizer=standardizer,
        donors=donors,
        counts=counts,
        exclusions=exclusions,
        name_column=name_column,
        notes=table.notes + counts.format_notes(),
        cached_batch=None if source.is_streamed else sample,
    )
    if options.weight_column is not None:
        data.weight_column = table.find_column(options.weight_column)
        data.attach_weights(sample)
    if options.pca is not None:
        _add_pca(data, options.pca, table.source)
    return data, sample


def _fit_scalers(
    source: TableSource, sample: ImputedData, preprocessor: Preprocessor, options: StudyOptions
) -> tuple[RowCounts, Scaler, Scaler]:
    """Return the counts of all rows, the features' standardizer and the dimensions' scaler."""
    values = sample.get_observed_values()
    dimensions = preprocessor.to_dimensions(values)
    is_linear = dimensions is values
    scalers = {method: fit_scaler(dimensions, method) for method in {"standard", options.scale}}
    standardizer = scalers["standard"] if is_linear else fit_scaler(values, "standard")
    counts = sample.counts
    if source.is_streamed:
        counts, moments = RowCounts(), FeatureMoments(scalers["standard"])
        feature_moments = moments if is_linear else FeatureMoments(standardizer)
        for batch in map(preprocessor.encode_table, source):
            counts += batch.counts
            values = batch.get_observed_values()
            moments.add_batch(preprocessor.to_dimensions(values))
            if not is_linear:
                feature_moments.add_batch(values)
        scalers |= moments.get_scalers()
        standardizer = feature_moments.get_scalers()["standard"]
    deviations = scalers["standard"].divisor
    scaler = weight_dimensions(
        preprocessor, scalers[options.scale], deviations, options.categorical
    )
    return counts, standardizer, scaler


def _check_row_count(sample: ImputedData) -> None:
    n_rows, n_dropped = sample.counts.n_clustered, sample.counts.n_dropped
    if n_rows < _MIN_ROWS:
        detail = f" ({n_dropped:,} dropped for missing values)" if n_dropped else ""
        raise InputError(
            f"{sample.table.source}: too few rows to cluster: {n_rows}{detail}; "
            f"at least {_MIN_ROWS} are required"
        )


def _add_pca(data: TrainingData, n_components: int, source_name: str) -> None:
    n_rows, n_features = data.n_inliers, len(data.preprocessor.features)
    max_components = min(n_rows, n_features)
    if not isinstance(n_components, Integral) or not 1 <= n_components <= max_components:
        raise InputError(
            t"{source_name}: {Parameter('pca')} must be from 1 to {max_components} for "
            t"{n_rows:,} rows of {n_features} columns, got {n_components!r}"
        )
    mean, components, ratios = data.preprocessor.fit_pca(
        data.read_values, n_rows, int(n_components)
    )
    data.preprocessor = replace(data.preprocessor, pca_mean=mean, pca_components=components)
    data.notes.append(f"The principal components keep {ratios.sum():.1%} of the variance.")
