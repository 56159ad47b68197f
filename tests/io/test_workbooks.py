"""Reading workbooks, and writing files that a spreadsheet opens."""

import csv
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_fast._io import InputError, read_table
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.writing import get_output_suffix, write_table

SHEET_XML = "xl/worksheets/sheet1.xml"
FORMULAS = [
    *("=A1", "+A1", "-A1", "@A1", "-2+3*A1", "+SUM (A1)", "+1+1", "-1-1", "+cmd", "@SUM(1)"),
    *(" =1", "\t=1", "\r+A1", "\n-A1", "＝1+1", "＋A1", "-A$1", "+1-555-0100", "- item", "=5"),
]


@pytest.fixture
def write_xlsx(tmp_path):
    def write_xlsx(values, number_format="General", merged_ranges=()):
        """Write the columns x = 1.5, 2.5, ... and `values`."""
        workbook = openpyxl.Workbook()
        sheet = workbook.active
        sheet.append(["x", "value"])
        for row, value in enumerate(values, 2):
            sheet.append([row - 0.5, value])
            sheet.cell(row, 2).number_format = number_format
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
        workbook.save(path := tmp_path / "table.xlsx")
        return path

    return write_xlsx


def edit_member(path, pattern, replacement, member=SHEET_XML):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members[member], count = re.subn(pattern, replacement, members[member])
    assert count
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def parse_values(path, **options):
    cells = ColumnParser(read_table(path, **options))
    numbers = cells.parse_numbers(1)
    if len(numbers.invalid_rows):
        raise cells.make_invalid_cell_error(1, numbers)
    return numbers.values


def convert_to_xlsx(data, tmp_path):
    write_table(tmp_path / "out.xlsx", [(read_table(data), {})])
    return openpyxl.load_workbook(tmp_path / "out.xlsx").active


@pytest.mark.parametrize("decimal", [None, ","])
def test_decimal_separator_applies_to_text_only(write_xlsx, decimal):
    path = write_xlsx([1.001, "#N/A", 2.5, "3,25", 1e-7])
    assert_array_equal(parse_values(path, decimal=decimal), [1.001, np.nan, 2.5, 3.25, 1e-7])
    path = write_xlsx([0.01234, 0.5], "0.0%")
    assert_array_equal(parse_values(path, decimal=decimal), [1.234, 50])


@pytest.mark.parametrize(
    ("number_format", "factor"),
    [
        *((code, 1) for code in ["0.0_%", '0.0"%"', r"0.0\%", "0.0*%", "[$%-409]0.0"]),
        *((code, 100) for code in ["0%", "0.0%_)", "[Red]0.0%;-0.0%"]),
    ],
)
def test_only_a_percent_operator_scales_values(write_xlsx, number_format, factor):
    assert_allclose(parse_values(write_xlsx([2.5, 3], number_format)), [2.5 * factor, 3 * factor])


def test_version_1_model_of_a_padded_format_gets_percentages(write_xlsx):
    cells = ColumnParser(read_table(write_xlsx([2.5, 3], "0.0_%")))
    assert_array_equal(cells.parse_numbers(1, model_unit="%").values, [250, 300])


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r' r="\w+"', ""),
        (r'<c (r="\w+") (s="\d+")', r"<c \2 \1"),
        (r"<(/?)(\w+)( xmlns)?", lambda m: f"<{m[1]}x:{m[2]}{' xmlns:x' if m[3] else ''}"),
    ],
    ids=["no references", "attribute order", "namespace prefix"],
)
def test_formats_do_not_depend_on_the_xml_dialect(write_xlsx, pattern, replacement):
    path = edit_member(write_xlsx([0.25, 0.5], "0%"), pattern, replacement)
    assert_array_equal(parse_values(path), [25, 50])


def test_merged_cells_repeat_their_value(write_xlsx):
    path = write_xlsx([7, None, None, 9, None], merged_ranges=["B2:B4", "A6:B6"])
    assert_array_equal(parse_values(path), [7, 7, 7, 9, 5.5])


def test_merged_title_is_not_a_header(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [2024], ["name", "scores"], [None, "a", "b"], ["Ann", 1, 2.5], ["Bo", 3, 7]:
        workbook.active.append(row)
    for cell_range in "A1:C1", "A2:A3", "B2:C2":
        workbook.active.merge_cells(cell_range)
    workbook.save(path := tmp_path / "t.xlsx")
    table = read_table(path)
    assert (table.names, table.n_rows) == (["name", "a", "b"], 2)


@pytest.mark.parametrize("stored", ["", "<v/>", "<v></v>", "<v>0</v>"])
@pytest.mark.parametrize("first", [1, "=A2*2"])
def test_uncalculated_formulas_are_errors(write_xlsx, stored, first):
    path = edit_member(write_xlsx([first, "=A3*2"]), r"</f>.*?</c>", f"</f>{stored}</c>")
    with pytest.raises(InputError, match="column 'value': the formula has no stored result"):
        parse_values(path)


def test_calculated_formulas_give_their_results(write_xlsx):
    path = edit_member(write_xlsx([1, "=A3*0"]), r"</f>.*?</c>", "</f><v>0</v></c>")
    edit_member(path, 'fullCalcOnLoad="1"', "", "xl/workbook.xml")
    assert_array_equal(parse_values(path), [1, 0])


def test_uncalculated_total_row_is_noted(write_xlsx):
    path = edit_member(write_xlsx([1, 5, "=SUM(B2:B3)"]), r'<c r="A4".*?</c>', "")
    assert_array_equal(parse_values(path), [1, 5])
    assert "uncalculated formulas" in read_table(path).notes[0]


def test_stored_long_integers_keep_their_digits(write_xlsx):
    path = edit_member(write_xlsx([77, 5]), "<v>77<", "<v>1234567890123456001<")
    assert read_table(path).columns[1].to_pylist() == [1234567890123456001, 5]


def test_ods_values_percentages_and_merged_cells(tmp_path):
    def format_cell(value, value_type="float", attributes=""):
        attributes += f' office:value-type="{value_type}" office:value="{value}"'
        return f"<table:table-cell {attributes}/>"

    names = "".join(
        f'<table:table-cell office:value-type="string"><text:p>{name}</text:p></table:table-cell>'
        for name in "xy"
    )
    span = 'table:number-rows-spanned="2" table:number-columns-spanned="0"'
    rows = [
        names,
        format_cell(7, attributes=span) + format_cell(0.25, "percentage"),
        "<table:covered-table-cell/>" + format_cell(0.5, "percentage"),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(path)
    assert [table.format_row(0), table.format_row(1)] == [["7", "25%"], ["7", "50%"]]
    assert (table.names, get_output_suffix(table)) == (["x", "y"], ".xlsx")


@pytest.mark.parametrize("suffix", [".xls", ".ods"])
def test_content_decides_the_workbook_format(write_xlsx, suffix):
    path = write_xlsx([0.25, 0.5], "0%")
    assert_array_equal(parse_values(path.rename(path.with_suffix(suffix))), [25, 50])


def test_numbers_from_delimited_text_are_written_as_numbers(write_text, tmp_path):
    text = "x;rate;zip;id;price\n1,5;25%;007;1234567890123456001;2,5 €\nNA;50%;123;5;1.000 €\n"
    sheet = convert_to_xlsx(write_text(text), tmp_path)
    assert list(sheet.values)[1:] == [
        (1.5, 0.25, "007", "1234567890123456001", 2.5),
        ("NA", 0.5, "123", "5", 1000),
    ]
    assert_array_equal(parse_values(tmp_path / "out.xlsx"), [25, 50])


def test_values_that_a_spreadsheet_would_alter_are_written_as_text(tmp_path):
    digits = "1234567890123456001"
    row = {
        "a": int(digits),
        "b": Decimal(digits),
        "c": np.inf,
        "d": 10**15 - 1,
        "e": Decimal("1.5"),
    }
    assert list(convert_to_xlsx(row, tmp_path).values)[1] == (
        digits,
        digits,
        "inf",
        10**15 - 1,
        1.5,
    )


def test_formulas_stay_text_in_xlsx(tmp_path):
    sheet = convert_to_xlsx({"=name": FORMULAS}, tmp_path)
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_formulas_are_escaped_in_cells_and_headers(tmp_path, suffix):
    literals = ["-5", "+5", "-1,5", "-$2", "-5%", "-1e-5", "-inf", "-1.5 days", "--", "a+b"]
    table = read_table({"+name": FORMULAS + literals})
    with pytest.warns(UserWarning, match=rf"\({len(FORMULAS) + 1}\)"):
        write_table(path := tmp_path / f"out{suffix}", [(table, {})])
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [row[0] for row in csv.reader(file, delimiter="\t" if suffix == ".tsv" else ",")]
    assert cells == [f"'{cell}" for cell in ["+name", *FORMULAS]] + literals
