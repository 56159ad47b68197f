"""A bar chart of speedups: one panel per comparison, one group of bars per case."""

from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from .comparison import FASTEST_PEER
from .markdown import format_speedup

COLORS = ("#2563a8", "#e8a33d")
# Store text as text, and make the SVG file deterministic.
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "kmeans_fast"}


@matplotlib.rc_context(STYLE)
def draw_chart(comparisons, path):
    """Save the speedups over the baseline and over each case's fastest peer as SVG."""
    cases = list(dict.fromkeys(case for comparison in comparisons for case in comparison.rows))
    labels = [*cases, "geometric mean"]
    size = (0.08 * max(map(len, labels)) + 3.8 * len(comparisons), 1.2 + 0.3 * len(labels))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(comparisons), sharey=True, squeeze=False)[0]
    legend = {}
    for panel, comparison in zip(panels, comparisons, strict=True):
        legend |= draw_panel(panel, comparison, labels)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    panels[0].get_yticklabels()[-1].set_fontweight("bold")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def draw_panel(panel, comparison, labels):
    """Draw one comparison, and return its ``{legend label: bars}``."""
    speedups = comparison.compute_speedups()
    peers = [next(iter(speedups)), *[FASTEST_PEER] * (FASTEST_PEER in speedups)]
    height, legend = 0.8 / len(peers), {}
    for index, peer in enumerate(peers):
        values = speedups[peer] | {labels[-1]: geometric_mean(speedups[peer].values())}
        positions = [labels.index(label) - 0.4 + (index + 0.5) * height for label in values]
        bars = panel.barh(positions, list(values.values()), height, color=COLORS[index])
        texts = panel.bar_label(bars, list(map(format_speedup, values.values())), padding=3, size=8)
        texts[-1].set_fontweight("bold")
        legend[f"speedup over {peer}"] = bars
    panel.axvline(1, color="0.3", linewidth=0.6)
    panel.axhline(len(labels) - 1.5, color="0.85", linewidth=0.6)
    panel.set_title(comparison.title, loc="left", size=9, weight="bold")
    panel.margins(x=0.14)
    panel.set_xticks([])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return legend
