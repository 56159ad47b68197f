"""The commands ``cluster`` and ``demo``. The parameters are the parsed arguments."""

import json
from pathlib import Path
from typing import Any

from kmeans_fast._io import open_table, read_table
from kmeans_fast._io.options import ReadOptions
from kmeans_fast._report.output_directory import check_output_options, write_study
from kmeans_fast._report.text import format_summary
from kmeans_fast._study.options import StudyOptions, select_fields
from kmeans_fast._study.pipeline import run_study


def run_cluster(
    data: Any,
    out: str | None = None,
    as_json: bool = False,
    workbook: bool = False,
    **arguments: Any,
) -> None:
    """As `analyze`, without keeping a result for each row of a streamed table."""
    options = StudyOptions(**select_fields(StudyOptions, arguments))
    source = open_table(data, **select_fields(ReadOptions, arguments))
    check_output_options(out, source, workbook)
    study = run_study(source, options)
    if out is not None:
        write_study(study, Path(out).expanduser(), workbook)
    if as_json:
        print(json.dumps(study.to_dict()))
        return
    print(format_summary(study), end="\n\n")
    if out is None:
        print("Add --out DIRECTORY for the report, the labeled table and the model.")
    else:
        print(f"Report: {Path(out) / 'report.html'}")


def run_demo(**arguments: Any) -> None:
    from sklearn.datasets import load_wine

    wine = load_wine()
    names = [name.replace("_", " ") for name in wine.feature_names]
    table = read_table(dict(zip(names, wine.data.T, strict=True)))
    table.source = "Wine"
    table.notes.append("Data: Forina et al., UCI Machine Learning Repository.")
    run_cluster(table, k_range=(2, 9), **arguments)
