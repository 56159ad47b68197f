"""Fits each k on all rows, scores the results and selects a k."""

from collections.abc import Callable
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA
from kmeans_fast._algorithms.lloyd import KMeansResult, run_lloyd
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._distance_metrics import Metric
from kmeans_fast._model_selection.curve import fit_curve
from kmeans_fast._model_selection.scoring import Scorer, Scores
from kmeans_fast._model_selection.selection import (
    InertiaCurve,
    Selection,
    get_neighbor_ks,
    select_k,
)


class Evaluation(NamedTuple):
    results: dict[int, KMeansResult]  # by k, without labels
    scores: list[Scores]
    selection: Selection


def evaluate_ks(
    dataset: Dataset,
    metric: Metric,
    ks: list[int],
    scorer: Scorer,
    init: Any,
    seed: int,
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> Evaluation:
    """Fit and score the ascending `ks`. `on_progress` gets the fraction completed."""
    neighbor_ks = {neighbor for k in ks for neighbor in get_neighbor_ks(k, dataset.n_samples)}
    curve_ks = sorted({1, *ks, *neighbor_ks}) if len(ks) > 1 else ks
    completed_steps = 0

    def report_steps(step_count: int = 1) -> None:
        nonlocal completed_steps
        completed_steps += step_count
        on_progress(completed_steps / (len(curve_ks) + 2 * len(ks)))

    curve_results: dict[int, KMeansResult] = {}
    for k, result in zip(curve_ks, fit_curve(dataset, metric, curve_ks, init, seed), strict=True):
        curve_results[k] = result
        report_steps()
    results: dict[int, KMeansResult] = {}
    scores: list[Scores] = []
    for batch in batched(ks, scorer.batch_size, strict=False):
        for k in batch:
            start = curve_results[k]
            is_from_coreset = 0 < len(start.labels) < dataset.n_samples  # an exact optimum has none
            criteria = DEFAULT_CRITERIA.for_warm_start() if is_from_coreset else DEFAULT_CRITERIA
            result = run_lloyd(dataset, metric, start.centers, criteria)
            results[k] = result._replace(labels=np.empty(0, np.int32))
            report_steps()
        scores += scorer.compute_scores([results[k].centers for k in batch])
        report_steps(len(batch))
    total_weight = float(curve_results[ks[0]].cluster_weights.sum())
    curve = InertiaCurve(
        {k: result.inertia for k, result in curve_results.items()},
        dataset.n_samples,
        dataset.n_features,
        scorer.resolution.rounding_variance * total_weight,
    )
    return Evaluation(results, scores, select_k(ks, scores, curve))
