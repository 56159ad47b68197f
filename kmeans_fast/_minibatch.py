"""The `MiniBatchKMeans` estimator."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from kmeans_fast._algorithms.initialization import INIT
from kmeans_fast._algorithms.minibatch import (
    MiniBatchConfig,
    create_stream_policy,
    fit_minibatch,
    start_stream,
)
from kmeans_fast._algorithms.minibatch_update import MiniBatchState, update_minibatch
from kmeans_fast._base import (
    BaseKMeans,
    publish_fit,
    resolve_n_init,
    warn_caller,
    warn_of_duplicates,
)
from kmeans_fast._datasets.opening import Access
from kmeans_fast._distance_metrics import METRICS, Metric
from kmeans_fast._export import convert_to_sklearn
from kmeans_fast._runtime.rng import create_rng
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Seed
from kmeans_fast._validation.parameters import (
    BOOLEAN,
    NONE,
    Constraint,
    integer_at_least,
    one_of,
    real_in_range,
)


class MiniBatchKMeans(BaseKMeans):
    """K-means on random batches or on a stream of them, with scikit-learn's interface.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random", "farthest"}, array or callable, default="k-means++"
        As for `KMeans`, but applied to `init_size` random rows.
    max_iter : int, default=100
        The maximum number of rows to draw, in multiples of the number of rows.
    batch_size : int, default=1024
        The rows in a step of `fit`.
    verbose : int, default=0
        Show a progress bar on a terminal, or else print a line per step.
    compute_labels : bool, default=True
        Label all rows at the end. Without it `fit` estimates `inertia_` from the batches.
    random_state : int, RandomState, Generator or None, default=None
    tol : float, default=0.0
        If above 0, stop when a step's squared shifts add up to at most `tol` times the columns'
        mean variance.
    max_no_improvement : int or None, default=10
        Stop after this many steps in a row that do not lower the smoothed inertia.
    init_size : int or None, default=None
        None is ``3 * batch_size``, or ``3 * n_clusters`` if that would be too few.
    n_init : int or "auto", default="auto"
        The number of seedings; the best on a sample is run. "auto" is 3 for "random" and for a
        callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A center whose accumulated weight is below this fraction of the largest moves to a random
        row, unless it represents a rare cluster far from the others.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters directions: centers have length 1, and distances and `inertia_` are in
        units of 1 - cosine. A row of zeros gets label 0 and no weight.
    n_threads : int or None, default=None
        None uses the cores that the process may use. The result is the same for any number.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest center; after `partial_fit`, for the last batch.
    inertia_ : float
        The weighted sum of squared distances from those rows to their centers.
    n_iter_ : int
        The rows that `fit` drew, in multiples of the number of rows, rounded up.
    n_steps_ : int
        The number of batches.
    converged_ : bool
        False if `fit` ended at `max_iter`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had column names.

    Examples
    --------
    >>> from kmeans_fast import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[0], [10]]).partial_fit([[2], [12]]).cluster_centers_.tolist()
    [[1.0], [11.0]]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        **BaseKMeans._constraints,
        "init": INIT,
        "n_init": one_of("auto") | integer_at_least(1),
        "batch_size": integer_at_least(1),
        "compute_labels": BOOLEAN,
        "max_no_improvement": integer_at_least(0) | NONE,
        "init_size": integer_at_least(1) | NONE,
        "reassignment_ratio": real_in_range(0),
        "metric": one_of("euclidean", "cosine"),
    }
    _renamed_attributes: ClassVar[dict[str, str]] = {
        "_rows_since_review": "_n_since_last_reassign",
        "_stream": "_random_state",
        "_unrounded_centers": "_centers_float64",
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn in proportion to their weights.

        Returns
        -------
        self
        """
        with share_cores():
            dataset, attributes = self._open_for_fit(X, sample_weight, Access.RANDOM)
            config, metric = create_minibatch_config(self, default_n_init=3), self._get_metric()
            result = fit_minibatch(dataset, metric, config, create_rng(self.random_state))
        warn_of_duplicates(result.n_distinct_clusters, self.n_clusters)
        attributes |= _get_state_attributes(result.state, metric, dataset.dtype) | {
            "cluster_centers_": result.centers,
            "inertia_": result.inertia * metric.inertia_scale,
            "n_steps_": result.n_steps,
            "n_iter_": result.n_iter,
            "converged_": result.converged,
            "_n_init": config.n_init,
            "_batch_size": result.batch_size,
            "_init_size": result.init_size,
            "_random_state": None,
        }
        if result.labels is not None:
            label_block = partial(metric.find_nearest, result.centers)
            attributes["labels_"] = self._align_labels(X, result.labels, label_block)
        publish_fit(self, attributes, removed=["feature_names_in_", "labels_"])
        return self

    def partial_fit(self, X: Data, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centers with one batch. The first batch needs `n_clusters` rows, as seeds.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        with share_cores():
            fitted: Mapping[str, Any] = vars(self)
            attributes: dict[str, Any]
            if "cluster_centers_" in fitted:
                self._check_parameters()
                state = _restore_state(fitted, self._get_metric())
                dtype = fitted["cluster_centers_"].dtype.type
                batch = self._open_for_query(
                    X, sample_weight, state.centers.shape[1], Access.RANDOM
                )
                rng = fitted.get("_random_state") or create_rng(self.random_state)
                attributes, batch_size, n_steps = {}, fitted["_batch_size"], fitted["n_steps_"]
            else:
                batch, attributes = self._open_for_fit(X, sample_weight, Access.RANDOM)
                config = create_minibatch_config(self, default_n_init=1)
                rng, dtype, n_steps = create_rng(self.random_state), batch.dtype, 0
                state, batch_size, init_size = start_stream(batch, self._get_metric(), config, rng)
                attributes |= {"_batch_size": batch_size, "_init_size": init_size}
            metric = self._get_metric()
            policy = create_stream_policy(batch_size, self.reassignment_ratio, n_steps)
            state, _ = update_minibatch(state, batch, metric, policy, rng)
            attributes |= _get_state_attributes(state, metric, dtype) | {"n_steps_": n_steps + 1}
            if isinstance(self.random_state, int | np.integer):  # other seeds keep their own state
                attributes["_random_state"] = rng
            if self.compute_labels:
                centers = np.asarray(attributes["cluster_centers_"], np.float64)
                labels, inertia = metric.compute_labels_and_inertia(centers, batch)
                labels = self._align_labels(X, labels, partial(metric.find_nearest, centers))
                attributes |= {"labels_": labels, "inertia_": inertia * metric.inertia_scale}
        publish_fit(self, attributes, removed=["labels_", "inertia_"])
        return self

    def _get_metric(self) -> Metric:
        return METRICS[self.metric]

    def to_sklearn(self) -> Any:
        """Convert to scikit-learn's class, for exporters that check the type.

        Returns
        -------
        sklearn.cluster.MiniBatchKMeans
        """
        return convert_to_sklearn(self, "MiniBatchKMeans")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.get("_random_state") is not None:
            state["_random_state"] = state["_random_state"].get_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"metric": "euclidean"} | state)  # 0.1.0 has no `metric`
        if (rng_state := vars(self).get("_random_state")) is not None:
            self._random_state = np.random.RandomState(0)
            self._random_state.set_state(rng_state)


def create_minibatch_config(estimator: Any, default_n_init: int) -> MiniBatchConfig:
    if estimator.init_size and estimator.init_size < estimator.n_clusters:
        warn_caller(
            f"init_size={estimator.init_size} should be larger than "
            f"n_clusters={estimator.n_clusters}. Using 3 * n_clusters rows instead.",
            RuntimeWarning,
        )
    parameters = vars(estimator) | {"n_init": resolve_n_init(estimator, default_n_init)}
    return MiniBatchConfig(**{n: parameters[n] for n in MiniBatchConfig._fields if n in parameters})


def _get_state_attributes(state: MiniBatchState, metric: Metric, dtype: Any) -> dict[str, Any]:
    centers = metric.compute_centers(state.centers).astype(dtype, copy=False)
    return {
        "cluster_centers_": centers,
        "_centers_float64": None if centers is state.centers else state.centers,
        "_counts": state.counts,
        "_n_since_last_reassign": state.n_since_last_reassign,
    }


def _restore_state(fitted: Mapping[str, Any], metric: Metric) -> MiniBatchState:
    # Rounding to float32 would lose small steps, and normalizing the lengths of the means. Steps
    # therefore continue from the float64 means, unless the user has changed the public centers.
    means, public = fitted["_centers_float64"], fitted["cluster_centers_"]
    if means is None or not np.array_equal(
        metric.compute_centers(means).astype(public.dtype), public
    ):
        means = metric.compute_centers(np.ascontiguousarray(public, np.float64))
    return MiniBatchState(means, fitted["_counts"], fitted["_n_since_last_reassign"])
