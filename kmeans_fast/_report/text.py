"""The study as text for a terminal, and as tables for a notebook. Needs no optional library."""

from kmeans_fast._io.names import to_single_line
from kmeans_fast._io.text_grid import (
    align_columns,
    render_html_table,
    split_columns,
    wrap_text,
)
from kmeans_fast._report import formatting
from kmeans_fast._study.number_text import MISSING_TEXT, format_fraction, format_score
from kmeans_fast._study.segmentation import Segmentation

_MAX_NAME_WIDTH = 44
_N_RANKED_COLUMNS = 8
_MAX_NOTEBOOK_FEATURES = 60


def format_summary(study: Segmentation) -> str:
    """Return the sweep, the choice of k with its reason, and each cluster's size and center."""
    lines = [f"{to_single_line(study.table.source)}: {formatting.describe_preprocessing(study)}"]
    lines += map(str, study.decisions)
    lines += formatting.format_notes(study)

    sweep = [["k", "inertia", "silhouette", ""]]
    for k, inertia, silhouette in formatting.format_sweep_rows(study):
        choice = "<- chosen" if int(k) == study.scores.best_k else ""
        sweep.append([k, inertia.replace(",", ""), silhouette, choice])  # as Python prints it
    lines += ["", *align_columns(sweep, n_left_aligned=0), "", f"Choice: {study.reason}"]

    sizes = [*study.sizes, study.n_rows]
    centers = [
        ["cluster", *study.short_names, "all"],
        ["rows", *(f"{size:,}" for size in sizes)],
        ["share", *(format_fraction(size / study.n_rows) for size in sizes)],
        ["stability", *map(format_score, study.stability), MISSING_TEXT],
    ]
    for name, row in zip(study.columns, formatting.format_center_rows(study), strict=True):
        *first_lines, last_line = wrap_text(name, _MAX_NAME_WIDTH)
        centers += [[line, *[""] * len(row)] for line in first_lines] + [[last_line, *row]]
    for block in split_columns(centers):
        lines += ["", *align_columns(block, n_left_aligned=1)]

    lines.append("")
    for cluster, summary in enumerate(formatting.summarize_clusters(study)):
        shares = f" ({formatting.describe_shares(study, cluster)})" if study.total_fractions else ""
        lines.append(f"{study.names[cluster]}{shares}: {summary}")
    if len(study.column_profiles) > 1:
        lines += ["", _format_ranking(study)]
    if study.similar_rows is not None:
        lines += ["", f"Most similar to {study.similar_rows.names[0]}:", repr(study.similar_rows)]
    return "\n".join(lines)


def render_notebook_tables(study: Segmentation) -> str:
    """Return the clusters, their centers and the notes as HTML without styles or scripts."""
    overview = formatting.format_overview_rows(study)
    descriptions = ["Description", *formatting.summarize_clusters(study)]
    centers = zip(study.columns, formatting.format_center_rows(study), strict=True)
    center_rows = [[name, *row] for name, row in centers]
    if len(center_rows) > _MAX_NOTEBOOK_FEATURES:
        center_rows[_MAX_NOTEBOOK_FEATURES:] = [["…"]]
    title = f"{formatting.get_title(study)}: {formatting.describe_preprocessing(study)}"
    notes = [title, study.reason, *map(str, study.decisions), *formatting.format_notes(study)]
    grids = [
        [[*row, text] for row, text in zip(overview, descriptions, strict=True)],
        [["Mean", *study.names, "All rows"], *center_rows],
        [[note] for note in [*notes, _format_ranking(study)] if note],
    ]
    return "".join(map(render_html_table, grids))


def _format_ranking(study: Segmentation) -> str:
    ranking = ", ".join(
        f"{each.name} {format_score(each.separation)}"
        + " (not clustered)" * (not each.is_clustered)
        for each in study.column_profiles[:_N_RANKED_COLUMNS]
    )
    return ranking and f"Columns by separation, from 0 to 1: {ranking}"
