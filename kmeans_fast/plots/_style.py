"""Colors, legends, labels and ticks that all plots share."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from kmeans_fast._io.names import get_display_width
from kmeans_fast._io.text_grid import wrap_text
from kmeans_fast._study.date_parsing import DATE_UNIT
from kmeans_fast._study.number_text import format_numbers
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.similar_rows import SimilarRows

# The first six are Okabe and Ito's, which color-blind readers can tell apart.
_COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#7b52ab", "#8c6d31", "#94b020", "#6b7280"),
    *("#b2182b", "#17becf", "#1b2a6b", "#f4a6a0", "#1b5e20"),
)
MARKERS = "os^DvPX<>hp"
TEXT_COLOR, GRID_COLOR, ACCENT_COLOR = "#1f2937", "#d9dde3", "#d55e00"
_CJK_FONTS = (
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei", "Noto Sans CJK SC"),
    *("Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei", "Arial Unicode MS"),
)
MAX_SCATTER_POINTS = 4000
_MAX_LEGEND_ENTRIES = 15
MAX_LABEL_WIDTH = 17  # characters, as is the next
_LEGEND_WIDTH = 60


def get_color(cluster: int) -> str:
    """Return the color that a cluster has in every plot."""
    return _COLORS[cluster % len(_COLORS)]


def prepare_axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    if ax.name != "polar":
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: Axes, handles: list[Any], title: str | None = None, **style: Any) -> None:
    """Add a legend above the plot area, with as many columns as its labels allow."""
    if len(handles) > _MAX_LEGEND_ENTRIES:
        return
    labels = [wrap_label(handle.get_label(), _LEGEND_WIDTH // 2 - 5) for handle in handles]
    width = max(get_display_width(line) for label in labels for line in label.split("\n"))
    legend = ax.legend(
        handles,
        [""] * len(handles),
        title=title,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=min(len(handles), 8, _LEGEND_WIDTH // (width + 5)),
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
        handlelength=1.4,
        handletextpad=0.4,
        **style,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **get_literal_text_style())


def get_legend_title(study: Segmentation) -> str | None:
    return None if study.model.names else "Cluster"


def get_similar_rows(study: Segmentation, row: str | int | None) -> SimilarRows | None:
    return study.similar_rows if row is None else study.find_similar(row)


@cache
def _find_cjk_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed]


def get_literal_text_style() -> dict[str, Any]:
    """Return text properties for a user's text: no mathtext, and fallback fonts for CJK."""
    fonts = [*rcParams["font.family"], *_find_cjk_fonts()]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def wrap_label(name: str, width: int) -> str:
    return "\n".join(wrap_text(name, width))


def format_ticks(axis: Axis, unit: str = "", column_name: str = "") -> None:
    """Give the ticks the report's number format, with no offset or power of ten."""

    axis.set_major_locator(ticker.MaxNLocator(4 if unit == DATE_UNIT else 6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(_TickFormatter(unit, column_name))


class _TickFormatter(ticker.Formatter):
    def __init__(self, unit: str, column_name: str) -> None:
        self._is_date, self._column_name = unit == DATE_UNIT, column_name

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        ticks = np.array(values)
        if self._is_date or not 1e-5 < np.abs(ticks).max(initial=0) < 1e15:
            unit = DATE_UNIT if self._is_date else ""
            return [format_numbers(tick, unit)[0] for tick in ticks[:, None]]
        texts = format_numbers(ticks, n_digits=8, column_name=self._column_name)
        return [text.rstrip("0").rstrip(".") if "." in text else text for text in texts]
