"""Encoded matrices: the operands of the low-precision filter."""

cimport cython
cimport numpy as cnp

from _kmeans_fast.kernels.matrix cimport Matrix
from _kmeans_fast.kernels.quantized.quantizer cimport Encoding, Quantizer


cdef struct EncodingBuffers:
    # For one batch, on one thread.
    double* converted  # if the matrix needs conversion
    float* transformed  # if the encoding is an integer one

cdef struct EncodedRows:
    Quantizer quantizer
    int bias  # added to each int8 code
    float* words
    double l1_deviation
    # The state of `encode_matrix`.
    const Matrix* source
    int n_threads
    Py_ssize_t block_rows
    EncodingBuffers* buffers  # per thread
    double* block_deviations

cdef struct PassCounters:
    # The work of a pass, from which `update_encoding` estimates the cost of the encoding.
    Py_ssize_t rows_loaded
    Py_ssize_t pairs_filtered
    Py_ssize_t pairs_reranked

cdef int allocate_encoding_buffers(
    list owner, EncodingBuffers* buffers, const Quantizer* quantizer, const Matrix* matrix
) except -1

# Encodes rows [start, stop) to `out`, and returns approximately their sum of |x - offset|, which is
# not finite if a value is not.
cdef double encode_rows(
    const Quantizer* quantizer, const Matrix* matrix, Py_ssize_t start, Py_ssize_t stop, int bias,
    const EncodingBuffers* buffers, float* out,
) noexcept nogil

# Prepares `rows` for matrices with the shape and dtype of `matrix`, whose data is not read.
cdef int allocate_encoded_rows(
    list owner, EncodedRows* rows, const Quantizer* quantizer, const Matrix* matrix, int bias,
    int n_threads,
) except -1

# Encodes `matrix` in parallel, and sets `rows.words` and `rows.l1_deviation`.
cdef int encode_matrix(EncodedRows* rows, const Matrix* matrix) except -1


@cython.final
cdef class QuantizedMatrix:
    cdef cnp.ndarray X, weights
    cdef list memory
    cdef list row_memory  # owns `rows`; None if they are released
    cdef Matrix matrix
    cdef Quantizer quantizer
    cdef bint is_single_pass
    cdef bint stores_rows  # all of them
    cdef Py_ssize_t n_stored_rows  # each pass encodes the later rows, one block at a time
    cdef Py_ssize_t max_row_bytes  # for a stored row and its bounds
    cdef EncodedRows rows  # if `n_stored_rows` > 0
    cdef int n_threads
    cdef bint is_encoding_fixed
    cdef double excess_rerank_cost  # the cost of re-ranking, minus what the encoding has saved
    # The sum of |x - offset|; not finite if X is not. If `is_single_pass`, each pass sets it.
    cdef readonly double l1_deviation

    cdef bint set_layout(self, Encoding encoding) noexcept
    # How many rows of `row_bytes` fit in the memory limit, beside `other_bytes` for each row.
    cdef Py_ssize_t count_storable_rows(self, Py_ssize_t row_bytes, Py_ssize_t other_bytes) noexcept
    # Encodes the rows that fit, unless they are stored. A reader keeps `row_memory` alive.
    cdef int store_rows(self) except -1
    cdef void release_rows(self) noexcept
    # Releases the rows and allocates `n_words`, in their memory if it has no reader and suffices.
    cdef float* replace_rows(self, list owner, Py_ssize_t n_words) except NULL
    # The thread count for a pass against `n_centers`.
    cdef int choose_threads(self, Py_ssize_t n_centers) noexcept
    # Changes to a more precise encoding if re-ranking costs more than this one saves. `counters`
    # covers `fraction` of a pass. A change releases the rows.
    cdef int update_encoding(self, const PassCounters* counters, double fraction) except -1


cdef inline void add_counters(PassCounters* total, const PassCounters* counters) noexcept nogil:
    total.rows_loaded += counters.rows_loaded
    total.pairs_filtered += counters.pairs_filtered
    total.pairs_reranked += counters.pairs_reranked
