"""The `BisectingKMeans` estimator."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kmeans_fast._algorithms.bisecting import BisectingConfig, fit_bisecting
from kmeans_fast._algorithms.bisecting_tree import BisectingTree, compute_leaf_inertia, descend_tree
from kmeans_fast._algorithms.convergence import ConvergenceCriteria, resolve_drift_tol
from kmeans_fast._base import BaseKMeans, publish_fit, warn_of_duplicates
from kmeans_fast._datasets.opening import Access
from kmeans_fast._distance_metrics import COSINE, EUCLIDEAN, METRICS, Metric
from kmeans_fast._runtime.rng import get_seeding_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Floats, Labels, Seed
from kmeans_fast._validation.parameters import (
    BOOLEAN,
    CALLABLE,
    Constraint,
    integer_at_least,
    one_of,
)


class BisectingKMeans(BaseKMeans):
    """Splits one cluster in two until there are enough, with scikit-learn's interface.

    A row belongs to the leaf that it reaches by taking the nearer center at each split, which
    need not be the nearest of `cluster_centers_` (Steinbach, Karypis and Kumar 2000).

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"random", "k-means++", "farthest"} or callable, default="random"
        How a split's first two centers are chosen; see `KMeans`.
    n_init : int, default=1
        The number of starts for each split.
    random_state : int, RandomState, Generator or None, default=None
    max_iter : int, default=300
        The maximum number of iterations in a start.
    verbose : int, default=0
        Show a progress bar on a terminal, or else print a line per split.
    tol : float, default=1e-4
        As for `KMeans`, on the rows being split. Unless it is below its default, a split also
        stops by the default drift criterion of `KMeans`, and a large split from random seeds is
        warm-started on a subsample.
    copy_x : bool, default=True
        Has no effect: `X` is never written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both get the fastest exact method.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Split the cluster with the most inertia, or that with the most weight.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" splits the rows by direction, with centers of length 1; see `KMeans`.
    n_threads : int or None, default=None
        None uses the cores that the process may use. The result is the same for any number.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The leaves, from left to right.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their leaves' centers, or of
        1 - cosine.
    n_iter_ : int
        The largest number of iterations that a split took.
    converged_ : bool
        False if a split ended at `max_iter`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeans_fast import BisectingKMeans
    >>> BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [99]]).inertia_
    1.0
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **BaseKMeans._constraints,
        "init": one_of("k-means++", "random", "farthest") | CALLABLE,
        "n_init": integer_at_least(1),
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "bisecting_strategy": one_of("biggest_inertia", "largest_cluster"),
        "metric": one_of(EUCLIDEAN.name, COSINE.name),
    }
    _renamed_attributes: ClassVar[dict[str, str]] = {"_branches": "_children"}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.metric = metric
        self.n_threads = n_threads

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"metric": EUCLIDEAN.name} | state)  # 0.1.0 pickles have no metric

    def _get_metric(self) -> Metric:
        return METRICS[self.metric]

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        with share_cores():
            dataset, attributes = self._open_for_fit(X, sample_weight, Access.RANDOM)
            drift_tol = resolve_drift_tol("auto", self.tol)
            config = BisectingConfig(
                self.n_clusters,
                self.init,
                self.n_init,
                ConvergenceCriteria(self.max_iter, self.tol, drift_tol),
                "inertia" if self.bisecting_strategy == "biggest_inertia" else "weight",
                self.verbose,
            )
            metric, rng = self._get_metric(), get_seeding_rng(self.random_state, self.init)
            result = fit_bisecting(dataset, metric, config, rng)
        warn_of_duplicates(int(np.count_nonzero(result.cluster_weights)), self.n_clusters)
        attributes |= {
            "cluster_centers_": result.centers.astype(dataset.dtype, copy=False),
            "labels_": self._align_labels(
                X, result.labels, partial(descend_tree, result.tree, metric)
            ),
            "inertia_": result.inertia * metric.inertia_scale,
            "n_iter_": result.n_iter,
            "converged_": result.converged,
            "_split_centers": result.tree.split_centers,
            "_children": result.tree.children,
        }
        publish_fit(self, attributes, removed=["feature_names_in_"])
        return self

    def predict(self, X: Data) -> Labels:
        """Return each row's leaf, taking the nearer center at each split.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        tree, centers = self._get_tree()
        with share_cores():
            dataset = self._open_for_query(X, None, centers.shape[1])
            return dataset.map_rows(partial(descend_tree, tree, self._get_metric()), (), np.int32)

    def score(self, X: Data, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative inertia of `X` under the labels of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        (tree, centers), metric = self._get_tree(), self._get_metric()
        function = partial(compute_leaf_inertia, tree, np.asarray(centers, np.float64), metric)
        with share_cores():
            dataset = self._open_for_query(X, sample_weight, centers.shape[1])
            return -dataset.map_sum(function) * metric.inertia_scale

    def _get_tree(self) -> tuple[BisectingTree, Floats]:
        """Return the tree and the leaves' centers of one fit, even during a concurrent refit."""
        fitted = vars(self)
        if "_children" not in fitted:
            check_is_fitted(self, "_children")
        centers = np.ascontiguousarray(fitted["cluster_centers_"])
        if len(centers) != len(fitted["_children"]) + 1:
            raise ValueError("cluster_centers_ no longer has a row for each leaf of the tree.")
        return BisectingTree(fitted["_split_centers"], fitted["_children"]), centers
