"""The automatic preprocessing decisions, their options, and their stored form."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from helpers.storage import limit_working_memory
from kmeans_fast import analyze
from kmeans_fast._study.missing_codes import detect_missing_codes
from kmeans_fast.study import InputError, load_model

GROUPS = np.arange(240) % 3


def make_groups(groups=GROUPS):
    centers = np.array([[10, 50], [20, 30], [30, 70]])[groups]
    return pd.DataFrame(np.random.default_rng(0).normal(centers, [1, 2]), columns=["x", "y"])


def make_business_table(n_rows):
    """Three groups, with a column for each kind of decision."""
    rng, groups = np.random.default_rng(0), np.arange(n_rows) % 3
    frame = make_groups(groups).assign(
        spend=rng.lognormal(2 + 2 * groups, 0.3),
        flag=(rng.random(n_rows) < 0.05) * 1,
        plan=["rare 1", "rare 2", *np.array(["a", "b", "c"])[groups[2:]]],
        joined=(18_000 + 400 * groups + rng.integers(0, 30, n_rows)).astype("M8[D]"),
        lat=rng.normal(10 * groups, 1),
        lon=(rng.normal(170 + 10 * groups, 1) + 180) % 360 - 180,
    )
    frame.loc[::17, "y"], frame.loc[5, "x"] = -999, 30_000
    return frame


def get_options(study):
    return {decision.option for decision in study.decisions}


def test_skewed_columns_are_transformed_and_reported_in_original_units():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"orders": rng.poisson(np.array([1, 12, 90])[GROUPS]) + 1})
    frame["spend"] = rng.lognormal(3 + 2 * GROUPS, 0.3)
    study = analyze(frame)
    assert adjusted_rand_score(GROUPS, study.labels) == 1
    assert_allclose(study.centers, frame.groupby(study.labels).mean())
    assert get_options(study) == {"transform"}
    assert not analyze(frame, k=3, transform="none").decisions
    assert not analyze(frame, k=3, scale="none").decisions
    assert get_options(analyze(make_groups(), k=3, transform="log")) == {"transform"}


def test_groups_of_equal_spread_are_not_transformed():
    values = np.repeat([5, 15, 25, 35], [160, 120, 80, 40])
    study = analyze(np.random.default_rng(0).normal(values))
    assert (study.sizes, study.decisions) == ([160, 120, 80, 40], [])


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 239), st.sampled_from([-1e3, 30, 1e3, 1e9]))
def test_one_extreme_cell_changes_only_its_row(row, factor):
    frame = make_groups()
    expected = analyze(frame.drop(index=row), k=3)
    frame.loc[row, "y"] *= factor
    study = analyze(frame, k=3)
    assert np.flatnonzero(study.is_outlier).tolist() == [row]
    assert study.to_frame()["outlier"].tolist() == study.is_outlier.tolist()
    assert f"row {row + 1}, y = " in study.decisions[0].text
    assert study.labels[row] >= 0
    assert_allclose(np.sort(study.centers, axis=0), np.sort(expected.centers, axis=0))
    assert study.inertia == pytest.approx(expected.inertia)
    assert study.silhouette == pytest.approx(expected.silhouette, abs=0.03)


def test_outliers_can_be_kept_and_are_flagged_in_new_rows():
    frame = make_groups()
    prediction = analyze(frame, k=3).predict({"x": [10, 1000], "y": [50, 50]})
    assert prediction.is_outlier.tolist() == [False, True]
    frame.loc[7, "x"] = 1e4
    assert analyze(frame, k=3, outliers="keep").sizes[-1] == 1


def test_a_small_compact_group_is_a_cluster():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    X[:12] += 40
    study = analyze(X, k_range="2:4")
    assert (study.sizes, study.is_outlier.any()) == ([1488, 12], False)


@pytest.mark.parametrize(
    ("values", "extra", "expected"),
    [
        (np.arange(11), [99], [99]),
        (np.arange(10), [98, 99, -1] * 40, [-1, 98, 99]),
        (np.arange(1, 6), [9] * 3, [9]),
        (np.arange(7, 1200, 13), [-200] * 3, [-200]),
        (np.linspace(-5, 40, 30), [-200] * 3, [-200]),
        (np.linspace(-5, 40, 30), [-999, 9999], [-999, 9999]),
        (np.arange(60, 98), [99] * 9, []),
        ([9, 29], [99] * 9, []),
        (np.arange(5), [-1] * 5, []),
        (np.arange(-900, 900, 50), [-999], []),
        (np.arange(4), [9], []),
    ],
)
def test_detect_missing_codes(values, extra, expected):
    assert detect_missing_codes(np.append(np.tile(values, 4), extra).astype(float)) == expected


def test_missing_codes_can_be_declared_or_disabled():
    frame = make_groups()
    frame.loc[:19, "x"], frame.loc[30:39, "y"] = -999, 0
    assert analyze(frame, k=3).gaps == {"x": 20}
    assert analyze(frame, k=3, missing_values="none").gaps == {}
    for missing_values in "-999,y=0", [-999, 0], {"x": -999, 2: [0]}:
        assert analyze(frame, k=3, missing_values=missing_values).gaps == {"x": 20, "y": 10}
    with pytest.raises(InputError, match="missing_values must be"):
        analyze(frame, missing_values="x=low")


@pytest.mark.parametrize("pca", [None, 2])
def test_incomplete_rows_are_assigned_by_their_observed_values(pca):
    frame = make_groups()
    frame.loc[:39, "x"] = frame.loc[40:79, "y"] = np.nan
    study = analyze(frame, pca=pca)
    assert adjusted_rand_score(GROUPS, study.labels) == 1
    assert_allclose(study.centers, frame.groupby(study.labels).mean())
    assert_array_equal(study.predict(frame).labels, study.labels)


def test_patterns_of_missing_values_are_not_clusters_when_no_row_is_complete():
    X = np.random.default_rng(0).normal(8 * GROUPS[:, None], size=(240, 4))
    X[np.arange(240), np.arange(240) % 4] = np.nan
    assert adjusted_rand_score(GROUPS, analyze(X).labels) == 1


def test_missing_zero_keeps_the_sparse_columns_of_a_pivot_table():
    frame = pd.DataFrame({"tea": [5.0, 6] * 20 + [None] * 8, "gin": [None] * 42 + [1.0] * 6})
    study = analyze(frame, k=3, missing="zero")
    assert (study.n_rows, study.columns) == (48, ["tea", "gin"])
    assert_allclose(study.sizes @ study.centers, frame.sum())


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_random_flags_and_categories_do_not_define_clusters(scale):
    rng = np.random.default_rng(0)
    frame = make_groups().assign(
        rare=(np.arange(240) < 4) * 1,
        common=rng.integers(1, 3, 240),
        plan=["y", "z", *rng.choice(list("abc"), 238)],
    )
    study = analyze(frame, columns=list(frame), scale=scale, k=3)
    assert adjusted_rand_score(GROUPS, study.labels) == 1
    assert study.columns[4:] == ["plan=a", "plan=b", "plan=c", "plan=(other)"]
    assert "plan=z" in analyze(frame, columns=list(frame), categorical="scaled", k=3).columns


@pytest.mark.parametrize(
    "date_format", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
)
def test_a_requested_date_becomes_days(date_format):
    days = np.array([19_000, 19_010, 19_020, 19_700, 19_720])
    dates = pd.Series(days.astype("M8[D]"))
    frame = pd.DataFrame({"day": dates.dt.strftime(date_format) if date_format else dates})
    study = analyze(frame, columns="day", k=2)
    assert study.centers.tolist() == [[19_010], [19_710]]
    assert "2022-01-18" in repr(study)
    assert study.predict({"day": ["2023-12-01 08:30", None]}).labels.tolist() == [1, -1]


def test_an_ambiguous_date_needs_its_order():
    table = {"day": ["01/02/2024", "02/02/2024", "01/09/2024", "02/09/2024"]}
    with pytest.raises(InputError, match="ambiguous; pass date_order='dmy'"):
        analyze(table, columns="day", k=2)
    for order, expected in ("dmy", [0, 0, 1, 1]), ("mdy", [0, 1, 0, 1]):
        labels = analyze(table, columns="day", k=2, date_order=order).labels
        assert adjusted_rand_score(expected, labels) == 1
    assert len(analyze(table, columns="day", k=2, date_order="none").columns) == 4


def test_a_position_wraps_at_the_antimeridian():
    rng, groups = np.random.default_rng(0), np.arange(90) % 3 // 2
    longitudes = (rng.normal(180 - 12 * groups, 0.5) + 180) % 360 - 180
    frame = pd.DataFrame({"Store lng": longitudes, "Store lat": rng.normal(-17, 0.5, 90)})
    study = analyze(frame)
    assert_array_equal(study.labels, groups)
    assert_allclose(np.abs(study.centers), [[180, 17], [168, 17]], atol=0.3)
    assert_array_equal(analyze(frame.to_numpy(), k=2, coordinates=[2, 1]).labels, groups)
    assert not analyze(frame, k=2, coordinates="none").decisions
    with pytest.raises(InputError, match="coordinates must name"):
        analyze(frame, coordinates=[1, 2])


@pytest.mark.parametrize(
    ("name", "values", "is_excluded"),
    [
        ("recno", np.arange(240) * 37 % 1009, True),
        ("World rank", np.arange(240) * 37 % 241 // 1.5, True),
        ("Pay rank", GROUPS, False),
        ("Cluster", GROUPS, True),
        ("kmeans_label", GROUPS, True),
        ("cluster size", GROUPS, False),
    ],
)
def test_columns_that_measure_nothing_are_excluded(name, values, is_excluded):
    assert (name in analyze(make_groups().assign(**{name: values}), k=3).left_out) == is_excluded


@pytest.mark.parametrize(
    ("last_row", "is_summary"),
    [("Team Average,,61", True), ("Team Average,20.5,51", True), ("Jo Average,30,70", False)],
)
def test_summary_rows(write_text, last_row, is_summary):
    path = write_text(make_groups()[:30].rename("p{}".format).to_csv() + last_row)
    assert (analyze(path, k=3).labels[-1] < 0) == is_summary
    assert analyze(path, k=3, summary_rows="keep").n_rows == 31


def test_decisions_are_printed_reported_and_stored(tmp_path, run_cli):
    frame, path, output_directory = make_business_table(300), tmp_path / "t.csv", tmp_path / "study"
    frame.to_csv(path, index=False)
    study = analyze(path, columns=list(frame), k=3)
    expected_options = (
        "missing_values missing transform categorical date_order coordinates outliers"
    )
    assert get_options(study) == set(expected_options.split())
    arguments = "cluster", path, "--columns", "1-8", "--k", 3, "--out", output_directory
    status, printed, _ = run_cli(*arguments)
    page = (output_directory / "report.html").read_text().split("<img")[0]
    model = load_model(output_directory)
    assert (status, model.preprocessing.decisions) == (0, study.decisions)
    assert all(str(decision) in printed and str(decision) in page for decision in study.decisions)
    prediction = model.predict(path)
    assert_array_equal(prediction.labels, study.labels)
    assert_allclose(prediction.distances, study.distances)
    assert_array_equal(pd.read_csv(output_directory / "clusters.csv").outlier, study.is_outlier)
    assert run_cli(*arguments)[0] == 0  # the outlier column does not hide the earlier study


def test_damaged_column_rules_are_rejected(write_text):
    frame = make_business_table(300)
    text = analyze(frame, columns=list(frame), k=3).model.to_json()
    for key in "missing_codes", "log_scale", "limits", "binary_span", "pooled", "date_order":
        stored = json.loads(text)
        stored["columns"][0][key] = "x"
        with pytest.raises(InputError, match=f"damaged: '{key}'"):
            load_model(write_text(json.dumps(stored), "model.json"))


def test_a_streamed_table_gets_the_same_decisions(tmp_path):
    frame, path = make_business_table(4000), tmp_path / "rows.parquet"
    frame.to_parquet(path)
    expected = analyze(path, columns=list(frame), k=3, categorical="scaled")
    with limit_working_memory(1):
        actual = analyze(path, columns=list(frame), k=3, categorical="scaled")
    assert actual.data.source.is_streamed
    assert actual.decisions == expected.decisions
    assert_array_equal(actual.is_outlier, expected.is_outlier)
    assert adjusted_rand_score(actual.labels, expected.labels) == 1
    assert_allclose(np.sort(actual.centers, axis=0), np.sort(expected.centers, axis=0))


@pytest.mark.parametrize("variant", ["OSLO", "Oslo.", "Ｏｓｌｏ"])
def test_variants_of_a_category_are_merged(variant, write_text):
    cities = ["Oslo", "Lima", "Pune"] * 10
    table = {"city": [variant, *cities[1:]]}
    study, expected = (analyze(each, columns="city", k=3) for each in (table, {"city": cities}))
    assert (study.columns, study.inertia) == (expected.columns, expected.inertia)
    assert any(f"{variant!r} as 'Oslo'" in decision.text for decision in study.decisions)
    prediction = load_model(write_text(study.model.to_json(), "model.json")).predict(table)
    assert prediction.labels.tolist() == expected.labels.tolist()
    assert prediction.distances.max() < 1e-9
    assert len(analyze(table, columns="city", k=3, categorical="scaled").columns) == 4


def test_case_distinguishes_short_codes():
    study = analyze({"genotype": ["AA", "Aa", "aa"] * 10}, columns="genotype", k=3)
    assert study.sizes == [10, 10, 10]
