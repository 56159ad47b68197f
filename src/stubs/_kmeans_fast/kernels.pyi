from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Array = NDArray[Any]
type _Floats = NDArray[np.float64]
type _Labels = NDArray[np.int32]
type _Indices = NDArray[np.intp]
type _IndexLists = tuple[_Indices, _Indices]  # indptr and indices

ENCODINGS: tuple[str, ...]

# gather, normalize, distance, centers, cluster_sums, seeding
def take_rows(X: _Array, indices: _Indices, out: _Array, n_threads: int) -> None: ...
def gather_rows(
    X: _Array,
    indices: _Indices,
    origin: _Floats,
    to_float32: bool,
    subtract_origin: bool,
    n_threads: int,
) -> tuple[_Array, float]: ...
def normalize_sparse_rows(values: _Array, indptr: _Indices, n_threads: int = 1) -> _Floats: ...
def normalize_rows(X: _Array, to_float32: bool, n_threads: int) -> tuple[_Array, _Floats]: ...
def compute_assigned_sq_distances(
    X: _Array, centers: _Floats, labels: _Labels, n_threads: int
) -> _Floats: ...
def find_nearest_brute_force(
    X: _Array, centers: _Array, sq_distances: _Floats | None
) -> tuple[_Labels, float]: ...
def compute_label_drift(
    weights: _Floats, weight_added: _Floats, previous_weights: _Floats
) -> tuple[float, float, int]: ...
def compute_center_shift(centers_old: _Floats, centers_new: _Floats) -> float: ...
def update_minibatch_centers(
    centers: _Floats, counts: _Floats, means: _Floats, weights: _Floats
) -> None: ...
def search_cells(
    X: _Array,
    members: _IndexLists,
    offsets: _Floats,
    scale: float,
    centers: _Floats,
    searched: _IndexLists,
    n_nearest: int,
    n_threads: int,
) -> tuple[_Labels, bool]: ...
def fit_cells(
    X: _Array,
    weights: _Floats | None,
    members: _IndexLists,
    offsets: _Floats,
    scale: float,
    seeds: _IndexLists,
    n_iter: int,
    n_threads: int,
) -> tuple[_Floats, _Labels, _Array]: ...
def seed_cells(
    X: _Array,
    weights: _Floats | None,
    members: _IndexLists,
    offsets: _Floats,
    scale: float,
    steps: Iterable[int],
    random_states: _Array,
    n_threads: int,
) -> _IndexLists: ...

class CandidateAssigner:
    labels: _Labels
    def __init__(
        self,
        X: _Array,
        weights: _Floats | None,
        labels: _Labels,
        candidates: _Labels,
        k: int,
        offset: _Floats,
        scale: float,
        shift_factor: float,
        n_threads: int,
        has_missing: bool = False,
    ) -> None: ...
    def update(self, means: _Floats, weights: _Floats, momentum: float) -> None: ...

class ClusterSums:
    def __init__(self, X: _Array, weights: _Floats | None, k: int, n_threads: int) -> None: ...
    def update(self, labels: _Labels) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_inertia(self, centers: _Floats) -> _Floats: ...

class SeedingState:
    def add_best_candidate(self, rows: list[int]) -> int: ...
    def sample_candidates(self, uniforms: _Floats) -> list[int]: ...
    def compute_potential(self) -> float: ...
    def find_farthest(self) -> int: ...

# quantized
class QuantizedMatrix:
    l1_deviation: float
    encoding: str
    def __init__(
        self,
        X: _Array,
        weights: _Floats | None,
        n_threads: int,
        centers: _Floats | None = None,
        encoding: str | None = None,
        stores_rows: bool = True,
        n_clusters: int = 0,
    ) -> None: ...

def draw_poisson_sample(
    start: int,
    n_rows: int,
    weights: _Floats | None,
    per_cluster: _Floats,
    labels: _Labels | None,
    sq_distances: _Floats | None,
    per_sq_distance: float,
    seed: int,
    n_threads: int,
) -> _Array: ...
def can_sort_rows(n_rows: int, n_clusters: int) -> bool: ...

class SortedAssigner:
    labels: _Labels
    relative_cost: float
    def __init__(
        self,
        matrix: QuantizedMatrix,
        centers: _Floats,
        labels: _Labels,
        bound_gaps: _Array | None = None,
    ) -> None: ...
    def update(self, centers: _Floats) -> None: ...

class QuantizedAssigner:
    labels: _Labels
    bound_gaps: _Array | None
    def __init__(self, matrix: QuantizedMatrix, n_clusters: int) -> None: ...
    def update(self, centers: _Floats, sq_distances: _Floats | None = None) -> None: ...
    def try_update(self, centers: _Floats) -> bool: ...
    def compute_inertia(self, centers: _Floats) -> float: ...

class QuantizedSeedingState(SeedingState):
    def __init__(
        self, matrix: QuantizedMatrix, n_seeds: int, n_candidates: int, farthest_first: bool
    ) -> None: ...

# incomplete
def count_observed_values(X: _Array, n_threads: int) -> tuple[_Labels, _Floats, _Floats]: ...
def compute_incomplete_assigned_sq_distances(
    X: _Array, centers: _Floats, labels: _Labels, n_threads: int
) -> _Floats: ...
def fill_missing_values(X: _Array, centers: _Floats, labels: _Labels, n_threads: int) -> _Array: ...
def compute_incomplete_distances(
    X: _Array, centers: _Floats, is_squared: bool, n_threads: int
) -> _Array: ...
def compute_incomplete_mean_distances(
    X: _Floats, labels: _Labels, k: int, queries: _Indices, n_threads: int
) -> tuple[_Floats, _Floats]: ...

class IncompleteAssigner:
    labels: _Labels
    def __init__(self, X: _Array, k: int, n_threads: int, is_single_pass: bool = False) -> None: ...
    def update(self, centers: _Floats) -> None: ...

class IncompleteClusterSums:
    feature_weights: _Floats
    def __init__(self, X: _Array, weights: _Floats | None, k: int, n_threads: int) -> None: ...
    def update(self, labels: _Labels) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_inertia(self, centers: _Floats) -> _Floats: ...

# prototypes, trimming
def compute_prototype_costs(
    columns: _Floats, n_numeric: int, gamma: float, centers: _Floats, n_threads: int
) -> _Floats: ...

class PrototypeAssigner:
    labels: _Labels
    def __init__(
        self, columns: _Floats, n_numeric: int, gamma: float, k: int, n_threads: int
    ) -> None: ...
    def update(self, centers: _Floats) -> None: ...

class ClusterModes:
    def __init__(
        self,
        codes: _Floats,
        level_counts: _Indices,
        weights: _Floats | None,
        k: int,
        n_threads: int,
    ) -> None: ...
    def update(self, labels: _Labels) -> _Floats: ...

class TrimmedLabeler:
    def __init__(self, X: _Array, weights: _Floats | None, k: int, n_threads: int) -> None: ...
    def compute_expired_distances(
        self, centers: _Floats, nearest: _Labels
    ) -> tuple[_Floats, _Floats | None, float]: ...
    def verify_cutoff(self, cutoff: float) -> bool: ...
    def apply_cutoff(self, cutoff: float) -> _Labels: ...

def select_trimmed_seeds(
    distances: _Floats, weights: _Floats, n_seeds: int, trimmed_weight: float
) -> list[int]: ...

# kdtree
class KDTree:
    l1_deviation: float
    def __init__(self, X: _Array, weights: _Floats | None, n_threads: int) -> None: ...

class KDTreeAssigner:
    labels: _Labels
    def __init__(self, tree: KDTree, n_clusters: int) -> None: ...
    def update(self, centers: _Floats) -> None: ...

class KDTreeSeedingState(SeedingState):
    def __init__(self, tree: KDTree, n_candidates: int, farthest_first: bool) -> None: ...

# constrained
class ConstrainedAssigner:
    labels: _Labels
    prices: _Floats
    shares: dict[int, list[int]]
    def __init__(
        self, X: _Array, amounts: _Array | None, size_min: _Array, size_max: _Array, n_threads: int
    ) -> None: ...
    def update(self, centers: _Floats) -> None: ...

# sparse
class SparseMatrix:
    l1_deviation: float
    has_duplicates: bool
    def __init__(
        self,
        values: _Array,
        indices: _Array,
        indptr: _Array,
        n_features: int,
        weights: _Floats | None,
        n_threads: int,
        may_have_duplicates: bool = True,
    ) -> None: ...
    def get_used_columns(self) -> _Array | None: ...
    def gather_rows(self, indices: _Indices) -> tuple[_Array, _Array, _Indices]: ...
    def take(self, indices: _Indices) -> _Floats: ...

class SparseAssigner:
    labels: _Labels
    l1_deviation: float
    def __init__(self, matrix: SparseMatrix, k: int, iterative: bool) -> None: ...
    def update(self, centers: _Array, sq_distances: _Floats | None = None) -> None: ...
    def filter_centers(self, centers: _Array, normalizes_centers: bool) -> None: ...

class SparseClusterSums:
    labels: _Labels
    def __init__(self, matrix: SparseMatrix, k: int) -> None: ...
    def update(self, labels: _Labels) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_inertia(self, centers: _Floats) -> _Floats: ...

class SparseSeedingState(SeedingState):
    def __init__(self, matrix: SparseMatrix, n_candidates: int, farthest_first: bool) -> None: ...

def compute_sparse_assigned_sq_distances(
    matrix: SparseMatrix, centers: _Array, labels: _Labels
) -> _Floats: ...
def compute_sparse_distances(matrix: SparseMatrix, centers: _Array) -> tuple[_Array, float]: ...

# pairwise
def mark_present_labels(labels: _Labels, k: int) -> _Array: ...
def sum_distances_by_cluster(sq_distances: _Floats, labels: _Labels, k: int) -> _Floats: ...
def factorize_rows(keys: _Array) -> tuple[_Indices, _Indices]: ...
def group_equal_rows(labels: _Labels) -> tuple[_Indices, _Indices]: ...
def compute_distances(
    X: _Array, centers: _Array, out: _Array, n_threads: int, reproducible: bool = True
) -> float: ...
def compute_cluster_distances(
    queries: _Array | SparseMatrix,
    labels: _Array,
    references: _Array | SparseMatrix,
    run_offsets: _Array,
    run_clusters: _Array,
    cluster_offsets: _Array,
    cluster_sizes: _Floats,
    n_threads: int,
    reproducible: bool = True,
) -> tuple[_Floats, _Floats]: ...

# bisecting, local_search
def convert_number_rows(rows: list[Any]) -> _Floats | None: ...
def split_sparse_rows(matrix: SparseMatrix, indices: _Indices, centers: _Floats) -> _Labels: ...
def partition_indices(indices: _Indices, labels: _Labels) -> int: ...
def descend_tree(
    X: _Array, centers: _Floats, children: _Array, n_threads: int
) -> tuple[_Labels, float]: ...

class LocalSearch:
    def __init__(
        self,
        X: _Array,
        weights: _Floats | None,
        labels: _Labels,
        k: int,
        origin: _Floats | None,
        n_threads: int,
    ) -> None: ...
    def run_hartigan(self) -> None: ...
    def run_swaps(self, uniforms: _Floats) -> None: ...
    @property
    def inertia(self) -> float: ...
    def get_labels(self) -> _Labels: ...
    def get_centers(self) -> _Floats: ...

# top_n
def scan_centers(
    centers: QuantizedMatrix,
    X: _Floats,
    n_nearest: int,
    sq_distances: _Floats | None = None,
    normalizes_centers: bool = False,
) -> _Labels: ...
def find_sparse_nearest_centers(
    matrix: SparseMatrix, centers: _Array, n_nearest: int, sq_distances: _Floats | None = None
) -> tuple[_Labels, float]: ...
def find_nearest_centers(
    matrix: QuantizedMatrix, centers: _Floats, n_nearest: int, sq_distances: _Floats | None = None
) -> _Labels: ...

# univariate
def label_column(
    values: _Floats, weights: _Floats | None, centers: _Floats
) -> tuple[_Labels, _Floats, _Floats]: ...

class UnivariateOptimizer:
    value_range: float
    def __init__(self, values: _Floats, weights: _Floats | None, n_threads: int) -> None: ...
    def compute_centers(self, k: int) -> _Floats: ...
    def sweep_centers(self, ks: list[int]) -> list[_Floats]: ...
