"""Shortens the huge gaps between the centers' values in a column, for a single pass.

A code such as 1e9 for missing values leaves float32 no precision for the other columns. The map
here translates each segment of a column's values, and shortens each gap to twice `margin`. It
increases no distance, so lower bounds stay valid. It preserves a distance to a center that is
below `margin` after the map, so upper bounds below `margin` are valid too.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport qsort

from _kmeans_fast.kernels.distance cimport find_nearest_center
from _kmeans_fast.kernels.matrix cimport Matrix, copy_row, view_centers
from _kmeans_fast.kernels.quantized.encoding cimport EncodingBuffers, encode_rows
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer
from _kmeans_fast.runtime.memory cimport allocate, copy_items
from _kmeans_fast.simd.vector cimport INT8_OFFSET


cdef enum:
    MAX_GAPS = 16
    MIN_CONTRACTION_ROWS = 2048  # with fewer, the search for gaps is a measurable cost
    MARGIN_SAMPLE_ROWS = 8
    MARGIN_PER_DISTANCE = 4  # relative to the sample's largest distance to a nearest center
    MIN_GAP_MARGINS = 128

cdef struct Segment:
    # The map is x -> position + clip(x - start, min_offset, max_offset).
    double start
    double position
    double min_offset
    double max_offset
    double threshold  # larger values belong to a later segment

cdef struct ContractedColumn:
    Py_ssize_t index
    Py_ssize_t n_gaps
    Segment* segments

cdef struct Contraction:
    Py_ssize_t n_columns  # 0 for the identity
    ContractedColumn[MAX_GAPS] columns
    Segment[2 * MAX_GAPS] segments
    double margin
    double rounding_error  # bounds the map's error in a distance


cdef inline int compare_doubles(const void* a, const void* b) noexcept nogil:
    cdef double first = (<const double*>a)[0], second = (<const double*>b)[0]
    return (first > second) - (first < second)


cdef inline double estimate_margin(
    const Matrix* matrix, const Matrix* centers, double* row_buffer
) noexcept nogil:
    cdef double sq_distance, max_sq_distance = 0
    cdef Py_ssize_t i
    for i in range(MARGIN_SAMPLE_ROWS):
        copy_row(matrix, (2 * i + 1) * matrix.n_rows // (2 * MARGIN_SAMPLE_ROWS), row_buffer)
        find_nearest_center(row_buffer, centers, &sq_distance)
        max_sq_distance = max(max_sq_distance, sq_distance)
    return MARGIN_PER_DISTANCE * sqrt(max_sq_distance)


cdef inline Py_ssize_t split_column(
    Contraction* contraction, Segment* segments, const double* values, Py_ssize_t count,
    Py_ssize_t max_gaps,
) noexcept nogil:
    """Write the `segments` of ascending `values`. Return the gap count, or -1 above `max_gaps`."""
    cdef double middle, margin = contraction.margin
    cdef Segment* last = segments
    cdef Py_ssize_t i
    for i in range(1, count):
        if values[i] - values[i - 1] > MIN_GAP_MARGINS * margin:
            if last - segments == max_gaps:
                return -1
            if last == segments:
                last[0] = Segment(values[0], 0, -INFINITY, INFINITY, INFINITY)
            middle = (values[i - 1] + values[i]) / 2
            last.threshold = middle if middle < values[i] else values[i - 1]
            last.max_offset = values[i - 1] - last.start + margin
            last[1] = Segment(
                values[i], last.position + last.max_offset + margin, -margin, INFINITY, INFINITY
            )
            last += 1
    if last != segments:
        contraction.rounding_error += 1e-13 * (last.position + (values[count - 1] - last.start))
    return last - segments


cdef inline int find_gaps(
    Contraction* contraction, const Matrix* matrix, const double* centers, Py_ssize_t k
) except -1:
    """Set `contraction` for `centers` and the rows of `matrix`. It affects speed only."""
    cdef Py_ssize_t c, j, n_gaps, n_columns = 0, total_gaps = 0, d = matrix.n_features
    contraction.n_columns = contraction.rounding_error = 0
    if matrix.n_rows < max(<Py_ssize_t>MIN_CONTRACTION_ROWS, 4 * k):
        return 0
    cdef list memory = []
    cdef double* low = NULL
    cdef double* high = NULL
    cdef double* values = NULL
    cdef Segment* segments
    cdef Matrix center_matrix = view_centers(centers, k, d)
    allocate(memory, &low, d)
    allocate(memory, &high, d)
    allocate(memory, &values, k)
    contraction.margin = estimate_margin(matrix, &center_matrix, low)
    copy_items(low, centers, d)
    copy_items(high, centers, d)
    for c in range(k):
        for j in range(d):
            low[j], high[j] = min(low[j], centers[c * d + j]), max(high[j], centers[c * d + j])
    for j in range(d):
        # Beyond these limits, the map would hide values that the caller must reject.
        if not 1e-100 < MIN_GAP_MARGINS * contraction.margin < high[j] - low[j] < 1e100:
            continue
        for c in range(k):
            values[c] = centers[c * d + j]
        qsort(values, k, sizeof(double), compare_doubles)
        segments = &contraction.segments[0] + total_gaps + n_columns
        n_gaps = split_column(contraction, segments, values, k, MAX_GAPS - total_gaps)
        if n_gaps < 0:
            return 0
        if n_gaps:
            contraction.columns[n_columns] = ContractedColumn(j, n_gaps, segments)
            n_columns, total_gaps = n_columns + 1, total_gaps + n_gaps
    contraction.n_columns = n_columns
    return 0


cdef inline void contract_rows(
    const Contraction* contraction, const Matrix* matrix, Py_ssize_t start, Py_ssize_t count,
    double* out,
) noexcept nogil:
    cdef const ContractedColumn* column
    cdef const Segment* segment
    cdef Py_ssize_t row, i, gap
    cdef double value
    for row in range(start, start + count):
        copy_row(matrix, row, out)
        for i in range(contraction.n_columns):
            column = &contraction.columns[i]
            value, segment = out[column.index], column.segments
            for gap in range(column.n_gaps):
                segment += value > column.segments[gap].threshold
            value = min(max(value - segment.start, segment.min_offset), segment.max_offset)
            out[column.index] = segment.position + value  # NaN if the input is
        out += matrix.n_features


cdef inline double encode_contracted_rows(
    const Contraction* contraction, const Quantizer* quantizer, const Matrix* matrix,
    Py_ssize_t start, Py_ssize_t stop, const EncodingBuffers* buffers, double* batch, float* out,
) noexcept nogil:
    """As encode_rows, after the map. `batch` holds `quantizer.batch_rows` rows."""
    cdef Matrix view = view_centers(batch, quantizer.batch_rows, matrix.n_features)
    cdef Py_ssize_t count
    cdef double deviation = 0
    while start < stop:
        count = min(quantizer.batch_rows, stop - start)
        contract_rows(contraction, matrix, start, count, batch)
        deviation += encode_rows(quantizer, &view, 0, count, INT8_OFFSET, buffers, out)
        start, out = start + count, out + count * quantizer.stride
    return deviation
