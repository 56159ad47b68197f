"""Matplotlib plots of a study. Each draws on the Axes given, or on a new one, and returns it."""

from kmeans_fast._runtime.extras import require_modules

require_modules("Plotting", "matplotlib")

from kmeans_fast.plots._curves import elbow, silhouette_curve  # noqa: E402
from kmeans_fast.plots._radar import radar  # noqa: E402
from kmeans_fast.plots._scatter import scatter  # noqa: E402
from kmeans_fast.plots._silhouettes import silhouettes  # noqa: E402
from kmeans_fast.plots._style import get_color  # noqa: E402

__all__ = ["elbow", "get_color", "radar", "scatter", "silhouette_curve", "silhouettes"]
