"""The `KMeans` estimator and its function forms."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_array

from kmeans_fast._algorithms.convergence import (
    HISTORY_DTYPE,
    ConvergenceCriteria,
    resolve_drift_tol,
)
from kmeans_fast._algorithms.initialization import INIT
from kmeans_fast._algorithms.kmeans import KMeansConfig, fit_kmeans
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._algorithms.seeding import select_plusplus_seeds
from kmeans_fast._base import BaseKMeans, publish_fit, resolve_n_init, warn_of_duplicates
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import EUCLIDEAN, METRICS, Metric
from kmeans_fast._export import convert_to_sklearn
from kmeans_fast._runtime.rng import get_seeding_rng, get_thread_local_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Seed
from kmeans_fast._validation.arrays import check_sample_count, check_unmasked
from kmeans_fast._validation.parameters import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    Constraint,
    check_parameters,
    integer_at_least,
    one_of,
    real_in_range,
)


class KMeans(BaseKMeans):
    """K-means clustering, with scikit-learn's interface and the exact nearest center.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random", "farthest", "k-means||"}, array or callable, default="k-means++"
        How the first centers are chosen. On all but small dense data, "k-means++" and "k-means||"
        seed a small sample and refine the centers on ever larger ones (multilevel initialization),
        unless `drift_tol` is 0. "farthest" takes a random row, then each time the row farthest
        from those taken. A callable gets ``(X, n_clusters, random_state)``.
    n_init : int or "auto", default="auto"
        The number of starts; the one with the lowest inertia is kept. "auto" is 10 for "random"
        and for a callable, and otherwise 1.
    max_iter : int, default=300
        The maximum number of iterations in a start.
    tol : float, default=1e-4
        Stop when the centers' squared shifts add up to at most `tol` times the features' mean
        variance.
    verbose : int, default=0
        Show a progress bar on a terminal, or else print a line per iteration.
    random_state : int, RandomState, Generator or None, default=None
        The source of the seeding's randomness.
    copy_x : bool, default=True
        Has no effect: `X` is never written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both get the fastest exact method.
    drift_tol : float or "auto", default="auto"
        Stop when less than this fraction of rows changes cluster. "auto" is 0.01, or 0 if `tol` is
        below its default. With 0 a run stops where scikit-learn's does.
    drift_scope : {"auto", "cluster", "overall"}, default="auto"
        With "overall", `drift_tol` must hold over all rows. With "cluster", it must hold for the
        rows that enter and that leave each cluster, and the inertia must have stopped falling.
        "auto" is "cluster", or after a multilevel initialization "overall" with a stable inertia.
    refine : bool, default=False
        Run a local search from the best start. The result is never worse.
        For one feature, it is the global optimum.
    metric : {"euclidean", "cosine", "nan_euclidean"}, default="euclidean"
        "cosine" is spherical k-means: only the directions of the rows count, centers have length
        1, and distances and inertia are in 1 - cosine. A zero row gets label 0 and adds nothing to
        centers or inertia.
        "nan_euclidean" treats NaN and masked values as missing: centers, labels and inertia use
        the observed values only, and a row with none gets label -1. `transform` scales distances
        to all features, as `sklearn.metrics.pairwise.nan_euclidean_distances` does.
    n_threads : int or None, default=None
        None uses the cores that the process may use. The result is the same for any number.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest center. A lazy Dask array for Dask input.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centers.
    n_iter_ : int
    converged_ : bool
        False if the run ended at `max_iter`.
    history_ : structured ndarray of shape (n_iter_,)
        Per iteration: ``drift`` (the fraction of rows that changed cluster), ``cluster_drift`` (the
        largest fraction of one cluster that entered or left it) and ``shift`` (the sum of the
        centers' squared shifts).
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeans_fast import KMeans
    >>> KMeans(2, random_state=0).fit([[0], [1], [10], [11]]).inertia_
    1.0
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **BaseKMeans._constraints,
        "init": INIT,
        "n_init": one_of("auto") | integer_at_least(1),
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "drift_tol": one_of("auto") | real_in_range(0, 1),
        "drift_scope": one_of("auto", "cluster", "overall"),
        "refine": BOOLEAN,
        "metric": one_of(*METRICS),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        drift_tol: float | str = "auto",
        drift_scope: str = "auto",
        refine: bool = False,
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.drift_tol = drift_tol
        self.drift_scope = drift_scope
        self.refine = refine
        self.metric = metric
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Also a memmap, a Zarr or HDF5 array, or a Dask array or dataframe.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        with share_cores():
            dataset, attributes = self._open_for_fit(X, sample_weight)
            criteria = ConvergenceCriteria(
                self.max_iter,
                self.tol,
                resolve_drift_tol(self.drift_tol, self.tol),
                self.drift_scope,
            )
            n_init = resolve_n_init(self, default=10)
            config = KMeansConfig(
                self.n_clusters, self.init, n_init, criteria, self.refine, self.verbose
            )
            metric = self._get_metric()
            result = fit_kmeans(
                dataset, metric, config, get_seeding_rng(self.random_state, self.init)
            )
        attributes |= get_result_attributes(result, dataset, metric)
        publish_fit(self, attributes | {"_n_init": n_init}, removed=["feature_names_in_"])
        return self

    def _get_metric(self) -> Metric:
        return METRICS[self.metric]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @classmethod
    def from_centers(cls, centers: Data, **parameters: Any) -> Self:
        """Create a model that predicts, transforms and scores with `centers`.

        Parameters
        ----------
        centers : array-like of shape (n_clusters, n_features)
            A data frame's column names become the model's feature names.
        **parameters
            Other parameters of the model, such as `metric`. A later `fit` starts from `centers`.

        Returns
        -------
        KMeans
        """
        check_unmasked(centers, "centers")
        array = check_array(
            centers, dtype=[np.float64, np.float32], copy=True, input_name="centers"
        )
        model = cls(len(array), **{"init": array.copy(), **parameters})
        publish_fit(model, model._open_for_fit(centers, None)[1] | {"cluster_centers_": array})
        return model

    def to_sklearn(self) -> Any:
        """Convert to scikit-learn's class, for exporters that check the type.

        Returns
        -------
        sklearn.cluster.KMeans
        """
        return convert_to_sklearn(self, "KMeans")


def get_result_attributes(result: KMeansResult, dataset: Dataset, metric: Metric) -> dict[str, Any]:
    """Return the fitted attributes of a `KMeans` for `result`, and warn of empty clusters."""
    warn_of_duplicates(int(np.count_nonzero(result.cluster_weights)), len(result.centers))
    return {
        "cluster_centers_": result.centers.astype(dataset.dtype, copy=False),
        "labels_": result.labels,
        "inertia_": result.inertia * metric.inertia_scale,
        "n_iter_": len(result.history),
        "converged_": result.converged,
        "history_": np.fromiter(result.history, HISTORY_DTYPE, len(result.history)),
    }


def k_means(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: bool = False,
    tol: float = 1e-4,
    random_state: Seed = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    **parameters: Any,
) -> tuple[Any, ...]:
    """Fit a `KMeans` and return its results.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), default=None
    init, n_init, max_iter, verbose, tol, random_state, copy_x, algorithm, **parameters
        Parameters of `KMeans`.
    return_n_iter : bool, default=False

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of shape (n_samples,)
    inertia : float
    n_iter : int
        Only if `return_n_iter`.
    """
    model = KMeans(
        n_clusters,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        verbose=verbose,
        tol=tol,
        random_state=random_state,
        copy_x=copy_x,
        algorithm=algorithm,
        **parameters,
    ).fit(X, sample_weight=sample_weight)
    result = (model.cluster_centers_, model.labels_, model.inertia_)
    return (*result, model.n_iter_) if return_n_iter else result


_PLUSPLUS_CONSTRAINTS = {
    "n_clusters": integer_at_least(1),
    "random_state": RANDOM_STATE,
    "n_local_trials": integer_at_least(1) | NONE,
}


def kmeans_plusplus(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose initial centers by greedy k-means++, as scikit-learn does for the same seed.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), default=None
    x_squared_norms : array-like of shape (n_samples,), default=None
        Not needed; only its length is checked.
    random_state : int, RandomState, Generator or None, default=None
    n_local_trials : int, default=None
        The number of candidate rows for each center; ``2 + int(log(n_clusters))`` by default.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The centers' row indices in `X`.
    """
    check_parameters("kmeans_plusplus", _PLUSPLUS_CONSTRAINTS, locals())
    with share_cores():
        dataset = as_dataset(X, sample_weight)
        check_sample_count(dataset.n_samples, n_clusters)
        if x_squared_norms is not None and len(x_squared_norms) != dataset.n_samples:
            raise ValueError(
                f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the "
                f"length of n_samples {dataset.n_samples}."
            )
        rng = get_thread_local_rng(random_state)
        indices = select_plusplus_seeds(dataset, EUCLIDEAN, n_clusters, rng, n_local_trials)
        return dataset.take(indices).astype(dataset.dtype, copy=False), np.array(indices)
