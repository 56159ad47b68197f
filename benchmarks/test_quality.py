"""The mean inertia of a default fit over ten seeds, relative to scikit-learn's.

``--quality-reference drift_tol=0`` replaces scikit-learn with kmeans_fast at ``drift_tol=0``, which
is much faster. It gives scikit-learn's results on float64 input; on float32 input it runs the same
algorithm with different rounding.
"""

from functools import partial
from statistics import fmean

from . import datasets, fits
from .comparison import Comparison
from .harness import WARMUP_ROWS, summarize_rounds, time_in_worker
from .random_shapes import draw_shapes
from .timing import Implementation

SEED_COUNT = 10
# A case has SLOW_SEED_COUNT seeds if the reference takes over SLOW_FIT_SECONDS per fit.
SLOW_SEED_COUNT, SLOW_FIT_SECONDS = 3, 10
FIT_FUNCTIONS = fits.DEFAULTS | {
    "drift_tol=0": partial(fits.fit_kmeans, "kmeans_fast", drift_tol=0)
}


def pytest_generate_tests(metafunc):
    cases = [*datasets.CASES, *datasets.SHAPES, *draw_shapes(metafunc.config.option.shape_seed)]
    metafunc.parametrize("case", cases, ids=str)


def test_mean_inertia(case, report, get_worker, pytestconfig):
    X, n_clusters = datasets.load_case(case)
    sample_weight = datasets.make_sample_weight(case, X)
    reference = pytestconfig.option.quality_reference

    def fit_seeds(name, seeds):
        """Return one duration and one result per seed."""
        if not seeds:
            return [], []
        (seconds,), results = time_in_worker(
            get_worker(name),
            Implementation(FIT_FUNCTIONS[name]),
            (X, sample_weight, n_clusters),
            (X[:WARMUP_ROWS], None, 2),
            seeds,
            time_budget=0,
        )
        return [seconds] * len(seeds), results

    def summarize_fits(durations, results):
        get_metrics = partial(fits.compute_fit_metrics, X, sample_weight)
        return summarize_rounds([fmean(durations)], results, get_metrics)

    seeds = range(pytestconfig.option.seeds or SEED_COUNT)
    durations, results = fit_seeds(reference, seeds[:SLOW_SEED_COUNT])
    if durations[0] > SLOW_FIT_SECONDS and not pytestconfig.option.seeds:
        seeds = seeds[:SLOW_SEED_COUNT]
    extra_durations, extra_results = fit_seeds(reference, seeds[SLOW_SEED_COUNT:])
    row = {
        "kmeans_fast": summarize_fits(*fit_seeds("kmeans_fast", seeds)),
        reference: summarize_fits(durations + extra_durations, results + extra_results),
    }
    comparison = Comparison("Defaults: means over seeds", dict.fromkeys(row, ""))
    report.comparisons.setdefault("test_mean_inertia", comparison).rows[str(case)] = row
