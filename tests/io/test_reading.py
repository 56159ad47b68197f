import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kmeans_fast._io import InputError, read_table
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.names import deduplicate_names

CLEAN_CSV = "name,x,y\nAnn,1.5,1200\nBo,2.5,30\nCy,-4,7\nDi,8,9\n"
EXPECTED_VALUES = [[1.5, 1200], [2.5, 30], [-4, 7], [8, 9]]


def parse_columns(table, *keys):
    parser = ColumnParser(table)
    columns = [parser.parse_numbers(table.find_column(key)) for key in keys]
    assert not any(len(column.invalid_rows) for column in columns)
    values = np.transpose([column.values for column in columns])
    return values[~np.isnan(values).all(axis=1)]


LAYOUTS = {
    "byte-order mark, CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "no last line end": CLEAN_CSV.strip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "aligned with spaces": CLEAN_CSV.replace(",", "   ").replace("\n", " \n  "),
    "space after commas": CLEAN_CSV.replace(",", ", ").replace("1200", '"1,200"'),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "separator directive": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "title": "Report 2024\n\n" + CLEAN_CSV,
    "padded title": "Report,,\n,,\n" + CLEAN_CSV,
    "comments": "# made on 1 May, by Al\n# rows: 4\n" + CLEAN_CSV,
    "metadata rows": "Rows:,4\nBy:,Al\n" + CLEAN_CSV,
    "title with a year": "Sales, 2024\n\nx,y\n1.5,1200\n2.5,30\n-4,7\n8,9\n",
    "NumPy's header": "# x y\n1.5 1200\n2.5 30\n-4 7\n8 9\n",
    "R's row names": CLEAN_CSV.replace("name,", "").replace(",", " "),
    "group names": "Who,Scores,\n" + CLEAN_CSV,
    "units": CLEAN_CSV.replace("Ann", ",cm,kg\nAnn"),
    "empty rows": CLEAN_CSV.replace("Bo", "\n   \n,,\nBo") + ",,\n\n",
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "totals and a footnote": CLEAN_CSV + "Total,8,1246\n\nSource: a survey\n",
    "totals on top": CLEAN_CSV.replace("Ann", "Total,8,1246\nAnn"),
    "a sum beside a mean": CLEAN_CSV + "Total (4 people),2,1246\n",
    "subtotals": CLEAN_CSV.replace("Cy", "North Total,4,1230\nCy")
    + "South Total,4,16\nGrand Total,8,1246\n",
    "unnormalized names": CLEAN_CSV.replace("x,y", '" X ","ｙ\n"'),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_give_the_same_numbers(write_text, text):
    assert_array_equal(parse_columns(read_table(write_text(text)), "x", "y"), EXPECTED_VALUES)


@pytest.mark.parametrize(
    ("text", "header", "n_rows"),
    [
        ("1,2.5\n3,4\n5,6\n", None, 3),
        ("5.1,3.5,setosa\n4.9,3,setosa\n7,3.2,other\n", None, 3),
        ("?,2.5,1\n3,4,1\n5,6,1\n", None, 3),
        ("1,5;2,5\n3,5;4,5\n", None, 2),
        ("land,2019,2020\nA,1.5,2\nB,3,4\n", ["land", "2019", "2020"], 2),
        ("land,2019\nA,1.5\nB,3\n", ["land", "2019"], 2),
        ("0,1,2\n0.5,1.5,2\n3,4,7\n", ["0", "1", "2"], 2),
        (",a\n0,1.5\n1,3\n", ["", "a"], 2),
        ("x\n1,5\n2,5\n3,25\n", ["x"], 3),
        ("my score\n1.5\n2.5\n3\n", ["my score"], 3),
        ("a,b\n1,2\n", ["a", "b"], 1),
        ("a,b\n,\n,\n1,2\n3,4\n", ["a", "b"], 4),
        ("a,b\noops,1\n3,4\n5,6\n", ["a", "b"], 3),
        ("cap,stem\nred,long\nred,short\n", ["cap", "stem"], 2),
        ("red,long\nred,short\nblue,long\n", None, 3),
        ("at,n\n1 A St 4 B,5\n2 C St 6 D,7\n3 E St 8 F,9\n", ["at", "n"], 3),
    ],
)
def test_header_is_found_and_no_row_is_lost(write_text, text, header, n_rows):
    table = read_table(write_text(text))
    assert (table.header, table.n_rows) == (header, n_rows)


def test_options_override_detection(write_text):
    path = write_text("10:20\n1.500:3\n2.250:4\n")
    table = read_table(path, separator=":", header=1, decimal=",")
    assert_array_equal(parse_columns(table, "10"), [[1500], [2250]])
    assert read_table(write_text(CLEAN_CSV), header=0).n_rows == 5


def test_company_named_total_is_data(write_text):
    assert read_table(write_text(CLEAN_CSV + "Total,3,20\n")).non_data_rows == []


def test_partial_label_does_not_mask_the_total_row(write_text):
    table = read_table(write_text(CLEAN_CSV + "Total Energies,2,20\nEd,1,1\nTotal,11,1267\n"))
    assert table.non_data_rows == [6]


@pytest.mark.parametrize("word", ["average", "Total", "total loss"])
def test_category_with_a_total_label_is_data(write_text, word):
    rng = np.random.default_rng(0)
    grades = ["poor", *rng.choice(["poor", word, "good"], 500), "good"]
    text = "".join(f"{grade},{rng.integers(1, 4)}\n" for grade in grades)
    assert read_table(write_text("grade,stars\n" + text)).non_data_rows == []


@pytest.mark.parametrize("word", ["Average", "Total"])
@pytest.mark.parametrize("index", [0, 3])
def test_category_in_an_edge_row_is_data_if_only_one_number_is_the_mean(write_text, word, index):
    rows = ["Poor,1,10,5", f"{word},2,20,6", "Good,6,70,9"]
    rows.insert(index, f"{word},3,11,1")
    assert read_table(write_text("\n".join(["grade,x,y,z", *rows]))).non_data_rows == []


def test_mean_row_is_detected_below_a_category_with_its_label(write_text):
    text = "grade,x,y,z\nPoor,1,10,5\nGood,6,70,9\nAverage,2,20,6\nPoor,3,20,4\nAverage,3,30,6\n"
    assert read_table(write_text(text)).non_data_rows == [4]


def test_one_matching_sum_confirms_totals_at_top_and_bottom(write_text):
    total = "Total,9,41,7\n"
    text = f"name,x,y,z\n{total}Ann,1,10,5\nBo,6,70,9\nCy,2,20,4\n{total}"
    assert read_table(write_text(text)).non_data_rows == [0, 4]


def test_unlabeled_sum_row_is_not_data(write_text):
    rows = [(i * i, i + 0.5) for i in range(12)]
    text = "".join(f"{a},{b}\n" for a, b in [("a", "b"), *rows, np.sum(rows, axis=0)])
    assert read_table(write_text(text)).non_data_rows == [12]


def parse_cells(*cells, **options):
    return ColumnParser(read_table({"x": list(cells)}, **options)).parse_numbers(0)


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["58.10%", "7 %", "0"], [58.1, 7, 0], "%"),
        (["652,230", "1,234.5", "12,34,567"], [652230, 1234.5, 1234567], ""),
        (["$1.36 ", "-$2", "$-3", "($4.50)", "5"], [1.36, -2, -3, -4.5, 5], "$"),
        (["1.234,5 €", "1\u00a0000,25 €"], [1234.5, 1000.25], "€"),
        (
            ["−1.5", "2-", "+3", "１２", "1e-3", ".5", "1'000"],
            [-1.5, -2, 3, 12, 1e-3, 0.5, 1e3],
            "",
        ),
        ([" $ -   ", " $ 1.50 ", "$-"], [0, 1.5, 0], "$"),
        (["- €", "-   €", "2,50 €"], [0, 0, 2.5], "€"),
        (["1.5 kg", "2 kg"], [1.5, 2], "kg"),
        (["1", "", "NA", "n/a", "?", "-", "#DIV/0!", None], [1] + [np.nan] * 7, ""),
    ],
)
def test_number_formats(cells, expected, unit):
    result = parse_cells(*cells)
    assert_allclose(result.values, expected)
    assert (result.unit, result.invalid_rows.tolist()) == (unit, [])


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "about 3"],
        ["1", "2", "3 k"],
        ["1", "2", "3-4"],
        ["1", "2", "(3"],
        ["1.5", "2.5", "3,5"],
        ["$1", "$2", "€3"],
        ["10%", "20%", "0.3"],
    ],
)
def test_inconsistent_cells_are_invalid(cells):
    result = parse_cells(*cells)
    assert result.invalid_rows.tolist() == [2]
    assert np.isnan(result.values[2])


@pytest.mark.parametrize("cell", ["inf", "1e999"])
def test_infinite_cells_are_listed(cell):
    result = parse_cells("1", "2", cell)
    assert (result.infinite_rows.tolist(), result.invalid_rows.tolist()) == ([2], [])
    assert np.isnan(result.values[2])


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8), st.sampled_from(",. '"))
def test_thousands_separators_round_trip(cents, group):
    point = "," if group in ". " else "."
    cells = [f"{c / 100:,.2f}".translate({ord(","): group, ord("."): point}) for c in cents]
    assert_array_equal(parse_cells(*cells).values, np.array(cents) / 100)


@given(
    st.lists(st.text(' ,;"\n\tab中1.', max_size=6), min_size=3, max_size=6),
    st.sampled_from(",;\t"),
)
def test_text_cells_are_read_unchanged(tmp_path_factory, cells, separator):
    text = io.StringIO()
    rows = [[i + 0.5, cell, 7.25 * i] for i, cell in enumerate(cells)]
    csv.writer(text, delimiter=separator).writerows([["x", "note", "y"], *rows])
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path).columns[1].to_pylist() == cells


@given(st.lists(st.sampled_from(["a", "a_2", "a_3", "b"])))
def test_deduplicate_names_keeps_first_occurrences(names):
    result = deduplicate_names(names)
    assert len(set(result)) == len(names)
    assert all(result[names.index(name)] == name for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        ("a,b\n", "no rows"),
        (CLEAN_CSV + "\nEd,1,200,5\n", "row 7 has 4 cells"),
        ('x,y,note\n1,2,a\n3,4,"b\n5,6,c\n7,8,d\n', "row 3 has an unescaped or unclosed quote"),
        (
            "x;y\n1,234;1\n2,345;2\n",
            "row 2, column 'x': '1,234' has an ambiguous decimal separator",
        ),
        (
            "x;y\n900;1\n52.000;2\n",
            "row 3, column 'x': '52.000' has an ambiguous decimal separator",
        ),
    ],
)
def test_unreadable_text_names_the_cause(write_text, text, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        parse_columns(read_table(write_text(text)), "x")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_other_encodings_require_the_parameter(write_text, encoding):
    path = write_text("球员,得分\n哈登,31.9\n库里,26.3\n", encoding=encoding)
    with pytest.raises(InputError, match="encoding='gbk'"):
        read_table(path)
    table = read_table(path, encoding=encoding)
    assert (table.names, table.format_cell(1, 0)) == (["球员", "得分"], "库里")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy"])
@pytest.mark.parametrize("content", ["", "not that format"])
def test_corrupt_binary_files(write_text, suffix, content):
    with pytest.raises(InputError, match=f"x.{suffix}: this is not a readable"):
        read_table(write_text(content, f"x.{suffix}"))


def test_binary_formats(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN_CSV))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    np.save(tmp_path / "t.npy", np.array([[0, *row] for row in EXPECTED_VALUES], dtype=">f4"))
    for name in ["t.parquet", "t.xlsx", "t.npy"]:
        assert_array_equal(parse_columns(read_table(tmp_path / name), 2, 3), EXPECTED_VALUES)


def test_workbook_sheets_and_formats(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Sales")
    sheet.append(["rate", "exact", "typed"])
    for row in [0.581, 1.234, "1,5"], [0.07, 2.345, "2,5"]:
        sheet.append(row)
        sheet.cell(sheet.max_row, 1).number_format = "0.0%"
    workbook.save(path := tmp_path / "t.xlsx")
    for choice in [None, "sales", 2]:
        values = parse_columns(read_table(path, sheet=choice), 1, 2, 3)
        assert_array_equal(values, [[58.1, 1.234, 1.5], [7, 2.345, 2.5]])
    with pytest.raises(InputError, match="no sheet 'Sale'; did you mean 'Sales'"):
        read_table(path, sheet="Sale")


@pytest.mark.parametrize(
    "note",
    ["Grade {}", "{0};3;5;{0};1", "06 3{} 52 39 30", "{0}|2|3|4", "{0},2,3,4,5", "a {0} 2 3 4 5"],
)
@pytest.mark.parametrize(
    ("name", "separator"),
    [("t.csv", ","), ("t.csv", ";"), ("t.tsv", "\t"), ("t.txt", "\t"), ("t.txt", "|")],
)
@pytest.mark.parametrize("header", [["id", "x", "note"], ["row id", "x, in cm", "my note"], None])
def test_separators_inside_cells_do_not_split_columns(write_text, note, name, separator, header):
    if header is None and separator in ";|" and (separator == "|" or "," in note):
        header = ["id", "x", "note"]  # without it, the other separator is equally plausible
    rows = [[str(i), f"{i * i}.5", note.format(i)] for i in range(1, 9)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *rows] if header else rows)
    table = read_table(write_text(text.getvalue(), name))
    assert (table.header, [table.format_row(i) for i in range(table.n_rows)]) == (header, rows)


@pytest.mark.parametrize(
    ("text", "expected_names", "n_rows"),
    [
        ("2050\n3400\n2600\n", None, 3),
        ("2050\n3400.5\n2600\n", [], 3),
        ("2050\n3400.5\n2600\n", ["price"], 3),
        ("1990,2010\n5,7\n3,9\n", [], 3),
        ("Ann,1990\nBo,70\nCy,80\n", ["year"], 3),
        ("0,1,2\n5,7,1\n3,9,4\n", [], 3),
        ("10,20,30,40,50\n5,7,1,2,2\n", [], 2),
        ("red,long\nblue,short\n", [], 2),
        ("NA\n1.5\n2.5\n", [], 3),
        (",5,\n1,2,3\n4,5,7\n", [], 3),
        ("oops,1\n3,4\n5,7\n", [], 3),
        ("inf,inf\n3,4\n5,7\n", None, 3),
        ("a,b\n1,2\n", [], 1),
        ("0,1,2\n0.5,1.5,2\n3,4,7\n", [], 2),
        ("10,25\n3,4\n5,7\n", ["10", "25"], 2),
    ],
)
def test_data_row_is_never_taken_for_a_header(write_text, text, expected_names, n_rows):
    assert read_table(write_text(text), expected_names=expected_names).n_rows == n_rows


def test_eurostat_missing_values_and_flags(write_text):
    text = "unit,geo\\time\t2019 \t2020 \nPC,A\t: \t1.5 p\nPC,B\t2 bep\t3 e\nPC,C\t4 \t: c\n"
    expected = [[np.nan, 1.5], [2, 3], [4, np.nan]]
    for name in "t.tsv", "t.txt", "t.csv":
        assert_array_equal(
            parse_columns(read_table(write_text(text, name)), "2019", "2020"), expected
        )


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t1200\n2.5\t\t30\n-4\t7\n8\t9\n",
        "1.5\t\t1200\n2.5\t\t30\n-4\t\t\t7\n8\t9\n",
        "x\t\ty\n1.5\t1200\n2.5\t30\n-4\t7\n8\t9\n",
        "x\ty\n1.5\t\t1200\n2.5\t\t30\n-4\t\t7\n8\t\t9\n",
    ],
)
def test_repeated_tabs_are_one_separator(write_text, text):
    assert_array_equal(parse_columns(read_table(write_text(text, "t.txt")), 1, 2), EXPECTED_VALUES)


def test_empty_cell_between_tabs_is_missing(write_text):
    table = read_table(write_text("x\ty\tz\n1\t\t3\n4\t\t5\t6\n7\t8\t9\n", "t.tsv"))
    assert_array_equal(parse_columns(table, 1, 2, 3), [[1, np.nan, 3], [4, 5, 6], [7, 8, 9]])
