"""Describe the fitted preprocessing as a list of decisions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from kmeans_fast._io import Table
from kmeans_fast._study.columns import Column
from kmeans_fast._study.decisions import Decision
from kmeans_fast._study.exclusion import ExclusionReason
from kmeans_fast._study.imputation import RowCounts
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.preprocessor import Preprocessor

_MAX_LISTED_ITEMS = 12


def list_decisions(
    table: Table,
    preprocessor: Preprocessor,
    exclusions: Mapping[int, ExclusionReason],
    counts: RowCounts,
    options: StudyOptions,
) -> list[Decision]:
    return [
        *_describe_exclusions(table, exclusions),
        *_describe_missing_values(preprocessor, counts),
        *_describe_encodings(preprocessor, options),
        *_describe_outliers(counts),
    ]


def _join_items(items: Iterable[str]) -> str:
    items = list(items)
    n_omitted = len(items) - _MAX_LISTED_ITEMS
    suffix = f" and {n_omitted:,} more" if n_omitted > 0 else ""
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + suffix


def _describe_exclusions(
    table: Table, exclusions: Mapping[int, ExclusionReason]
) -> Iterator[Decision]:
    names_by_reason = defaultdict(list)
    for index, reason in exclusions.items():
        names_by_reason[reason].append(table.names[index])
    for reason, names in names_by_reason.items():
        option = "exclude" if reason is ExclusionReason.EXCLUDED else "columns"
        yield Decision(f"Left out ({reason.value}): {', '.join(names)}", option)
    if table.summary_rows:
        numbers = _join_items(f"row {table.get_row_number(row)}" for row in table.summary_rows)
        yield Decision(f"Left out (summary of other rows): {numbers}", "summary_rows", "keep")


def _describe_missing_values(preprocessor: Preprocessor, counts: RowCounts) -> Iterator[Decision]:
    names_by_codes = defaultdict(list)
    for column in preprocessor.columns:
        if column.missing_codes:
            names_by_codes[", ".join(f"{c:.15g}" for c in column.missing_codes)].append(column.name)
    for codes, names in names_by_codes.items():
        yield Decision(f"Read as missing ({codes}): {_join_items(names)}", "missing_values", "none")
    if counts.imputed_cells and preprocessor.missing == "observed":
        yield Decision("Incomplete rows are assigned by their observed values", "missing", "median")
    elif counts.imputed_cells and preprocessor.missing == "zero":
        yield Decision("Missing values count as 0", "missing", "observed")


def _describe_encodings(preprocessor: Preprocessor, options: StudyOptions) -> Iterator[Decision]:
    def join_names(columns: Iterable[Column]) -> str:
        return _join_items(column.name for column in columns)

    columns, features = preprocessor.columns, preprocessor.features
    if names := join_names(column for column in columns if column.log_scale):
        cause = "skewed; " if options.transform == "auto" else ""
        text = f"Clustered on a log scale ({cause}results are in original units): {names}"
        yield Decision(text, "transform", "none")
    is_weighted = options.categorical == "balanced" and options.scale != "none"
    names = join_names(column for column in columns if column.binary_span or column.categories)
    if names and is_weighted:
        text = f"Binary or categorical, so a mismatch counts as one standard deviation: {names}"
        yield Decision(text, "categorical", "scaled")
    for column in columns:
        if column.aliases:
            pairs = _join_items(f"{alias!r} as {text!r}" for alias, text in column.aliases.items())
            yield Decision(
                f"Variants in {column.name} are merged: {pairs}", "categorical", "scaled"
            )
        if column.pooled:
            text = f"Rare categories of {column.name} are pooled: {_join_items(column.pooled)}"
            yield Decision(text, "categorical", "scaled")
        if column.date_order:
            order = "" if column.date_order == "auto" else f" ({column.date_order})"
            text = f"Read as dates{order} and clustered as days: {column.name}"
            yield Decision(text, "date_order")
    for latitude, longitude, _ in preprocessor.positions:
        text = f"One position on the sphere: {features[latitude]}, {features[longitude]}"
        yield Decision(text, "coordinates", "none")


def _describe_outliers(counts: RowCounts) -> Iterator[Decision]:
    if counts.n_outliers:
        n_omitted = counts.n_outliers - len(counts.outlier_cells)
        cells = "; ".join(counts.outlier_cells) + (f"; {n_omitted:,} more" if n_omitted else "")
        text = f"Flagged as outliers, which set neither the scaling nor the centers: {cells}"
        yield Decision(text, "outliers", "keep")
