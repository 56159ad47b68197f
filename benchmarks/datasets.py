"""The benchmark cases, by name: ``X, n_clusters = load_case("glove")``.

Synthetic cases have fixed seeds. The others are read from the directory ``KMEANS_FAST_DATA``, or
from Debian's package ``dataset-fashion-mnist``. Their sources:

========= ======================================================================================
wine      Forina et al., UCI; as bundled with scikit-learn, standardized
letter    Slate, UCI
cities    GeoNames; latitude and longitude
skin      Bhatt and Dhall, UCI
glove     Pennington, Socher and Manning
fashion   Xiao, Rasul and Vollgraf
minilm    all-MiniLM-L6-v2 (Reimers et al.) embeddings of lines from 20 Newsgroups (Lang)
========= ======================================================================================
"""

import functools
import gzip
import os
from pathlib import Path

import numpy as np
import sklearn.datasets
from scipy import sparse
from sklearn.preprocessing import scale

from .generators import make_heavy_tailed, make_mixture, make_uniform, resample_rows, sort_rows
from .random_shapes import RandomShape

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")


class MissingDataError(Exception):
    """An external dataset is not installed; the message says how to supply it."""


def get_data_path(name):
    """Return the path of the file ``name`` in the directory ``KMEANS_FAST_DATA``."""
    data_directory = os.environ.get("KMEANS_FAST_DATA")
    if not data_directory or not Path(data_directory, name).exists():
        raise MissingDataError(f"set KMEANS_FAST_DATA to a directory that contains {name}")
    return Path(data_directory, name)


def load_array(name, dtype):
    return np.load(get_data_path(f"speed/{name}.npy")).astype(dtype, order="C")


def load_newsgroups():
    """Load 20 Newsgroups (Lang) as TF-IDF rows in CSR format."""
    return sparse.load_npz(get_data_path("speed/newsgroups_tfidf.npz"))


def load_wine():
    return np.ascontiguousarray(scale(sklearn.datasets.load_wine().data))


def load_fashion_mnist():
    if not FASHION_DIRECTORY.exists():
        raise MissingDataError("install Debian's package dataset-fashion-mnist")
    paths = [FASHION_DIRECTORY / f"{split}-images-idx3-ubyte.gz" for split in ("train", "t10k")]
    pixels = [
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16) for path in paths
    ]
    return np.concatenate(pixels, dtype=np.float32).reshape(-1, 28 * 28)


# name: (function that returns X, n_clusters)
CASES = {
    "wine": (load_wine, 3),
    "letter": (lambda: load_array("letter", np.float64), 26),
    "cities-k100": (lambda: load_array("cities", np.float64), 100),
    "cities-k1000": (lambda: load_array("cities", np.float64), 1000),
    "skin": (lambda: load_array("skin", np.float32), 16),
    "mixture-1Mx4": (lambda: make_mixture(1_000_000, 4), 3),
    "mixture-1Mx16": (lambda: make_mixture(1_000_000, 16), 10),
    "mixture-500kx32": (lambda: make_mixture(500_000, 32, np.float32), 100),
    "glove": (lambda: load_array("glove", np.float32), 256),
    "fashion-k10": (load_fashion_mnist, 10),
    "fashion-k256": (load_fashion_mnist, 256),
    "minilm": (lambda: load_array("minilm", np.float32), 1024),
}
SHAPES = {
    "d1": (lambda: make_mixture(500_000, 1), 20),
    "d7": (lambda: make_mixture(300_000, 7), 37),
    "d23": (lambda: make_mixture(100_000, 23, np.float32), 61),
    "d97": (lambda: make_mixture(50_000, 97), 50),
    "d1536": (lambda: make_mixture(10_000, 1536, np.float32), 64),
    "k2": (lambda: make_mixture(500_000, 24, np.float32), 2),
    "k2000": (lambda: make_mixture(20_000, 12, np.float32), 2000),
    "k20000": (lambda: make_mixture(50_000, 8, np.float32), 20_000),
    "uniform": (lambda: make_uniform(50_000, 40), 64),
    "heavy-tails": (lambda: make_heavy_tailed(100_000, 32), 50),
    "duplicates": (lambda: resample_rows(make_mixture(2000, 10), 300_000), 40),
    "sorted": (lambda: sort_rows(make_mixture(200_000, 12, np.float32)), 48),
    "weighted": (lambda: make_mixture(150_000, 20), 30),
    "fortran": (lambda: np.asfortranarray(make_mixture(150_000, 30)), 24),
}


@functools.lru_cache(maxsize=1)  # the implementations of one case run consecutively
def load_case(case):
    """Return ``X, n_clusters`` for a key of ``CASES`` or ``SHAPES``, or for a `RandomShape`."""
    if isinstance(case, RandomShape):
        return case.make_data(), case.n_clusters
    load_data, n_clusters = (CASES | SHAPES)[case]
    return load_data(), n_clusters


def make_sample_weight(case, X):
    """Return the case's ``sample_weight``, which is None for all cases but one."""
    if case != "weighted":
        return None
    return np.random.default_rng(0).lognormal(size=len(X)).astype(X.dtype)


def draw_initial_centers(X, n_clusters):
    """Draw distinct rows, because libraries differ in how they relocate empty clusters."""
    rows = X[np.random.default_rng(0).permutation(len(X))[: 4 * n_clusters]]
    first_indices = np.unique(rows, axis=0, return_index=True)[1]
    return np.ascontiguousarray(rows[np.sort(first_indices)[:n_clusters]])
