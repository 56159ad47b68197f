"""The rows and centers in two dimensions."""

from typing import Any

import numpy as np
from matplotlib.artist import setp
from matplotlib.axes import Axes

from kmeans_fast._study.column_keys import find_scatter_features
from kmeans_fast._study.positions import unwrap_positions
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.similar_rows import SimilarRows
from kmeans_fast.plots._style import (
    MARKERS,
    MAX_SCATTER_POINTS,
    add_legend,
    format_ticks,
    get_color,
    get_legend_title,
    get_literal_text_style,
    get_similar_rows,
    prepare_axes,
    wrap_label,
)

_MAX_MAP_FEATURES = 6  # with more, a position explains too little of the clusters to be the axes
_MIN_POINTS_PER_CLUSTER = 20
_MAX_VECTOR_POINTS = 600  # more are rasterized, which keeps the SVG small
_LEGEND_MARKER_AREA = 30


def scatter(
    study: Segmentation,
    x: str | int | None = None,
    y: str | int | None = None,
    ax: Axes | None = None,
    *,
    similar_to: str | int | None = None,
) -> Axes:
    """Plot the rows with a marker per cluster, and the centers as stars.

    Parameters
    ----------
    study : Study
    x, y : str or int, optional
        Two clustered columns, drawn in original units. The default is the study's `scatter`,
        or else the first two principal components. A large table is drawn from a sample that
        has rows of every cluster.
    ax : Axes, optional
    similar_to : str or int, optional
        A row to mark with its most similar rows, as for `Study.find_similar`. The default is the
        study's.

    Returns
    -------
    Axes
    """
    names = study.scatter
    if x is not None or y is not None:
        names = find_scatter_features(
            study.table, study.columns, [key for key in (x, y) if key is not None]
        )
    ax = prepare_axes(ax)
    position = next(iter(study.model.preprocessing.positions), None)
    if position is not None:
        map_axes = study.columns[position.longitude], study.columns[position.latitude]
        if names == map_axes or (names is None and len(study.columns) <= _MAX_MAP_FEATURES):
            names = map_axes
            latitude = study.data.standardizer.offset[position.latitude]
            ax.set_aspect(1 / max(np.cos(np.radians(latitude)), 0.1), adjustable="datalim")
    labels, is_outlier = study.retained.assignment.labels, study.retained.assignment.data.is_outlier
    rng = np.random.default_rng(0)
    samples = []
    for cluster, size in enumerate(study.sizes):
        members = np.flatnonzero((labels == cluster) & ~is_outlier)
        quota = max(_MIN_POINTS_PER_CLUSTER, -(-size * MAX_SCATTER_POINTS // study.n_rows))
        samples.append(rng.choice(members, min(len(members), quota), replace=False))
    rows = np.concatenate(samples)
    values, indices = (
        study.retained.assignment.data.values[rows],
        study.retained.source_indices[rows],
    )
    if similar := get_similar_rows(study, similar_to):
        values, indices = (
            np.vstack([values, similar.values]),
            np.append(indices, similar.row_indices),
        )
    points, centers, axis_labels = _project_to_plane(study, values, indices, names)
    points, similar_points = np.split(points, [len(rows)])

    area = float(np.clip(9000 / len(rows), 5, 24))
    handles: list[Any] = []
    for cluster, name in enumerate(study.short_names):
        cluster_points = points[labels[rows] == cluster]
        handle = ax.scatter(
            cluster_points[:, 0],
            cluster_points[:, 1],
            s=area,
            color=get_color(cluster),
            marker=MARKERS[cluster % len(MARKERS)],
            alpha=0.75,
            linewidths=0,
            rasterized=len(rows) > _MAX_VECTOR_POINTS,
            label=name,
        )
        handles.append(handle)
    colors = [get_color(cluster) for cluster in range(study.k)]
    ax.scatter(centers[:, 0], centers[:, 1], 260, colors, marker="*", edgecolors="black", lw=1)
    preprocessor = study.model.preprocessing
    units = {
        name: c.unit for name, c in zip(study.columns, preprocessor.feature_columns, strict=True)
    }
    for axis, label, width in zip((ax.xaxis, ax.yaxis), axis_labels, (55, 42), strict=True):
        axis.set_label_text(wrap_label(label, width), **get_literal_text_style())
        format_ticks(axis, units.get(label, ""), label)
    if similar:
        handles += _mark_similar_rows(ax, similar, similar_points)
    add_legend(ax, handles, get_legend_title(study))
    if legend := ax.get_legend():
        for marker in filter(None, legend.legend_handles[: study.k]):
            setp(marker, sizes=[_LEGEND_MARKER_AREA])
    return ax


def _mark_similar_rows(ax: Axes, similar: SimilarRows, points: np.ndarray) -> list[Any]:
    """Draw the given row as a diamond, and the others as circles with their ranks."""
    style: dict[str, Any] = {"ls": "", "mec": "black", "zorder": 4}
    query = ax.plot(*points[0], marker="D", ms=7, mfc="black", label=similar.names[0], **style)
    others = ax.plot(*points[1:].T, marker="o", ms=6, mfc="white", label="most similar", **style)
    # The rows are close together, so their ranks go on a ring, each in the direction of its row.
    offsets = (points[1:] - points[0]) / np.ptp(ax.dataLim.get_points(), axis=0).clip(1e-300)
    directions = np.arctan2(offsets[:, 1], offsets[:, 0])
    angles = directions.min() + 2 * np.pi * directions.argsort().argsort() / len(directions)
    for rank, (point, angle) in enumerate(zip(points[1:], angles, strict=True), 1):
        ax.annotate(
            str(rank),
            point,
            (20 * np.cos(angle), 20 * np.sin(angle)),
            textcoords="offset points",
            ha="center",
            va="center",
            size=8,
            bbox={"boxstyle": "circle,pad=0.15", "fc": "white", "ec": "black", "lw": 0.5},
            arrowprops={"arrowstyle": "-", "lw": 0.5, "shrinkA": 0},
        )
    return query + others


def _project_to_plane(
    study: Segmentation, values: np.ndarray, rows: np.ndarray, names: tuple[str, ...] | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return 2-D coordinates of the `values` of `rows` and of the centers, and the axis labels."""
    preprocessor = study.model.preprocessing
    n_components = 0 if preprocessor.pca_components is None else len(preprocessor.pca_components)
    if names is None and (len(study.columns) > 2 or n_components > 1):
        # All rows, not the drawn sample, which is stratified by cluster and so depends on k.
        pca = preprocessor.fit_pca(study.data.read_values, study.data.n_inliers, 2)
        points, centers = (
            (preprocessor.scale(matrix) - pca.mean) @ pca.components.T
            for matrix in (values, study.centers)
        )
        ratios = enumerate(pca.explained_variance_ratio, 1)
        axis_labels = [f"Principal component {i} ({ratio:.0%} of variance)" for i, ratio in ratios]
        return points, centers, axis_labels
    axis_labels = list(names or study.columns)
    features = [study.columns.index(name) for name in axis_labels]
    centers = study.centers
    unwrap_positions(centers, preprocessor.positions)
    points, centers = values[:, features], centers[:, features]
    if len(features) == 1:
        points = np.column_stack([points, rows])
        centers = np.column_stack([centers, np.full(study.k, study.data.source.n_rows / 2)])
        axis_labels.append("Row")
    return points, centers, axis_labels
