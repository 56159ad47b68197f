"""``KMeans.fit`` and its peers on twelve real and synthetic cases.

This module shares its report with test_shapes.py. For the means over all cases, run::

    pytest benchmarks/test_fit.py benchmarks/test_shapes.py --shape-seed 1 --report results
"""

import pytest

from . import datasets, fits
from .harness import compare

REPORT_NAME = "fit"


@compare(fits.EQUAL_WORK)
@pytest.mark.parametrize("case", datasets.CASES)
def test_equal_work(run_benchmark, case):
    """Equal work: same initial centers, 20 iterations"""
    fits.run_equal_work(run_benchmark, case)


@compare(fits.DEFAULTS)
@pytest.mark.parametrize("case", datasets.CASES)
def test_defaults(run_benchmark, case, pytestconfig):
    """Defaults: KMeans(k, random_state=seed).fit(X)"""
    fits.run_defaults(run_benchmark, case, pytestconfig.option.seeds)
