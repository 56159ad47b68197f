"""Which columns are clustered, and why the others are excluded."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.study import THREE_GROUPS
from kmeans_fast import analyze


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("CustomerID", np.arange(20) * 37 % 101, "identifier"),
        ("zip code", np.arange(20) % 3 + 10115, "identifier"),
        ("学号", np.arange(20) * 37 % 101, "identifier"),
        ("n", np.arange(20) * 7 % 20, "identifier"),
        ("place", [1, 2, 2, *range(4, 21)], "identifier"),
        ("ref", [f"{i * 13:04}" for i in range(20)], "identifier"),
        ("blank", [np.nan] * 20, "empty"),
        ("day", pd.date_range("2024-01-01", periods=20), "text"),
        ("ticket", [f"PC {i}" if i % 3 == 0 else str(i * i) for i in range(20)], "mixed"),
        ("signup", 20230101 + np.arange(20) % 12 * 101, "date"),
        ("created_at", 1_700_000_000 + np.arange(20) ** 5, "date"),
        ("Order date", 45_300 + np.arange(20) ** 2, "date"),
        ("sales to date", 45_300 + np.arange(20) ** 2, None),
        ("Balance at due date", 45_300 + np.arange(20) ** 2, None),
        ("Order #", 50_000 + np.arange(20) * 37 % 101, "identifier"),
        ("Policy Number", 50_000 + np.arange(20) * 37 % 101, "identifier"),
        ("Invoice", 50_000 + np.arange(20) * 37 % 101, "identifier"),
        ("Invoice", 50 + np.arange(20) * 37 % 101, None),
        ("# of visits", np.arange(20) * 37 % 101, None),
        ("Minutes on phone", np.arange(20) * 37 % 101, None),
        ("refund", [3.5, 80, 12] + [np.nan] * 17, "mostly empty"),
        ("revenue", 20230101 + np.arange(20) * 517, None),
        ("budget", 1_700_000_000 + np.arange(20) ** 5, None),
        ("time", np.arange(20) * 37 % 101, None),
        ("amount paid", np.arange(20) * 37 % 101, None),
        ("lines of code", np.arange(20) * 37 % 101, None),
        ("citric acid", np.arange(20) % 4, None),
        ("income", np.arange(20) ** 2, None),
    ],
)
def test_default_columns(name, values, reason):
    study = analyze(pd.DataFrame({"x": THREE_GROUPS, name: values}), k=2)
    assert reason in study.left_out[name] if reason else study.columns == ["x", name]


def test_columns_by_name_position_and_span(shoppers_path):
    for columns in ["age,spend,visits", "4-6", [4, "Spend", "6"], "age，spend，visits"]:
        assert analyze(shoppers_path, columns=columns, k=2).columns == ["age", "spend", "visits"]
    assert analyze(shoppers_path, exclude=5, k=2).columns == ["age", "visits"]


def test_requested_text_is_one_hot_encoded(shoppers_path):
    study = analyze(shoppers_path, columns=["age", "city"], k=3)
    assert study.columns == ["age", "city=Lima", "city=Oslo", "city=Pune"]
    assert_array_equal(study.centers[:, 1:], [[0, 1, 0], [1, 0, 0], [0, 0, 1]])
