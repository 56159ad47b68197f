"""Loads a `SweepResult` that release 0.1.0 pickled."""

from kmeans_fast._model_selection import result


class SweepResult(result.SweepResult):
    runner_up_k = None
