"""Software prefetching of the next tile's rows, interleaved with the current tile's arithmetic.

A burst of prefetches would stall the core, and then leave the memory bus idle.
"""

from _kmeans_fast.kernels.quantized.constants cimport WORD_BYTES
from _kmeans_fast.runtime.memory cimport CACHE_LINE, allocate, ceil_div, prefetch
from _kmeans_fast.simd.vector cimport *


cdef enum:
    LINE_WORDS = CACHE_LINE // WORD_BYTES
    MAX_PREFETCH_STRIDE = 2052  # in words; wider rows would be evicted before use

cdef struct PrefetchQueue:
    const float* words
    unsigned* lines  # the offsets of cache lines from `words`
    const unsigned* next
    const unsigned* last


cdef inline int allocate_prefetch_queue(list owner, PrefetchQueue* queue) except -1:
    allocate(owner, &queue.lines, TILE_ROWS * (MAX_PREFETCH_STRIDE // LINE_WORDS + 2) + 2 * LANES)
    queue.words, queue.next, queue.last = NULL, queue.lines, queue.lines
    return 0


cdef inline void prefetch_next_line(PrefetchQueue* queue) noexcept nogil:
    prefetch(queue.words + queue.next[0])
    queue.next += queue.next != queue.last


cdef inline void enqueue_rows(
    PrefetchQueue* queue, const float* words, Py_ssize_t stride, const int* rows, Py_ssize_t count
) noexcept nogil:
    """Replace the queue by the cache lines of the first TILE_ROWS of `count` ascending `rows`."""
    cdef unsigned* lines = queue.lines
    cdef Py_ssize_t i, j, n_lines = 0, lines_per_row = ceil_div(stride, LINE_WORDS) + 1
    cdef vi offsets, steps = lane_indices() * splati(LINE_WORDS)
    count = min(count, TILE_ROWS) if stride <= MAX_PREFETCH_STRIDE else 0
    cdef Py_ssize_t range_words = (rows[count - 1] + 1 - rows[0]) * stride if count > 0 else 0
    lines[0] = 0
    if range_words < LINE_WORDS * count * lines_per_row and count > 0:
        # The contiguous range has fewer cache lines than the rows have separately.
        n_lines = range_words // LINE_WORDS + 1
        for j from 0 <= j < n_lines by LANES:
            storei(<int*>lines + j, steps + splati(rows[0] * stride + LINE_WORDS * j))
    else:
        for i in range(count):
            for j from 0 <= j < lines_per_row by LANES:
                offsets = imin(steps + splati(LINE_WORDS * j), splati(stride - 1))
                storei(<int*>lines + n_lines + j, offsets + splati(rows[i] * stride))
            n_lines += lines_per_row
    lines[n_lines] = lines[0]
    queue[0] = PrefetchQueue(words, lines, lines, lines + n_lines)


cdef inline void enqueue_range(PrefetchQueue* queue, Py_ssize_t n_words) noexcept nogil:
    """List the cache lines of the first `n_words`. The caller sets `words`, and resets `next`."""
    cdef Py_ssize_t i, n_lines = ceil_div(min(n_words, TILE_ROWS * MAX_PREFETCH_STRIDE), LINE_WORDS)
    for i in range(n_lines + 1):
        queue.lines[i] = i * LINE_WORDS
    queue.next = queue.last = queue.lines + n_lines


cdef inline void enqueue_next_tile(
    PrefetchQueue* queue, const float* words, Py_ssize_t stride, const int* rows, Py_ssize_t count
) noexcept nogil:
    """Flush the queue, whose rows are needed now, and enqueue the tile after the first."""
    cdef const unsigned* line = queue.next
    while line != queue.last:
        prefetch(queue.words + line[0])
        line += 1
    enqueue_rows(queue, words, stride, rows + TILE_ROWS, count - TILE_ROWS)
