"""Profiles of columns, their ranking, the clusters' stability, and similar rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kruskal, zscore

from helpers.customers import CLUSTERED_COLUMNS, make_customers
from helpers.storage import limit_working_memory
from kmeans_fast import analyze, plots
from kmeans_fast.study import InputError


def analyze_customers(data, **options):
    return analyze(data, columns=CLUSTERED_COLUMNS, k=3, **options)


def get_profiles(study):
    return {profile.name: profile for profile in study.column_profiles}


@pytest.mark.parametrize("missing", ["observed", "median"])
def test_statistics_equal_those_of_pandas(missing):
    frame = make_customers()
    frame.loc[[3, 150], ["revenue", "basket"]] = np.nan
    study = analyze_customers(frame, missing=missing)
    profiles, groups = get_profiles(study), frame.groupby(study.labels)
    for name in "revenue", "basket":
        profile, column = profiles[name], groups[name]
        assert_allclose(profile.medians, [*column.median(), frame[name].median()])
        assert_allclose(profile.means, [*column.mean(), frame[name].mean()])
        assert_allclose(profile.total_fractions[:-1], column.sum() / frame[name].sum())
        statistic = kruskal(*(values.dropna() for _, values in column)).statistic
        assert profile.separation == pytest.approx(statistic / (frame[name].count() - 1))
    is_web = frame["channel"] == "web"
    fractions = profiles["channel"].category_fractions["web"]
    assert_allclose(fractions, [*is_web.groupby(study.labels).mean(), is_web.mean()])
    explained = is_web.groupby(study.labels).transform("mean").var() / is_web.var()
    assert profiles["channel"].separation == pytest.approx(explained)
    assert list(profiles)[-2:] == ["channel", "age"]
    assert f"{profiles['revenue'].total_fractions[2]:.1%} of revenue" in repr(study)
    table = study.profile_frame().set_index(["column", "statistic"])
    assert table.loc[("channel", "web"), "Cluster 1"] == fractions[1]


def test_identifiers_and_rare_categories_are_profiled_only_on_request():
    frame = make_customers()
    frame.loc[7, "channel"], frame["notes"] = "via Ann Lee", ["oops", *range(199)]
    profiles = get_profiles(analyze_customers(frame))
    assert set(profiles) == {*CLUSTERED_COLUMNS, "channel", "revenue", "age"}
    assert list(profiles["channel"].category_fractions) == ["store", "web", "(other)"]
    profiles = get_profiles(analyze_customers(frame, profile_columns="email"))
    assert set(profiles) == {*CLUSTERED_COLUMNS, "email"}
    assert set(get_profiles(analyze_customers(frame, profile_columns="none"))) == {
        *CLUSTERED_COLUMNS
    }
    with pytest.raises(InputError, match="total_column must be numeric"):
        analyze_customers(frame, total_column="channel")


def test_streamed_results_equal_those_in_memory(tmp_path):
    make_customers(4000).to_parquet(path := tmp_path / "rows.parquet")
    expected = analyze_customers(path, similar_to="shop c 390")
    with limit_working_memory(0.5):
        actual = analyze_customers(path, similar_to="shop c 390")
    assert actual.data.source.is_streamed
    assert actual.similar_rows.names == expected.similar_rows.names
    assert_allclose(actual.total_fractions["revenue"], expected.total_fractions["revenue"])
    assert get_profiles(actual).keys() == get_profiles(expected).keys()
    for name, profile in get_profiles(expected).items():
        other = get_profiles(actual)[name]
        assert other.separation == pytest.approx(profile.separation, abs=0.12)
        for category, fractions in profile.category_fractions.items():
            assert_allclose(other.category_fractions[category], fractions)
    assert actual.stability.min() > 0.95


def test_only_real_groups_are_stable():
    X = np.random.default_rng(0).normal(size=(400, 4))
    X[:40] += 12
    study = analyze(X, k=4, scale="none")
    assert study.sizes[3] == 40
    assert study.stability[3] > 0.97
    assert study.stability[:3].max() < 0.75
    assert_array_equal(analyze(X, k=4, scale="none").stability, study.stability)


def test_similar_rows_are_the_nearest_in_the_scaled_space():
    frame = make_customers()
    study, points = analyze_customers(frame), zscore(frame[CLUSTERED_COLUMNS].to_numpy())
    distances = np.linalg.norm(points - points[42], axis=1)
    expected = distances.argsort()[:4]
    for key in 42, "row 43", " SHOP c 4":
        similar = study.find_similar(key, 3)
        assert_array_equal(similar.row_indices, expected)
        assert_allclose(similar.distances, distances[expected])
    assert similar.names == list(frame["name"][expected])
    pd.testing.assert_frame_equal(similar.to_frame()[frame.columns], frame.iloc[expected])
    query, others = plots.scatter(study, 1, 2, Figure().add_subplot(), similar_to=42).lines
    assert_array_equal(query.get_xydata(), frame.iloc[[42], :2])
    assert_array_equal(others.get_xydata(), frame.iloc[distances.argsort()[1:6], :2])
    lines = plots.radar(study, Figure().add_subplot(), similar_to=42).lines
    assert [line.get_label() for line in lines[-6:]] == ["shop c 4", *["most similar"] * 5]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("nobody", "no row has"),
        ("shop a 0", "'row 1', 'row 2'"),
        (200, "outside"),
        (5, "not clustered"),
    ],
)
def test_invalid_similar_row(key, message):
    frame = make_customers()
    frame.loc[1, "name"], frame.loc[5, CLUSTERED_COLUMNS] = "shop a 0", np.nan
    with pytest.raises(InputError, match=message):
        analyze_customers(frame, similar_to=key)
