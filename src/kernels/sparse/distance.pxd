"""The part of distance.pyx that other kernels use."""

cimport numpy as cnp

from _kmeans_fast.kernels.sparse.matrix cimport CsrMatrix, SparseMatrix
from _kmeans_fast.kernels.sparse.norm_tree cimport NormTrees
from _kmeans_fast.kernels.sparse.product cimport PANEL_VECTORS
from _kmeans_fast.simd.vector cimport DOUBLE_LANES


cdef enum:
    PANEL_CENTERS = PANEL_VECTORS * DOUBLE_LANES

# Returns the centers in float64, as the panels of `multiply_rows`.
cdef double* pack_center_panels(
    list memory, const CsrMatrix* csr, const NormTrees* trees, int n_threads
) except NULL

cdef cnp.ndarray compute_assigned(SparseMatrix matrix, cnp.ndarray centers, cnp.ndarray labels)
