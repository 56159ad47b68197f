"""Write all of a study's files into its output directory."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from kmeans_fast._io import InputError, Parameter, Table, TableSource
from kmeans_fast._io.atomic import write_atomically
from kmeans_fast._io.file_formats import MAX_SHEET_DATA_ROWS
from kmeans_fast._io.names import deduplicate_names
from kmeans_fast._io.targets import check_directory, check_replaceable, is_input
from kmeans_fast._io.writing import OUTPUT_SUFFIXES, get_output_suffix, write_table
from kmeans_fast._report.figure_list import FIGURE_HEIGHTS, REQUIRED_FIGURES, list_figures
from kmeans_fast._report.ownership import is_study_file
from kmeans_fast._runtime.extras import require_modules
from kmeans_fast._study.columns import NAME_COLUMN
from kmeans_fast._study.segmentation import Segmentation

_WORKBOOK = "clusters.xlsx"
_OPTIONAL_FILES = [
    *(f"clusters{suffix}" for suffix in OUTPUT_SUFFIXES),
    *(f"{name}.svg" for name in FIGURE_HEIGHTS),
]
_PROFILE_COLUMNS = ("cluster", "size", "share", "silhouette")


def check_output_options(
    out: str | os.PathLike[str] | None, source: TableSource, workbook: bool
) -> None:
    """Raise, before the study runs, if its files could not be written."""
    if workbook and out is None:
        raise InputError(t"{Parameter('workbook')} requires {Parameter('out')}")
    if out is not None:
        directory = Path(out).expanduser()
        _check_files(directory, source.first_batch, source.n_rows, workbook, REQUIRED_FIGURES)


def _check_files(
    directory: Path, table: Table, n_rows: int, workbook: bool, figure_names: Iterable[str]
) -> list[str]:
    """Raise if a study of `table` cannot be written to `directory`. Return its file names."""
    _require_libraries()
    names = [f"clusters{get_output_suffix(table)}", "profiles.csv", "model.json", "report.html"]
    if workbook and _WORKBOOK not in names:
        require_modules(f"Writing {_WORKBOOK}", "openpyxl")
        if n_rows > MAX_SHEET_DATA_ROWS:
            raise InputError(
                t"{table.source}: {Parameter('workbook')} holds at most {MAX_SHEET_DATA_ROWS:,} "
                t"rows, got {n_rows:,}"
            )
        names.append(_WORKBOOK)
    names += [f"{name}.svg" for name in figure_names]
    check_directory(directory, [table.path])
    check_replaceable((directory / name for name in names), [table.path], is_study_file)
    return names


def write_study(study: Segmentation, directory: Path, workbook: bool = False) -> list[Path]:
    """Write the labeled table, the profiles, the model, the report and the figures."""
    figures = list_figures(study)
    names = _check_files(directory, study.table, study.data.source.n_rows, workbook, figures)
    obsolete_names = [
        name
        for name in _OPTIONAL_FILES
        if name not in names
        and not is_input(directory / name, [study.table.path])
        and is_study_file(directory / name)
    ]
    sheets = []
    if _WORKBOOK in names:
        from kmeans_fast._report.summary_sheets import build_summary_sheets

        sheets = build_summary_sheets(study)
    with (
        write_atomically(directory, obsolete_names) as temporary_directory,
        ThreadPoolExecutor(1) as pool,
    ):
        # Arrow and zlib release the GIL, so the report is rendered while the table is written.
        texts = pool.submit(_render_texts, study)
        if study.data.source.is_streamed:
            texts.result()  # both read batches, and the working memory is sized for one reader
        for name in names:
            if name.startswith("clusters."):
                write_table(temporary_directory / name, study.iter_output_batches(), sheets)
        for name, text in texts.result().items():
            (temporary_directory / name).write_text(text, encoding="utf-8", errors="replace")
        write_table(
            temporary_directory / "profiles.csv",
            [(_build_profile_table(study), _get_added_columns(study))],
        )
    return [directory / name for name in names]


def _render_texts(study: Segmentation) -> dict[str, str]:
    """Return the figures, the model and the report, by file name."""
    from kmeans_fast._report.figures import render_figures
    from kmeans_fast._report.page import render_page

    figures = render_figures(study)
    texts = {f"{name}.svg": svg for name, svg in figures.items()}
    return texts | {"model.json": study.model.to_json(), "report.html": render_page(study, figures)}


def _require_libraries() -> None:
    require_modules("Writing a study's files", "pyarrow", "matplotlib", "jinja2", extra="tables")


def _get_added_columns(study: Segmentation) -> dict[str, np.ndarray]:
    """Return the last columns of profiles.csv, which leave the features at their positions."""
    names = {NAME_COLUMN: np.array(study.names, object)} if study.model.names else {}
    return {"stability": study.stability, **names}


def _build_profile_table(study: Segmentation) -> Table:
    sizes, n_features = np.array(study.sizes), len(study.columns)
    silhouettes = np.array([profile.silhouette for profile in study.profiles])
    names = deduplicate_names([*study.columns, *_PROFILE_COLUMNS])  # features keep their names
    columns = [np.arange(study.k), sizes, sizes / study.n_rows, silhouettes, *study.centers.T]
    return Table("profiles", names[n_features:] + names[:n_features], columns)
