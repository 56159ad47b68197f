"""Written tables keep their dialect, types and text."""

import csv
import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmeans_fast._io import read_table
from kmeans_fast._io.writing import write_table


def write_labels(source, target, labels):
    write_table(target, [(read_table(source), {"cluster": np.array(labels)})])
    return target


def test_csv_keeps_its_dialect_and_its_empty_rows(write_text, tmp_path):
    table = read_table(write_text("名;x\n007;1,50\n;\nb;2,5\n"))
    added = {"cluster": np.array([0, -1, 1]), "distance": np.array([0.5, np.nan, 1.25])}
    write_table(tmp_path / "out.csv", [(table, added)] * 2)
    rows = "007;1,50;0;0,5\n;;;\nb;2,5;1;1,25\n"
    assert (tmp_path / "out.csv").read_text("utf-8") == "\ufeff名;x;cluster;distance\n" + rows * 2


def test_csv_formulas_stay_text(write_text, tmp_path):
    literals = ["-5", "+1 (555) 010-0199", "@handle", "-", "(a)", "a=b"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3+cmd|x!A0"]
    source = write_text("x,=note\n" + "".join(f"1.5,{cell}\n" for cell in literals + formulas))
    with pytest.warns(UserWarning, match=r"formulas got a leading ' \(4\)"):
        target = write_labels(source, tmp_path / "out.csv", [0] * 9)
    cells = [row[1] for row in csv.reader(target.read_text().splitlines())]
    assert cells == ["'=note", *literals, *(f"'{cell}" for cell in formulas)]


def test_workbook_cells_keep_their_types_and_formats(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [["id", "code", "note", "rate"], [7, "007", "=1+1", 0.25], [8, "010", None, 0.5]]
    for row in rows:
        workbook.active.append(row)
    workbook.active["C2"].data_type = "s"
    workbook.active["A2"].number_format, workbook.active["D2"].number_format = "0000", "0%"
    workbook.save(tmp_path / "in.xlsx")
    sheet = openpyxl.load_workbook(
        write_labels(tmp_path / "in.xlsx", tmp_path / "out.xlsx", [1, -1])
    ).active
    assert list(sheet.values) == [(*r, c) for r, c in zip(rows, ["cluster", 1, None], strict=True)]
    assert sheet["C2"].data_type == "s"
    assert (sheet["A2"].number_format, sheet["D2"].number_format) == ("0000", "0%")


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame({"x": np.float32([1, 2]), "tags": [[1], []], "id": ["01", None]})
    frame.to_parquet(source := tmp_path / "in.parquet")
    result = pq.read_table(write_labels(source, tmp_path / "out.parquet", [0, -1]))
    assert result.drop_columns("cluster").equals(pq.read_table(source))
    assert result["cluster"].to_pylist() == [0, None]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.text("=+<>&\"' \n\t名a1", min_size=1), min_size=1, max_size=4), st.data())
def test_workbook_round_trip(tmp_path_factory, texts, data):
    floats = st.floats(allow_nan=False, allow_infinity=False)
    numbers = data.draw(st.lists(floats, min_size=len(texts), max_size=len(texts)))
    path = tmp_path_factory.mktemp("workbook") / "out.xlsx"
    write_table(path, [(read_table({"=<a>": texts, "x": numbers}), {})] * 2)
    sheet = openpyxl.load_workbook(path).active
    assert list(sheet.values) == [("=<a>", "x"), *[*zip(texts, numbers, strict=True)] * 2]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_workbook_has_text_for_values_without_a_cell_type(tmp_path):
    dates = [datetime.date(2024, 2, 29), datetime.date(1850, 1, 1), None]
    columns = {"x": [1.5, np.inf, np.nan], "n": [1, 10**17, 3], "date": dates}
    columns |= {"flag": [True, False, None], "text": ["a\x01b", "", "c"]}
    write_table(path := tmp_path / "out.xlsx", [(read_table(columns), {})])
    assert list(openpyxl.load_workbook(path).active.values)[1:] == [
        (1.5, 1, datetime.datetime(2024, 2, 29), True, "ab"),
        ("inf", str(10**17), "1850-01-01", False, None),
        (None, 3, None, None, "c"),
    ]
