"""Cluster a table and profile the clusters, in one call."""

import os
from typing import Any

from kmeans_fast._io import open_table
from kmeans_fast._io.options import ReadOptions
from kmeans_fast._report.output_directory import check_output_options
from kmeans_fast._study.cluster_names import ClusterNames
from kmeans_fast._study.column_keys import ColumnKeys
from kmeans_fast._study.missing_codes import MissingValues
from kmeans_fast._study.options import KRange, StudyOptions, select_fields
from kmeans_fast._study.pipeline import run_study
from kmeans_fast.study._result import Study, create_study


def analyze(
    data: Any,
    *,
    columns: ColumnKeys | None = None,
    exclude: ColumnKeys | None = None,
    missing: str = StudyOptions.missing,
    missing_values: MissingValues = StudyOptions.missing_values,
    transform: str = StudyOptions.transform,
    outliers: str = StudyOptions.outliers,
    categorical: str = StudyOptions.categorical,
    coordinates: ColumnKeys = StudyOptions.coordinates,
    date_order: str = StudyOptions.date_order,
    scale: str = StudyOptions.scale,
    pca: int | None = None,
    k: int | None = None,
    k_range: KRange | None = None,
    init: str = StudyOptions.init,
    seed: int | None = StudyOptions.seed,
    size_min: float | None = None,
    size_max: float | None = None,
    equal_size: bool = False,
    weight_column: str | int | None = None,
    names: ClusterNames | None = None,
    profile_columns: ColumnKeys | None = None,
    total_column: ColumnKeys | None = None,
    similar_to: str | int | None = None,
    name_column: str | int | None = None,
    scatter: ColumnKeys | None = None,
    out: str | os.PathLike[str] | None = None,
    workbook: bool = False,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    summary_rows: str = "exclude",
    verbose: bool | None = None,
) -> Study:
    """Read a table, scale it, choose k, cluster it and explain the clusters.

    Parameters
    ----------
    data : path, data frame, array, dict of columns or list of dicts
        A delimited text file, a workbook, a Parquet or .npy file, or a table in memory. A Parquet
        or .npy file that exceeds the working memory is read in batches.
    columns, exclude : list or comma-separated str, optional
        Columns to use and to leave out, by name or by position from 1. The default is every
        numeric column but identifiers, ranks, earlier cluster labels, constants and empty ones.
        In `columns`, a text column is one-hot encoded and a date becomes days since 1970.
    missing : {"observed", "median", "zero", "drop", "error"}, default="observed"
        Whether a row with a missing value is assigned by its observed values, gets the median or
        0, stays unlabeled, or is an error. An infinite value is an error, except with "drop".
    missing_values : "auto", "none", numbers, or dict of column to numbers, default="auto"
        The numbers that stand for a missing value. "auto" detects codes such as -999, or 99 on a
        scale from 0 to 10. The text form is ``"-999,age=99"``.
    transform : {"auto", "log", "none"}, default="auto"
        Whether skewed, all or no numeric columns are clustered on a logarithmic scale. Results
        stay in original units. With ``scale="none"``, "auto" transforms nothing.
    outliers : {"flag", "keep"}, default="flag"
        Whether a row with an isolated extreme value is only labeled and flagged, or is also fitted.
    categorical : {"balanced", "scaled"}, default="balanced"
        "balanced" counts a mismatch in a binary or text column as one standard deviation of a
        numeric column, merges texts that differ in case, and pools rare categories. "scaled"
        scales each indicator as a number.
    coordinates : "auto", "none" or two columns, default="auto"
        The latitude and longitude that form one position on the sphere. "auto" goes by the names.
    date_order : {"auto", "dmy", "mdy", "ymd", "none"}, default="auto"
        The order of the fields of the dates in `columns`. "none" reads dates as categories.
    scale : {"standard", "minmax", "robust", "none"}, default="standard"
    pca : int, optional
        Cluster on this many principal components.
    k : int, optional
        The number of clusters. By default it is chosen.
    k_range : "A:B", (A, B) or a list or range of int, optional
        The values to choose k from; B is included. The default is 2 to 10, and more, up to 113,
        if a sample of the rows shows that many clear groups.
    init : {"k-means++", "random", "farthest"}, default="k-means++"
        The seeding, as for `KMeans`.
    seed : int or None, default=0
    size_min, size_max : float, optional
        Limits on each cluster's row count, or on its summed weight with `weight_column`. k is
        chosen among the feasible values. `predict` does not apply the limits.
    equal_size : bool, default=False
        Whether all clusters have the same size, to within one row.
    weight_column : str or int, optional
        Each row's weight in the fit, the centers and the size limits. It is not clustered by
        default.
    names : list of str, comma-separated str or dict of int to str, optional
        The clusters' names; see `Study.set_names`.
    profile_columns : list, comma-separated str or "none", optional
        The columns to profile besides the clustered ones. The default is every other measurement,
        and text with a few common categories that identify nobody.
    total_column : str, int or list, optional
        Each cluster is described by its share of this column's sum. The default is a column named
        as an amount, such as revenue.
    similar_to : str or int, optional
        A row whose nearest rows the report lists and marks; see `Study.find_similar`.
    name_column : str or int, optional
        The column that names rows in the report. The default is a text column of mostly distinct
        values that is not an identifier.
    scatter : two columns, optional
        The axes of the scatter plot, instead of two principal components.
    out : path, optional
        The output directory; see `Study.save`.
    workbook : bool, default=False
        Whether `out` gets a workbook for any input; see `Study.save`.
    sheet : str or int, optional
        A workbook's sheet. The default is the first that holds a table of numbers.
    encoding : str, default="utf-8"
    separator, decimal : str, optional
        The field separator and the decimal separator. By default they are detected.
    header : int, optional
        The row, from 1, that holds the column names, or 0 for none. By default it is detected.
    summary_rows : {"exclude", "keep"}, default="exclude"
        Whether rows that hold totals or averages of other rows stay unlabeled.
    verbose : bool, optional
        Whether to show the sweep's progress. By default a long one does, on a terminal.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        A ValueError that names the file, row or column, and the cause.
    """
    arguments = locals()
    options = StudyOptions(**select_fields(StudyOptions, arguments))
    source = open_table(data, **select_fields(ReadOptions, arguments))
    check_output_options(out, source, workbook)
    study = create_study(run_study(source, options))
    if out is not None:
        study.save(out, workbook=workbook)
    return study
