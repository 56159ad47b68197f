"""The summary and profile sheets of a study's workbook."""

from typing import Any

import numpy as np

from kmeans_fast import plots
from kmeans_fast._io.file_formats import PROFILE_SHEET, SUMMARY_SHEET
from kmeans_fast._io.xlsx_styles import HEADER_STYLE, Style
from kmeans_fast._io.xlsx_writer import Cell, Sheet
from kmeans_fast._report import formatting
from kmeans_fast._study.column_profiles import ColumnProfile, Statistic
from kmeans_fast._study.date_parsing import DATE_UNIT
from kmeans_fast._study.number_text import format_numbers
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.stability import rate_stability

_PLAIN, _BOLD, _WRAPPED = Style(), Style(is_bold=True), Style(is_wrapped=True)
_COUNT, _FRACTION, _SCORE = Style("#,##0"), Style("0.0%"), Style("0.000")
_NUMBER_HEADER = HEADER_STYLE._replace(alignment="right")
_NAME_WIDTH, _NUMBER_WIDTH, _DESCRIPTION_WIDTH = 28, 15, 70
_TINT_OPACITY = 0.3
_UNIX_EPOCH_SERIAL = 25_569  # 1970-01-01 as a spreadsheet's date


def build_summary_sheets(study: Segmentation) -> list[Sheet]:
    return [_build_summary_sheet(study), _build_profile_sheet(study)]


def _build_summary_sheet(study: Segmentation) -> Sheet:
    columns: list[tuple[str, Any, Style]] = [
        ("Number", range(study.k), _PLAIN),
        ("Rows", study.sizes, _COUNT),
        ("Share of rows", np.divide(study.sizes, study.n_rows).tolist(), _FRACTION),
        *((f"Share of {n}", x.tolist(), _FRACTION) for n, x in study.total_fractions.items()),
        ("Silhouette", [profile.silhouette for profile in study.profiles], _SCORE),
        ("Stability", study.stability.tolist(), _SCORE),
        ("Rating", list(map(rate_stability, study.stability)), Style(alignment="right")),
    ]
    header = [(title, _NUMBER_HEADER) for title, _, _ in columns]
    rows: list[list[Cell]] = [[("Cluster", HEADER_STYLE), *header, ("Description", HEADER_STYLE)]]
    for cluster, description in enumerate(formatting.summarize_clusters(study)):
        cells = [(values[cluster], style) for _, values, style in columns]
        rows.append([_make_name_cell(study, cluster), *cells, (description, _WRAPPED)])
    notes = [f"{formatting.get_title(study)}: {formatting.describe_preprocessing(study)}."]
    notes += [study.reason, *map(str, study.decisions), *formatting.format_notes(study)]
    notes += [formatting.describe_stability(study), formatting.SEPARATION_NOTE]
    rows += [[], [("Notes", _BOLD)], *([(note, _PLAIN)] for note in notes)]
    widths = [_NAME_WIDTH, *[_NUMBER_WIDTH] * len(columns), _DESCRIPTION_WIDTH]
    return Sheet(SUMMARY_SHEET, rows, widths)


def _build_profile_sheet(study: Segmentation) -> Sheet:
    header: list[Cell] = [("Column", HEADER_STYLE), ("Statistic", HEADER_STYLE)]
    header += [_make_name_cell(study, cluster, "right") for cluster in range(study.k)]
    header += [(title, _NUMBER_HEADER) for title in ("All rows", "Separation", "Clustered")]
    rows = [header]
    for profile in study.column_profiles:
        for index, statistic in enumerate(profile.iter_statistics()):
            row: list[Cell] = [(profile.name, _WRAPPED._replace(is_bold=index == 0))]
            row += [(statistic.label, _WRAPPED), *_make_value_cells(profile, statistic)]
            if index == 0:
                is_clustered = "yes" if profile.is_clustered else "no"
                row += [(profile.separation, _SCORE), (is_clustered, Style(alignment="right"))]
            rows.append(row)
    return Sheet(PROFILE_SHEET, rows, [_NAME_WIDTH] * 2 + [_NUMBER_WIDTH] * (study.k + 3))


def _make_name_cell(study: Segmentation, cluster: int, alignment: str = "general") -> Cell:
    channels = bytes.fromhex(plots.get_color(cluster)[1:])
    tint = bytes(round(255 - (255 - channel) * _TINT_OPACITY) for channel in channels)
    return study.names[cluster], HEADER_STYLE._replace(fill=tint.hex().upper(), alignment=alignment)


def _make_value_cells(profile: ColumnProfile, statistic: Statistic) -> list[Cell]:
    """Store unrounded numbers, formatted with the decimals that the report shows."""
    values, style = statistic.values, _FRACTION
    if profile.unit == DATE_UNIT:
        values, style = np.floor(values) + _UNIX_EPOCH_SERIAL, Style("yyyy-mm-dd")
    elif not statistic.is_fraction:
        text = max(format_numbers(np.abs(values), column_name=profile.name), key=len)
        decimals = "0" * len(text.partition(".")[2])
        code = f"{'#,##0' if ',' in text else '0'}.{decimals}".rstrip(".")
        suffix = f'" {profile.unit.replace('"', "")}"' if profile.unit else ""
        style = Style(("0.000E+00" if "e" in text else code) + suffix)
    return [(value, style) for value in values.tolist()]
