"""Inertia and the mean silhouette against k."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from kmeans_fast._model_selection.result import SweepScores
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast.plots._style import (
    ACCENT_COLOR,
    GRID_COLOR,
    TEXT_COLOR,
    add_legend,
    format_ticks,
    get_color,
    prepare_axes,
)


def elbow(result: Segmentation | SweepScores, ax: Axes | None = None) -> Axes:
    """Plot inertia against k, with the chosen k marked.

    Parameters
    ----------
    result : Study or SweepResult
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    sweep = result.scores if isinstance(result, Segmentation) else result
    return _draw_curve(sweep, sweep.inertia, "Inertia", prepare_axes(ax))


def silhouette_curve(result: Segmentation | SweepScores, ax: Axes | None = None) -> Axes:
    """Plot the mean silhouette against k, with the chosen k marked.

    Parameters
    ----------
    result : Study or SweepResult
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    sweep = result.scores if isinstance(result, Segmentation) else result
    ax = _draw_curve(sweep, sweep.silhouette, "Mean silhouette", prepare_axes(ax))
    if np.any(sweep.silhouette_error > 0):
        ax.errorbar(
            sweep.ks, sweep.silhouette, sweep.silhouette_error, fmt="none", ecolor=TEXT_COLOR
        )
    return ax


def _draw_curve(sweep: SweepScores, values: np.ndarray, y_label: str, ax: Axes) -> Axes:
    ax.plot(sweep.ks, values, color=get_color(0), marker="o", ms=4)
    chosen = values[list(sweep.ks).index(sweep.best_k)]
    ax.axvline(sweep.best_k, color=ACCENT_COLOR, linestyle=":", lw=1)
    label = f"chosen: k={sweep.best_k}"
    handles = ax.plot(
        sweep.best_k, chosen, "o", ms=11, mfc="none", mec=ACCENT_COLOR, mew=2, label=label
    )
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Number of clusters, k", ylabel=y_label)
    ax.grid(axis="y", color=GRID_COLOR, lw=0.6)
    format_ticks(ax.yaxis)
    add_legend(ax, handles)
    return ax
