"""The pytest plugin of the harness: options, fixtures and reports."""

import inspect
from pathlib import Path

import pytest

from . import machine
from .comparison import Comparison
from .datasets import MissingDataError
from .harness import REPLAY_TIMER, BenchmarkRunner
from .report import Report
from .timing import get_version
from .worker import UnsupportedError, Worker, get_peer_interpreters

REPORTS = pytest.StashKey[dict[str, Report]]()
DISTRIBUTION_NAMES = {"faiss": "faiss-cpu"}


def pytest_addoption(parser):
    add_option = parser.getgroup("comparisons").addoption
    add_option("--peers", metavar="A,B", help="run only these peers, or 'none'")
    add_option(
        "--budget", type=float, default=0.25, help="seconds of repeats per implementation and case"
    )
    add_option("--seeds", type=int, help="seeds per case (default: depends on the case's size)")
    add_option(
        "--shape-seed",
        type=int,
        help="add ten shapes drawn from this seed to test_shapes.py and test_quality.py",
    )
    add_option(
        "--quality-reference",
        choices=["scikit-learn", "drift_tol=0"],
        default="scikit-learn",
        help="the reference of test_quality.py: scikit-learn, or kmeans_fast with drift_tol=0",
    )
    add_option("--avx2", action="store_true", help="restrict kmeans_fast and OpenBLAS to AVX2")
    add_option(
        "--report",
        type=Path,
        metavar="DIRECTORY",
        help="write JSON and Markdown there after each measurement, and charts at the end",
    )


def pytest_configure(config):
    config.stash[REPORTS] = {}
    machine.set_environment(config.option.avx2)
    config.option.reportchars += "s"  # show why a case or a peer was skipped
    try:
        get_peer_interpreters()
    except ValueError as error:
        raise pytest.UsageError(error) from None


def get_implementations(item):
    """Return the ``{name: Implementation}`` of a test's ``@compare``; empty for other tests."""
    marks = item.iter_markers("parametrize")
    return next((dict(mark.args[1]) for mark in marks if mark.args[0] == "run_benchmark"), {})


def pytest_itemcollected(item):
    if get_implementations(item):
        item.add_marker(pytest.mark.benchmark(timer=REPLAY_TIMER.get_time))


def pytest_collection_modifyitems(config, items):
    if config.option.peers is None:
        return
    selected_peers = set(config.option.peers.split(",")) - {"none"}
    known_names = {name for item in items for name in get_implementations(item)}
    if unknown_names := selected_peers - known_names:
        raise pytest.UsageError(f"--peers: {sorted(unknown_names)} not in {sorted(known_names)}")

    def is_excluded(item):
        excluded_peers = set([*get_implementations(item)][1:]) - selected_peers
        return excluded_peers and item.callspec.params["run_benchmark"][0] in excluded_peers

    config.hook.pytest_deselected(items=[item for item in items if is_excluded(item)])
    items[:] = [item for item in items if not is_excluded(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except (MissingDataError, UnsupportedError) as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def module_workers():
    workers = {}
    yield workers
    for worker in workers.values():
        worker.close()


@pytest.fixture
def report(request):
    """The report of the test's module. It is saved after the test."""
    name = getattr(request.module, "REPORT_NAME", request.path.stem.removeprefix("test_"))
    report = request.config.stash[REPORTS].setdefault(name, Report(machine.describe_machine()))
    yield report
    if output_directory := request.config.option.report:
        report.save_tables(output_directory / name)


@pytest.fixture
def get_worker(module_workers, report):
    """A function that returns an implementation's worker, and adds its version to the report."""

    def get_worker(name):
        name = name.partition(":")[0]  # the modes of a library, "NAME:MODE", share its process
        worker = module_workers.setdefault(name, Worker(get_peer_interpreters().get(name)))
        if name not in report.versions:
            report.versions[name] = worker.call(get_version, DISTRIBUTION_NAMES.get(name, name))
        return worker

    return get_worker


@pytest.fixture
def run_benchmark(request, report, get_worker, benchmark):
    name, implementation = request.param
    item = request.node
    case = item.callspec.id.removesuffix(name).removesuffix("-")
    title = (inspect.getdoc(item.function) or item.originalname).splitlines()[0].rstrip(".")
    notes = {key: value.note for key, value in get_implementations(item).items()}
    comparison = report.comparisons.setdefault(item.originalname, Comparison(title, notes))
    benchmark.group = f"{title}: {case}"

    def record_durations(durations, measurement):
        REPLAY_TIMER.replay_durations(benchmark, durations)
        benchmark.extra_info.update(
            case=case,
            implementation=name,
            seeds=measurement.seed_count,
            metrics=measurement.metrics,
        )

    time_budget = request.config.option.budget
    return BenchmarkRunner(
        name, implementation, get_worker(name), comparison, case, time_budget, record_durations
    )


@pytest.hookimpl(wrapper=True)
def pytest_benchmark_group_stats(config, benchmarks):
    """Omit the comparisons from pytest-benchmark's tables, except with -v or when comparing."""
    groups = yield
    if config.option.verbose > 0 or config.option.benchmark_compare:
        return groups
    return [(name, runs) for name, runs in groups if "implementation" not in runs[0]["extra_info"]]


def pytest_terminal_summary(terminalreporter, config):
    for name, report in config.stash[REPORTS].items():
        terminalreporter.section(name)
        terminalreporter.write(report.format_markdown())
        if config.option.report:
            report.save_chart(config.option.report / name)
