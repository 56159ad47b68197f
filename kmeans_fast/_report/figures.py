"""The study's figures as SVG.

Their labels stay text, which the viewer draws with its own fonts: Chinese shows even where
matplotlib has no font for it.
"""

import io
import warnings
from collections.abc import Callable

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.transforms import Bbox

from kmeans_fast import plots
from kmeans_fast._report.figure_list import FIGURE_HEIGHTS, list_figures
from kmeans_fast._study.segmentation import Segmentation

_PADDING_INCHES = 0.04
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kmeans-fast",  # the same study gives the same bytes
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "axes.edgecolor": "#6b7280",
}
# Narrower than the font that matplotlib measures with, so that no label overflows.
# `ownership` recognizes a study's figures by this string.
_VIEWER_FONTS = "Helvetica, Arial, 'Liberation Sans'"


def render_figures(study: Segmentation) -> dict[str, str]:
    """Return each figure that the study has the data for, by name."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {
            name: _render_svg(getattr(plots, name), study, FIGURE_HEIGHTS[name])
            for name in list_figures(study)
        }


def _render_svg(plot: Callable[..., object], study: Segmentation, height: float) -> str:
    figure = Figure(figsize=(5, height))
    ax = figure.add_subplot()
    plot(study, ax=ax)
    bounds = None
    if plot is plots.radar:  # the layout engine does not converge on a fixed aspect ratio
        ax.set_position((0.215, 0, 0.57, 0.87))
        content = figure.get_tightbbox().padded(_PADDING_INCHES)
        bounds = Bbox.union([figure.bbox_inches, content])  # long labels enlarge the figure
    else:  # once: a figure that owns an engine is measured and drawn twice
        TightLayoutEngine(pad=0.6).execute(figure)
    buffer, metadata = io.StringIO(), {"Date": None, "Creator": None}
    figure.savefig(buffer, format="svg", dpi=170, metadata=metadata, bbox_inches=bounds)
    return buffer.getvalue().replace("'DejaVu Sans'", _VIEWER_FONTS)
