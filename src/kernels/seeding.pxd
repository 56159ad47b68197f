"""The state of greedy k-means++ (Arthur and Vassilvitskii 2007) and of farthest-first traversal.

D^2 is a row's squared distance to its nearest seed. The potential is the sum of weight * D^2, and
a candidate's gain is the decrease in potential if it becomes a seed.
"""

from _kmeans_fast.kernels.matrix cimport Matrix


cdef enum:
    MAX_CHUNK_ROWS = 1024

cdef struct ChunkSums:
    # Each chunk of rows keeps a partial sum, so that sampling scans one chunk and not all rows.
    Py_ssize_t n_rows
    Py_ssize_t chunk_rows  # at most MAX_CHUNK_ROWS
    Py_ssize_t n_chunks
    const double* weights  # NULL for all ones
    double* closest_dist_sq  # D^2, padded with zeros to whole chunks
    double* sums  # of weight * D^2; if `farthest_first`, the maximum D^2 of a row with weight
    bint farthest_first

cdef struct SeedCandidates:
    Py_ssize_t capacity  # the constructor's n_candidates
    Py_ssize_t* rows  # row indices, padded to `capacity` with the first
    Py_ssize_t n_remaining
    int* remaining  # the indices into `rows`, ascending, of the candidates that may be best
    double* gains  # partial sums, (n_parts, n_remaining)
    Py_ssize_t best  # the index into `rows` of the new seed
    bint is_first_seed

# Call this after changing `closest_dist_sq` in the chunk.
cdef void update_chunk_sum(const ChunkSums* chunks, Py_ssize_t chunk) noexcept nogil


cdef class SeedingState:
    cdef list memory
    cdef ChunkSums chunks
    cdef SeedCandidates candidates
    cdef Py_ssize_t n_parts
    cdef double* cumulative_sums

    # `n_parts` is the number of partial sums of a gain; 0 means one per chunk.
    cdef int initialize(
        self, Py_ssize_t n_rows, const double* weights, Py_ssize_t n_candidates,
        bint farthest_first, Py_ssize_t chunk_rows=*, Py_ssize_t n_parts=*,
    ) except -1
    # Copies candidate c of `capacity` to out[c * stride], as float64.
    cdef void copy_candidates(self, const Matrix* matrix, double* out, Py_ssize_t stride) noexcept

    # The steps of `add_best_candidate`, which subclasses override.
    # Optional: reads the new `candidates.rows`, and may prune `candidates.remaining`.
    cdef int prepare_candidates(self) except -1
    # Fills `candidates.gains`. Skipped for the first seed, and if one candidate remains.
    cdef int compute_gains(self) except -1
    # Updates D^2 and the chunk sums for the seed `candidates.best`.
    cdef int add_seed(self) except -1
