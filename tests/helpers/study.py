"""Fixtures and data that the study, report and command-line tests share."""

import numpy as np
import pytest

from kmeans_fast.cli import main

THREE_GROUPS = np.repeat([0.5, 10.5, 30.5], [9, 6, 5]) + np.tile([0, 0.1, 0.3, 0.7], 5)


@pytest.fixture
def write_text(tmp_path):
    def write_text(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.fixture
def shoppers_path(write_text):
    """A CSV file with groups of 30, 20 and 10 rows, and columns that are not measurements."""
    rng = np.random.default_rng(0)
    lines = ["id,name,city,age,spend,visits,currency_rate"]
    for i, group in enumerate(rng.permutation([0] * 30 + [1] * 20 + [2] * 10)):
        center = [(25, 2000, 30), (45, 9000, 10), (70, 3000, 3)][group]
        age, spend, visits = rng.normal(center, (2, 200, 0.7))
        city = ["Oslo", "Lima", "Pune"][group]
        lines.append(f'{7 * i:04},person {i},{city},{age:.0f},"${spend:,.2f}",{visits:.1f},1')
    return write_text("\n".join(lines) + "\n", "shoppers.csv")


@pytest.fixture
def run_cli(capsys):
    """Run the command line; return its status, standard output and standard error."""

    def run_cli(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run_cli
