"""Draw variants.png, beside this script, from generated data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from kmeans_fast import ConstrainedKMeans, KMeans, KPrototypes, TrimmedKMeans

COLORS = np.array(["#0072b2", "#e69f00", "#009e73", "#cc79a7"])
CENTERS = np.array([[0.0, 0.0], [5.5, 3.0], [2.0, 6.5]])


def generate_blobs(sizes: list[int], rng: np.random.Generator) -> np.ndarray:
    return np.repeat(CENTERS, sizes, axis=0) + rng.normal(scale=0.8, size=(sum(sizes), 2))


def draw_rows(ax: Axes, X: np.ndarray, labels: np.ndarray) -> None:
    ax.scatter(*X.T, c=COLORS[labels], s=12, linewidths=0)


def draw_centers(ax: Axes, centers: np.ndarray) -> None:
    ax.scatter(*centers.T, c="black", edgecolors="white", marker="P", s=90)


def draw_constrained(ax: Axes, rng: np.random.Generator) -> None:
    X = rng.gamma(2, size=(400, 2))
    model = ConstrainedKMeans(4, size_max=100, random_state=0).fit(X)
    draw_rows(ax, X, model.labels_)
    draw_centers(ax, model.cluster_centers_)
    ax.set(title="ConstrainedKMeans", xlabel="100 rows in each cluster")


def draw_trimmed(ax: Axes, rng: np.random.Generator) -> None:
    X = np.vstack([generate_blobs([95, 95, 95], rng), rng.uniform(-7, 13, size=(15, 2))])
    model = TrimmedKMeans(3, trim_fraction=0.05, random_state=0).fit(X)
    is_kept = model.labels_ >= 0
    draw_rows(ax, X[is_kept], model.labels_[is_kept])
    ax.scatter(*X[~is_kept].T, c="dimgray", marker="x", s=18, linewidths=1)
    draw_centers(ax, model.cluster_centers_)
    ax.set(title="TrimmedKMeans", xlabel="×: outlier, label -1")


def draw_missing_values(ax: Axes, rng: np.random.Generator) -> None:
    X = generate_blobs([100, 100, 100], rng)
    X[::10, 0] = X[5::10, 1] = np.nan
    model = KMeans(3, metric="nan_euclidean", random_state=0).fit(X)
    is_missing = np.isnan(X)
    is_complete = ~is_missing.any(axis=1)
    draw_rows(ax, X[is_complete], model.labels_[is_complete])
    on_margin = np.where(is_missing, np.nanmin(X) - 0.8, X)
    for is_on_margin, marker in zip(is_missing.T, "_|", strict=True):
        colors = COLORS[model.labels_[is_on_margin]]
        ax.scatter(*on_margin[is_on_margin].T, c=colors, marker=marker, s=70, linewidths=1)
    draw_centers(ax, model.cluster_centers_)
    ax.set(title='metric="nan_euclidean"', xlabel="tick: row with one value")


def draw_prototypes(ax: Axes, rng: np.random.Generator) -> None:
    markers = np.repeat(["o", "^", "o"], 60)
    X = np.repeat([[0, 0], [1.2, 0.6], [1, 5]], 60, axis=0) + rng.normal(scale=0.8, size=(180, 2))
    table = [[*row, marker] for row, marker in zip(X, markers.tolist(), strict=True)]
    model = KPrototypes(3, gamma=6, random_state=0).fit(table)
    for marker, size in (("o", 14), ("^", 26)):
        colors = COLORS[model.labels_[markers == marker]]
        ax.scatter(*X[markers == marker].T, c=colors, marker=marker, s=size, linewidths=0)
    draw_centers(ax, model.cluster_centers_[:, :2].astype(float))
    ax.set(title="KPrototypes", xlabel="shape: categorical column")


def draw_one_column(ax: Axes, rng: np.random.Generator) -> None:
    values = np.repeat([0, 4, 9, 15], [900, 500, 400, 200]) + rng.normal(scale=1.1, size=2000)
    model = KMeans(4, refine=True).fit(values[:, None])
    clusters = [values[model.labels_ == label] for label in range(4)]
    ax.hist(clusters, bins=50, stacked=True, color=COLORS)
    draw_centers(ax, np.column_stack([model.cluster_centers_, np.full(4, 8)]))
    ax.set(title="refine=True, one column", xlabel="the optimal intervals")


def main() -> None:
    panels = draw_constrained, draw_trimmed, draw_missing_values, draw_prototypes, draw_one_column
    figure, axes = plt.subplots(1, len(panels), figsize=(12, 2.9), layout="constrained")
    for draw_panel, ax in zip(panels, axes, strict=True):
        draw_panel(ax, np.random.default_rng(0))
        ax.set(xticks=[], yticks=[])
    figure.savefig(Path(__file__).with_name("variants.png"), dpi=110)


if __name__ == "__main__":
    main()
