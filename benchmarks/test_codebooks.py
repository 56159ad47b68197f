"""``train_codebook`` beside the codebook trainers, each in its own fastest modes.

``python -m benchmarks.tradeoff DIRECTORY/codebooks.json`` compares them at equal inertia.
"""

import functools
from functools import partial

import numpy as np
import pytest

from . import datasets, generators, peers
from .harness import compare

REPORT_NAME = "codebooks"
EVALUATION_ROWS = 100_000
QUERY_COUNT = 5000  # the standard error of a difference in recall is then 0.002
SCANNED_FRACTION = 0.01
SQ8 = {"quantizer": "sq8", "full_precision_final_centroids": True}
CASES = {
    "minilm": (lambda: datasets.load_array("minilm", np.float32), 2048),
    "glove": (lambda: datasets.load_array("glove", np.float32), 4096),
    "subvectors": (lambda: load_case("minilm")[0].reshape(-1, 8)[:1_000_000], 256),
    "fashion": (datasets.load_fashion_mnist, 1024),
    "mixture-1Mx128": (lambda: generators.make_mixture(1_000_000, 128, np.float32), 16_384),
}


@functools.lru_cache(maxsize=1)
def load_case(case):
    load_data, n_clusters = CASES[case]
    return load_data(), n_clusters


def train_codebook(X, n_clusters, **options):
    import kmeans_fast

    return kmeans_fast.train_codebook(X, n_clusters, random_state=0, **options)


def compute_inertia(X, centers):
    """Return the exact inertia of evenly spaced rows, identically for every library."""
    from kmeans_fast import KMeans

    return {"inertia": -KMeans.from_centers(centers).score(X[:: -(-len(X) // EVALUATION_ROWS)])}


train_faiss = partial(peers.train_faiss_codebook, "Kmeans")
train_superkmeans = peers.train_superkmeans_codebook
TRAINERS = {
    **{
        f"kmeans_fast:{effort}": partial(train_codebook, effort=effort)
        for effort in ("medium", "low", "high")
    },
    "faiss": train_faiss,
    "faiss:SuperKmeans": partial(peers.train_faiss_codebook, "SuperKmeans"),
    "rabitqlib": peers.train_qg_codebook,
    "SuperKMeans:flat": partial(train_superkmeans, hierarchical=False),
    "SuperKMeans:flat-sq8": partial(train_superkmeans, hierarchical=False, **SQ8),
    "SuperKMeans:tree": partial(train_superkmeans, hierarchical=True),
    "SuperKMeans:tree-sq8": partial(train_superkmeans, hierarchical=True, **SQ8),
}


@compare(TRAINERS)
@pytest.mark.parametrize("case", CASES)
def test_training(run_benchmark, case):
    """Time to a codebook"""
    X, n_clusters = load_case(case)
    run_benchmark(X, n_clusters, get_metrics=partial(compute_inertia, X), warmup=(X[:8000], 256))


def compute_ivf_metrics(X, queries, centers):
    """Return recall@10 after scanning `SCANNED_FRACTION` of `X`, and the lists' imbalance."""
    faiss = pytest.importorskip("faiss")
    quantizer = faiss.IndexFlatL2(X.shape[1])
    quantizer.add(centers)
    index = faiss.IndexIVFFlat(quantizer, X.shape[1], len(centers))
    index.add(X)
    expected = faiss.knn(queries, X, 10)[1]
    fractions, recalls = [], []
    for nprobe in (4, 8, 12, 16, 24, 32, 48):
        index.nprobe = nprobe
        faiss.cvar.indexIVF_stats.reset()
        actual = index.search(queries, 10)[1]
        fractions.append(faiss.cvar.indexIVF_stats.ndis / len(queries) / len(X))
        recalls.append((actual[:, :, None] == expected[:, None]).any(axis=1).mean())
    recall = np.interp(np.log(SCANNED_FRACTION), np.log(fractions), recalls)
    return {"recall@10": float(recall), "imbalance factor": index.invlists.imbalance_factor()}


@compare({"kmeans_fast": train_codebook, "faiss": train_faiss})
@pytest.mark.parametrize("case", ["minilm", "glove"])
def test_ivf_index(run_benchmark, case):
    """Centers for IndexIVFFlat at effort="medium", with held-out queries"""
    X, n_clusters = load_case(case)
    is_query = np.arange(len(X)) % (len(X) // QUERY_COUNT) == 0
    get_metrics = partial(compute_ivf_metrics, X[~is_query], X[is_query])
    run_benchmark(X[~is_query], n_clusters, get_metrics=get_metrics, warmup=(X[:8000], 256))


def train_faiss_quantizer(X, n_clusters, n_subspaces):
    import faiss

    quantizer = faiss.ProductQuantizer(X.shape[1], n_subspaces, n_clusters.bit_length() - 1)
    quantizer.train(X)
    return faiss.vector_to_array(quantizer.centroids).reshape(n_subspaces, n_clusters, -1)


def compute_quantizer_error(X, codebooks):
    pairs = zip(np.hsplit(X, len(codebooks)), codebooks, strict=True)
    return {"inertia": sum(compute_inertia(*pair)["inertia"] for pair in pairs)}


@compare(
    {
        "kmeans_fast": partial(train_codebook, n_subspaces=48),
        "faiss": partial(train_faiss_quantizer, n_subspaces=48),
    }
)
@pytest.mark.parametrize("case", ["minilm"])
def test_product_quantizer(run_benchmark, case):
    """A product quantizer of 48 x 256"""
    X = load_case(case)[0]
    run_benchmark(X, 256, get_metrics=partial(compute_quantizer_error, X), warmup=(X[:640], 16))


def train_from_file(path, n_clusters):
    """Return the peak resident memory in MB, which includes the mapped file."""
    import resource

    train_codebook(np.load(path, mmap_mode="r"), n_clusters)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@compare({"train_codebook": train_from_file})
@pytest.mark.parametrize("case", ["5Mx64-k262144"])
def test_large_file(run_benchmark, case, tmp_path):
    """262,144 centers from a file of 5M x 64"""
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (5_000_000, 64))
    for seed, start in enumerate(range(0, len(X), 500_000)):
        X[start : start + 500_000] = generators.make_mixture(500_000, 64, np.float32, seed=seed)
    np.save(tmp_path / "warmup.npy", X[:2000])
    run_benchmark(
        str(tmp_path / "X.npy"),
        262_144,
        get_metrics=lambda megabytes: {"peak MB": megabytes},
        warmup=(str(tmp_path / "warmup.npy"), 16),
    )
