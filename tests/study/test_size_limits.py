"""Size limits and row weights."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.customers import make_addresses
from helpers.storage import limit_working_memory
from kmeans_fast import analyze
from kmeans_fast.study import InputError


def test_equal_territories_in_one_command(run_cli, tmp_path):
    make_addresses(2000)[["lat", "lon"]].to_csv(path := tmp_path / "addresses.csv", index=False)
    printed = run_cli("cluster", path, "--k", 12, "--equal-size", "--json")[1]
    assert json.loads(printed)["sizes"] == [167] * 8 + [166] * 4


def test_limits_count_outliers_and_incomplete_rows():
    frame = make_addresses().set_axis([*"abc"], axis=1)
    frame.loc[3, "a"], frame.loc[4, "b"] = 5e4, np.nan
    study = analyze(frame, k=4, equal_size=True)
    assert study.is_outlier[3]
    assert study.sizes == np.bincount(study.labels).tolist() == [75] * 4


def test_k_is_chosen_among_the_feasible_values():
    study = analyze(make_addresses(), exclude="visits", size_min=20, size_max=24)
    assert list(study.scores.ks) == [13, 14, 15]
    assert 20 <= min(study.sizes) <= max(study.sizes) <= 24


def test_a_weight_acts_as_copies_of_the_row():
    frame = make_addresses().set_axis(["x", "y", "visits"], axis=1)
    actual = analyze(frame, k=2, scale="none", weight_column="visits")
    expected = analyze(
        frame.loc[frame.index.repeat(frame["visits"]), ["x", "y"]], k=2, scale="none"
    )
    assert_allclose(actual.centers, expected.centers)
    assert actual.inertia == pytest.approx(expected.inertia)
    assert_array_equal(actual.weights, expected.sizes)


@pytest.mark.parametrize("megabytes", [0.3, 1000])
def test_equal_weights_in_memory_and_streamed(tmp_path, megabytes):
    (frame := make_addresses(3000)).to_parquet(path := tmp_path / "rows.parquet")
    with limit_working_memory(megabytes):
        study = analyze(path, k=5, equal_size=True, weight_column="visits")
    assert study.data.source.is_streamed == (megabytes < 1)
    weights = np.bincount(study.labels, frame["visits"])
    assert_array_equal(study.weights, weights)
    assert np.abs(weights - weights.mean()).max() < 8
    assert study.sizes == sorted(np.bincount(study.labels), reverse=True)
    assert study.stability.min() > 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "size_max": 100}, "k=2 with 300 rows; size_max=100 requires k >= 3"),
        ({"size_min": 200}, "size_min=200 requires k <= 1"),
        ({"size_min": 50, "size_max": 40}, "infeasible"),
        ({"size_max": 0.5}, "infeasible"),
        ({"size_min": -1}, "positive number"),
        ({"size_min": 5, "equal_size": True}, "not both"),
        ({"weight_column": "balance"}, "row 8, column 'balance': weight_column requires"),
    ],
)
def test_invalid_options(options, message):
    frame = make_addresses().assign(balance=np.where(np.arange(300) == 7, -1, 1))
    with pytest.raises(InputError, match=message):
        analyze(frame, columns="lat,lon", **options)
