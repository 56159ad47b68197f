"""The `KPrototypes` estimator."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kmeans_fast._algorithms.prototypes import PrototypesConfig, fit_prototypes
from kmeans_fast._base import BaseKMeans, publish_fit, resolve_n_init, warn_of_duplicates
from kmeans_fast._datasets.mixed import MixedDataset
from kmeans_fast._datasets.opening import Access
from kmeans_fast._runtime.mapped_files import guard_mapping
from kmeans_fast._runtime.rng import get_thread_local_rng
from kmeans_fast._runtime.threads import get_thread_count, share_cores
from kmeans_fast._runtime.types import Data, Floats, Seed
from kmeans_fast._validation.arrays import check_centers, check_sample_count, check_sample_weight
from kmeans_fast._validation.features import (
    check_feature_count,
    check_feature_names,
    get_feature_attributes,
)
from kmeans_fast._validation.mixed_columns import (
    Column,
    check_numeric_range,
    convert_to_numbers,
    encode_column,
    factorize_column,
    resolve_categorical,
    sort_labels,
    split_columns,
)
from kmeans_fast._validation.parameters import (
    ARRAY_LIKE,
    NONE,
    Constraint,
    integer_at_least,
    one_of,
    real_in_range,
)

type Levels = dict[int, list[Any]]  # by the index of a categorical column, the label of each code

_DEFAULT_N_INIT = 10


class KPrototypes(BaseKMeans):
    """K-prototypes (Huang 1998): k-means for tables with numeric and categorical columns.

    A row's cost is its squared distance to a prototype over the numeric columns, plus `gamma` for
    each categorical column in which they differ. `transform` returns the square roots of the costs.
    A missing category is a category of its own, and one that `fit` did not see is a mismatch.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    gamma : float or None, default=None
        The cost of a mismatch. None is half the numeric columns' mean variance, or 1 if that is 0.
    categorical : int, str, list of those, boolean mask or None, default=None
        The categorical columns, by index or name. None selects those whose dtype is string,
        categorical or boolean, and in an array of objects or strings those that are not numbers.
    init : {"k-means++", "random", "farthest"} or array-like, default="k-means++"
        As for `KMeans`; "k-means++" merges surplus clusters of a sample.
        An array or data frame has the columns and labels of `X`.
    n_init : int or "auto", default="auto"
        The number of starts; the one with the lowest cost is kept. "auto" is 10, or 1 for an array.
    max_iter : int, default=300
        The maximum number of iterations in a start, which ends when no row changes cluster.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
        These two are as for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The prototypes, in the column order of `X`: means, and the most frequent original labels.
        The dtype is object if any column is categorical.
    labels_ : ndarray of shape (n_samples,)
        Each row's cheapest prototype.
    cost_ : float
        The weighted sum of the rows' costs, as in kmodes. `inertia_` is the same number.
    gamma_ : float
    is_categorical_ : ndarray of shape (n_features,)
    n_iter_ : int
    converged_ : bool
        False if the run ended at `max_iter`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeans_fast import KPrototypes
    >>> X = [[0, "a"], [1, "a"], [10, "b"], [11, "b"]]
    >>> sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_.tolist())
    [[0.5, 'a'], [10.5, 'b']]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **{
            name: BaseKMeans._constraints[name]
            for name in ("n_clusters", "max_iter", "random_state", "n_threads")
        },
        "gamma": NONE | real_in_range(0, 1e290),
        "categorical": NONE
        | Constraint("an int or a str", lambda value: isinstance(value, Integral | str))
        | ARRAY_LIKE,
        "init": one_of("k-means++", "random", "farthest") | ARRAY_LIKE,
        "n_init": one_of("auto") | integer_at_least(1),
    }

    gamma_: float
    is_categorical_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        categorical: Any = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Seed = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.categorical = categorical
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            In memory, and not sparse.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        self._check_parameters()
        levels: Levels = {}
        with guard_mapping(X):
            columns = split_columns(X)
            attributes = get_feature_attributes(X, len(columns))
            is_categorical = resolve_categorical(columns, self.categorical)
            values = _encode_columns(columns, is_categorical, levels)
        check_sample_count(values.shape[1], self.n_clusters)
        weights = _copy_weights(sample_weight, values.shape[1])
        n_numeric = len(columns) - len(levels)
        gamma = _estimate_gamma(values[:n_numeric], weights) if self.gamma is None else self.gamma
        init, n_init = self.init, resolve_n_init(self, _DEFAULT_N_INIT)
        if not isinstance(init, str):
            init_columns = split_columns(init)
            check_centers(np.zeros(np.shape(init)), self.n_clusters, len(columns))
            init = _encode_columns(init_columns, is_categorical, levels).T
        elif self.n_init == "auto":
            n_init = _DEFAULT_N_INIT
        with share_cores():
            n_threads = get_thread_count(self.n_threads)
            dataset = MixedDataset(values, n_numeric, float(gamma), weights, n_threads)
            config = PrototypesConfig(self.n_clusters, init, n_init, self.max_iter)
            result = fit_prototypes(dataset, config, get_thread_local_rng(self.random_state))
        warn_of_duplicates(int(np.count_nonzero(result.cluster_weights)), self.n_clusters)
        attributes |= {
            "cluster_centers_": _decode_centers(result.centers, is_categorical, levels),
            "labels_": result.labels,
            "cost_": result.inertia,
            "inertia_": result.inertia,
            "gamma_": dataset.gamma,
            "is_categorical_": is_categorical,
            "n_iter_": len(result.history),
            "converged_": result.converged,
        }
        publish_fit(self, attributes, removed=["feature_names_in_"])
        return self

    def _encode_prototypes(self) -> tuple[Floats, Levels]:
        """Return the prototypes in a `MixedDataset`'s layout, with codes for their labels only."""
        check_is_fitted(self, "cluster_centers_")
        levels: Levels = {}
        columns = split_columns(self.cluster_centers_)
        return np.ascontiguousarray(
            _encode_columns(columns, self.is_categorical_, levels).T
        ), levels

    def _get_centers(self) -> np.ndarray:
        return self._encode_prototypes()[0]

    def _open_for_query(
        self, X: Data, sample_weight: Any, n_features: int, access: Access = Access.SINGLE_PASS
    ) -> MixedDataset:
        with guard_mapping(X):
            columns, (centers, levels) = split_columns(X), self._encode_prototypes()
            check_feature_names(self, X)
            check_feature_count(self, len(columns), n_features)
            values = _encode_columns(columns, self.is_categorical_, levels)
        n_numeric = n_features - len(levels)
        check_numeric_range(np.array([values[:n_numeric, 0], centers[0, :n_numeric]]).T)
        weights = _copy_weights(sample_weight, values.shape[1])
        n_threads = get_thread_count(self.n_threads)
        return MixedDataset(values, n_numeric, self.gamma_, weights, n_threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _copy_weights(sample_weight: Any, n_samples: int) -> Floats | None:
    with guard_mapping(sample_weight):
        weights = check_sample_weight(sample_weight, n_samples)
        return None if weights is None else weights.copy()


def _encode_columns(columns: list[Column], is_categorical: np.ndarray, levels: Levels) -> Floats:
    """Return the columns of a `MixedDataset`. A column that `levels` lacks gets its entry there."""
    values = np.empty((len(columns), len(columns[0].values)))
    for out, index in zip(values, is_categorical.argsort(kind="stable").tolist(), strict=True):
        if is_categorical[index]:
            codes, labels = factorize_column(columns[index])
            if index not in levels:
                levels[index] = sort_labels(labels)
            out[:] = encode_column(codes, labels, levels[index])
        else:
            out[:] = convert_to_numbers(columns[index])
    check_numeric_range(values[: len(columns) - len(levels)])
    return values


def _decode_centers(centers: Floats, is_categorical: np.ndarray, levels: Levels) -> np.ndarray:
    prototypes = np.empty(centers.shape, object if levels else np.float64)
    prototypes[:, is_categorical.argsort(kind="stable")] = centers
    for index, labels in levels.items():
        for prototype in prototypes:
            prototype[index] = labels[int(prototype[index])]
    return prototypes


def _estimate_gamma(numeric_columns: Floats, weights: Floats | None) -> float:
    """kmodes uses standard deviations, which agree for standardized columns but have a unit."""
    # Subtracting a row makes the variance of a constant column exactly 0.
    offsets = numeric_columns - numeric_columns[:, :1]
    if not offsets.any():
        return 1.0
    offsets -= np.average(offsets, axis=1, weights=weights, keepdims=True)
    return float(np.average(offsets * offsets, axis=1, weights=weights).mean()) / 2 or 1.0
