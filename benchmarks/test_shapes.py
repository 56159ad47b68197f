"""The comparisons of test_fit.py on fourteen synthetic shapes, and ten from ``--shape-seed``."""

from . import datasets, fits
from .harness import compare
from .random_shapes import draw_shapes

REPORT_NAME = "fit"


def pytest_generate_tests(metafunc):
    cases = [*datasets.SHAPES, *draw_shapes(metafunc.config.option.shape_seed)]
    metafunc.parametrize("case", cases, ids=str)


@compare(fits.EQUAL_WORK)
def test_equal_work(run_benchmark, case):
    """Equal work: same initial centers, 20 iterations"""
    fits.run_equal_work(run_benchmark, case)


@compare(fits.DEFAULTS)
def test_defaults(run_benchmark, case, pytestconfig):
    """Defaults: KMeans(k, random_state=seed).fit(X)"""
    fits.run_defaults(run_benchmark, case, pytestconfig.option.seeds)
