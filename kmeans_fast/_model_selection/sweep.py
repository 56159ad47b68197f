"""The public `sweep`: validates its arguments and returns the selected estimator."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from kmeans_fast._base import publish_fit
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._distance_metrics import METRICS
from kmeans_fast._kmeans import KMeans, get_result_attributes
from kmeans_fast._model_selection.result import SweepResult
from kmeans_fast._model_selection.search import INIT_METHODS, run_sweep
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Data, Seed
from kmeans_fast._validation.features import get_feature_attributes
from kmeans_fast._validation.parameters import (
    CALLABLE,
    N_THREADS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    check_parameters,
    one_of,
)

__all__ = ["SweepResult", "sweep"]

_CONSTRAINTS = {
    "random_state": RANDOM_STATE,
    "metric": one_of(*METRICS),
    "n_threads": N_THREADS,
    "init": one_of(*INIT_METHODS) | CALLABLE,
    "verbose": VERBOSE | NONE,
}


def sweep(
    X: Data,
    ks: Iterable[int] | str = range(2, 11),
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    metric: str = "euclidean",
    n_threads: int | None = None,
    verbose: int | None = None,
) -> SweepResult:
    """Cluster `X` for each number of clusters in `ks`, score the results, and choose one.

    Every fit is refined, so that poor local optima do not distort the curves. For a given seed,
    the clustering for a k does not depend on the other `ks`. Above 20,000 rows the silhouette is
    the mean over a sample of rows, each compared with all rows. Data on disk or in Dask is fitted
    on all rows, but scored on a sample of up to 100,000.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Anything that `KMeans.fit` takes.
    ks : iterable of int or "auto", default=range(2, 11)
        The numbers of clusters to try; any above the number of rows are skipped. "auto" is 2
        to 10, and more, up to 113, if a sample of the rows shows that many distinct clusters.
    random_state : int, RandomState, Generator or None, default=None
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of w counts as w copies of the row, in the scores too.
    init : {"k-means++", "random", "farthest"} or callable, default="k-means++"
    metric : {"euclidean", "cosine", "nan_euclidean"}, default="euclidean"
    n_threads : int or None, default=None
        These three are as for `KMeans`.
    verbose : bool or None, default=None
        Whether to show a progress bar. None shows one after two seconds, on a terminal or in a
        notebook.

    Returns
    -------
    SweepResult

    Examples
    --------
    >>> from kmeans_fast import sweep
    >>> sweep([[0], [1], [2], [10], [11], [12], [20], [21], [22]], random_state=0).best_k
    3
    """
    check_parameters("sweep", _CONSTRAINTS, locals())
    sorted_ks, distance_metric = _check_ks(ks), METRICS[metric]
    with share_cores():
        X = distance_metric.prepare_input(X)
        dataset = as_dataset(X, sample_weight, n_threads, transform=distance_metric.transform_block)
        attributes = get_feature_attributes(X, dataset.n_features)
        scores, best = run_sweep(
            dataset,
            sorted_ks,
            random_state=random_state,
            init=init,
            metric=distance_metric,
            verbose=verbose,
        )
    model = KMeans(
        scores.best_k,
        init=init,
        random_state=random_state,
        refine=True,
        metric=metric,
        n_threads=n_threads,
    )
    publish_fit(model, attributes | get_result_attributes(best, dataset, distance_metric))
    return SweepResult(**vars(scores), best_model=model)


def _check_ks(ks: Any) -> list[int] | None:
    """Return the distinct values in ascending order, or None for "auto"."""
    if isinstance(ks, str) and ks == "auto":
        return None
    values = list(ks) if isinstance(ks, Iterable) else []
    if not values or not all(isinstance(k, Integral) and int(k) >= 1 for k in values):
        raise ValueError(
            f"ks must be 'auto' or hold positive integers, such as range(2, 11). Got {ks!r}."
        )
    return sorted(set(map(int, values)))
