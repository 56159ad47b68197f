"""One triangle-inequality bound per row, which marks the rows that a pass must process.

Only the difference of Hamerly's (2010) two bounds is stored, to save bandwidth.
"""

from _kmeans_fast.kernels.quantized.block cimport Block
from _kmeans_fast.kernels.quantized.constants cimport ROUND_DOWN, ROUND_UP
from _kmeans_fast.kernels.quantized.tile cimport get_valid_lanes, stored_mask
from _kmeans_fast.runtime.memory cimport prefetch
from _kmeans_fast.simd.vector cimport *


cdef enum:
    # Up to this stride a tile is too brief to prefetch the next, so update_bound_gaps prefetches.
    MAX_NARROW_STRIDE = 4


cdef inline void add_max_other_shift(float* shifts, Py_ssize_t k) noexcept nogil:
    cdef float largest = 0, second = 0, max_other_shift
    cdef Py_ssize_t label
    for label in range(k):
        second, largest = max(second, min(largest, shifts[label])), max(largest, shifts[label])
    for label in range(k):
        max_other_shift = second if shifts[label] == largest else largest
        shifts[label] = (shifts[label] + max_other_shift) * ROUND_UP


cdef inline void activate_all_rows(Block* block) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(block.n_vectors):
        block.active_masks[v] = get_valid_lanes(v, block.n_rows)
    storei(block.labels + (block.n_vectors - 1) * LANES, splati(0))  # the padding is looked up


cdef inline void update_bound_gaps(Block* block, const float* shifts) noexcept nogil:
    """Subtract `shifts`, from add_max_other_shift, and mark the rows whose bounds now overlap."""
    cdef Py_ssize_t v, quad, k = block.groups.n_centers, n_vectors = block.n_vectors
    cdef Py_ssize_t stride = block.quantizer.stride
    cdef const int* labels = block.labels
    cdef const float* words = block.words
    cdef vf* bound_gaps = <vf*>block.bound_gap
    cdef stored_mask* active_masks = block.active_masks
    cdef vf bound_gap
    cdef mask rows
    for v in range(n_vectors):
        bound_gap = bound_gaps[v] - lookup(shifts, loadi(labels + v * LANES), k)
        bound_gaps[v] = bound_gap * splat(ROUND_DOWN)
        rows = less_equal(bound_gap, splat(0))
        active_masks[v] = rows
        for quad in range(LANES // 4 if stride <= MAX_NARROW_STRIDE else 0):
            prefetch(words + (v * LANES + 4 * quad) * stride * (rows >> 4 * quad & 15 != 0))
    active_masks[n_vectors - 1] &= get_valid_lanes(n_vectors - 1, block.n_rows)
