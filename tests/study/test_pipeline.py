"""`analyze` on tables in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, preprocessing

from helpers.study import THREE_GROUPS
from kmeans_fast import analyze
from kmeans_fast.study import InputError


def test_defaults_find_and_explain_the_groups(shoppers_path):
    study = analyze(shoppers_path)
    assert (study.k, study.sizes, study.columns) == (3, [30, 20, 10], ["age", "spend", "visits"])
    assert study.left_out == {
        "id": "an identifier, by its name",
        "name": "text",
        "city": "text",
        "currency_rate": "constant",
    }
    assert_allclose(study.centers, [(25, 2000, 30), (45, 9000, 10), (70, 3000, 3)], rtol=0.15)
    assert study.columns[study.profiles[1].traits[0]] == "spend"
    for cluster, profile in enumerate(study.profiles):
        distances = np.where(study.labels == cluster, study.distances, np.nan)
        assert (profile.typical[0], profile.farthest) == (
            np.nanargmin(distances),
            np.nanargmax(distances),
        )
    assert study.get_row_name(4) == "person 4"
    assert_array_equal(analyze(shoppers_path).distances, study.distances)


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [
        ("standard", preprocessing.scale),
        ("minmax", preprocessing.minmax_scale),
        ("robust", preprocessing.robust_scale),
        ("none", np.asarray),
    ],
)
def test_scores_are_in_the_scaled_space(shoppers_path, scale, scaler):
    study = analyze(shoppers_path, scale=scale, k=3)
    X = scaler(study.retained.assignment.data.values)
    expected_inertia = sum(
        X[study.labels == i].var(axis=0).sum() * n for i, n in enumerate(study.sizes)
    )
    assert study.inertia == pytest.approx(expected_inertia)
    assert_allclose(study.silhouettes, metrics.silhouette_samples(X, study.labels), atol=1e-6)


def test_robust_scaling_uses_the_standard_deviation_if_the_iqr_is_zero():
    rare = np.where(np.arange(20) == 3, 5000.0, 0)
    study = analyze({"x": THREE_GROUPS, "rare": rare}, scale="robust", categorical="scaled", k=2)
    assert study.model.preprocessing.scaler.divisor[1] == pytest.approx(rare.std())


@pytest.mark.parametrize("factor", [1e-170, 1e160])
def test_result_is_invariant_to_the_unit(factor):
    assert analyze(THREE_GROUPS * factor, k=3).sizes == [9, 6, 5]


def test_missing_value_strategies():
    frame = pd.DataFrame(
        {"x": THREE_GROUPS, "y": THREE_GROUPS * 2, "who": list("abcdefghijklmnopqrst")}
    )
    frame.loc[[2, 7], "x"] = frame.loc[7, "y"] = np.nan
    imputed = analyze(frame, k=3, missing="median")
    assert (imputed.gaps, imputed.n_rows) == ({"x": 1}, 19)
    assert imputed.retained.assignment.data.values[2, 0] == frame["x"].median()
    assert np.flatnonzero(imputed.labels < 0).tolist() == [7]
    result = analyze(frame, k=3, missing="drop").to_frame()
    assert result.index[result["cluster"].isna()].tolist() == [2, 7]
    pd.testing.assert_frame_equal(result[frame.columns], frame)
    with pytest.raises(InputError, match="row 3, column 'x': missing value"):
        analyze(frame, missing="error")


def test_tables_in_memory():
    columns = {"x": THREE_GROUPS, "y": THREE_GROUPS[::-1]}
    named = pd.DataFrame(columns, index=[f"shop {i}" for i in range(20)])
    expected = analyze(columns, k=3).labels
    frames = [named.astype("Float64"), pl.DataFrame(columns), dd.from_dict(columns, npartitions=2)]
    for data in [named, *frames, named.to_numpy().tolist()]:
        assert_array_equal(analyze(data, k=3).labels, expected)
    assert analyze(named, k=3).get_row_name(2) == "shop 2"


def test_records_are_rows():
    records = [{"x": x, "y": -x} for x in THREE_GROUPS]
    study = analyze(records, k=3)
    assert study.sizes == [9, 6, 5]
    assert study.predict({"y": -30, "x": 31}).labels.tolist() == [2]
    assert study.predict([{"x": 10}, {"x": 0, "y": None}]).gaps == {"y": 2}


def test_the_sweep_holds_a_fitted_estimator():
    study = analyze(THREE_GROUPS, scale="none")
    model = study.sweep.best_model
    assert (model.n_clusters, model.inertia_) == (study.k, pytest.approx(study.inertia))
    assert_array_equal(model.predict(THREE_GROUPS[:, None]), model.labels_)


def test_k_range_is_inclusive_and_limited_by_the_row_count():
    for k_range in ["2:4", (2, 4), range(2, 5)]:
        assert analyze(THREE_GROUPS, k_range=k_range).sweep.ks.tolist() == [2, 3, 4]
    assert analyze(THREE_GROUPS[:4], k_range="2:1000000000").sweep.ks.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"score": THREE_GROUPS}, {"columns": "scroe"}, "no column 'scroe'; did you mean 'score'"),
        ({"x": THREE_GROUPS}, {"exclude": 0}, "positions run from 1 to 1"),
        ({"x": ["1", "2", "n0", "4"]}, {}, "row 3, column 'x': 'n0' is not a number"),
        ({"x": [1, 2.5, np.inf]}, {}, "row 3, column 'x': 'inf' is not a finite number"),
        ({"x": [1.5, 2]}, {}, "too few rows"),
        ({"x": [1.5, 2] * 9}, {"k": 3}, "too few rows for k=3: 18, of which 2 distinct"),
        ({"x": list("abcd")}, {}, r"no column to cluster \(x: text\)"),
        ({"x": [f"v{i}" for i in range(3000)]}, {"columns": "x"}, "3,000 different values"),
        ({"x": THREE_GROUPS}, {"pca": 2}, "pca must be from 1 to 1"),
        ({"x": THREE_GROUPS}, {"k_range": "5:2"}, "k_range must be"),
        ({"x": THREE_GROUPS}, {"k_range": 5}, "k_range must be"),
        ({"x": THREE_GROUPS}, {"seed": -1}, "seed must be an integer"),
        ({"x": THREE_GROUPS}, {"k": 2, "k_range": "2:5"}, "not both"),
        ({"x": THREE_GROUPS}, {"scale": "log"}, "scale must be one of"),
        ({"x": THREE_GROUPS}, {"scatter": "x,z"}, "no clustered column 'z'"),
    ],
)
def test_invalid_input_names_the_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        analyze(data, **options)


@settings(max_examples=30)
@given(
    arrays(float, (12, 2), elements=st.sampled_from([0.5, 1.5, 2.5, 3.5, np.nan])),
    st.sampled_from(["standard", "minmax", "robust", "none"]),
)
def test_predict_equals_training_labels_with_ties_and_missing_values(X, scale):
    X = np.vstack([X, [[0.5, 0.5], [3.5, 0.5], [0.5, 3.5], [3.5, 3.5]]])
    study = analyze(X, k=3, scale=scale)
    assert_array_equal(study.predict(X).labels, study.labels)
    assert study.sizes == sorted(study.sizes, reverse=True)
    assert_array_equal(study.labels < 0, np.isnan(X).all(axis=1))


@pytest.mark.parametrize("n_rows", [600, 21_000])
def test_automatic_range_extends_only_for_separated_groups(n_rows):
    noise = np.random.default_rng(0).normal(size=(n_rows, 2))
    grid = np.transpose(np.divmod(np.arange(n_rows) % 16, 4))
    assert analyze(noise + 15 * grid).k == 16
    assert analyze(noise[:600]).sweep.ks.tolist() == list(range(2, 11))


@pytest.mark.parametrize("seed", range(3))
def test_a_fixed_k_gives_the_clusters_of_the_sweep_that_chose_it(seed):
    X = np.random.default_rng(seed).random((400, 5))
    chosen = analyze(X, seed=seed)
    assert analyze(X, k=chosen.k, seed=seed).model.to_json() == chosen.model.to_json()


@pytest.mark.parametrize(
    ("name", "value"),
    [("k", 1), ("k_range", (2.5, 4)), ("seed", -1), ("pca", 9), ("scatter", "x"), ("init", "best")],
)
def test_errors_carry_the_parameter_name(name, value):
    with pytest.raises(InputError) as caught:
        analyze({"x": THREE_GROUPS}, **{name: value})
    assert caught.value.parameter == name


def test_a_large_table_is_scored_on_a_sample_and_fitted_on_all_rows(monkeypatch):
    X = np.random.default_rng(0).normal(9 * (np.arange(1500) % 3)[:, None], size=(1500, 2))
    expected = analyze(X, k_range="2:4")
    monkeypatch.setattr("kmeans_fast._study.pipeline._MAX_SCORED_ROWS", 500)
    actual = analyze(X, k_range="2:4")
    assert_array_equal(actual.labels, expected.labels)
    assert actual.scores.silhouette_error.all()
    assert_allclose(actual.scores.silhouette, expected.scores.silhouette, atol=0.03)
