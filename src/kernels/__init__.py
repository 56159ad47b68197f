"""The kernels for one instruction set. The build copies this package once for each."""

# ruff: noqa: F401

from .approximate.candidates import CandidateAssigner
from .approximate.fit import fit_cells
from .approximate.search import search_cells
from .approximate.seeding import seed_cells
from .bisecting import descend_tree, partition_indices, split_sparse_rows
from .centers import compute_center_shift, compute_label_drift, update_minibatch_centers
from .cluster_sums import ClusterSums
from .constrained.assignment import ConstrainedAssigner
from .distance import compute_assigned_sq_distances, find_nearest_brute_force
from .gather import gather_rows, take_rows
from .incomplete.assignment import IncompleteAssigner
from .incomplete.cluster_sums import IncompleteClusterSums
from .incomplete.distances import (
    compute_incomplete_assigned_sq_distances,
    compute_incomplete_distances,
    compute_incomplete_mean_distances,
    count_observed_values,
    fill_missing_values,
)
from .kdtree.assignment import KDTreeAssigner
from .kdtree.seeding import KDTreeSeedingState
from .kdtree.tree import KDTree
from .lists import convert_number_rows
from .local_search.search import LocalSearch
from .mixed.costs import PrototypeAssigner, compute_prototype_costs
from .mixed.modes import ClusterModes
from .normalize import normalize_rows, normalize_sparse_rows
from .pairwise.distances import compute_distances
from .pairwise.labels import (
    factorize_rows,
    group_equal_rows,
    mark_present_labels,
    sum_distances_by_cluster,
)
from .pairwise.silhouette import compute_cluster_distances
from .quantized.assignment import QuantizedAssigner
from .quantized.encoding import ENCODINGS, QuantizedMatrix
from .quantized.seeding import QuantizedSeedingState
from .quantized.sorted_assignment import SortedAssigner, can_sort_rows
from .sampling import draw_poisson_sample
from .seeding import SeedingState
from .sparse.assignment import SparseAssigner
from .sparse.cluster_sums import SparseClusterSums
from .sparse.distance import compute_sparse_assigned_sq_distances, compute_sparse_distances
from .sparse.matrix import SparseMatrix
from .sparse.seeding import SparseSeedingState
from .top_n.center_scan import scan_centers
from .top_n.search import find_nearest_centers
from .top_n.sparse import find_sparse_nearest_centers
from .trimmed.labels import TrimmedLabeler
from .trimmed.seeding import select_trimmed_seeds
from .univariate.labeling import label_column
from .univariate.optimum import UnivariateOptimizer
