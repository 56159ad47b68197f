"""Any input to the parsers gives a result or an InputError, and no floating-point warning."""

import io
import json
import re
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers import stored_models
from kmeans_fast import analyze
from kmeans_fast._io import InputError, read_table
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._study.date_parsing import parse_dates
from kmeans_fast.study import load_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CELLS = ["", "a", "1", "2020", "-3.5", "1,5", "1e299", "-1e308", "inf", "NA", "Total", "# c", '"']
GRIDS = st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=14)
NUMBER_TOKENS = [*"0159.,-+−() 'e%$€\0\n", "000", "inf", "kg", " p", "1e999", "１", "\xa0"]
DATE_TOKENS = [*"-/. T年", "1", "13", "31", "0001", "2024", "jan", " 12:30", " 25:61", "pm"]


def join_tokens(tokens, max_size):
    return st.lists(st.sampled_from(tokens), max_size=max_size).map("".join)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


def check_study(path):
    with suppress(InputError):
        study = analyze(path, k=2)
        assert np.isfinite(study.distances[study.labels >= 0]).all()


@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=14), st.sampled_from(",;\t ")
)
@example([['sep="'], ["1"], ["2"]], ",")
@example([["sep=é"], ["1é2"], ["2é3"]], ",")
@example([["a", "1e299"], ["b", "-1e299"], ["c", "1"], ["Total", "1"]], ",")
def test_delimited_text(directory, rows, separator):
    path = directory / "table.csv"
    path.write_text("\n".join(map(separator.join, rows)), "utf-8")
    check_study(path)


@pytest.mark.parametrize("separator", ['"', "\n", "\r", "\0", "é", ",,"])
def test_invalid_separator_is_rejected(separator, write_text):
    with pytest.raises(InputError, match="separator must be one ASCII character"):
        read_table(write_text("a,b\n1,2\n"), separator=separator)


@given(st.lists(join_tokens(NUMBER_TOKENS, 5), min_size=1, max_size=3), st.sampled_from(".,"))
def test_number_formats(cells, decimal):
    numbers = ColumnParser(read_table({"x": cells}, decimal=decimal)).parse_numbers(0)
    assert not np.isinf(numbers.values).any()
    assert np.isnan(numbers.values[numbers.invalid_rows]).all()


def test_largest_float_counts_as_infinite():
    with pytest.raises(InputError, match=r"row 3, column 'x': '-1.79.*e\+308' is not a finite"):
        analyze({"x": [1, 2, np.finfo(float).min, 4, 5.5]})


def test_overflowing_distance_names_its_row():
    study = analyze({"x": [1.5, 2, 7, 8.5]}, k=2)
    with pytest.raises(InputError, match="row 2 is so far from the centers"):
        study.predict({"x": [1, 1e200, 3]})


def parse_date(cell, order):
    return parse_dates(ColumnParser(read_table({"x": [cell]})), 0, order)[0][0]


@given(join_tokens(DATE_TOKENS, 7), st.sampled_from(["auto", "dmy", "mdy", "ymd"]))
def test_dates(cell, order):
    with suppress(InputError):
        assert np.isfinite(parse_date(cell, order)) or not re.search(r"\d", cell)


@pytest.mark.parametrize("cell", ["0001-01-02", "2/1/0001"])
def test_year_of_four_digits_keeps_its_century(cell):
    assert parse_date(cell, "dmy") == np.datetime64("0001-01-02").astype(int)


@pytest.mark.parametrize("time", ["25:00", "24:01", "10:60"])
def test_invalid_time_is_rejected(time):
    with pytest.raises(InputError, match="not a time of day"):
        parse_date(f"2024-01-31 {time}", "auto")


@cache
def create_workbook_parts():
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    sheet = workbook.active
    for row in [["a", "b", "c"], *([i / 4, i * i, f"=A{i}"] for i in range(1, 7))]:
        sheet.append(row)
    sheet["A2"].number_format, sheet["B3"].number_format = "0.0%", "[h]:mm"
    sheet.merge_cells("B5:B6")
    workbook.save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_workbook(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


@settings(max_examples=2 * settings().max_examples)
@given(
    st.sampled_from(["xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml"]),
    st.sampled_from([b"", b"x", b"-1", b"1.5", b"A0", b"Z90", b"1e300", b"s", b"\xff"]),
    st.data(),
)
def test_workbook_with_a_replaced_value(directory, name, value, data):
    parts = create_workbook_parts()
    spans = [match.span() for match in re.finditer(rb'(?<==")[^"]+|(?<=>)[^<]+', parts[name])]
    start, stop = data.draw(st.sampled_from(spans))
    changed = {name: parts[name][:start] + value + parts[name][stop:]}
    check_study(write_workbook(directory / "table.xlsx", parts | changed))


@pytest.mark.parametrize("number", [b"1e10", b"-1e300"])
def test_duration_out_of_range_is_reported(directory, number):
    parts, name = create_workbook_parts(), "xl/worksheets/sheet1.xml"
    changed = {name: parts[name].replace(b"<v>4</v>", b"<v>%b</v>" % number)}
    with pytest.raises(InputError, match="date or time format, but its number is out of range"):
        read_table(write_workbook(directory / "table.xlsx", parts | changed))


@given(
    st.sampled_from([None, True, 0, -1, 1.5, 1e19, 1e308, 1e-320, "x", "\ud800", [], [1], {}]),
    st.data(),
)
def test_model_file_with_a_replaced_value(directory, value, data):
    stored = node = json.loads((stored_models.DIRECTORY / "0.2.0.model.json").read_text())
    while isinstance(node, dict | list) and node:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        parent, key = node, data.draw(st.sampled_from(keys))
        node = parent[key] if data.draw(st.integers(0, 5)) < 5 else None
    parent[key] = value
    (directory / "model.json").write_text(json.dumps(stored))
    with suppress(InputError):
        prediction = load_model(directory).predict(stored_models.create_table())
        assert np.isfinite(prediction.distances[prediction.labels >= 0]).all()
        assert repr(prediction).encode()
