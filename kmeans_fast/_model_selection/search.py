"""A sweep over a validated dataset, which needs no estimator."""

import sys
from typing import Any

import numpy as np
from tqdm import tqdm

from kmeans_fast._algorithms.assignment import predict_labels
from kmeans_fast._algorithms.convergence import DEFAULT_CRITERIA, ConvergenceCriteria
from kmeans_fast._algorithms.empty_columns import fit_without_empty_columns
from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._datasets.base import Dataset
from kmeans_fast._distance_metrics import EUCLIDEAN, Metric
from kmeans_fast._model_selection.auto_range import DEFAULT_KS, find_auto_ks
from kmeans_fast._model_selection.evaluation import evaluate_ks
from kmeans_fast._model_selection.explanation import explain_selection
from kmeans_fast._model_selection.gap_statistic import find_structure_k
from kmeans_fast._model_selection.result import SweepScores
from kmeans_fast._model_selection.scoring import Scorer
from kmeans_fast._runtime.progress import is_terminal
from kmeans_fast._runtime.rng import create_rng, draw_seed
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._runtime.types import Seed
from kmeans_fast._validation.arrays import check_sample_count

INIT_METHODS = ("k-means++", "random", "farthest")
_PROGRESS_DELAY_SECONDS = 2


def run_sweep(
    dataset: Dataset,
    ks: list[int] | None,
    *,
    random_state: Seed,
    init: Any = "k-means++",
    metric: Metric = EUCLIDEAN,
    verbose: int | None = None,
    max_scored_samples: int | None = None,
) -> tuple[SweepScores, KMeansResult]:
    """Return the scores of the ascending `ks` (None is "auto") and the selected clustering."""
    check_sample_count(dataset.n_samples, ks[0] if ks else 2)
    scores: list[SweepScores] = []

    def sweep_columns(columns: Dataset, init: Any, criteria: ConvergenceCriteria) -> KMeansResult:
        column_scores, best = _sweep_dataset(
            columns, ks, random_state, init, metric, verbose, max_scored_samples
        )
        scores.append(column_scores)
        return best

    # The cluster count is fixed, so that the result for a k does not depend on `ks`.
    best = fit_without_empty_columns(
        sweep_columns, dataset, metric, DEFAULT_KS[-1], init, DEFAULT_CRITERIA
    )
    return scores[0], best


def _sweep_dataset(
    dataset: Dataset,
    ks: list[int] | None,
    random_state: Seed,
    init: Any,
    metric: Metric,
    verbose: int | None,
    max_scored_samples: int | None,
) -> tuple[SweepScores, KMeansResult]:
    rng = create_rng(random_state)
    fit_seed = draw_seed(rng)  # drawn first, because the number of later draws depends on `ks`
    with share_cores(), _create_progress_bar(verbose) as bar:
        scorer = Scorer(dataset, metric, rng, max_scored_samples)
        ks = ks or find_auto_ks(scorer.sample, metric, dataset.n_samples, rng)
        ks = [k for k in ks if k <= dataset.n_samples]
        results, scores, selection = evaluate_ks(
            dataset, metric, ks, scorer, init, fit_seed, lambda done: bar.update(done - bar.n)
        )
        is_separated = scores[ks.index(selection.best_k)].is_separated
        structure_k = find_structure_k(
            scorer.sample, metric, [selection.best_k, ks[-1]], rng, is_separated
        )
        best = results[selection.best_k]
        best = best._replace(labels=predict_labels(dataset, metric, best.centers))
    inertias = [result.inertia * metric.inertia_scale for result in results.values()]
    columns = np.array([each[:4] for each in scores]).T.copy()
    silhouette, silhouette_error, calinski_harabasz, davies_bouldin = columns
    sweep_scores = SweepScores(
        ks=np.array(ks),
        inertia=np.minimum.accumulate(inertias),  # the fits are independent, so one could be higher
        silhouette=silhouette,
        silhouette_error=silhouette_error,
        calinski_harabasz=calinski_harabasz,
        davies_bouldin=davies_bouldin,
        elbow_k=selection.elbow_k,
        silhouette_k=selection.silhouette_k,
        best_k=selection.best_k,
        runner_up_k=selection.runner_up_k,
        has_structure=structure_k is not None,
        reason=explain_selection(selection, dict(zip(ks, silhouette, strict=True)), structure_k),
    )
    return sweep_scores, best


def _create_progress_bar(verbose: int | None) -> Any:
    is_interactive = "ipykernel" in sys.modules or is_terminal()
    return tqdm(
        total=1,
        desc="sweep",
        bar_format="{l_bar}{bar}| {elapsed}",
        disable=not (is_interactive if verbose is None else verbose),
        delay=_PROGRESS_DELAY_SECONDS if verbose is None else 0,
        leave=bool(verbose),
    )
