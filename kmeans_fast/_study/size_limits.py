"""Fit a study within limits on the clusters' row counts or summed weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.constrained.fit import fit_constrained_kmeans
from kmeans_fast._algorithms.constrained.limits import SizeLimits, compute_equal_limits
from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA
from kmeans_fast._algorithms.kmeans import KMeansConfig
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._io import InputError, Parameter
from kmeans_fast._model_selection.auto_range import DEFAULT_KS
from kmeans_fast._runtime.memory import get_working_memory
from kmeans_fast._study.imputation import ImputedData
from kmeans_fast._study.model import Assignment, Model
from kmeans_fast._study.options import KValues, StudyOptions
from kmeans_fast._study.preprocessing import TrainingData

_MAX_RESTARTS = 8
_RESTART_ROW_BUDGET = 100_000  # the rows of all restarts together
_N_POINT_COPIES = 2  # while the batches are concatenated


class LimitedFit(NamedTuple):
    """A fit to all clustered rows, whose labels need not be their nearest centers."""

    result: KMeansResult
    limits: SizeLimits  # the same for every cluster
    row_numbers: np.ndarray  # of `result.labels`, ascending

    def sort_by_size(self) -> LimitedFit:
        """Number the nonempty clusters by decreasing row count."""
        result = self.result
        sizes = np.bincount(result.labels, minlength=len(result.centers))
        order = np.argsort(-sizes, kind="stable")
        kept = order[: np.count_nonzero(sizes)]
        return self._replace(
            result=result._replace(
                centers=result.centers[kept],
                labels=order.argsort().astype(np.int32)[result.labels],
                cluster_weights=result.cluster_weights[kept],
                cluster_inertia=result.cluster_inertia[kept],
            )
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedLabelModel(Model):
    """Gives the rows of the training table their labels in `fit`."""

    fit: LimitedFit

    def assign_points(self, data: ImputedData, points: np.ndarray) -> Assignment:
        labels = self.fit.result.labels[self.fit.row_numbers.searchsorted(_get_row_numbers(data))]
        return Assignment(data, labels, np.linalg.norm(points - self.centers[labels], axis=1))


def get_ks_within_limits(options: StudyOptions, total: float) -> KValues | None:
    """Return the values of k whose clusters can hold `total`, the row count or summed weight."""
    if options.size_min is None and options.size_max is None:
        return options.ks
    size_min, size_max = _get_scalar_limits(options)
    min_k = max(2, math.ceil(total / size_max)) if size_max else math.inf
    ks = options.ks
    if ks is None:
        ks = range(int(min_k), int(min_k) + len(DEFAULT_KS)) if size_max else []
    if feasible_ks := [k for k in ks if k >= min_k and k * size_min <= total]:
        return feasible_ks
    unit = "rows" if options.weight_column is None else "in total weight"
    max_k = math.floor(total / size_min) if size_min else math.inf
    requirements = t""
    if options.size_max is not None:
        requirements += t"; {Parameter('size_max', options.size_max)} requires k >= {min_k}"
    if options.size_min is not None:
        requirements += t"; {Parameter('size_min', options.size_min)} requires k <= {max_k}"
    requested = "k" if options.ks is None else f"k={ks[0]}" + f" to {ks[-1]}" * (len(ks) > 1)
    message = t"the size limits are infeasible for {requested} with {total:,.15g} {unit}"
    raise InputError(message + requirements)


def fit_within_limits(data: TrainingData, centers: np.ndarray, options: StudyOptions) -> LimitedFit:
    """Return the best of a fit from the unconstrained `centers` and of several restarts."""
    n_clusters, n_dimensions = centers.shape
    n_bytes = _N_POINT_COPIES * centers.itemsize * data.counts.n_clustered * n_dimensions
    if data.source.is_streamed and n_bytes > get_working_memory():
        raise InputError(
            f"{data.source.path}: size limits require all scaled rows in memory; "
            f"set KMEANS_FAST_MEMORY_MB to at least {math.ceil(n_bytes / 1e6)}"
        )
    preprocessor = data.preprocessor
    # Outliers count toward the limits, so they are fitted, but at the ends of the usual range.
    points, weights, row_numbers = (
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(
            *(
                (
                    preprocessor.clip_outliers(batch, preprocessor.transform(batch.values)),
                    batch.weights,
                    _get_row_numbers(batch),
                )
                for batch in data
            ),
            strict=True,
        )
    )
    dataset = load_dataset(points, weights)
    limits = (
        compute_equal_limits(dataset, n_clusters)
        if options.equal_size
        else SizeLimits(*(np.full(n_clusters, float(x)) for x in _get_scalar_limits(options)))
    )
    configs = [KMeansConfig(n_clusters, centers, 1, DEFAULT_CRITERIA)]
    if n_restarts := min(_MAX_RESTARTS, _RESTART_ROW_BUDGET // dataset.n_samples):
        configs.append(KMeansConfig(n_clusters, options.init, n_restarts, DEFAULT_CRITERIA))
    rng = np.random.RandomState(options.seed)
    results = (fit_constrained_kmeans(dataset, limits, config, rng) for config in configs)
    best = min(results, key=lambda result: result.inertia)
    return LimitedFit(best, limits, np.asarray(row_numbers)).sort_by_size()


def describe_limits(options: StudyOptions) -> str:
    quantity = "row count" if options.weight_column is None else "total weight"
    bounds = {"at least": options.size_min, "at most": options.size_max}
    limits = [f"{word} {size:,.15g}" for word, size in bounds.items() if size is not None]
    return (
        f"Each cluster's {quantity} is {' and '.join(limits) or 'equal'}"
        f"{'' if options.weight_column is None else ', to within the weight of one row'}. Some "
        "rows are not in their nearest cluster; predict assigns new rows without limits."
    )


def _get_scalar_limits(options: StudyOptions) -> tuple[float, float]:
    size_min, size_max = options.size_min or 0, options.size_max or math.inf
    if options.weight_column is None:
        return np.ceil(size_min), np.floor(size_max)
    return size_min, size_max


def _get_row_numbers(data: ImputedData) -> np.ndarray:
    table = data.table
    if table.row_numbers is None:
        return table.first_row_number + data.row_indices
    return table.row_numbers[data.row_indices]
