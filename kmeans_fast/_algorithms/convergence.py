"""The convergence criteria of Lloyd iterations."""

from typing import NamedTuple

import numpy as np

DEFAULT_TOL = 1e-4
DEFAULT_DRIFT_TOL = 0.01


class IterationStatistics(NamedTuple):
    """One row of `history_`."""

    drift: float  # the fraction of all weight that changed cluster
    cluster_drift: float  # the largest fraction of one cluster that entered it or left it
    shift: float  # the sum of the centers' squared shifts


HISTORY_DTYPE = np.dtype([(name, np.float64) for name in IterationStatistics._fields])

# By scope: the statistic that `drift_tol` limits, and `inertia_tol` over drift_tol^2.
_DRIFT_RULES = {
    "auto": ("cluster_drift", 0.1),
    "cluster": ("cluster_drift", 0.1),
    "warm": ("drift", 1.5),
    "overall": ("drift", None),
}


class ConvergenceCriteria(NamedTuple):
    max_iter: int = 300
    tol: float = DEFAULT_TOL  # on the shift, relative to `variance`
    drift_tol: float = DEFAULT_DRIFT_TOL
    drift_scope: str = "auto"  # a key of _DRIFT_RULES
    variance: float | None = None  # None is the features' weighted mean variance
    min_iter: int = 1

    def is_drift_within_tolerance(self, iteration: IterationStatistics) -> bool:
        return getattr(iteration, _DRIFT_RULES[self.drift_scope][0]) < self.drift_tol

    @property
    def inertia_tol(self) -> float | None:
        """The limit on a center update's relative inertia decrease, which is quadratic in drift.

        Few labels change on a plateau too, but there the inertia keeps falling.
        """
        factor = _DRIFT_RULES[self.drift_scope][1]
        return None if factor is None else factor * self.drift_tol**2

    @property
    def ends_on_assignment(self) -> bool:
        """Whether a converged run discards its last center update, which saves a pass.

        A warm run has few passes, and `inertia_tol` limits what that update would gain.
        """
        return self.drift_scope == "warm"

    def for_warm_start(self) -> ConvergenceCriteria:
        """Return the criteria for centers that have already converged on a large sample.

        Their first shift is often within `tol`, but only a second iteration measures their drift.
        """
        drift_scope = "warm" if self.drift_scope == "auto" else self.drift_scope
        return self._replace(drift_scope=drift_scope, min_iter=2)

    def describe_convergence(self, last_iteration: IterationStatistics) -> str:
        if last_iteration.drift == 0:
            return "strict convergence"
        if self.is_drift_within_tolerance(last_iteration):
            return f"label drift under {self.drift_tol}"
        return f"center shift {last_iteration.shift} within tolerance {self.tol} of the variance"


DEFAULT_CRITERIA = ConvergenceCriteria()
COARSE_CRITERIA = ConvergenceCriteria(max_iter=30, tol=0, drift_scope="overall")
SINGLE_ITERATION = ConvergenceCriteria(max_iter=1)


def resolve_drift_tol(drift_tol: float | str, tol: float) -> float:
    """Resolve "auto", which disables the drift criterion if `tol` is below its default."""
    if isinstance(drift_tol, str):
        return DEFAULT_DRIFT_TOL if tol >= DEFAULT_TOL else 0.0
    return drift_tol
