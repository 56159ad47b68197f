"""Every instruction set that this machine supports gives the same results for the same seed."""

import json
import os

import pytest

from helpers.estimators import run_python
from kmeans_fast._runtime.kernels import cpu

INSTRUCTION_SETS = cpu.get_instruction_sets()
pytestmark = pytest.mark.skipif(len(INSTRUCTION_SETS) < 2, reason="needs two instruction sets")

FIT_SCRIPT = """
    import hashlib, json
    import numpy as np
    from scipy import sparse
    from kmeans_fast import BisectingKMeans, KMeans, MiniBatchKMeans, analyze, sweep
    from kmeans_fast import KPrototypes, TrimmedKMeans, train_codebook

    def hash_arrays(*arrays):
        return hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in arrays)).hexdigest()

    def hash_model(model):
        return hash_arrays(model.labels_, model.cluster_centers_, model.inertia_)

    rng = np.random.default_rng(0)
    datasets = {
        "narrow": rng.random((900, 2)),
        "ties": rng.integers(6, size=(900, 3)) / 10,
        "medium": rng.normal(size=(700, 13)),
        "float32": rng.normal(size=(600, 21)).astype(np.float32),
        "wide": rng.normal(size=(300, 300)),
        "sparse": sparse.random_array((400, 50), density=0.3, format="csr", rng=rng),
    }
    hashes = {}
    for name, X in datasets.items():
        weights = rng.random(X.shape[0])
        models = {
            "refine": KMeans(40, refine=True, random_state=0).fit(X),
            "weights": KMeans(7, refine=True, random_state=0).fit(X, sample_weight=weights),
            "cosine": KMeans(7, refine=True, metric="cosine", random_state=0).fit(X),
            "minibatch": MiniBatchKMeans(9, batch_size=100, random_state=0).fit(X),
            "trimmed": TrimmedKMeans(7, random_state=0).fit(X, sample_weight=weights),
            "bisecting": BisectingKMeans(9, random_state=0).fit(X),
        }
        hashes |= {f"{name} {kind}": hash_model(model) for kind, model in models.items()}
        result = sweep(X, range(2, 8), random_state=0)
        scores = hash_arrays(result.inertia, result.silhouette, result.davies_bouldin)
        hashes[f"{name} sweep"] = hash_model(result.best_model), scores, result.reason
    X = np.where(rng.random((700, 13)) < 0.2, np.nan, datasets["medium"])
    result = sweep(X, range(2, 5), random_state=0, metric="nan_euclidean")
    hashes["nan_euclidean"] = hash_model(result.best_model), hash_arrays(result.silhouette)
    model = KPrototypes(5, categorical=2, random_state=0).fit(datasets["ties"])
    hashes["prototypes"] = hash_arrays(model.labels_, model.cost_), str(model.cluster_centers_)
    X = rng.normal(size=(9000, 20)).astype(np.float32)
    hashes["multilevel"] = hash_model(KMeans(70, random_state=0).fit(X))
    for effort in ("low", "high"):
        hashes[effort] = hash_arrays(train_codebook(X, 70, effort=effort, random_state=0))
    study = analyze(datasets["medium"])
    hashes["analyze"] = study.k, hash_arrays(study.labels)
    print(json.dumps(hashes))
"""


def test_fits_sweeps_and_studies_are_identical():
    expected, *others = (
        json.loads(run_python(FIT_SCRIPT, env=os.environ | {"KMEANS_FAST_ISA": name}))
        for name in INSTRUCTION_SETS
    )
    for actual in others:
        assert actual == expected
