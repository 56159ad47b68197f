"""A replacement for ``faiss.Kmeans``. It does not import faiss."""

from typing import Any

import numpy as np

from kmeans_fast._base import warn_caller
from kmeans_fast._datasets.opening import load_dataset
from kmeans_fast._faiss.index import FlatIndex, as_vectors
from kmeans_fast._faiss.parameters import INIT_KMEANS_PLUS_PLUS, INIT_RANDOM, ClusteringParameters
from kmeans_fast._faiss.training import IterationRecord, train_centroids
from kmeans_fast._runtime.threads import share_cores
from kmeans_fast._validation.arrays import check_centers, check_sample_count
from kmeans_fast._validation.parameters import check_parameters, integer_at_least

__all__ = ["ClusteringInitMethod_KMEANS_PLUS_PLUS", "ClusteringInitMethod_RANDOM", "Kmeans"]

ClusteringInitMethod_RANDOM = INIT_RANDOM
ClusteringInitMethod_KMEANS_PLUS_PLUS = INIT_KMEANS_PLUS_PLUS

_SHAPE_CONSTRAINTS = {"d": integer_at_least(1), "k": integer_at_least(1)}


class Kmeans:
    """K-means with the interface, defaults and dtypes of ``faiss.Kmeans``.

    The same `seed` draws other rows than in faiss, and an empty cluster gets the row that is
    farthest from its centroid, where faiss splits a large cluster.

    Parameters
    ----------
    d : int
        The number of features.
    k : int
        The number of centroids.
    **options
        Fields of faiss's ``ClusteringParameters``: `niter` (25), `nredo` (1), `seed` (1234),
        `verbose`, `spherical`, `int_centroids`, `frozen_centroids`, `init_method`,
        `min_points_per_centroid` (39), `max_points_per_centroid` (256) and
        `check_input_data_for_NaNs`. An option that cannot be honored, such as `gpu`, raises
        NotImplementedError.

    Attributes
    ----------
    centroids : float32 ndarray of shape (k, d)
    obj : ndarray of shape (n_iterations,)
        Before each update, the unweighted sum over the training sample of squared distances or,
        if `spherical`, of inner products. Iterations stop early once no label changes.
    iteration_stats : list of dict
        For each iteration: "obj", "time", "time_search", "imbalance_factor" and "nsplit".
    index : object
        Holds the centroids. It has `search`, `add`, `reset`, `ntotal` and `d`.
    cp : object
        The options, as attributes that may be changed before `train`.
    """

    centroids: np.ndarray | None
    obj: np.ndarray | None
    iteration_stats: list[IterationRecord] | None

    def __init__(self, d: int, k: int, **options: Any) -> None:
        check_parameters("Kmeans", _SHAPE_CONSTRAINTS, {"d": d, "k": k})
        self.d, self.cp = int(d), ClusteringParameters(**options)
        self.cp.validate()
        self.reset(k)
        self.index = FlatIndex(self.d, self.cp.spherical)

    def reset(self, k: int | None = None) -> None:
        """Discard the results, and set the number of centroids if `k` is given."""
        if k is not None:
            check_parameters("reset", _SHAPE_CONSTRAINTS, {"d": self.d, "k": k})
            self.k = int(k)
        self.centroids = self.obj = self.iteration_stats = None

    def train(self, x: Any, weights: Any = None, init_centroids: Any = None) -> float:
        """Compute the centroids from at most ``k * max_points_per_centroid`` rows of `x`.

        Parameters
        ----------
        x : array-like of shape (n, d)
        weights : array-like of shape (n,), default=None
        init_centroids : array-like of shape (n_initial, d), default=None
            The first initial centroids; the others are drawn from `x`.

        Returns
        -------
        objective : float
            The last value of `obj`, or 0 if `niter` is 0.
        """
        self.cp.validate()
        initial_centers = np.empty((0, self.d))
        if init_centroids is not None:
            vectors = as_vectors(init_centroids, self.d, "init_centroids")
            initial_centers = check_centers(vectors, min(len(vectors), self.k), self.d)
        with share_cores():
            dataset = load_dataset(as_vectors(x, self.d, "x"), weights)
            check_sample_count(dataset.n_samples, self.k)
            if dataset.n_samples < self.k * self.cp.min_points_per_centroid:
                warn_caller(
                    f"Clustering {dataset.n_samples} points to {self.k} centroids, which is fewer "
                    f"than min_points_per_centroid={self.cp.min_points_per_centroid} for each."
                )
            centers, records = train_centroids(dataset, self.k, initial_centers, self.cp)
        self.centroids, self.iteration_stats = centers.astype(np.float32), records
        self.obj = np.array([record["obj"] for record in records])
        self._rebuild_index()
        return float(self.obj[-1]) if records else 0.0

    def assign(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best of `centroids`, which may have been replaced since `train`.

        Parameters
        ----------
        x : array-like of shape (n, d)

        Returns
        -------
        D : float32 ndarray of shape (n,)
            Squared distances or, if `spherical`, inner products.
        I : int64 ndarray of shape (n,)
        """
        if self.centroids is None:
            raise RuntimeError("Call train, or set centroids, before assign.")
        self._rebuild_index()
        values, labels = self.index.search(x, 1)
        return values.ravel(), labels.ravel()

    def _rebuild_index(self) -> None:
        index = FlatIndex(self.d, self.cp.spherical)
        index.add(self.centroids)
        self.index = index
