"""The study as an analyst writes it with pandas, scikit-learn and matplotlib.

It does less than ``analyze``: one unrefined fit for each k, silhouettes of a sample only, and no
HTML report. Each command imports only the modules that it needs::

    python sklearn_study.py cluster TABLE [DIRECTORY]
    python sklearn_study.py predict DIRECTORY TABLE OUTPUT_FILE
"""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

K_VALUES = range(2, 11)
SAMPLE_ROWS = 4000


def cluster_table(data, output_directory=None):
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = data if isinstance(data, pd.DataFrame) else pd.read_csv(data)
    values = table.drop(columns=["id", "region"])
    scaler = StandardScaler()
    X = scaler.fit_transform(values)
    fits = [KMeans(k, random_state=0).fit(X) for k in K_VALUES]
    scores = [silhouette_score(X, f.labels_, sample_size=SAMPLE_ROWS, random_state=0) for f in fits]
    best_model = fits[np.argmax(scores)]
    if output_directory is not None:
        output_directory = Path(output_directory)
        output_directory.mkdir(exist_ok=True)
        table.assign(cluster=best_model.labels_).to_csv(
            output_directory / "clusters.csv", index=False
        )
        values.groupby(best_model.labels_).mean().to_csv(output_directory / "profiles.csv")
        joblib.dump(make_pipeline(scaler, best_model), output_directory / "model.joblib")
        draw_figures(
            X, best_model, [fit.inertia_ for fit in fits], scores, values.columns, output_directory
        )
    return best_model.n_clusters


def draw_figures(X, model, inertias, scores, names, output_directory):
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA
    from sklearn.metrics import silhouette_samples

    def create_axes(name, x="", y="", **options):
        figures[name] = Figure(figsize=(5, 4), layout="constrained")
        return figures[name].add_subplot(xlabel=x, ylabel=y, **options)

    figures = {}
    X, labels, centers = X[:SAMPLE_ROWS], model.labels_[:SAMPLE_ROWS], model.cluster_centers_
    create_axes("elbow", "k", "Inertia").plot(K_VALUES, inertias, marker="o")
    create_axes("silhouette_curve", "k", "Mean silhouette").plot(K_VALUES, scores, marker="o")
    scatter, bars = (
        create_axes("scatter", "PC 1", "PC 2"),
        create_axes("silhouettes", "Silhouette", "Row"),
    )
    radar = create_axes("radar", polar=True)
    pca, silhouettes = PCA(2).fit(X), silhouette_samples(X, labels)
    angles = np.linspace(0, 2 * np.pi, len(names) + 1)
    for i, center in enumerate(centers):
        scatter.scatter(*pca.transform(X[labels == i]).T, s=8, rasterized=len(X) > 600, label=i)
        cluster_silhouettes = np.sort(silhouettes[labels == i])
        bars.fill_betweenx(
            np.sum(labels < i) + np.arange(len(cluster_silhouettes)), cluster_silhouettes
        )
        radar.plot(angles, [*center, center[0]], marker="o", label=i)
    scatter.scatter(*pca.transform(centers).T, s=260, marker="*")
    radar.set_xticks(angles[:-1], names)
    scatter.legend()
    radar.legend()
    for name, figure in figures.items():
        figure.savefig(output_directory / f"{name}.svg")


def predict_table(study_directory, data, output_path):
    model, table = joblib.load(Path(study_directory, "model.joblib")), pd.read_csv(data)
    table.assign(cluster=model.predict(table[model.feature_names_in_])).to_csv(
        output_path, index=False
    )


if __name__ == "__main__":
    {"cluster": cluster_table, "predict": predict_table}[sys.argv[1]](*sys.argv[2:])
