"""Poisson sampling of rows. A row's random number depends only on the seed and its index."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 8192

cdef struct SamplingContext:
    Py_ssize_t n_rows
    uint64_t counter  # of the first row
    const double* weights  # NULL for all ones
    const int* labels  # NULL for a uniform sample
    const double* per_cluster
    double per_sq_distance
    double* values  # squared distances in, probabilities out
    unsigned char* is_drawn


cdef inline uint64_t mix_bits(uint64_t counter) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    cdef uint64_t bits = (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef void draw_block(void* context_pointer, Py_ssize_t block, int thread) noexcept nogil:
    cdef SamplingContext context = (<SamplingContext*>context_pointer)[0]
    cdef Py_ssize_t row, start = block * BLOCK_ROWS
    cdef double weight, probability
    for row in range(start, min(start + BLOCK_ROWS, context.n_rows)):
        weight = 1 if context.weights == NULL else context.weights[row]
        if context.labels == NULL:
            probability = context.per_cluster[0] * (weight > 0)
        else:
            probability = context.values[row] = weight * (
                context.per_cluster[max(context.labels[row], 0)]
                + context.per_sq_distance * context.values[row]
            )
        context.is_drawn[row] = (
            <int64_t>(mix_bits(context.counter + row) >> 11) < probability * <double>(1LL << 53)
        )


def draw_poisson_sample(
    Py_ssize_t start, Py_ssize_t n_rows, cnp.ndarray weights, cnp.ndarray per_cluster,
    cnp.ndarray labels, cnp.ndarray sq_distances, double per_sq_distance, uint64_t seed,
    int n_threads,
):
    """Return the mask of the drawn rows among [start, start + n_rows).

    A row's probability, which replaces its entry of `sq_distances`, is its weight times
    per_cluster[label] + per_sq_distance * sq_distance. Infinity draws it, and NaN does not.
    Without `labels` it is per_cluster[0], for each row of nonzero weight.
    """
    cdef cnp.ndarray is_drawn = new_vector(n_rows, cnp.NPY_BOOL)
    cdef SamplingContext context = SamplingContext(
        n_rows, mix_bits(seed) + start, get_optional_float64_data(weights, n_rows), NULL,
        get_float64_data(per_cluster, len(per_cluster)), per_sq_distance, NULL,
        <unsigned char*>cnp.PyArray_DATA(is_drawn),
    )
    if labels is not None:
        context.labels = get_int32_data(labels, n_rows)
        context.values = get_float64_data(sq_distances, n_rows)
    n_threads = choose_thread_count(n_threads, 8.0 * n_rows)
    run_tasks(draw_block, &context, ceil_div(n_rows, BLOCK_ROWS), n_threads)
    return is_drawn
