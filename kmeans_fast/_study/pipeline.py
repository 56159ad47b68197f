"""Run a study: fit the preprocessing, sweep k, assign all rows and profile the clusters."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from kmeans_fast._algorithms.lloyd import KMeansResult
from kmeans_fast._datasets.opening import as_dataset
from kmeans_fast._io import InputError, Parameter, TableSource
from kmeans_fast._io.columns import ColumnParser
from kmeans_fast._io.spill import SpilledRows, spill_rows
from kmeans_fast._model_selection.search import run_sweep
from kmeans_fast._study.aggregation import (
    ClusterTotals,
    FullCollector,
    RetainedRows,
    RowCollector,
    SampleCollector,
)
from kmeans_fast._study.column_keys import find_scatter_features
from kmeans_fast._study.column_profiles import check_profile_options
from kmeans_fast._study.infinity import report_infinity_in
from kmeans_fast._study.k_range import get_feasible_ks
from kmeans_fast._study.model import Model
from kmeans_fast._study.options import StudyOptions
from kmeans_fast._study.preprocessing import TrainingData, fit_preprocessing
from kmeans_fast._study.profiles import build_profiles
from kmeans_fast._study.segmentation import Segmentation
from kmeans_fast._study.shift import TrainingSummary, sample_values, summarize_distributions
from kmeans_fast._study.size_limits import (
    FixedLabelModel,
    LimitedFit,
    describe_limits,
    fit_within_limits,
    get_ks_within_limits,
)

type Points = np.ndarray | SpilledRows

# The sweep's silhouette has 2,000 query rows from here on, so more references add only time.
_MAX_SCORED_ROWS = 200_000
_STREAMING_NOTE = (
    "The file was read in batches, and every row is clustered. Medians, quartiles, silhouettes "
    "and the counts of outliers come from samples."
)


def run_study(source: TableSource, options: StudyOptions) -> Segmentation:
    """Cluster a table, in memory or streamed."""
    rng = np.random.default_rng(options.seed)
    with report_infinity_in(source):
        data, sample = fit_preprocessing(source, options, rng)
    features, scatter = data.preprocessor.features, None
    if options.scatter is not None:
        scatter = find_scatter_features(sample.table, features, options.scatter)
    sample_points = data.preprocessor.transform(sample.values)
    fit_points = sample.select_inliers(sample_points)
    check_profile_options(ColumnParser(sample.table), options)
    weights, total_size = _collect_weights(data)
    ks = get_feasible_ks(fit_points, get_ks_within_limits(options, total_size), sample.table.source)
    distributions = summarize_distributions(sample_values(sample, len(sample.values)))

    storage: AbstractContextManager[Points] = nullcontext(fit_points)
    if source.is_streamed:
        blocks = map(data.preprocessor.transform, data.read_values())
        storage = spill_rows(blocks, (data.n_inliers, sample_points.shape[1]))
        data.notes.append(_STREAMING_NOTE)
    cached_points = None if source.is_streamed else sample_points
    del sample, sample_points, fit_points
    with storage as points:
        scores, best_fit = run_sweep(
            as_dataset(points, weights),
            ks,
            random_state=options.seed,
            init=options.init,
            verbose=options.verbose,
            max_scored_samples=_MAX_SCORED_ROWS,
        )
    limited_fit = None
    if options.has_size_limits:
        limited_fit = fit_within_limits(data, best_fit.centers, options)
        data.notes.append(describe_limits(options))
    assigner, totals, retained = _aggregate_by_size(
        data, cached_points, best_fit, limited_fit, options.seed, rng
    )
    training = TrainingSummary(totals.sizes.tolist(), distributions)
    model = Model(data.preprocessor, assigner.centers, training=training)
    if options.names is not None:
        model = model.with_names(options.names)
    return Segmentation(
        data=data,
        options=options,
        model=model,
        scores=scores,
        best_fit=best_fit,
        inertia=totals.inertia,
        profiles=build_profiles(totals, retained, data),
        retained=retained,
        scatter=scatter,
        weights=totals.weights,
        limited_fit=limited_fit,
    )


def _collect_weights(data: TrainingData) -> tuple[np.ndarray | None, float]:
    """Return the weights of the rows that the sweep fits, and the total size of all rows."""
    if data.weight_column is None:
        return None, data.counts.n_clustered
    parts = [(b.select_inliers(b.weights), b.weights.sum()) for b in data if b.weights is not None]
    weights = np.concatenate([part for part, _ in parts])
    table = data.source.first_batch
    name = table.names[data.weight_column]
    if not weights.any():
        raise InputError(t"{table.source}: {Parameter('weight_column', name)} is 0 in every row")
    data.notes.append(f"Rows are weighted by {name} in the fit, the centers and the inertia.")
    return weights, float(sum(total for _, total in parts))


def _aggregate_by_size(
    data: TrainingData,
    cached_points: np.ndarray | None,
    best_fit: KMeansResult,
    limited_fit: LimitedFit | None,
    seed: int | None,
    rng: np.random.Generator,
) -> tuple[Model, ClusterTotals, RetainedRows]:
    """Number the nonempty clusters by decreasing size, and assign rows by the model returned."""
    preprocessor = data.preprocessor
    centers, sizes = best_fit.centers, best_fit.cluster_weights
    while True:
        centers = centers[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
        model = Model(data.preprocessor, centers)
        if limited_fit is not None:
            model = FixedLabelModel(preprocessor, limited_fit.result.centers, fit=limited_fit)
        totals = ClusterTotals(
            len(model.centers), len(preprocessor.features), preprocessor.positions
        )
        collector: RowCollector = (
            SampleCollector(data, model, rng)
            if cached_points is None or data.cached_batch is None
            else FullCollector(preprocessor.clip_outliers(data.cached_batch, cached_points), seed)
        )
        for batch in data:
            points = (
                preprocessor.transform(batch.values) if cached_points is None else cached_points
            )
            assignment = model.assign_points(batch, points)
            totals.add_batch(assignment)
            collector.add_batch(assignment)
        # Ties go to the lowest index, so renumbering can move rows. They move only into larger
        # clusters, so the loop terminates.
        sizes = totals.sizes
        if sizes[-1] and np.all(np.diff(sizes) <= 0):
            return model, totals, collector.collect_rows(sizes)
