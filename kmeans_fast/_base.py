"""What the estimators share: validation, publishing a fit, and the methods of a fitted model."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from kmeans_fast._algorithms.assignment import (
    compute_distances,
    compute_inertia,
    find_nearest_centers,
    predict_labels,
)
from kmeans_fast._algorithms.initialization import is_array_init
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.opening import Access, as_dataset, is_dask_collection
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Labels
from kmeans_fast._validation.arrays import as_query_centers, check_sample_count
from kmeans_fast._validation.features import (
    check_feature_count,
    check_feature_names,
    get_feature_attributes,
)
from kmeans_fast._validation.parameters import (
    N_THREADS,
    RANDOM_STATE,
    VERBOSE,
    Constraint,
    check_parameters,
    integer_at_least,
    real_in_range,
)

_PACKAGE_DIRECTORY = (__file__.removesuffix("_base.py"),)
_MAX_SERIAL_WORK = 1 << 14  # multiply-adds, for which counting the cores is a measurable cost
_SEARCH_CONSTRAINTS = {"n_nearest": integer_at_least(1)}


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside this package."""
    warnings.warn(message, category, skip_file_prefixes=_PACKAGE_DIRECTORY)


def warn_of_duplicates(n_distinct_clusters: int, n_clusters: int) -> None:
    if n_distinct_clusters < n_clusters:
        warn_caller(
            f"Number of distinct clusters ({n_distinct_clusters}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
        )


def resolve_n_init(estimator: Any, default: int) -> int:
    """Return the number of starts. "auto" is `default` for "random" or a callable, else 1."""
    init, n_init = estimator.init, estimator.n_init
    if isinstance(n_init, str):
        return default if callable(init) or (isinstance(init, str) and init == "random") else 1
    if n_init != 1 and is_array_init(init):
        warn_caller(
            "Explicit initial center position passed: performing only one init in "
            f"{type(estimator).__name__} instead of n_init={n_init}.",
            RuntimeWarning,
        )
        return 1
    return int(n_init)


def publish_fit(estimator: Any, attributes: dict[str, Any], removed: Iterable[str] = ()) -> None:
    """Set `attributes` and delete `removed` in one step.

    A failed fit therefore changes nothing, and another thread sees the old fit or the new one.
    """
    state = vars(estimator).copy()
    for name in removed:
        state.pop(name, None)
    state.update(attributes)
    estimator.__dict__ = state


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    _estimator_type = "clusterer"  # read by yellowbrick
    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_clusters": integer_at_least(1),
        "max_iter": integer_at_least(1),
        "tol": real_in_range(0),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "n_threads": N_THREADS,
    }
    _renamed_attributes: ClassVar[dict[str, str]] = {}  # from their names in 0.1.0 pickles

    n_clusters: int
    n_threads: int | None
    cluster_centers_: np.ndarray
    labels_: Labels
    inertia_: float

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _get_metric(self) -> Metric:
        return EUCLIDEAN

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self._constraints, vars(self))

    def _open_dataset(
        self, X: Data, sample_weight: Any, access: Access, n_threads: int | None
    ) -> Dataset:
        metric = self._get_metric()
        X = metric.prepare_input(X)
        return as_dataset(X, sample_weight, n_threads, access, metric.transform_block)

    def _open_for_fit(
        self, X: Data, sample_weight: Any, access: Access = Access.MULTI_PASS
    ) -> tuple[Any, dict[str, Any]]:
        """Return the dataset, and the fitted attributes that describe its features."""
        self._check_parameters()
        dataset = self._open_dataset(X, sample_weight, access, self.n_threads)
        check_sample_count(dataset.n_samples, self.n_clusters)
        return dataset, get_feature_attributes(X, dataset.n_features)

    def _open_for_query(
        self, X: Data, sample_weight: Any, n_features: int, access: Access = Access.SINGLE_PASS
    ) -> Any:
        check_feature_names(self, X)
        is_tiny = type(X) is np.ndarray and X.size * len(self.cluster_centers_) <= _MAX_SERIAL_WORK
        dataset = self._open_dataset(X, sample_weight, access, 1 if is_tiny else self.n_threads)
        check_feature_count(self, dataset.n_features, n_features)
        return dataset

    def _align_labels(self, X: Data, labels: Labels, label_block: Callable[..., Labels]) -> Labels:
        """Return `labels` of the loaded `X`, or lazy ones if Dask may reorder the rows of `X`."""
        if not is_dask_collection(X):
            return labels
        from kmeans_fast._datasets.dask_checks import has_positional_rows

        if has_positional_rows(X):
            return labels
        transform = self._get_metric().transform_block
        return as_dataset(X, transform=transform).map_rows(label_block, (), np.int32)

    def _get_centers(self) -> np.ndarray:
        """Read `cluster_centers_` once: a user or another thread may replace it."""
        if not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        return as_query_centers(self.cluster_centers_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def fit_predict(self, X: Data, y: Any = None, sample_weight: Any = None) -> Labels:
        """Fit, and return each row's cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Data, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return each row's distances to the centers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Data) -> Labels:
        """Return the index of each row's nearest center; the lowest index wins a tie.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        centers = self._get_centers()
        with share_cores():
            dataset = self._open_for_query(X, None, centers.shape[1])
            return predict_labels(dataset, self._get_metric(), centers)

    def find_nearest_centers(self, X: Data, n_nearest: int = 1) -> tuple[np.ndarray, Labels]:
        """Return each row's `n_nearest` nearest centers, without computing all of `transform`.

        All centers are searched, even by an estimator whose `predict` follows another rule.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        n_nearest : int, default=1
            At most the number of centers.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_nearest)
            Ascending in each row, in the unit of `transform`.
        labels : ndarray of shape (n_samples, n_nearest)
            The indices of those centers; the lowest index comes first in a tie.
        """
        centers = self._get_centers()
        check_parameters("find_nearest_centers", _SEARCH_CONSTRAINTS, {"n_nearest": n_nearest})
        if n_nearest > len(centers):
            raise ValueError(f"n_nearest={n_nearest} should be <= n_clusters={len(centers)}.")
        with share_cores():
            dataset = self._open_for_query(X, None, centers.shape[1])
            return find_nearest_centers(dataset, self._get_metric(), centers, int(n_nearest))

    def transform(self, X: Data) -> np.ndarray:
        """Return the distances from the rows to the centers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
        """
        centers = self._get_centers()
        with share_cores():
            dataset = self._open_for_query(X, None, centers.shape[1])
            return compute_distances(dataset, self._get_metric(), centers)

    def score(self, X: Data, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative inertia of `X` for the fitted centers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        centers, metric = self._get_centers(), self._get_metric()
        with share_cores():
            dataset = self._open_for_query(X, sample_weight, centers.shape[1])
            return -compute_inertia(dataset, metric, centers) * metric.inertia_scale

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_dask_collection(state.get("labels_")):
            from kmeans_fast._datasets.dask_outputs import detach_labels

            state["labels_"] = detach_labels(state["labels_"])
            if state["labels_"] is None:
                del state["labels_"]
                warn_caller(
                    "labels_ is not pickled: its Dask cluster is closed, its source files are "
                    "missing, or it exceeds the working memory. predict gives the same labels."
                )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        renamed = self._renamed_attributes
        super().__setstate__({renamed.get(name, name): value for name, value in state.items()})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
