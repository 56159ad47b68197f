"""``predict`` and ``compare`` on a later period."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.customers import CLUSTERED_COLUMNS, SEGMENT_NAMES, make_customers, make_next_period
from kmeans_fast import analyze
from kmeans_fast.study import InputError, load_model

EXPECTED_COUNTS = [[115, 0, 3, 2], [0, 60, 0, 0], [0, 0, 20, 0], [0, 1, 0, 0]]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = analyze(make_customers(), columns=CLUSTERED_COLUMNS, k=3, names=SEGMENT_NAMES)
    (tmp_path / "model.json").write_text(study.model.to_json())
    return study


def test_predict_prints_shares_and_shifts(study, run_cli):
    frame = make_customers(seed=1)
    frame[:150].to_csv("part.csv", index=False)
    printed = run_cli("predict", ".", "part.csv", "--out", "new")[1]
    assert ["Occasional", "120", "80.0%", "60.0%"] in map(str.split, printed.splitlines())
    frame.assign(basket=frame["basket"] * 100).to_csv("cents.csv", index=False)
    _, out, error = run_cli("predict", ".", "cents.csv")
    assert out.count("\n") == 201
    assert error.count("has shifted") == 1
    assert "basket has shifted" in error
    assert "check the unit" in error


@pytest.mark.parametrize("n_rows", [1, 10, 200])
def test_the_same_distribution_is_no_shift(study, n_rows):
    for seed in range(10):
        assert (
            study.predict(make_customers(seed=seed).sample(n_rows, random_state=seed)).shifts == {}
        )


def test_shift_of_a_mostly_zero_column_and_of_a_category():
    frame = make_customers().assign(refund=np.where(np.arange(200) % 8, 0, np.arange(200) + 1.5))
    study = analyze(frame, columns=["visits", "refund", "channel"], k=2)
    shifts = study.predict(frame.assign(refund=frame["refund"] * 100, channel="web")).shifts
    assert list(shifts) == ["refund", "channel"]
    assert "a factor of 100" in shifts["refund"]


def test_model_without_a_training_summary(study, tmp_path):
    stored = json.loads(study.model.to_json())
    del stored["training"], stored["names"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    prediction = load_model(tmp_path).predict(make_customers())
    assert (prediction.sizes, prediction.shifts) == ([120, 60, 20], {})
    assert "training" not in repr(prediction)


def test_compare(study, run_cli):
    migration = study.compare(make_next_period())
    assert_array_equal(migration.counts, EXPECTED_COUNTS)
    assert migration.to_frame().loc["Occasional", "Key accounts"] == 3
    make_customers().to_parquet("may.parquet")
    june = make_next_period()
    june.assign(customer_id=june["customer_id"].map("{:06}".format)).to_csv("june.csv", index=False)
    arguments = "compare", "model.json", "may.parquet", "june.csv"
    assert json.loads(run_cli(*arguments, "--json")[1])["counts"] == EXPECTED_COUNTS
    for _ in range(2):
        assert "3 of the 198 rows in both periods" in run_cli(*arguments, "--out", "moves.csv")[1]
    moves = pd.read_csv("moves.csv", index_col="customer_id")
    assert pd.read_csv("moves.csv", dtype=str)["customer_id"].iloc[-1] == "000007"
    assert list(moves.loc[1003]) == ["Occasional", "Key accounts", 0, 2]
    assert "would overwrite this input" in run_cli(*arguments, "--out", "june.csv")[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"customer_id": 5}, "must be unique"),
        ({"customer_id": range(200)}, "share no value"),
        ({"customer_id": None}, "has no value"),
    ],
)
def test_invalid_identifiers(study, changes, message):
    with pytest.raises(InputError, match=message):
        study.compare(make_customers().assign(**changes))
    with pytest.raises(InputError, match="pass id_column"):
        study.compare(make_customers().drop(columns="customer_id"))
