"""The `ConstrainedKMeans` estimator."""

from typing import Any, ClassVar, Self

from kmeans_fast._algorithms.constrained.fit import assign_within_limits, fit_constrained_kmeans
from kmeans_fast._algorithms.constrained.limits import SIZE_LIMIT, resolve_size_limits
from kmeans_fast._algorithms.convergence import ConvergenceCriteria, resolve_drift_tol
from kmeans_fast._algorithms.initialization import INIT
from kmeans_fast._algorithms.kmeans import KMeansConfig
from kmeans_fast._base import BaseKMeans, publish_fit, resolve_n_init
from kmeans_fast._datasets.opening import Access, is_dask_collection
from kmeans_fast._distance_metrics import EUCLIDEAN
from kmeans_fast._kmeans import get_result_attributes
from kmeans_fast._runtime.rng import get_seeding_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Labels, Seed
from kmeans_fast._validation.parameters import Constraint, integer_at_least, one_of, real_in_range


class ConstrainedKMeans(BaseKMeans):
    """K-means with limits on the cluster sizes (Bradley et al. 2000).

    Each assignment has the lowest inertia that the limits allow for its centers, so a row may
    belong to another center than its nearest.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    size_min, size_max : float, array-like of shape (n_clusters,) or None, default=None
        The minimum and maximum number of rows in each cluster, or with `sample_weight` their summed
        weight. None is no limit. Row counts always satisfy the limits. A row cannot be divided, so
        a summed weight may miss its limits, but by less than the largest weight of one row.
    init : {"k-means++", "random", "farthest", "k-means||"}, array or callable, default="k-means++"
        As in `KMeans`. The i-th row of an array is the center of the cluster with the i-th limits.
        If the limits keep every cluster large, "k-means++" starts from fits of samples.
    n_init : int or "auto", default="auto"
        The number of starts, as in `KMeans`.
    max_iter : int, default=300
        The maximum number of iterations in a start.
    tol : float, default=1e-4
        The tolerance on the centers' shift, as in `KMeans`.
    verbose : int, default=0
        Show a progress bar on a terminal, or else print a line per iteration.
    random_state : int, RandomState, Generator or None, default=None
        The source of the seeding's randomness.
    drift_tol : float or "auto", default="auto"
        The tolerance on the fraction of each cluster's rows that changes, as in `KMeans`.
    n_threads : int or None, default=None
        None uses the cores that the process may use. The result is the same for any number.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Equal to ``predict(X, apply_limits=True)`` with the same weights. A row of weight 0 has its
        nearest center.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        Each cluster's row count or summed weight, as float64.
    inertia_ : float
        The weighted sum of squared distances from the rows to the centers of their `labels_`.
    n_iter_ : int
    converged_ : bool
        False if the run ended at `max_iter`.
    history_ : structured ndarray of shape (n_iter_,)
        As in `KMeans`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeans_fast import ConstrainedKMeans
    >>> model = ConstrainedKMeans(2, size_max=2, random_state=0).fit([[0], [1], [2], [10]])
    >>> model.cluster_sizes_.tolist(), model.inertia_
    ([2.0, 2.0], 32.5)
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **BaseKMeans._constraints,
        "size_min": SIZE_LIMIT,
        "size_max": SIZE_LIMIT,
        "init": INIT,
        "n_init": one_of("auto") | integer_at_least(1),
        "drift_tol": one_of("auto") | real_in_range(0, 1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: Any = None,
        size_max: Any = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        drift_tol: float | str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.drift_tol = drift_tol
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X` within the limits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense. A memmap is read in place; a Zarr, HDF5 or Dask array is loaded into memory.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            The limits then apply to the summed weights.

        Returns
        -------
        self
        """
        _check_row_order(X)
        with share_cores():
            dataset, attributes = self._open_for_fit(X, sample_weight, Access.RANDOM)
            limits = resolve_size_limits(dataset, self.n_clusters, self.size_min, self.size_max)
            criteria = ConvergenceCriteria(
                self.max_iter, self.tol, resolve_drift_tol(self.drift_tol, self.tol)
            )
            n_init = resolve_n_init(self, default=10)
            config = KMeansConfig(
                self.n_clusters, self.init, n_init, criteria, verbose=self.verbose
            )
            rng = get_seeding_rng(self.random_state, self.init)
            result = fit_constrained_kmeans(dataset, limits, config, rng)
        attributes |= get_result_attributes(result, dataset, EUCLIDEAN)
        attributes["cluster_sizes_"] = result.cluster_weights
        publish_fit(self, attributes, removed=["feature_names_in_"])
        return self

    def predict(self, X: Data, *, apply_limits: bool = False, sample_weight: Any = None) -> Labels:
        """Return each row's nearest center, or the optimal assignment within the limits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        apply_limits : bool, default=False
            Apply `size_min` and `size_max` to the rows of `X`; the training rows do not count. For
            another number of rows, change the limits with `set_params` first.
        sample_weight : array-like of shape (n_samples,), default=None
            With `apply_limits`, the limits apply to the summed weights. Otherwise it has no effect.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        if not apply_limits:
            return super().predict(X)
        centers = self._get_centers()
        _check_row_order(X)
        with share_cores():
            dataset = self._open_for_query(X, sample_weight, centers.shape[1], Access.RANDOM)
            limits = resolve_size_limits(dataset, len(centers), self.size_min, self.size_max)
            return assign_within_limits(dataset, limits, centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _check_row_order(X: Data) -> None:
    """A label depends on all rows, so it cannot be recomputed for rows that Dask has reordered."""
    if is_dask_collection(X):
        from kmeans_fast._datasets.dask_checks import has_positional_rows

        if not has_positional_rows(X):
            raise TypeError(
                "Size limits need a fixed row order, which a Dask dataframe or a shuffled Dask "
                "array lacks. Pass X.compute()."
            )
