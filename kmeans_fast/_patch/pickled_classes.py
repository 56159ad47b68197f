"""The patched classes of release 0.1.0, which remain so that their pickles load."""

from typing import Any

from kmeans_fast import _bisecting, _kmeans
from kmeans_fast._base import BaseKMeans
from kmeans_fast._minibatch import MiniBatchKMeans

__all__ = ["BisectingKMeans", "KMeans", "MiniBatchKMeans"]


class KMeans(_kmeans.KMeans):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.drift_tol == "auto":  # which meant scikit-learn's stopping rule
            self.drift_tol = 0.0


class BisectingKMeans(_bisecting.BisectingKMeans):
    score = BaseKMeans.score  # by the nearest center, as in scikit-learn
