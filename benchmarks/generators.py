"""Seeded generators of dense and sparse synthetic data."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize


def make_mixture(n_samples, n_features, dtype=np.float64, *, n_components=60, seed=0, rotate=True):
    """Overlapping Gaussians of unequal size and variance, with a decaying spectrum.

    Well-separated blobs would overstate the gain from pruning. ``rotate`` distributes the variance
    evenly over the columns, in O(n_features**3) time.
    """
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(n_components, n_features))
    scales = rng.uniform(0.5, 1.5, n_components)
    probabilities = rng.dirichlet(np.full(n_components, 2.0))
    components = rng.choice(n_components, n_samples, p=probabilities)
    X = rng.normal(size=(n_samples, n_features))
    X *= scales[components, None]
    X += means[components]
    X /= np.sqrt(np.arange(1, n_features + 1))
    if rotate:
        X = X @ np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
    return X.astype(dtype, copy=False)


def make_uniform(n_samples, n_features, dtype=np.float32, *, seed=0):
    return np.random.default_rng(seed).random((n_samples, n_features), dtype)


def make_heavy_tailed(n_samples, n_features, dtype=np.float32, *, seed=0):
    """Student's t distribution with two degrees of freedom, whose variance is infinite."""
    return np.random.default_rng(seed).standard_t(2, (n_samples, n_features)).astype(dtype)


def make_blobs(n_samples, n_features, dtype, *, seed=0):
    """Thirty isotropic Gaussians of equal size and unit variance."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(-10, 10, (30, n_features))
    return (rng.choice(means, n_samples) + rng.normal(size=(n_samples, n_features))).astype(dtype)


def make_skewed(n_samples, n_features, dtype, *, seed=0):
    """A mixture of log-normal distributions."""
    X = make_mixture(n_samples, n_features, dtype, seed=seed)
    return np.exp(X / X.std())


def make_embeddings(n_samples, n_features, dtype, *, seed=0):
    """Unit-norm rows from a mixture of 500 components."""
    return normalize(make_mixture(n_samples, n_features, dtype, n_components=500, seed=seed))


def resample_rows(X, n_samples):
    return X[np.random.default_rng(0).integers(len(X), size=n_samples)]


def sort_rows(X):
    return X[np.argsort(X[:, 0])]


def make_sparse_one_hot(n_samples, n_variables=5, n_categories=20):
    """Categorical variables; each has the mode of the row's group with probability 0.5."""
    rng, shape = np.random.default_rng(0), (n_samples, n_variables)
    modes = rng.integers(n_categories, size=(30, n_variables))[rng.integers(30, size=n_samples)]
    categories = np.where(rng.random(shape) < 0.5, modes, rng.integers(n_categories, size=shape))
    indices = (categories + n_categories * np.arange(n_variables)).ravel()
    indptr = np.arange(0, indices.size + 1, n_variables)
    return sparse.csr_matrix((np.ones(indices.size), indices, indptr))


def make_short_texts(n_samples, n_words=8):
    """Unit-norm rows. Many share no word with any initial center, so their distances all tie."""
    rng, nnz = np.random.default_rng(0), n_samples * n_words
    coordinates = np.arange(nnz) // n_words, (50_000 * rng.random(nnz) ** 3).astype(int)
    return normalize(sparse.csr_matrix((rng.random(nnz), coordinates)))


def hash_columns(X, n_features=2**20):
    """Move the columns to random indices, as ``HashingVectorizer`` does."""
    columns = np.random.default_rng(0).integers(n_features, size=X.shape[1], dtype=np.int32)
    X = sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (X.shape[0], n_features))
    X.sum_duplicates()
    return X


def make_nearly_dense(n_samples, n_features):
    X = make_mixture(n_samples, n_features)
    return sparse.csr_matrix(X * (np.random.default_rng(1).random(X.shape) < 0.9))
