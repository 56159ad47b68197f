"""The HTML page and its figures."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

from kmeans_fast import analyze, plots
from kmeans_fast._report import figures
from kmeans_fast._report.page import render_page
from kmeans_fast.plots._style import MAX_SCATTER_POINTS


def test_labels_stay_text_in_the_page_and_the_figures(monkeypatch):
    monkeypatch.setattr("kmeans_fast.plots._style._find_cjk_fonts", list)
    names = ["<script>", r"$\oops{$", "三分命中率", "a\x01&b"]
    columns = dict(zip(names, np.random.default_rng(0).normal(size=(4, 30)), strict=True))
    columns["name"] = [f"<img src=x onerror=f({i})>" for i in range(30)]
    study = analyze(columns, k=2, scatter=names[1:3])
    html = render_page(study, figures.render_figures(study))
    assert "<script" not in html
    assert "<img src=x" not in html
    assert "&lt;img src=x" in html
    scatter, radar, _ = (
        {text.strip() for text in ElementTree.fromstring(base64.b64decode(image)).itertext()}
        for image in re.findall('svg\\+xml;base64,(.*?)"', html)
    )
    assert set(names[1:3]) <= scatter
    assert {*names[:3], "a &b"} <= radar


def test_many_rows_give_a_small_report_that_shows_the_rare_cluster():
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    X[:8] += 500
    study = analyze(X, k=2, outliers="keep")
    html = render_page(study, figures.render_figures(study))
    assert len(html) < 600_000
    assert "silhouette is estimated" in html
    many, few, _ = plots.scatter(study, ax=Figure().add_subplot()).collections
    assert (len(many.get_offsets()), len(few.get_offsets())) == (MAX_SCATTER_POINTS, 8)


def test_single_column_has_two_figures():
    study = analyze([0.5, 1.5, 9.5], k=2)
    assert set(figures.render_figures(study)) == {"scatter", "silhouettes"}
