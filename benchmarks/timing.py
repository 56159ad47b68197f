"""The timing loop, which runs in the worker process."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata

import joblib

# A first round that takes more than this many time budgets is not repeated.
MAX_REPEATED_BUDGETS = 2
BLAS_SPIN_SECONDS = 0.1


@dataclass(frozen=True)
class Implementation:
    """A function to time.

    ``setup(*arguments)`` is not timed; it runs in the same process and returns the arguments of
    ``run``. ``note`` is printed below the table.
    """

    run: Callable
    setup: Callable | None = None
    note: str = ""


def time_rounds(implementation, arguments_path, keyword_sets, time_budget):
    """Return each round's mean seconds per call, and the results of the first round.

    A round calls the implementation once with each dict of ``keyword_sets``.
    """
    arguments, warmup_arguments = joblib.load(arguments_path)
    setup = implementation.setup or (lambda *arguments: arguments)
    time.sleep(BLAS_SPIN_SECONDS)  # the previous process's BLAS threads are still spinning
    implementation.run(*setup(*warmup_arguments), **keyword_sets[0])
    arguments = setup(*arguments)

    def run_round():
        start = time.perf_counter()
        results = [implementation.run(*arguments, **keywords) for keywords in keyword_sets]
        return (time.perf_counter() - start) / len(keyword_sets), results

    seconds, results = run_round()
    if seconds * len(keyword_sets) > MAX_REPEATED_BUDGETS * time_budget:
        return [seconds], results
    durations, deadline = [], time.perf_counter() + time_budget
    while not durations or time.perf_counter() < deadline:
        durations.append(run_round()[0])
    return durations, results


def get_version(distribution_name):
    """Return the distribution's and the interpreter's version, or "" if it is not installed."""
    for distribution in metadata.distributions(name=distribution_name):
        return f"{distribution_name} {distribution.version} (Python {platform.python_version()})"
    return ""
