"""The numbers and sentences that the terminal summary and the page share."""

from collections import defaultdict

import numpy as np

from kmeans_fast._io.names import to_single_line
from kmeans_fast._io.text_grid import Grid
from kmeans_fast._study.column_profiles import ColumnProfile, Statistic
from kmeans_fast._study.date_parsing import DATE_UNIT
from kmeans_fast._study.number_text import (
    format_count,
    format_fraction,
    format_numbers,
    format_score,
)
from kmeans_fast._study.positions import wrap_longitudes
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.stability import MAX_BOOTSTRAP_ROWS, N_BOOTSTRAPS, rate_stability

_SCALE_DESCRIPTIONS = {
    "standard": "standardized",
    "minmax": "scaled to the range 0 to 1",
    "robust": "scaled by median and quartiles",
    "none": "not scaled",
}
_N_SUMMARY_FEATURES = 3
# By whether the feature is a date, and whether it is above the mean.
_TRAIT_WORDS = {
    (False, True): "high",
    (False, False): "low",
    (True, True): "late",
    (True, False): "early",
}
SEPARATION_NOTE = "Separation is the part of a column's variation that lies between the clusters."


def get_title(study: Segmentation) -> str:
    return to_single_line(study.table.path.name if study.table.path else study.table.source)


def describe_shares(study: Segmentation, cluster: int) -> str:
    """Return a text such as "6.0% of rows, 40.0% of revenue"."""
    fractions = [("rows", study.sizes[cluster] / study.n_rows)]
    fractions += [(name, values[cluster]) for name, values in study.total_fractions.items()]
    return ", ".join(f"{format_fraction(fraction)} of {name}" for name, fraction in fractions)


def describe_stability(study: Segmentation) -> str:
    rows = "the rows"
    if study.n_rows > MAX_BOOTSTRAP_ROWS:
        rows = f"a sample of about {MAX_BOOTSTRAP_ROWS:,} rows"
    return (
        f"Stability is a cluster's mean overlap (Jaccard) with its best match in {N_BOOTSTRAPS} "
        f"refits to resamples of {rows} (Hennig 2007). From 0.75 it is stable; below 0.6, unstable."
    )


def format_overview_rows(study: Segmentation) -> Grid:
    """Return a header, and each cluster's name, size, shares and stability."""
    columns = [
        ["Cluster", *study.names],
        ["Rows", *(f"{size:,}" for size in study.sizes)],
        ["Share", *(format_fraction(size / study.n_rows) for size in study.sizes)],
        *([f"Share of {n}", *map(format_fraction, x)] for n, x in study.total_fractions.items()),
        ["Stability", *(f"{format_score(x)} {rate_stability(x)}" for x in study.stability)],
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def format_statistic(profile: ColumnProfile, statistic: Statistic) -> list[str]:
    if statistic.is_fraction:
        return [format_fraction(fraction) for fraction in statistic.values]
    return format_numbers(statistic.values, profile.unit, column_name=profile.name)


def format_center_rows(study: Segmentation) -> list[list[str]]:
    """Return one row per feature: each cluster's center, then the overall mean."""
    means = np.vstack([study.centers, study.data.standardizer.offset]).T
    for position in study.model.preprocessing.positions:
        means[position.longitude] = wrap_longitudes(means[position.longitude])
    values = iter(means)
    return [
        format_numbers(next(values), column.unit, column_name=column.name)
        if column.categories is None
        else [format_fraction(fraction) for fraction in next(values)]
        for column in study.model.preprocessing.columns
        for _ in column.features
    ]


def format_sweep_rows(study: Segmentation) -> list[list[str]]:
    """Return one row per k: k, inertia and silhouette."""
    scores = study.scores
    silhouettes = [
        format_score(mean) + (f" ± {format_score(max(error, 0.001))}" if error > 0 else "")
        for mean, error in zip(scores.silhouette, scores.silhouette_error, strict=True)
    ]
    inertias = format_numbers(scores.inertia, n_digits=6)
    return [list(row) for row in zip(map(str, scores.ks), inertias, silhouettes, strict=True)]


def describe_preprocessing(study: Segmentation) -> str:
    preprocessor = study.model.preprocessing
    parts = [format_count(study.n_rows, "row"), format_count(len(study.columns), "column")]
    parts.append(_SCALE_DESCRIPTIONS[preprocessor.scale_method])
    if preprocessor.pca_components is not None:
        parts.append(f"on {format_count(len(preprocessor.pca_components), 'principal component')}")
    return ", ".join(parts)


def format_notes(study: Segmentation) -> list[str]:
    """Return the study's notes, and one on estimated silhouettes."""
    lines = list(study.notes)
    if not study.silhouettes_are_exact:
        lines.append("Each row's silhouette is estimated against a sample of every cluster.")
    return lines


def summarize_clusters(study: Segmentation) -> list[str]:
    """Describe each cluster by its top features, and distinguish clusters that share them."""
    features = study.columns
    column_names = [c.name for c in study.model.preprocessing.columns for _ in c.features]
    is_date = [c.unit == DATE_UNIT for c in study.model.preprocessing.feature_columns]
    lines = []
    clusters_by_summary = defaultdict(list)
    for cluster, profile in enumerate(study.profiles):
        signed = [(i, bool(profile.deviations[i] > 0)) for i in profile.traits]
        # A high category implies that the column's other categories are low.
        high_columns = {column_names[i] for i, is_high in signed if is_high}
        signed = [
            (i, is_high) for i, is_high in signed if is_high or column_names[i] not in high_columns
        ]
        del signed[_N_SUMMARY_FEATURES:]
        parts = [
            f"{word} {', '.join(names)}"
            for trait, word in _TRAIT_WORDS.items()
            if (names := [features[i] for i, is_high in signed if (is_date[i], is_high) == trait])
        ]
        lines.append("; ".join(parts) or "near the average in every column")
        clusters_by_summary[frozenset(signed)].append(cluster)
    for clusters in clusters_by_summary.values():
        if len(clusters) > 1:
            for cluster, contrast in zip(
                clusters, _describe_contrasts(study, clusters), strict=True
            ):
                lines[cluster] += f"; {contrast}"
    return lines


def _describe_contrasts(study: Segmentation, clusters: list[int]) -> list[str]:
    """For each of `clusters`, name the feature that differs most from the nearest other one."""
    features, contrasts = study.columns, []
    deviations = np.array([study.profiles[cluster].deviations for cluster in clusters])
    for deviation in deviations:
        differences = deviation - deviations
        nearest = np.square(differences).sum(axis=1).argsort(kind="stable")[1]
        feature = np.abs(differences[nearest]).argmax()
        word = "higher" if differences[nearest, feature] > 0 else "lower"
        other = clusters[nearest]
        name = study.names[other] if study.model.names else f"cluster {other}"
        contrasts.append(f"{word} {features[feature]} than {name}")
    return contrasts
