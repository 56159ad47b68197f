"""Writes this version's pickles and model.json to tests/stored/. Run it once for each release.

Files of earlier releases stay as they are: every later release must still load them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import sklearn.cluster

import kmeans_fast
from kmeans_fast import faiss

DIRECTORY = Path(__file__).parents[1] / "stored"
X = (np.arange(120).reshape(40, 3) ** 2 % 23).astype(np.float32)
_SKLEARN_NAMES = ("KMeans", "MiniBatchKMeans", "BisectingKMeans")


def fit_models():
    """Return a model of each class and metric, for which `predict(X)` equals `labels_`."""
    models = [
        getattr(kmeans_fast, name)(4, metric=metric, random_state=0).fit(X)
        for name in _SKLEARN_NAMES
        for metric in ("euclidean", "cosine")
    ]
    return [
        *models,
        kmeans_fast.MiniBatchKMeans(4, random_state=0).partial_fit(X),
        kmeans_fast.KMeans(4, metric="nan_euclidean", random_state=0).fit(X),
        kmeans_fast.KMeans(4, refine=True, random_state=0).fit(X),
        kmeans_fast.ConstrainedKMeans(4, size_min=2, random_state=0).fit(X),
        kmeans_fast.TrimmedKMeans(4, trim_fraction=0.2, random_state=0).fit(X),
        kmeans_fast.KPrototypes(4, categorical=[2], random_state=0).fit(X),
    ]


def fit_other_objects():
    """Return the picklable objects that are not estimators of kmeans_fast."""
    kmeans_fast.patch_sklearn()
    patched = [getattr(sklearn.cluster, name)(4, random_state=0).fit(X) for name in _SKLEARN_NAMES]
    kmeans_fast.unpatch_sklearn()
    faiss_model = faiss.Kmeans(3, 4, min_points_per_centroid=1)
    faiss_model.train(X)
    return {
        "patched": patched,
        "faiss": (faiss_model, faiss_model.assign(X)),
        "sweep": kmeans_fast.sweep(X, random_state=0),
    }


def create_table():
    """Return a table whose model has every optional key of model.json."""
    rows = np.arange(120)
    group, noise = rows % 3, rows * 37 % 101 / 101
    return {
        "lat": 40 + 5 * group + noise,
        "lon": 10 - 7 * group + noise[::-1],
        "spend": np.round(np.exp(1 + 6 * noise**3), 2),
        "age": np.where(rows % 30 == 1, -999, 25 + 15 * group + rows % 7),
        "height": np.where(rows == 5, 17_000, 160 + 20 * noise),
        "member": (rows % 4 == 0).astype(int),
        "city": [f"town {i}" if i < 4 else ["Oslo", "Lima", "Pune"][i % 3] for i in rows],
        "joined": [f"{1 + i % 28}/{1 + i % 12}/{2020 + i % 3}" for i in rows],
        "wait": (1000 * rows % 86_400).astype("m8[s]"),
        "embedding": np.column_stack([group, noise]).tolist(),
    }


def write_release_files(version):
    with (DIRECTORY / f"{version}.pickle").open("xb") as file:
        pickle.dump(fit_models(), file, 4)
    with (DIRECTORY / f"{version}.objects.pickle").open("xb") as file:
        pickle.dump(fit_other_objects(), file, 4)
    table = create_table()
    study = kmeans_fast.analyze(table, columns=list(table), k=3, pca=4, names="a,b,c")
    (DIRECTORY / f"{version}.model.json").write_text(study.model.to_json())
    prediction = study.predict(table)
    expected = {"labels": prediction.labels.tolist(), "distances": prediction.distances.tolist()}
    (DIRECTORY / f"{version}.prediction.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_release_files(kmeans_fast.__version__)
