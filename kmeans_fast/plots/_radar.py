"""The centers on one axis per feature."""

import string
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from kmeans_fast._study.scaling import fit_scaler
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast.plots._style import (
    GRID_COLOR,
    MARKERS,
    MAX_LABEL_WIDTH,
    MAX_SCATTER_POINTS,
    add_legend,
    get_color,
    get_legend_title,
    get_literal_text_style,
    get_similar_rows,
    prepare_axes,
    wrap_label,
)

MAX_RADAR_AXES = 13
_KEY_WIDTH = 72  # characters
_MAX_LABEL_LINES = 3  # longer radar labels go in a key below it
_MIN_EXTREME_DEVIATION = 3  # standard deviations
_EXTREME_RATIO = 3  # to the median cluster's largest deviation


def radar(
    study: Segmentation, ax: Axes | None = None, *, similar_to: str | int | None = None
) -> Axes:
    """Plot the scaled centers, with an axis for each of the 13 columns that differ most.

    Unscaled studies are drawn in standard deviations. `ax` may be polar or not. A cluster far more
    extreme than the others does not set the scale: its values beyond it are marked and written out.

    Parameters
    ----------
    study : Study
    ax : Axes, optional
    similar_to : str or int, optional
        A row to draw with its most similar rows, as for `scatter`.

    Returns
    -------
    Axes
    """
    ax = prepare_axes(ax)
    deviations = np.array([profile.deviations for profile in study.profiles])
    preprocessor = study.model.preprocessing
    features = np.sort(np.argsort(-(study.sizes @ deviations**2), kind="stable")[:MAX_RADAR_AXES])
    is_scaled = preprocessor.scale_method != "none"
    values = (preprocessor.scale(study.centers) if is_scaled else deviations)[:, features]
    scale = preprocessor.scale if is_scaled else study.data.standardizer.transform
    similar = get_similar_rows(study, similar_to)
    row_values = scale(similar.values)[:, features] if similar else values[:0]
    if (is_extreme := find_extreme_clusters(study)).any():
        # Such a cluster inflates the standard deviations, so the axes take those of the other rows.
        data, row_labels, _ = study.retained.assignment
        rows = study.retained.sample_by_cluster(MAX_SCATTER_POINTS)[0]
        rows = rows[~is_extreme[row_labels[rows]] & ~data.is_outlier[rows]]
        scaler = fit_scaler(scale(data.values[rows])[:, features], "standard")
        values, row_values = scaler.transform(values), scaler.transform(row_values)
    in_scale = np.vstack([values[~is_extreme], row_values])
    ticks = np.array(ticker.MaxNLocator(4).tick_values(in_scale.min(), in_scale.max()))
    labels = [wrap_label(study.columns[feature], MAX_LABEL_WIDTH) for feature in features]
    if max(label.count("\n") for label in labels) >= _MAX_LABEL_LINES:
        labels = list(string.ascii_uppercase[: len(features)])
        entries = (f"{a}: {study.columns[i]}" for a, i in zip(labels, features, strict=True))
        key = "\n".join(wrap_label(entry, _KEY_WIDTH) for entry in entries)
        ax.text(-0.3, 0, key, transform=ax.transAxes, va="top", size=8, **get_literal_text_style())
    origin = ticks[0] - (ticks[1] - ticks[0]) / 2
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(features) + 1)

    def to_plot_coordinates(angle: Any, value: Any) -> tuple[Any, Any]:
        radius = (np.clip(value, origin, ticks[-1]) - origin) / (ticks[-1] - origin) + 0 * angle
        if ax.name == "polar":
            return angle + 0 * radius, radius
        return radius * np.cos(angle), radius * np.sin(angle)

    grid_style: dict[str, Any] = {"color": GRID_COLOR, "lw": 0.7, "zorder": 0}
    for tick in ticks:
        ax.plot(*to_plot_coordinates(np.linspace(0, 2 * np.pi, 73), tick), **grid_style)
        label_position = to_plot_coordinates((angles[0] + angles[1]) / 2, tick)
        ax.text(*label_position, f"{tick:z,.4g}", size=7, color="#6b7280", va="center")
    for angle, label in zip(angles, labels, strict=False):
        ax.plot(*to_plot_coordinates(angle, np.array([origin, ticks[-1]])), **grid_style)
        dx, dy = np.cos(angle), np.sin(angle)
        ax.annotate(
            label,
            to_plot_coordinates(angle, ticks[-1]),
            (5 * dx, 5 * dy),
            textcoords="offset points",
            ha="center" if abs(dx) < 0.1 else "left" if dx > 0 else "right",
            va="center" if abs(dy) < 0.8 else "bottom" if dy > 0 else "top",
            size=8.5,
            annotation_clip=False,
            **get_literal_text_style(),
        )
    handles: list[Any] = []
    for cluster, (center, name) in enumerate(zip(values, study.short_names, strict=True)):
        outline = to_plot_coordinates(angles, np.append(center, center[0]))
        marker = MARKERS[cluster % len(MARKERS)]
        color = get_color(cluster)
        handles += ax.plot(*outline, color=color, marker=marker, ms=4, lw=1.5, label=name)
        ax.fill(*outline, color=color, alpha=min(0.08, 0.25 / study.k))
        for axis_index in np.flatnonzero((center < origin) | (center > ticks[-1])):
            angle, value = angles[axis_index], center[axis_index]
            direction = "▲" if value > origin else "▼"
            ax.annotate(
                f"{direction}{value:,.1f}",
                to_plot_coordinates(angle, value),
                (-13 * np.cos(angle), -11 * np.sin(angle)),
                textcoords="offset points",
                ha="center",
                va="center",
                size=7.5,
                color=color,
                bbox={"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.85},
            )
    if similar:
        query, *others = (to_plot_coordinates(angles, np.append(x, x[0])) for x in row_values)
        handles += ax.plot(*query, color="black", lw=2, zorder=4, label=similar.names[0])
        style: dict[str, Any] = {"color": "black", "lw": 0.7, "ls": "--", "label": "most similar"}
        lines = [line for outline in others for line in ax.plot(*outline, **style)]
        handles += lines[:1]
    if ax.name == "polar":
        ax.set_ylim(0, 1.02)
    else:
        ax.set(xlim=(-1.05, 1.05), ylim=(-1.3, 1.3), aspect="equal")
    ax.set_axis_off()
    add_legend(ax, handles, get_legend_title(study))
    return ax


def find_extreme_clusters(study: Segmentation) -> np.ndarray:
    """Return a mask of the clusters that would compress all others at the center of the radar."""
    extents = np.array([np.abs(profile.deviations).max() for profile in study.profiles])
    typical_extent = np.quantile(extents, 0.5, method="higher" if study.k == 2 else "lower")
    return extents > max(_MIN_EXTREME_DEVIATION, _EXTREME_RATIO * typical_extent)
