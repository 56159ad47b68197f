"""The public plots."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.decomposition import PCA

from kmeans_fast import analyze, plots


def test_plots_draw_the_study_on_the_axes_given(shoppers_path):
    study = analyze(shoppers_path, k_range="2:5")

    def draw_plot(plot, *arguments, **projection):
        ax = Figure().add_subplot(**projection)
        assert plot(*arguments, ax=ax) is ax
        return ax

    curve, _, choice = draw_plot(plots.elbow, study.sweep).lines
    assert_array_equal(curve.get_ydata(), study.sweep.inertia)
    assert_array_equal(choice.get_xydata(), [[3, study.sweep.inertia[1]]])
    assert_array_equal(
        draw_plot(plots.silhouette_curve, study).lines[0].get_ydata(), study.sweep.silhouette
    )
    bars = draw_plot(plots.silhouettes, study).patches[2].get_data().values
    assert_array_equal(bars[::-1], np.sort(study.silhouettes[study.labels == 2]))
    center_markers = draw_plot(plots.scatter, study, "visits", 4).collections[-1]
    assert_array_equal(center_markers.get_offsets(), study.centers[:, [2, 0]])
    flat, polar = draw_plot(plots.radar, study), draw_plot(plots.radar, study, projection="polar")
    assert_allclose(np.hypot(*flat.lines[-1].get_data()), polar.lines[-1].get_ydata())
    assert polar.lines[-1].get_ydata().argmax() == 0  # the third group is the oldest


@pytest.mark.parametrize("options", [{"k": 2}, {"k": 7}, {"k": 3, "pca": 3}])
def test_scatter_variance_equals_pca_for_any_k(options):
    X = np.random.default_rng(0).lognormal(0, [2, 1, 0.3, 1.5], (6000, 4))
    X[:, 1] += X[:, 2] * 5
    study = analyze(X, transform="none", outliers="keep", **options)
    pca = PCA(2).fit(preprocessing.scale(X))
    ax = plots.scatter(study, ax=Figure().add_subplot())
    actual = re.findall(r"\d+%", ax.get_xlabel() + ax.get_ylabel())
    assert actual == [f"{ratio:.0%}" for ratio in pca.explained_variance_ratio_]
    expected_centers = pca.transform((study.centers - X.mean(axis=0)) / X.std(axis=0))
    assert_allclose(ax.collections[-1].get_offsets(), expected_centers, atol=1e-8)


def test_a_position_is_drawn_with_north_up_and_without_outliers():
    rng = np.random.default_rng(0)
    longitudes = (rng.normal(180, 1, 60) + 180) % 360 - 180
    table = {"lat": [80, *rng.normal(-17, 1, 59)], "lon": longitudes}
    ax = plots.scatter(analyze(table, k=2), ax=Figure().add_subplot())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")
    assert max(ax.dataLim.width, ax.dataLim.height) < 10


def test_an_extreme_cluster_does_not_compress_the_radar():
    centers = np.repeat([[0, 0, 0], [4, 4, 0], [0, 4, 4], [90, 90, 90]], [200, 150, 100, 4], axis=0)
    X = np.random.default_rng(0).normal(centers, 0.3)
    study = analyze(X, k=4, transform="none", outliers="keep")
    ax = plots.radar(study, ax=Figure().add_subplot(projection="polar"))
    radii = np.array([line.get_ydata() for line in ax.lines[-4:]])
    assert np.ptp(radii[:3], axis=0).min() > 0.3
    assert_allclose(radii[3], 1)
    assert sum(text.get_text().startswith("▲") for text in ax.texts) == 3


@pytest.mark.parametrize("n_words", [4, 16])
def test_labels_are_not_truncated(n_words):
    names = [" ".join(f"word{i}{j}" for j in range(n_words)) for i in range(3)]
    values = np.random.default_rng(0).normal(size=(3, 30))
    study = analyze(dict(zip(names, values, strict=True)), k=2, scatter=names[:2])
    texts = " ".join(text.get_text() for text in plots.radar(study, Figure().add_subplot()).texts)
    assert all(name in texts.replace("\n", " ") for name in names)
    assert plots.scatter(study, ax=Figure().add_subplot()).get_ylabel().split() == names[1].split()
