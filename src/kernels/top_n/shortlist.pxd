"""The low-precision step of a top-n search, with one row in each SIMD lane."""

from libc.limits cimport INT_MAX

from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.constants cimport MAX_SQ_DISTANCE
from _kmeans_fast.kernels.quantized.tile cimport (
    Tile, compute_filter_threshold, compute_upper_bound,
)
from _kmeans_fast.kernels.sorting_network cimport RUN_KEYS, get_index_mask, insert_run
from _kmeans_fast.runtime.memory cimport allocate, round_up
from _kmeans_fast.simd.vector cimport *


cdef enum:
    # Until this many centers per requested neighbor are visited, some lane keeps almost each one.
    MIN_FILTERED_RATIO = 2 * LANES

cdef struct Shortlist:
    # A key is an approximate squared distance whose `label_mask` bits are replaced by the label.
    # Integer comparison misorders only negative floats, whose bounds are those of 0.
    int label_mask
    Py_ssize_t n_nearest
    Py_ssize_t n_keys  # above n_nearest: whole runs, and one more
    vi* keys  # the smallest, ascending
    # The centers that were within the threshold of some row when they were visited.
    Py_ssize_t n_candidates
    int* labels
    vf* sq_distances


cdef inline int allocate_shortlist(
    list owner, Shortlist* shortlist, Py_ssize_t n_nearest, Py_ssize_t n_centers
) except -1:
    shortlist.n_nearest, shortlist.label_mask = n_nearest, get_index_mask(n_centers)
    shortlist.n_keys = round_up(n_nearest, RUN_KEYS) + 1
    allocate(owner, &shortlist.keys, shortlist.n_keys)
    allocate(owner, &shortlist.labels, n_centers)
    return allocate(owner, &shortlist.sq_distances, n_centers)


cdef inline void clear_shortlist(Shortlist* shortlist) noexcept nogil:
    cdef Py_ssize_t rank
    shortlist.n_candidates = 0
    for rank in range(shortlist.n_keys):
        shortlist.keys[rank] = as_int(splat(MAX_SQ_DISTANCE))


cdef inline vi make_key(vf sq_distance, int label, int label_mask) noexcept nogil:
    return (as_int(sq_distance) & splati(~label_mask)) | splati(label)


cdef inline vf get_key_floor(const Shortlist* shortlist, Py_ssize_t rank) noexcept nogil:
    return as_float(shortlist.keys[rank] & splati(~shortlist.label_mask))


cdef inline vf get_key_ceiling(const Shortlist* shortlist, Py_ssize_t rank) noexcept nogil:
    return as_float(shortlist.keys[rank] | splati(shortlist.label_mask))


cdef inline vf compute_rank_threshold(
    const Shortlist* shortlist, const Tile* tile, const PackedCenters* centers, int v,
    Py_ssize_t rank,
) noexcept nogil:
    """Return the largest approximate squared distance of a center whose true rank is <= `rank`."""
    cdef vf upper = compute_upper_bound(tile, centers, v, get_key_ceiling(shortlist, rank))
    return compute_filter_threshold(tile, centers, v, upper)


cdef inline void append_candidates(
    Shortlist* shortlist, const vf* batch, int first, Py_ssize_t count, bint is_filtered
) noexcept nogil:
    """Append `count` centers: those from `first` on, or those whose labels the filter wrote."""
    cdef int* labels = shortlist.labels + shortlist.n_candidates
    cdef vf* sq_distances = shortlist.sq_distances + shortlist.n_candidates
    cdef vi* keys = shortlist.keys
    cdef vi[RUN_KEYS] run
    cdef Py_ssize_t c, i, index, n_keys = shortlist.n_keys
    cdef int label_mask = shortlist.label_mask
    cdef vf sq_distance
    for c in range(0 if is_filtered else count):
        labels[c] = first + c
    for c from 0 <= c < count by RUN_KEYS:
        for i in range(RUN_KEYS):
            run[i] = splati(INT_MAX)
            if c + i < count:
                index = labels[c + i] - first if is_filtered else c + i
                sq_distances[c + i] = sq_distance = batch[index * TILE_VECTORS]
                run[i] = make_key(sq_distance, labels[c + i], label_mask)
        insert_run(keys, n_keys, run)
    shortlist.n_candidates += count


cdef inline void update_shortlist(
    Shortlist* shortlist, const Tile* tile, const PackedCenters* centers, int v, int first,
    int count,
) noexcept nogil:
    """Add centers [first, first + count), whose approximate distances are in vector `v`."""
    cdef const vf* batch = tile.approx_sq_distances + v
    if first < MIN_FILTERED_RATIO * shortlist.n_nearest:
        append_candidates(shortlist, batch, first, count, False)
        return
    cdef int* labels = shortlist.labels + shortlist.n_candidates
    cdef vf threshold = compute_rank_threshold(shortlist, tile, centers, v, shortlist.n_nearest - 1)
    cdef Py_ssize_t c, n_kept = 0
    for c in range(count):  # branchless, because the comparison is unpredictable
        labels[n_kept] = first + c
        n_kept += less_equal(batch[c * TILE_VECTORS], threshold) != 0
    append_candidates(shortlist, batch, first, n_kept, True)
