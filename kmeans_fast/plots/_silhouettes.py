"""The silhouettes of each cluster's rows."""

import numpy as np
from matplotlib.axes import Axes

from kmeans_fast._study.number_text import format_score
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast.plots._style import (
    MAX_LABEL_WIDTH,
    TEXT_COLOR,
    add_legend,
    get_color,
    get_literal_text_style,
    prepare_axes,
    wrap_label,
)

_N_SILHOUETTE_BARS = 400
_MIN_BARS_PER_CLUSTER = 10
_MAX_CLUSTER_TICKS = 21


def silhouettes(study: Segmentation, ax: Axes | None = None) -> Axes:
    """Plot the rows' silhouettes, sorted within each cluster, with their mean as a dashed line.

    Parameters
    ----------
    study : Study
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = prepare_axes(ax)
    retained = study.retained
    top, tick_positions = 0.0, []
    for cluster, size in enumerate(study.sizes):
        scores = np.sort(retained.silhouettes[retained.assignment.labels == cluster])[::-1]
        n_bars = min(size, _MIN_BARS_PER_CLUSTER + _N_SILHOUETTE_BARS * size // study.n_rows)
        quantiles = scores[np.linspace(0, len(scores) - 1, n_bars).round().astype(int)]
        edges = np.linspace(top, top + size, n_bars + 1)
        ax.stairs(quantiles, edges, orientation="horizontal", fill=True, color=get_color(cluster))
        tick_positions.append(top + size / 2)
        top += size + study.n_rows * min(0.04, 0.6 / study.k)
    label = f"mean {format_score(study.silhouette)}"
    line = ax.axvline(study.silhouette, color=TEXT_COLOR, linestyle="--", lw=1, label=label)
    clusters = range(0, study.k, 1 + study.k // _MAX_CLUSTER_TICKS)
    ax.set_yticks(
        [tick_positions[i] for i in clusters],
        [wrap_label(study.short_names[i], MAX_LABEL_WIDTH) for i in clusters],
        **get_literal_text_style(),
    )
    ax.set(xlabel="Silhouette", ylabel="Cluster", ylim=(top, -0.02 * top))
    add_legend(ax, [line])
    return ax
