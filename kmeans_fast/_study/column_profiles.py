"""Compare the clusters in each column, and rank the columns by how well they separate them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmeans_fast._io import InputError, Parameter
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study.aggregation import RetainedRows
from kmeans_fast._study.column_keys import find_columns
from kmeans_fast._study.model import Assignment
from kmeans_fast._study.name_patterns import split_words
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.positions import wrap_longitudes
from kmeans_fast._study.preprocessing import TrainingData
from kmeans_fast._study.profiled_columns import ProfiledColumn, select_profiled_columns

MAX_MEDIAN_ROWS = 100_000
_MAX_SEPARATION_ROWS = 10_000
_AMOUNT_NAME = re.compile(
    r"\b(revenue|sales|spend|spent|turnover|amount|monetary|profit)\b|金额|销售额|营收"
)
_RATIO_NAME = re.compile(r"\b(avg|average|mean|median|per|rate|ratio|score|share|growth)\b|均|率")


class Statistic(NamedTuple):
    """One row of a profile."""

    label: str
    values: np.ndarray
    is_fraction: bool


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """One column's statistics. Each array has an entry per cluster, and a last one for all rows.

    Missing values are ignored, outliers are included, and rows are not weighted.

    Attributes
    ----------
    name, unit : str
    is_clustered : bool
    separation : float
        The fraction of the column's variance that lies between the clusters, from 0 to 1. It is
        computed on the ranks of numbers, or on the indicators of categories.
    means, medians : ndarray or None
        Of a numeric column. Medians come from a sample above 100,000 rows.
    total_fractions : ndarray or None
        Each cluster's fraction of the column's sum. None if a sum is negative or has no meaning.
    category_fractions : dict of str to ndarray
        For each category of a text column, its fraction of the cluster's rows.
    """

    name: str
    unit: str
    is_clustered: bool
    separation: float
    means: np.ndarray | None
    medians: np.ndarray | None
    total_fractions: np.ndarray | None
    category_fractions: dict[str, np.ndarray]

    def iter_statistics(self) -> Iterator[Statistic]:
        for label, values in ("median", self.medians), ("mean", self.means):
            if values is not None:
                yield Statistic(label, values, False)
        if self.total_fractions is not None:
            yield Statistic("share of total", self.total_fractions, True)
        for category, fractions in self.category_fractions.items():
            yield Statistic(category, fractions, True)


def build_column_profiles(
    data: TrainingData,
    options: StudyOptions,
    retained: RetainedRows,
    assignments: Iterable[Assignment],
) -> list[ColumnProfile]:
    """Return the profiles by descending separation. Only a streamed table reads `assignments`."""
    batch, labels, _ = retained.assignment
    n_clusters, decimal = len(retained.sizes), data.preprocessor.decimal
    parser = ColumnParser(batch.table, decimal)
    columns = list(select_profiled_columns(data, parser, options))

    streamed_totals: list[np.ndarray] = [np.zeros(1)] * len(columns)
    for each in assignments if data.source.is_streamed else ():
        batch_parser = ColumnParser(each.data.table, decimal)
        streamed_totals = [
            total
            + _sum_by_cluster(c, c.read_values(each.data, batch_parser), each.labels, n_clusters)
            for c, total in zip(columns, streamed_totals, strict=True)
        ]

    labels = labels.astype(np.intp)
    median_rows, median_weights = retained.sample_by_cluster(MAX_MEDIAN_ROWS)
    ranked_rows, ranked_weights = retained.sample_by_cluster(_MAX_SEPARATION_ROWS)
    median_labels, ranked_labels = labels[median_rows], labels[ranked_rows]
    longitudes = {position.longitude for position in data.preprocessor.positions}
    coordinates = longitudes | {position.latitude for position in data.preprocessor.positions}
    profiles = []
    for profiled, totals in zip(columns, streamed_totals, strict=True):
        column, feature, _ = profiled
        values = profiled.read_values(batch, parser)
        if not data.source.is_streamed:
            totals = _sum_by_cluster(profiled, values, labels, n_clusters)
        counts, *sums = np.column_stack([totals, totals.sum(axis=1)])
        averages = [total / np.where(counts, counts, np.nan) for total in sums]
        means = medians = total_fractions = None
        if column.categories is None:
            means = averages.pop()
            medians = _compute_medians(values[median_rows], median_labels, median_weights)
            if feature in longitudes:
                means, medians = wrap_longitudes(means), wrap_longitudes(medians)
            is_additive = not (feature in coordinates or column.date_order or column.unit == "%")
            if is_additive and sums[0].min() >= 0 and sums[0][-1] > 0:
                total_fractions = sums[0] / sums[0][-1]
        separation = _compute_separation(
            values[ranked_rows], ranked_labels, ranked_weights, column.categories is not None
        )
        fractions = dict(zip(column.categories or (), averages, strict=True))
        profiles.append(
            ColumnProfile(
                name=column.name,
                unit=column.unit,
                is_clustered=feature is not None,
                separation=separation,
                means=means,
                medians=medians,
                total_fractions=total_fractions,
                category_fractions=fractions,
            )
        )
    return sorted(profiles, key=lambda profile: -profile.separation)


def check_profile_options(parser: ColumnParser, options: StudyOptions) -> None:
    """Raise for an invalid column now, because the profiles are computed on first use."""
    table = parser.table
    if options.profile_columns != "none":
        find_columns(table, options.profile_columns)
    for index in find_columns(table, options.total_column):
        if parser.is_text(index):
            raise InputError(
                t"{table.source}: {Parameter('total_column')} must be numeric, "
                t"but {table.names[index]!r} is text"
            )


def select_total_fractions(
    profiles: list[ColumnProfile], requested_names: list[str]
) -> dict[str, np.ndarray]:
    """Return the shares of the requested columns, or else of the first one named as an amount."""
    fractions = {p.name: p.total_fractions[:-1] for p in profiles if p.total_fractions is not None}
    if invalid_names := [name for name in requested_names if name not in fractions]:
        raise InputError(
            t"{Parameter('total_column', invalid_names[0])} has no shares: it must be an amount "
            t"whose sum is positive, and is not negative in any cluster"
        )
    amounts = [
        name
        for name in fractions
        if _AMOUNT_NAME.search(words := split_words(name)) and not _RATIO_NAME.search(words)
    ]
    return {name: fractions[name] for name in requested_names or amounts[:1]}


def _sum_by_cluster(
    profiled: ProfiledColumn, values: np.ndarray, labels: np.ndarray, n_clusters: int
) -> np.ndarray:
    """Return a row of nonmissing counts, then one of sums or one of counts per category."""
    if (is_missing := np.isnan(values)).any():
        values, labels = values[~is_missing], labels[~is_missing]
    if (categories := profiled.column.categories) is None:
        return np.array([np.bincount(labels, each, n_clusters) for each in (None, values)], float)
    cells = values.astype(np.intp) * n_clusters + labels
    counts = np.bincount(cells, minlength=len(categories) * n_clusters).reshape(-1, n_clusters)
    return np.vstack([counts.sum(axis=0), counts], dtype=float)


def _compute_medians(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the median of each cluster and of all rows. `labels` is ascending."""
    groups = np.split(values, np.flatnonzero(np.diff(labels)) + 1)
    medians = np.array([_compute_median(group) for group in (*groups, values)])
    if weights.max() > 1 and (is_observed := ~np.isnan(values)).any():
        medians[-1] = np.quantile(
            values[is_observed], 0.5, weights=weights[is_observed], method="inverted_cdf"
        )
    return medians


def _compute_median(values: np.ndarray) -> float:
    values = np.sort(values)
    count = values.searchsorted(np.nan)
    return values[(count - 1) // 2] / 2 + values[count // 2] / 2 if count else np.nan


def _compute_separation(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, is_categorical: bool
) -> float:
    """Return eta squared of the mid-ranks, or Goodman and Kruskal's tau of the categories."""
    is_observed = ~np.isnan(values)
    labels, weights = labels[is_observed], weights[is_observed]
    levels, codes = np.unique(values[is_observed], return_inverse=True)
    if len(levels) < 2:
        return 0.0
    weights /= weights.sum()
    frequencies, sizes = np.bincount(codes, weights), np.bincount(labels, weights)
    if is_categorical:
        sums = np.zeros((len(levels), len(sizes)))
        np.add.at(sums, (codes, labels), weights)
        sums -= np.outer(frequencies, sizes)
        variance = 1 - np.square(frequencies).sum()
    else:
        ranks = np.cumsum(frequencies) - frequencies / 2 - 0.5
        sums = np.bincount(labels, weights * ranks[codes])
        variance = (frequencies * ranks**2).sum()
    return min(1.0, float((sums**2 / np.where(sizes, sizes, 1)).sum() / variance))
