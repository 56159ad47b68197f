"""Euclidean geometry in which a row beyond a cutoff belongs to no cluster."""

import numpy as np

from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._distance_metrics.base import Metric
from kmeans_fast._runtime.types import Floats, Labels


class TrimmedMetric(Metric):
    """A row farther than `cutoff` from every center gets label -1 and adds no inertia."""

    def __init__(self, cutoff: float) -> None:
        self.cutoff = cutoff

    def find_nearest(
        self, centers: Floats, block: InMemoryDataset, sq_distances: Floats | None = None
    ) -> Labels:
        labels = block.find_nearest(centers)
        # The fit compared these same values with the cutoff, so rounding cannot change a label.
        assigned = block.compute_assigned_sq_distances(np.asarray(centers, np.float64), labels)
        labels[np.sqrt(assigned) > self.cutoff] = -1
        if sq_distances is not None:
            sq_distances[:] = assigned
        return labels

    def compute_labels_and_inertia(
        self, centers: Floats, block: InMemoryDataset
    ) -> tuple[Labels, float]:
        row_inertia = np.empty(block.n_samples)
        labels = self.find_nearest(centers, block, row_inertia)
        row_inertia[labels < 0] = 0
        if block.weights is not None:
            row_inertia *= block.weights
        return labels, float(row_inertia.sum())
