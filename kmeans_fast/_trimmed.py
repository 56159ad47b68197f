"""The `TrimmedKMeans` estimator."""

import math
from functools import partial
from typing import Any, ClassVar, Self

from kmeans_fast._algorithms.convergence import ConvergenceCriteria, resolve_drift_tol
from kmeans_fast._algorithms.kmeans import KMeansConfig, fit_kmeans
from kmeans_fast._algorithms.trimmed import fit_trimmed
from kmeans_fast._base import BaseKMeans, publish_fit, resolve_n_init
from kmeans_fast._datasets.opening import Access
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._distance_metrics.trimmed import TrimmedMetric
from kmeans_fast._kmeans import KMeans, get_result_attributes
from kmeans_fast._runtime.rng import get_seeding_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Seed
from kmeans_fast._validation.parameters import Constraint, real_in_range


class TrimmedKMeans(BaseKMeans):
    """K-means that leaves the rows farthest from their centers out, and labels them -1.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    trim_fraction : float, default=0.05
        The largest fraction of the weight to leave out. It should be at least that of the outliers.
        Rows at the same distance are all kept or all trimmed. With 0 this is `KMeans`.
    init : {"k-means++", "random", "farthest", "k-means||"}, array or callable, default="k-means++"
        As for `KMeans`. All but "random", an array and a callable ignore far outliers.
    n_init : int or "auto", default="auto"
    max_iter : int, default=300
    tol : float, default=1e-4
    verbose : int, default=0
    random_state : int, RandomState, Generator or None, default=None
    drift_tol : float or "auto", default="auto"
    n_threads : int or None, default=None
        These seven are as for `KMeans`.
    refine : bool, default=False
        Improve the initial centers with a local search, unless `init` is "random", an array or a
        callable.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest center, or -1 if that is farther than `cutoff_`.
    cutoff_ : float
        The largest distance of a kept row to its center; infinite if `trim_fraction` is 0.
        `predict` gives -1 for rows beyond it, and `score` omits them.
    inertia_ : float
        The weighted sum of squared distances from the kept rows to their centers.
    n_iter_ : int
    converged_ : bool
    history_ : structured ndarray of shape (n_iter_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        These five are as for `KMeans`.

    Examples
    --------
    >>> from kmeans_fast import TrimmedKMeans
    >>> model = TrimmedKMeans(2, trim_fraction=0.2, random_state=0)
    >>> model.fit([[0], [1], [10], [11], [500]]).inertia_
    1.0
    >>> model.predict([[100]]).tolist()
    [-1]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **BaseKMeans._constraints,
        **{name: KMeans._constraints[name] for name in ("init", "n_init", "drift_tol", "refine")},
        "trim_fraction": real_in_range(0, 1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        trim_fraction: float = 0.05,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        drift_tol: float | str = "auto",
        refine: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.trim_fraction = trim_fraction
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.drift_tol = drift_tol
        self.refine = refine
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, and set the cutoff.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A memmap is read in place. A Zarr, HDF5 or Dask array is loaded into memory.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        with share_cores():
            dataset, attributes = self._open_for_fit(X, sample_weight, Access.RANDOM)
            drift_tol = resolve_drift_tol(self.drift_tol, self.tol)
            criteria = ConvergenceCriteria(self.max_iter, self.tol, drift_tol)
            n_init = resolve_n_init(self, default=10)
            config = KMeansConfig(
                self.n_clusters, self.init, n_init, criteria, self.refine, self.verbose
            )
            rng = get_seeding_rng(self.random_state, self.init)
            if self.trim_fraction == 0:
                result, cutoff = fit_kmeans(dataset, EUCLIDEAN, config, rng), math.inf
            else:
                result, cutoff, _ = fit_trimmed(dataset, config, self.trim_fraction, rng)
        label_block = partial(TrimmedMetric(cutoff).find_nearest, result.centers)
        result = result._replace(labels=self._align_labels(X, result.labels, label_block))
        attributes |= get_result_attributes(result, dataset, EUCLIDEAN) | {"cutoff_": cutoff}
        publish_fit(self, attributes, removed=["feature_names_in_"])
        return self

    def _get_metric(self) -> Metric:
        return TrimmedMetric(getattr(self, "cutoff_", math.inf))
