"""D^2 sampling and candidate selection, for every kind of storage."""

cimport numpy as cnp

from _kmeans_fast.kernels.matrix cimport check_row_index, copy_row
from _kmeans_fast.runtime.memory cimport allocate, ceil_div, get_float64_data, zero_items
from _kmeans_fast.simd.vector cimport *

cnp.import_array()


cdef inline double get_row_mass(const ChunkSums* chunks, Py_ssize_t row) noexcept nogil:
    if chunks.weights == NULL:
        return chunks.closest_dist_sq[row]
    if chunks.farthest_first:
        return chunks.closest_dist_sq[row] if chunks.weights[row] > 0 else 0
    return chunks.closest_dist_sq[row] * chunks.weights[row]


cdef void update_chunk_sum(const ChunkSums* chunks, Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t v, row = chunk * chunks.chunk_rows
    cdef Py_ssize_t stop = min(row + chunks.chunk_rows, chunks.n_rows)
    cdef VectorSum[2] sums  # alternating every 8 rows, to hide latency
    cdef vd terms
    cdef double total = 0
    if chunks.farthest_first:
        for row in range(row, stop):
            total = max(total, get_row_mass(chunks, row))
    else:
        sums[0], sums[1] = zero_sum(), zero_sum()
        while row + 16 <= stop:
            for v in range(16 // DOUBLE_LANES):
                terms = loadd(chunks.closest_dist_sq + row)
                if chunks.weights != NULL:
                    terms = terms * loadd(chunks.weights + row)
                sums[v * DOUBLE_LANES // 8] = add_terms(sums[v * DOUBLE_LANES // 8], terms)
                row += DOUBLE_LANES
        total = reduce_sum(sums[0]) + reduce_sum(sums[1])
        for row in range(row, stop):
            total += get_row_mass(chunks, row)
    chunks.sums[chunk] = total


cdef Py_ssize_t search_chunk(const ChunkSums* chunks, Py_ssize_t chunk, double target) noexcept:
    """Return the first row of positive mass at which the cumulative sum reaches `target`."""
    cdef Py_ssize_t row, result = chunk * chunks.chunk_rows
    cdef double mass, cumulative_sum = 0
    for row in range(result, min(result + chunks.chunk_rows, chunks.n_rows)):
        mass = get_row_mass(chunks, row)
        if mass > 0:
            cumulative_sum += mass
            result = row
            if cumulative_sum >= target:
                break
    return result


cdef Py_ssize_t find_max_gain(const SeedCandidates* candidates, Py_ssize_t n_parts) noexcept:
    """Return the first of the remaining candidates with the largest gain."""
    cdef Py_ssize_t i, part, best = 0
    cdef double gain, max_gain = -1
    for i in range(candidates.n_remaining):
        gain = 0
        for part in range(n_parts):
            gain += candidates.gains[part * candidates.n_remaining + i]
        if gain > max_gain:
            best, max_gain = i, gain
    return candidates.remaining[best]


cdef class SeedingState:
    """Samples rows by D^2 and selects seeds. Subclasses compute the distances."""

    cdef int initialize(
        self, Py_ssize_t n_rows, const double* weights, Py_ssize_t n_candidates,
        bint farthest_first, Py_ssize_t chunk_rows=MAX_CHUNK_ROWS, Py_ssize_t n_parts=0,
    ) except -1:
        cdef Py_ssize_t n_chunks = ceil_div(n_rows, chunk_rows)
        self.memory, self.n_parts = [], n_parts or n_chunks
        self.chunks = ChunkSums(n_rows, chunk_rows, n_chunks, weights, NULL, NULL, farthest_first)
        allocate(self.memory, &self.chunks.closest_dist_sq, n_chunks * chunk_rows)
        zero_items(self.chunks.closest_dist_sq + n_rows, n_chunks * chunk_rows - n_rows)
        allocate(self.memory, &self.chunks.sums, n_chunks)
        allocate(self.memory, &self.cumulative_sums, n_chunks)
        self.candidates.capacity, self.candidates.is_first_seed = n_candidates, True
        allocate(self.memory, &self.candidates.rows, n_candidates)
        allocate(self.memory, &self.candidates.remaining, n_candidates)
        return allocate(self.memory, &self.candidates.gains, self.n_parts * n_candidates)

    cdef void copy_candidates(self, const Matrix* matrix, double* out, Py_ssize_t stride) noexcept:
        cdef Py_ssize_t c
        for c in range(self.candidates.capacity):
            copy_row(matrix, self.candidates.rows[c], out + c * stride)

    cdef int prepare_candidates(self) except -1:
        return 0

    cdef int compute_gains(self) except -1:
        raise NotImplementedError

    cdef int add_seed(self) except -1:
        raise NotImplementedError

    def add_best_candidate(self, list rows):
        """Add as a seed the first of `rows` with the largest gain, and return its row index.

        The first call takes one row; later calls take up to `n_candidates`.
        """
        cdef SeedCandidates* candidates = &self.candidates
        cdef Py_ssize_t c, count = len(rows)
        if not 0 < count <= candidates.capacity:
            raise ValueError(f"Expected 1 to {candidates.capacity} candidate rows, got {count}.")
        for c in range(candidates.capacity):
            candidates.rows[c], candidates.remaining[c] = rows[c if c < count else 0], c
            check_row_index(candidates.rows[c], self.chunks.n_rows)
        candidates.n_remaining = count
        self.prepare_candidates()
        candidates.best = candidates.remaining[0]
        if candidates.n_remaining > 1 and not candidates.is_first_seed:
            self.compute_gains()
            candidates.best = find_max_gain(candidates, self.n_parts)
        self.add_seed()
        candidates.is_first_seed = False
        return candidates.rows[candidates.best]

    def compute_potential(self):
        """Return the sum of weight * D^2."""
        cdef Py_ssize_t chunk
        cdef double potential = 0
        for chunk in range(self.chunks.n_chunks):
            potential += self.chunks.sums[chunk]
            self.cumulative_sums[chunk] = potential
        return potential

    def sample_candidates(self, cnp.ndarray uniforms):
        """Map `uniforms` in [0, 1) to rows, by inverse transform sampling of weight * D^2."""
        cdef Py_ssize_t i, chunk, low, high, count = len(uniforms)
        cdef const double* fractions = get_float64_data(uniforms, count)
        cdef double target, potential = self.compute_potential()
        rows = []
        for i in range(count):
            target, low, high = fractions[i] * potential, 0, self.chunks.n_chunks - 1
            while low < high:
                chunk = (low + high) // 2
                if self.cumulative_sums[chunk] < target:
                    low = chunk + 1
                else:
                    high = chunk
            target -= self.cumulative_sums[low - 1] if low else 0
            rows.append(search_chunk(&self.chunks, low, target))
        return rows

    def find_farthest(self):
        """Return the first row of positive weight with maximum D^2. Requires `farthest_first`."""
        cdef Py_ssize_t chunk, row, best = 0
        for chunk in range(self.chunks.n_chunks):
            if self.chunks.sums[chunk] > self.chunks.sums[best]:
                best = chunk
        for row in range(best * self.chunks.chunk_rows, self.chunks.n_rows):
            if get_row_mass(&self.chunks, row) == self.chunks.sums[best]:
                return row
