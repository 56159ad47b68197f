"""The figures of a report, by the name of their function in `plots`. Imports no matplotlib."""

from kmeans_fast._study.segmentation import Segmentation

FIGURE_HEIGHTS = {  # inches
    "scatter": 4.2,
    "radar": 4.2,
    "elbow": 3,
    "silhouette_curve": 3,
    "silhouettes": 3.4,
}
REQUIRED_FIGURES = ("scatter", "silhouettes")


def list_figures(study: Segmentation) -> list[str]:
    """Return the figures that the study has the data for."""
    has_curves = len(study.scores.ks) > 1
    has_data = {
        "radar": len(study.columns) > 2,
        "elbow": has_curves,
        "silhouette_curve": has_curves,
    }
    return [name for name in FIGURE_HEIGHTS if has_data.get(name, True)]
