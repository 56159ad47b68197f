"""A coarse partition of dense rows, within whose cells seeding and searching are cheap.

All distances are approximate, but the same for any thread count and instruction set. They only
choose centers, and never decide a label that a user sees.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast._algorithms.row_sampler import RowSampler
from kmeans_fast._algorithms.sampling import draw_subsample
from kmeans_fast._datasets.dense import DenseDataset
from kmeans_fast._datasets.in_memory import InMemoryDataset
from kmeans_fast._runtime.kernels import kernels
from kmeans_fast._runtime.progress import track_items
from kmeans_fast._runtime.types import Floats, Labels, Rng

_PILOT_ROWS_PER_CELL = 64
_PILOT_ITER = 5
_CALIBRATION_ROWS = 31
_MAX_BLOCK_DISTANCES = 1 << 22
_MAX_SCALE_EXPONENT = {np.float32: 126, np.float64: 1000}
_MAX_UNCHECKED_EXPONENT = 300  # squares of such deviations are well within float64


class IndexLists(NamedTuple):
    """List i is ``indices[indptr[i]:indptr[i + 1]]``."""

    indptr: np.ndarray
    indices: np.ndarray


class Cells(NamedTuple):
    dataset: InMemoryDataset
    members: IndexLists  # row indices
    centers: Floats
    scale: float  # a power of two that makes a typical distance about 1

    @classmethod
    def create_root(cls, dataset: InMemoryDataset) -> Cells:
        """Return one cell of all rows."""
        offset, scale = _estimate_offset_and_scale(dataset)
        return cls(dataset, _list_all(dataset.n_samples), offset[None], scale)

    @classmethod
    def create(cls, dataset: InMemoryDataset, centers: Floats) -> Cells:
        """Return the cells of the rows that are nearest to each of `centers`."""
        root = cls.create_root(dataset)
        labels = root.find_candidates(centers, 1).ravel()
        indptr = np.r_[0, np.bincount(labels, minlength=len(centers)).cumsum()]
        order = labels.astype(np.min_scalar_type(len(centers))).argsort(stable=True)  # a radix sort
        return cls(dataset, IndexLists(indptr, order), centers, root.scale)

    @classmethod
    def fit(cls, dataset: InMemoryDataset, n_cells: int, rng: Rng) -> Cells:
        """Return the cells of a few k-means iterations on a sample."""
        pilot = cls.create_root(draw_subsample(dataset, _PILOT_ROWS_PER_CELL * n_cells, rng))
        seeds = pilot.draw_random_seeds(n_cells, rng)
        return cls.create(dataset, pilot.fit_each(seeds, _PILOT_ITER)[0])

    def draw_random_seeds(self, n_seeds: int, rng: Rng) -> IndexLists:
        """Cells get seeds in proportion to their weight."""
        indptr, indices = self.members
        weights = None if self.dataset.weights is None else self.dataset.weights[indices]
        sampler = RowSampler(DenseDataset(indices[:, None], weights, 1))
        positions = sampler.draw_stratified(n_seeds, rng)
        return IndexLists(positions.searchsorted(indptr), indices[positions])

    def draw_plusplus_seeds(self, n_seeds: int, rng: Rng, verbose: int = 0) -> IndexLists:
        """As in plain k-means++, a cell gets seeds at a rate proportional to its sum of D^2."""
        dataset, members, centers, scale = self
        states = (rng.random(len(centers)) * 2**63).astype(np.uint64)
        X, weights, n_threads = dataset.X, dataset.weights, dataset.n_threads
        steps = track_items(range(n_seeds), "seeds", verbose)
        indptr, indices = kernels.seed_cells(
            X, weights, members, centers, scale, steps, states, n_threads
        )
        if len(indices) < n_seeds:  # too few rows have weight, so the last cell's seed repeats
            indptr[indptr == len(indices)] = n_seeds
            indices = np.pad(indices, (0, n_seeds - len(indices)), "edge")
        return IndexLists(indptr, indices)

    def fit_each(self, seeds: IndexLists, n_iter: int) -> tuple[Floats, Labels, np.ndarray]:
        """Return Euclidean means, their labels, and each row's second best cost minus its best."""
        dataset, members, centers, scale = self
        return kernels.fit_cells(
            dataset.X, dataset.weights, members, centers, scale, seeds, n_iter, dataset.n_threads
        )

    def list_nearby_centers(
        self, centers: Floats, n_searched: int, labels: Labels | None = None
    ) -> IndexLists:
        """List for each cell the `n_searched` `centers` nearest to it, and its rows' `labels`."""
        indptr, indices = self.members
        rank, step = min(n_searched, len(centers)) - 1, max(1, _MAX_BLOCK_DISTANCES // len(centers))
        lists = []
        for start in range(0, len(self.centers), step):
            block = DenseDataset(self.centers[start : start + step], None, self.dataset.n_threads)
            distances = block.compute_distances(centers)
            masks = distances <= np.partition(distances, rank)[:, rank, None]
            for cell, mask in enumerate(masks, start):
                if labels is not None:
                    first, stop = indptr[cell : cell + 2].tolist()
                    cell_labels = labels.take(indices[first:stop])
                    mask[cell_labels] = True
                lists.append(mask.nonzero()[0])
        return IndexLists(np.cumsum([0, *map(len, lists)]), np.concatenate(lists))

    def find_candidates(
        self, centers: Floats, n_candidates: int, searched: IndexLists | None = None
    ) -> Labels:
        """Return 1, 4 or 8 near `centers` for each row, the nearest first. They may repeat.

        `searched` lists the centers for each cell. Only a root may omit it, to search all.
        """
        dataset, members, offsets, scale = self
        searched = searched or _list_all(len(centers))
        candidates, is_in_range = kernels.search_cells(
            dataset.X, members, offsets, scale, centers, searched, n_candidates, dataset.n_threads
        )
        if not is_in_range:
            _check_values(dataset)
        return candidates


def search_centers(
    dataset: InMemoryDataset, centers: Floats, n_candidates: int, search_width: int
) -> Labels:
    """As `Cells.find_candidates`, among about ``search_width * sqrt(k)`` centers near each row."""
    k = len(centers)
    n_searched = search_width * math.isqrt(k)
    if 2 * n_searched > k:
        return Cells.create_root(dataset).find_candidates(centers, n_candidates)
    center_rows = DenseDataset(centers, None, dataset.n_threads)
    cells = Cells.fit(center_rows, math.isqrt(k) // 2, np.random.default_rng(0))
    # A cell's list includes its own centers, however far from it they are.
    searched = cells.list_nearby_centers(centers, n_searched, np.arange(k, dtype=np.int32))
    if dataset.X is not centers:
        cells = Cells.create(dataset, cells.centers)
    return cells.find_candidates(centers, n_candidates, searched)


def _list_all(count: int) -> IndexLists:
    return IndexLists(np.array([0, count]), np.arange(count))


def _check_values(dataset: InMemoryDataset) -> None:
    """An exact pass raises ValueError for NaN, and for values whose squares are out of range."""
    dataset.find_nearest(dataset.take([0]))


def _estimate_offset_and_scale(dataset: InMemoryDataset) -> tuple[Floats, float]:
    """Both are medians, which outliers do not affect."""
    rows = dataset.take(np.arange(_CALIBRATION_ROWS) * dataset.n_samples // _CALIBRATION_ROWS)
    offset = np.sort(rows, axis=0)[len(rows) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = np.abs(rows - offset).max(axis=1)
        if not deviations.any():
            deviations = np.abs([dataset.X.min(axis=0) - offset, dataset.X.max(axis=0) - offset])
    deviations = np.sort(deviations[deviations > 0])
    exponent = math.frexp(deviations[len(deviations) // 2])[1] if len(deviations) else 0
    if abs(exponent) > _MAX_UNCHECKED_EXPONENT:
        _check_values(dataset)
    max_exponent = _MAX_SCALE_EXPONENT[dataset.dtype]
    return offset, 2.0 ** -min(max(exponent, -max_exponent), max_exponent)
