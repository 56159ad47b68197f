"""The study as one self-contained HTML page."""

import base64
from functools import cache
from importlib.resources import files

import jinja2

from kmeans_fast._report import formatting
from kmeans_fast._study import number_text
from kmeans_fast._study.column_profiles import MAX_MEDIAN_ROWS
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.stability import rate_stability
from kmeans_fast.plots._radar import MAX_RADAR_AXES, find_extreme_clusters
from kmeans_fast.plots._style import MAX_SCATTER_POINTS, get_color

_OPAQUE_DEVIATION = 3  # standard deviations
_MAX_OPACITY = 0.55
_MAX_PROFILES = 40


def render_page(study: Segmentation, figures: dict[str, str]) -> str:
    """Return the page, with the SVG `figures` embedded."""
    return _load_template().render(
        study=study,
        title=formatting.get_title(study),
        columns=study.columns,
        centers=formatting.format_center_rows(study),
        images={name: base64.b64encode(svg.encode()).decode() for name, svg in figures.items()},
        formatting=formatting,
        numbers=number_text,
        get_color=get_color,
        find_extreme_clusters=find_extreme_clusters,
        max_radar_axes=MAX_RADAR_AXES,
        max_scatter_points=MAX_SCATTER_POINTS,
        rate_stability=rate_stability,
        max_profiles=_MAX_PROFILES,
        has_sampled_medians=study.n_rows > MAX_MEDIAN_ROWS or study.data.source.is_streamed,
        get_background_color=_get_background_color,
    )


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string((files(__package__) / "page.html").read_text("utf-8"))


def _get_background_color(deviation: float) -> str:
    """Return a background from blue, for far below the mean, to orange, for far above."""
    opacity = min(abs(deviation) / _OPAQUE_DEVIATION, _MAX_OPACITY)
    return f"rgba({'230,120,20' if deviation > 0 else '40,125,200'},{opacity:.2f})"
