from _kmeans_fast.kernels.pairwise.tile cimport real_vector


# Writes out[row][vector] for `count` contiguous rows that have the precision of `tile`.
cdef void compute_tile_sq_distances(
    const real_vector* tile, Py_ssize_t n_vectors, const void* rows, Py_ssize_t count, Py_ssize_t d,
    real_vector* out, bint reproducible,
) noexcept nogil
