"""The `Metric` interface, whose default implementation is Euclidean."""

import numpy as np

from kmeans_fast._datasets.base import BlockTransform
from kmeans_fast._datasets.in_memory import AssignmentKernel, InMemoryDataset
from kmeans_fast._runtime.types import Data, Floats, Labels


class Metric:
    """Euclidean geometry on one block of rows. Subclasses override what differs.

    Algorithms work in squared Euclidean distances between transformed rows and projected centers.
    """

    name = "euclidean"
    inertia_scale = 1.0  # the unit that users see, per squared distance
    has_unit_centers = False
    transform_block: BlockTransform | None = None  # which `as_dataset` applies to each block

    def prepare_input(self, X: Data) -> Data:
        """Convert a user's `X` before it is validated."""
        return X

    def prepare_block(self, block: InMemoryDataset) -> InMemoryDataset:
        return block if self.transform_block is None else self.transform_block(block)

    def compute_centers(self, means: Floats) -> Floats:
        """Return the centers that minimize the inertia of clusters with these means."""
        return means

    def create_assignment_kernel(self, block: InMemoryDataset, n_clusters: int) -> AssignmentKernel:
        return block.create_assignment_kernel(n_clusters)

    def find_nearest(
        self, centers: Floats, block: InMemoryDataset, sq_distances: Floats | None = None
    ) -> Labels:
        """Return each row's label, and write its squared distance to `sq_distances` if given."""
        return block.find_nearest(centers, sq_distances)

    def find_nearest_centers(
        self, centers: Floats, n_nearest: int, block: InMemoryDataset
    ) -> tuple[Floats, Labels]:
        """Return each row's smallest distances, in the unit of `transform`, and their labels."""
        sq_distances = np.empty((block.n_samples, n_nearest))
        labels = block.find_nearest_centers(centers, n_nearest, sq_distances)
        return np.sqrt(sq_distances, out=sq_distances), labels

    def compute_labels_and_inertia(
        self, centers: Floats, block: InMemoryDataset
    ) -> tuple[Labels, float]:
        return block.compute_labels_and_inertia(centers)

    def compute_inertia(self, centers: Floats, block: InMemoryDataset) -> float:
        return self.compute_labels_and_inertia(centers, block)[1]

    def compute_distances(self, centers: Floats, block: InMemoryDataset) -> np.ndarray:
        """Return the (n_samples, n_clusters) distances in the unit of `transform`."""
        return block.compute_distances(centers, reproducible=False)
