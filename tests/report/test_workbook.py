"""The workbook of a study."""

import openpyxl
import pytest

from helpers.customers import CLUSTERED_COLUMNS, make_customers
from kmeans_fast import analyze
from kmeans_fast.study import InputError


@pytest.mark.filterwarnings("ignore:cells that a spreadsheet would run")
def test_workbook_has_data_summary_and_profile_sheets(tmp_path):
    frame, names = make_customers().rename(columns={"age": "=age"}), ["=1+1", "b", "c"]
    study = analyze(frame, columns=CLUSTERED_COLUMNS, k=3, names=names, out=tmp_path, workbook=True)
    workbook = openpyxl.load_workbook(path := tmp_path / "clusters.xlsx")
    data, summary, profile = workbook
    assert workbook.sheetnames == ["clusters", "summary", "profile"]
    assert (data.max_row, data.freeze_panes, data["A1"].font.bold) == (201, "A2", True)
    share = study.total_fractions["revenue"][0]
    assert [cell.value for cell in summary[2][:5]] == ["=1+1", 0, 120, 0.6, share]
    assert summary["D2"].number_format == "0.0%"
    rows = {row[:2]: row[2:5] for row in profile.values}
    assert rows["=age", "median"] == tuple(frame.groupby(study.labels)["=age"].median())
    assert all(cell.data_type != "f" for sheet in workbook for row in sheet for cell in row)
    for sheet in summary, profile:
        assert not any(text in str(list(sheet.values)) for text in ("@", "shop a"))

    study.save(tmp_path, workbook=True)
    workbook.create_sheet("my notes")
    workbook.save(path)
    with pytest.raises(InputError, match=r"would overwrite clusters\.xlsx"):
        study.save(tmp_path, workbook=True)


def test_workbook_requires_an_output_directory():
    with pytest.raises(InputError, match="workbook requires out"):
        analyze(make_customers(), workbook=True)
