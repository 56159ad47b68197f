"""Row gathering: copies X[indices] to a contiguous array, in its own dtype or converted."""

cimport numpy as cnp
from cython cimport floating
from libc.string cimport memcpy

from _kmeans_fast.kernels.matrix cimport (
    Matrix, fetch_rows, get_prefetch_distance, get_row_address, prefetch_row, view_matrix,
)
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    TAKE_BLOCK_BYTES = 1 << 16
    GATHER_BLOCK_VALUES = 1 << 14

cdef struct Selection:
    Matrix matrix
    const Py_ssize_t* indices
    Py_ssize_t count
    Py_ssize_t block_rows
    char* out
    Py_ssize_t out_row_bytes

cdef struct GatherContext:
    Selection selection
    const double* origin
    bint to_float32
    bint subtract_origin
    double* l1_deviations  # per block
    double** input_buffers  # per thread, one row
    double** output_buffers


cdef Selection select_rows(cnp.ndarray X, cnp.ndarray indices) except *:
    cdef Py_ssize_t count = len(indices)
    return Selection(view_matrix(X, None), get_intp_data(indices, count), count, 0, NULL, 0)


cdef inline void prefetch_selected_row(const Selection* selection, Py_ssize_t i) noexcept nogil:
    prefetch_row(&selection.matrix, selection.indices[min(i, selection.count - 1)])


cdef inline void copy_strided(
    const char* source, Py_ssize_t stride, Py_ssize_t count, char* out, size_t item_size
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        memcpy(out + j * item_size, source + j * stride, item_size)


cdef void take_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef Selection selection = (<Selection*>data)[0]  # a local copy stays in registers
    cdef Py_ssize_t d = selection.matrix.n_features, size = selection.matrix.item_size
    cdef Py_ssize_t i, start = block * selection.block_rows, stride = selection.matrix.column_stride
    cdef Py_ssize_t prefetch_distance = get_prefetch_distance(&selection.matrix)
    cdef const char* source
    cdef char* out
    for i in range(start, min(start + selection.block_rows, selection.count)):
        prefetch_selected_row(&selection, i + prefetch_distance)
        source = get_row_address(&selection.matrix, selection.indices[i])
        out = selection.out + i * selection.out_row_bytes
        if stride == size:
            memcpy(out, source, selection.out_row_bytes)
        elif size == sizeof(double):  # a constant size compiles each copy to one move
            copy_strided(source, stride, d, out, sizeof(double))
        elif size == sizeof(float):
            copy_strided(source, stride, d, out, sizeof(float))
        else:
            copy_strided(source, stride, d, out, size)


def take_rows(cnp.ndarray X, cnp.ndarray indices, cnp.ndarray out, int n_threads):
    """Copy X[indices] to the contiguous `out`. The indices must lie in [0, n). O(out.size)."""
    cdef Selection selection = select_rows(X, indices)
    cdef Py_ssize_t count = selection.count, d = selection.matrix.n_features
    selection.out = <char*>get_array_data(out, cnp.PyArray_TYPE(X), count * d)
    selection.out_row_bytes = d * selection.matrix.item_size
    selection.block_rows = ceil_div(TAKE_BLOCK_BYTES, selection.out_row_bytes)
    n_threads = choose_thread_count(n_threads, count * (4 + selection.out_row_bytes / 16.0))
    run_tasks(take_block, &selection, ceil_div(count, selection.block_rows), n_threads)


cdef inline vd convert_row(
    const GatherContext* context, const floating* values, void* out, vd l1_deviation
) noexcept nogil:
    """Write a row in whole vectors, and return `l1_deviation + |row - origin|`."""
    cdef Py_ssize_t v, d = context.selection.matrix.n_features
    cdef vd vector, diff
    for v in range(ceil_div(d, DOUBLE_LANES)):
        vector = load_row_vector(values, v, d)
        diff = vector - load_row_vector(context.origin, v, d)
        l1_deviation = l1_deviation + vabsd(diff)
        if context.subtract_origin:
            vector = diff
        if context.to_float32:
            store_narrowed(<float*>out + v * DOUBLE_LANES, vector)
        else:
            stored(<double*>out + v * DOUBLE_LANES, vector)
    return l1_deviation


cdef void gather_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef GatherContext context = (<GatherContext*>data)[0]  # a local copy stays in registers
    cdef const Selection* selection = &context.selection
    cdef Py_ssize_t i, start = block * selection.block_rows, row_bytes = selection.out_row_bytes
    cdef Py_ssize_t stop = min(start + selection.block_rows, selection.count)
    cdef Py_ssize_t prefetch_distance = get_prefetch_distance(&selection.matrix)
    cdef double* input_buffer = context.input_buffers[thread]
    cdef char* output_buffer = <char*>context.output_buffers[thread]
    cdef char* out
    cdef const void* values
    cdef vd l1_deviation = splatd(0)
    for i in range(start, stop):
        prefetch_selected_row(selection, i + prefetch_distance)
        values = fetch_rows(&selection.matrix, selection.indices[i], 1, input_buffer)
        # The vector stores of the last rows would overlap the next block.
        out = selection.out + i * row_bytes if i + DOUBLE_LANES < stop else output_buffer
        if selection.matrix.is_float32:
            l1_deviation = convert_row(&context, <const float*>values, out, l1_deviation)
        else:
            l1_deviation = convert_row(&context, <const double*>values, out, l1_deviation)
        if i + DOUBLE_LANES >= stop:
            memcpy(selection.out + i * row_bytes, out, row_bytes)
    context.l1_deviations[block] = vsumd(l1_deviation)


def gather_rows(
    cnp.ndarray X, cnp.ndarray indices, cnp.ndarray origin, bint to_float32, bint subtract_origin,
    int n_threads,
):
    """Return X[indices] as float32 or float64, and the sum of |x - origin| over those rows.

    The indices must lie in [0, n). O(len(indices) d).
    """
    cdef list memory = []
    cdef GatherContext context
    cdef Selection selection = select_rows(X, indices)
    cdef Py_ssize_t block, count = selection.count, d = selection.matrix.n_features
    cdef cnp.ndarray out = new_matrix(count, d, cnp.NPY_FLOAT if to_float32 else cnp.NPY_DOUBLE)
    selection.out = <char*>cnp.PyArray_DATA(out)
    selection.out_row_bytes = d * get_float_size(to_float32)
    # At least 64, because the last rows of a block are copied twice.
    selection.block_rows = 64 + GATHER_BLOCK_VALUES // (d + 8)
    cdef Py_ssize_t n_blocks = ceil_div(count, selection.block_rows)
    n_threads = choose_thread_count(n_threads, count * (8.0 + d / 2.0))
    context.selection, context.origin = selection, get_float64_data(origin, d)
    context.to_float32, context.subtract_origin = to_float32, subtract_origin
    allocate(memory, &context.l1_deviations, n_blocks)
    allocate_per_thread(memory, &context.input_buffers, n_threads, d)
    allocate_per_thread(memory, &context.output_buffers, n_threads, round_up(d, DOUBLE_LANES))
    run_tasks(gather_block, &context, n_blocks, n_threads)
    cdef double l1_deviation = 0
    for block in range(n_blocks):
        l1_deviation += context.l1_deviations[block]
    return out, l1_deviation
