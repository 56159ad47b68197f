"""Time one task in several libraries, each in its own process, and tabulate the speedups.

A benchmark specifies its data and one function per implementation::

    def score_with_kmeans_fast(X, labels):
        from kmeans_fast import silhouette_score

        return silhouette_score(X, labels)


    def score_with_sklearn(X, labels):
        from sklearn.metrics import silhouette_score

        return silhouette_score(X, labels)


    @compare({"kmeans_fast": score_with_kmeans_fast, "scikit-learn": score_with_sklearn})
    @pytest.mark.parametrize("case", ["letter", "glove"])
    def test_silhouette(run_benchmark, case):
        "Silhouette of 20,000 rows"
        X = datasets.load_case(case)[0][:20_000]
        run_benchmark(X, X[:, :3].argmax(axis=1), get_metrics=lambda score: {"score": score})

Each test function gives one table, titled by the first line of its docstring, with one row per
parameter set. The first implementation is the subject, the others are peers, and the first peer is
the baseline. A speedup is a peer's time divided by the subject's. ``@compare`` must be the top
decorator, so that the implementations of one case run consecutively. Modules that define the same
``REPORT_NAME`` share a report, in which test functions of the same name share a table.

An implementation is a function, lambda or partial, or an `Implementation` if it has untimed setup.
It imports its library inside the function, so that a process loads only one library and thread
pool. A missing library, ``NotImplementedError`` and ``MissingDataError`` skip it. Arguments
and results are pickled: pass a path for data that must stay on disk. An implementation keeps its
process for all tests of a module, so it can cache resources such as a Dask cluster.

To run a peer in another interpreter, define its functions in ``peers.py`` and set
``KMEANS_FAST_PEER_PYTHON=NAME=EXECUTABLE[,NAME=EXECUTABLE...]``, where ``NAME`` is its key in
``@compare``. That environment needs the peer, NumPy and joblib.

``pytest benchmarks --help`` lists the options under "comparisons". pytest's ``-k`` and
pytest-benchmark's ``--benchmark-json``, ``--benchmark-save`` and ``--benchmark-compare`` also work.
"""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import joblib
import pytest

from .comparison import Comparison, Measurement
from .timing import Implementation, time_rounds
from .worker import Worker

WARMUP_ROWS = 2000


def compare(functions):
    """Parametrize a test's ``run_benchmark`` fixture with each of ``{name: function}``."""
    parameters = [
        (name, function if isinstance(function, Implementation) else Implementation(function))
        for name, function in functions.items()
    ]
    return pytest.mark.parametrize("run_benchmark", parameters, ids=list(functions), indirect=True)


def call_function(function, *arguments):
    """The ``run`` of an implementation whose ``setup`` returns the function to time."""
    return function(*arguments)


def truncate_samples(arguments):
    """Truncate the first argument, and each array with as many rows, to ``WARMUP_ROWS``."""
    lengths = [getattr(argument, "shape", ())[:1] for argument in arguments]
    return [
        argument[:WARMUP_ROWS] if length and length == lengths[0] else argument
        for argument, length in zip(arguments, lengths, strict=True)
    ]


def time_in_worker(worker, implementation, arguments, warmup, seeds, time_budget, timeout=None):
    """Call `time_rounds` in ``worker``. `BenchmarkRunner` describes the parameters."""
    keyword_sets = [{}] if seeds is None else [{"seed": seed} for seed in seeds]
    with tempfile.TemporaryDirectory() as temporary_directory:
        # Unlike a pipe, a joblib file gives arrays NumPy's usual alignment and huge pages.
        path = str(Path(temporary_directory, "arguments"))
        joblib.dump((arguments, warmup), path)
        return worker.call(
            time_rounds, implementation, path, keyword_sets, time_budget, timeout=timeout
        )


def summarize_rounds(durations, results, get_metrics):
    """Return the median duration, and each metric's mean over ``results``."""
    by_seed = [get_metrics(result) if get_metrics else {} for result in results]
    means = {name: statistics.fmean(metrics[name] for metrics in by_seed) for name in by_seed[0]}
    return Measurement(statistics.median(durations), len(results), means)


class ReplayTimer:
    """A timer that reports durations measured in a worker to pytest-benchmark."""

    def __init__(self):
        self.seconds = 0.0

    def get_time(self):
        return self.seconds

    def replay_durations(self, benchmark, durations):
        remaining = iter(durations)

        def advance_time():
            self.seconds += next(remaining)

        benchmark.pedantic(advance_time, rounds=len(durations))


REPLAY_TIMER = ReplayTimer()


@dataclass
class BenchmarkRunner:
    """The ``run_benchmark`` fixture. Call it once, with the implementation's arguments.

    The first round includes page faults, so its time is discarded. Further rounds run for
    ``--budget`` seconds, and their median is reported. A first round that exceeds
    ``timing.MAX_REPEATED_BUDGETS`` budgets is reported instead, and not repeated.

    Parameters
    ----------
    *arguments
        Passed to the implementation.
    get_metrics : callable, optional
        Maps the implementation's result to ``{name: number}``, untimed and in the parent process.
        Each metric gets a table; the first is also compared with the baseline's.
    seeds : sequence of int, optional
        A round calls the implementation once with each ``seed=``. Times and metrics are the means.
    warmup : tuple, optional
        Arguments of one untimed call. The default is ``truncate_samples(arguments)``.
    timeout_margin : float, optional
        Terminate and skip a peer whose measurement takes this many seconds longer than one round
        of the baseline, because it cannot be the fastest peer.
    """

    name: str
    implementation: Implementation
    worker: Worker
    comparison: Comparison
    case: str
    time_budget: float
    record_durations: Callable

    def __call__(self, *arguments, get_metrics=None, seeds=None, warmup=None, timeout_margin=None):
        warmup = truncate_samples(arguments) if warmup is None else warmup
        row = self.comparison.rows.get(self.case, {})
        timeout = None
        if timeout_margin and (baseline := row.get(self.comparison.baseline)):
            timeout = baseline.seconds * baseline.seed_count + timeout_margin
        try:
            durations, results = time_in_worker(
                self.worker,
                self.implementation,
                arguments,
                warmup,
                seeds,
                self.time_budget,
                timeout,
            )
        except TimeoutError as error:
            self.comparison.timeouts.append(f"{self.name} on {self.case} {error}")
            pytest.skip(self.comparison.timeouts[-1])
        measurement = summarize_rounds(durations, results, get_metrics)
        self.comparison.rows[self.case] = row | {self.name: measurement}
        self.record_durations(durations, measurement)
