"""Projections of rows onto their leading principal axes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.threads import limit_blas_threads
from kmeans_fast._runtime.types import Data, Floats, Rng

type BlockReader = Callable[[], Iterable[Floats]]

MAX_COMPONENTS = 16
_MEDIAN_SAMPLE_SIZE = 15
_OUTLIER_NORM_RATIO = 1e3  # to the median norm
# The covariance matrix is decomposed exactly up to the first width, and up to the second for data
# with at least `_TALL_RATIO` rows per feature. Its cost is cubic in the width.
_MAX_EXACT_FEATURES = 500
_MAX_EXACT_FEATURES_IF_TALL = 1000
_TALL_RATIO = 10
_OVERSAMPLING = 20
_N_SUBSPACE_ITERATIONS = 7


class PrincipalComponents(NamedTuple):
    mean: Floats
    components: Floats  # shape (n_components, n_features), by decreasing variance
    explained_variance_ratio: Floats


@limit_blas_threads()
def fit_pca(
    read_blocks: BlockReader, shape: tuple[int, int], n_components: int
) -> PrincipalComponents:
    """Fit the leading components of the `shape` matrix whose blocks `read_blocks()` yields.

    Narrow data takes one pass. Wide data uses subspace iteration, with one pass per iteration.
    """
    n_samples, n_features = shape
    rank = n_components + _OVERSAMPLING
    tall_limit = min(_MAX_EXACT_FEATURES_IF_TALL, n_samples // _TALL_RATIO)
    basis = None
    if n_features > max(_MAX_EXACT_FEATURES, tall_limit, 2 * rank):
        basis = np.random.default_rng(0).standard_normal((n_features, rank))
        for _ in range(_N_SUBSPACE_ITERATIONS):
            basis = np.linalg.qr(_multiply_covariance(read_blocks, basis)[0]).Q
    product, mean, total_variance = _multiply_covariance(read_blocks, basis)
    variances, axes = np.linalg.eigh(product if basis is None else basis.T @ product)
    variances, axes = variances[::-1][:n_components], axes[:, ::-1][:, :n_components]
    components = np.ascontiguousarray(_flip_signs(axes if basis is None else basis @ axes).T)
    return PrincipalComponents(mean, components, np.maximum(variances, 0) / (total_variance or 1))


def _multiply_covariance(
    read_blocks: BlockReader, basis: Floats | None
) -> tuple[Floats, Floats, float]:
    """Return covariance @ `basis` (None is the identity), the mean and the total variance."""
    n_samples, sum_of_squares = 0, 0.0
    origin = sums = product = np.zeros(1)
    for block in filter(len, read_blocks()):
        if not n_samples:
            origin = block.mean(axis=0)  # near the data, so that the sums do not cancel
        shifted = block - origin
        n_samples += len(shifted)
        sums = sums + shifted.sum(axis=0)
        sum_of_squares += np.vdot(shifted, shifted)
        product = product + shifted.T @ (shifted if basis is None else shifted @ basis)
    offset = sums / n_samples
    product = product / n_samples - np.outer(offset, offset if basis is None else offset @ basis)
    return product, origin + offset, float(sum_of_squares / n_samples - offset @ offset)


@limit_blas_threads()
def compute_principal_components(X: Data, rng: Rng) -> tuple[Floats, Floats]:
    """Project the centered rows and their mean, by ascending variance. Overwrites `X`."""
    if isinstance(X, np.ndarray):
        mean = _subtract_mean(X)
    else:
        X = _drop_empty_columns(X)
        mean = np.zeros(X.shape[1])
    if X.shape[1] > 4 * MAX_COMPONENTS:
        basis = _find_principal_subspace(X, np.ones(X.shape[0]), MAX_COMPONENTS + 10, 4, rng)
        X, mean = X @ basis, mean @ basis
    elif not isinstance(X, np.ndarray):
        X = X.toarray()
    mean += _subtract_mean(X)
    variances, axes = np.linalg.eigh(X.T @ X)
    axes = _flip_signs(axes)[:, variances > 1e-13 * variances[-1]][:, -MAX_COMPONENTS:]
    return X @ axes, mean @ axes


def _flip_signs(axes: Floats) -> Floats:
    """Make the largest loading of each column positive, as scikit-learn does."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])


@limit_blas_threads()
def compute_sketch(dataset: InMemoryDataset, width: int, rng: Rng) -> Floats:
    """Project the rows onto about their first `width` principal axes, centered on a median."""
    sample = RowSampler(dataset).draw_stratified(_MEDIAN_SAMPLE_SIZE, rng)
    if dataset.is_sparse:
        X = _drop_empty_columns(dataset.X.astype(np.float64))
        norms = np.sqrt(X.multiply(X) @ np.ones(X.shape[1]))
    else:
        X = dataset.X - np.median(dataset.take(sample), axis=0)
        norms = np.sqrt(np.einsum("ij,ij->i", X, X))
    # An outlier is scaled down, or rounding would leave no axis but its own.
    outlier_norm = _OUTLIER_NORM_RATIO * np.median(norms[sample]) or norms.max() or 1.0
    row_scales = 1 / np.maximum(norms, outlier_norm)
    if dataset.weights is not None:
        row_scales *= np.sqrt(dataset.weights / dataset.weights.max())
    sketch = X @ _find_principal_subspace(X, row_scales, width, 3, rng)
    return sketch - np.median(sketch[sample], axis=0)


def _find_principal_subspace(
    X: Data, row_scales: Floats, width: int, n_passes: int, rng: Rng
) -> Floats:
    """Return an orthonormal basis by subspace iteration (Halko, Martinsson and Tropp 2011)."""
    basis = X.T @ (row_scales[:, None] * rng.standard_normal((X.shape[0], width)))
    for _ in range(n_passes - 1):
        scores = _orthonormalize(row_scales[:, None] * (X @ _orthonormalize(basis)))
        basis = X.T @ (row_scales[:, None] * scores)
    return _orthonormalize(_orthonormalize(basis))


def _orthonormalize(columns: Floats) -> Floats:
    """Several times faster than QR, but ill-conditioned `columns` need a second call."""
    variances, axes = np.linalg.eigh(columns.T @ columns)
    return columns @ (axes / np.sqrt(np.maximum(variances, 1e-14 * variances[-1] or 1.0)))


def _drop_empty_columns(X: Data) -> Data:
    return X[:, np.union1d(X.indices, [0])]


def _subtract_mean(X: Floats) -> Floats:
    """Center `X` in place, and return the mean."""
    first_row = X[0].copy()
    X -= first_row  # so that a constant column becomes exactly 0
    residual_mean = X.mean(axis=0)
    X -= residual_mean
    return first_row + residual_mean
