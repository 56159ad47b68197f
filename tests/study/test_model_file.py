"""Stored models, and prediction with them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import stored_models
from kmeans_fast import analyze
from kmeans_fast._io import Table, read_table
from kmeans_fast.study import InputError, load_model

# Written by release 0.1.0. Never regenerate it: every later release must read it.
VERSION_1 = stored_models.DIRECTORY / "0.1.0.model.json"
NEW_ROWS = {
    "city": ["Oslo", "Lima", "Pune", "Rome", "", ""],
    "spend": ["$2,100", "8800", "$3,000.50", "$9,100", "", ""],
    "age": [24, 47, 69, 44, 71, np.nan],
}


def test_version_1_still_predicts_the_same():
    result = load_model(VERSION_1).predict(NEW_ROWS)
    assert result.labels.tolist() == [0, 1, 2, 1, 2, -1]
    assert_allclose(
        result.distances, [0.059404, 0.107836, 0.052181, 1.31111, 1.96699, np.nan], atol=1e-6
    )
    assert result.gaps == {"spend": 1, "city": 1}
    assert "category of city that training did not see: 1" in result.notes[-1]


@pytest.mark.parametrize("release", ["0.2.0"])
def test_models_with_every_key_still_predict_the_same(release):
    model = load_model(stored_models.DIRECTORY / f"{release}.model.json")
    expected = json.loads((stored_models.DIRECTORY / f"{release}.prediction.json").read_text())
    result = model.predict(stored_models.create_table())
    assert result.labels.tolist() == expected["labels"]
    assert_allclose(result.distances, expected["distances"], rtol=1e-9)
    assert model.names == ["a", "b", "c"]


@pytest.mark.parametrize("options", [{}, {"columns": "age,spend,city", "pca": 2}])
def test_saved_model_predicts_training_labels_with_columns_reordered(
    shoppers_path, write_text, options
):
    study = analyze(shoppers_path, k=4, **options)
    model = load_model(write_text(study.model.to_json(), "model.json"))
    reordered = write_text(pd.read_csv(shoppers_path, dtype=str).iloc[:, ::-1].to_csv(index=False))
    for path in shoppers_path, reordered:
        assert_array_equal(model.predict(path).labels, study.labels)
        assert_array_equal(model.predict(path).distances, study.distances)


def test_batches_get_the_labels_of_the_full_table(shoppers_path):
    study, in_memory = (
        analyze(shoppers_path, columns="age,spend,city", k=4),
        read_table(shoppers_path),
    )
    batches = [
        Table("", in_memory.header, [c[i : i + 7] for c in in_memory.columns])
        for i in range(0, 60, 7)
    ]
    assert_array_equal(np.concatenate([study.predict(b).labels for b in batches]), study.labels)


def test_headerless_tables_match_by_position():
    X = np.random.default_rng(0).normal(size=(30, 4))
    study = analyze(X, columns=[4, 2], k=3)
    for rows in X, X[:, [1, 3]]:
        assert_array_equal(study.predict(rows).labels, study.labels)
    with pytest.raises(InputError, match=r"expected 4 \(all .* or 2 \(clustered"):
        study.predict(X[:, :3])


def test_training_resolves_an_ambiguous_decimal_separator(write_text):
    study = analyze(write_text("x;y\n1,5;1\n1,25;1\n900,5;2\n1200,5;2\n"), k=2)
    labels = study.predict(write_text("x;y\n1,234;1\n1.234;2\n")).labels
    assert labels.tolist() == study.labels[[0, 3]].tolist()


def test_predict_checks_units_and_names():
    study = analyze({"rate": ["10%", "20%", "80%", "90%"]}, k=2)
    with pytest.raises(InputError, match="not in the unit of the training table"):
        study.predict({"rate": [0.1, 0.9]})
    with pytest.raises(InputError, match="no column 'rate'; did you mean 'rates'"):
        study.predict({"rates": [10, 90]})
    assert study.predict({"rate": [np.nan]}).labels.tolist() == [-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "newer than this release"),
        ({"format": "other"}, "not a kmeans-fast model"),
        ({"centers": [[1, 2], [3]]}, "damaged: 'centers'"),
        ({"centers": [[1, float("nan")]]}, "damaged: 'centers'"),
        ({"centers": [[1, 2, 3]]}, "damaged: 'centers'"),
        ({"scale": {"method": "none", "offset": [0] * 5, "divisor": [0] * 5}}, "'divisor'"),
    ],
)
def test_invalid_model_files_are_rejected(write_text, change, message):
    path = write_text(json.dumps(json.loads(VERSION_1.read_text()) | change), "model.json")
    with pytest.raises(InputError, match=f"model.json: .*{message}"):
        load_model(path)


def test_missing_or_mistyped_keys_are_reported(write_text):
    text = VERSION_1.read_text()
    stored = json.loads(text)
    damaged = [text[:200], "[]"]
    for key in stored:
        damaged.append(json.dumps({name: part for name, part in stored.items() if name != key}))
        damaged += [json.dumps(stored | {key: value}) for value in ("x", [], {}, [[]], -1)]
    for text in damaged:
        with pytest.raises(InputError, match=r"damaged|not a kmeans-fast model"):
            load_model(write_text(text, "model.json"))


def test_durations_and_vectors_need_version_2(write_text):
    seconds = np.tile([60, 86_400], 6) + np.arange(12)
    table = pd.DataFrame({"x": seconds / 7, "wait": pd.to_timedelta(seconds, unit="s")})
    table["embedding"] = [[value / 3, -value / 7] for value in seconds]
    for columns, version in ("x", 1), ("wait", 2), ("embedding", 2):
        study = analyze(table, columns=columns, k=2, missing="median", outliers="keep")
        assert json.loads(study.model.to_json())["version"] == version
        model = load_model(write_text(study.model.to_json(), "model.json"))
        assert_array_equal(model.predict(table.astype({"wait": "m8[ns]"})).labels, study.labels)
    assert study.columns == ["embedding[0]", "embedding[1]"]


def test_a_first_row_of_years_is_predicted_for_a_model_without_header(run_cli, write_text):
    study = analyze(write_text("1.5,2.5,3\n2,1.5,3.5\n2000.5,2010,2020\n2020,2030.5,2010\n"), k=2)
    path = write_text("2021,2022,2023\n1.5,2.5,3\n", "new.csv")
    expected = study.labels[[2, 0]].tolist()
    assert study.predict(path).labels.tolist() == expected
    model_path = write_text(study.model.to_json(), "model.json")
    assert json.loads(run_cli("predict", model_path, path, "--json")[1])["labels"] == expected
