"""Cluster names reach every output."""

import json

import pandas as pd
import pytest
from matplotlib.figure import Figure

from helpers.customers import CLUSTERED_COLUMNS, SEGMENT_NAMES, make_customers
from kmeans_fast import analyze, plots
from kmeans_fast.study import InputError, load_model


@pytest.fixture
def study():
    return analyze(make_customers(), columns=CLUSTERED_COLUMNS, k=3)


def test_names_reach_the_files_plots_and_predictions(study, tmp_path, run_cli):
    names = ["_new", r"$\oops{$ <b>", "重要客户"]
    study.set_names(names).save(tmp_path)
    expected = [names[label] for label in study.labels]
    assert list(study.to_frame()["segment"]) == expected
    assert list(pd.read_csv(tmp_path / "clusters.csv")["segment"]) == expected
    assert list(pd.read_csv(tmp_path / "profiles.csv")["segment"]) == names
    assert list(load_model(tmp_path).predict(make_customers()).to_frame()["segment"]) == expected
    for plot in plots.scatter, plots.radar:
        legend = plot(study, ax=Figure().add_subplot()).get_legend()
        assert [text.get_text() for text in legend.get_texts()] == names
    for html in (tmp_path / "report.html").read_text("utf-8"), study._repr_html_():
        assert "&lt;b&gt;" in html
        assert "Cluster 0" not in html
    printed = run_cli("predict", tmp_path, tmp_path / "clusters.csv", "--json")[1]
    assert json.loads(printed)["names"] == names


def test_names_as_text_or_as_a_partial_mapping(study):
    assert study.set_names('a, "b, c",d').names == ["a", "b, c", "d"]
    assert study.set_names({2: "e"}).names == ["a", "b, c", "e"]
    named = analyze(make_customers(), columns=CLUSTERED_COLUMNS, k=3, names=SEGMENT_NAMES)
    assert "Key accounts (10.0% of rows, " in repr(named)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a,b", "3 clusters, got 2"),
        ("a,a,b", "distinct"),
        ("a,,b", "not empty"),
        ({3: "a"}, "key 3"),
    ],
)
def test_invalid_names(study, names, message):
    with pytest.raises(InputError, match=message):
        study.set_names(names)
