"""The report is shared, so it shows an identifier only if `name_column` names it."""

import uuid

import numpy as np
import pandas as pd
import pytest

from kmeans_fast import analyze
from kmeans_fast._report.page import render_page

N_ROWS = 40
NAMES = [f"{first} {last}" for first in "ABCDEFGH" for last in ("Li", "Roy", "Cruz", "Abe", "Fox")]


def make_table(name, cells):
    return pd.DataFrame({"x": np.random.default_rng(0).normal(size=N_ROWS), name: cells})


@pytest.mark.parametrize(
    ("name", "make_cell"),
    [
        ("SSN", lambda i: f"900-{i + 10}-{4000 + i}"),
        ("CustomerID", lambda i: 73_000_001 + 977 * i),
        ("Social Security Number", lambda i: 900_100_000 + 977 * (i // 2)),
        ("name", lambda i: f"user{'x' * i}@example.org"),
        ("contact", lambda i: f"tel. (555) 010-{i:04}"),
        ("bank", lambda i: f"DE89 3704 0044 {i:04}"),
        ("customer", lambda i: f"CUS-{i:03}"),
        ("session", lambda i: str(uuid.uuid5(uuid.NAMESPACE_DNS, str(i)))),
        ("Patient ID", lambda i: f"zq{'x' * i}"),
        ("username", lambda i: f"zq{'x' * i}"),
        ("national", lambda i: f"900-10-{4000 + i}" if i % 3 == 0 else str(900104000 + 7 * i)),
    ],
)
def test_identifiers_are_shown_only_on_request(name, make_cell):
    cells = [make_cell(i) for i in range(N_ROWS)]
    table = make_table(name, cells)
    for data in table, table.set_index(name):
        study = analyze(data, k=2)
        output = render_page(study, {}) + repr(study) + study.model.to_json()
        assert not [cell for cell in cells if str(cell) in output]
        assert study.get_row_name(3) == "row 4"
    assert str(cells[3]) in analyze(table, k=2, name_column=name).get_row_name(3)


@pytest.mark.parametrize("name", ["customer", "Unnamed: 0"])
def test_an_identifier_among_names_is_hidden(name):
    study = analyze(make_table(name, ["ann@example.org", "555 010 0199", *NAMES[2:]]), k=2)
    assert [study.get_row_name(row) for row in range(3)] == ["row 1", "row 2", NAMES[2]]
