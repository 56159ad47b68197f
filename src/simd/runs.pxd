"""The Cython declarations of runs.h.

On AVX2, `dot_int8` takes a second multiplication to widen the products, which halves its
throughput. A run instead holds two int16 sums per lane, one for each pair of codes, modulo 2^16,
and is widened once.
"""

from _kmeans_fast.simd.vector cimport vf


cdef extern from "simd/runs.h" nogil:
    enum:
        INT8_RUN_LENGTH  # the maximum number of words in a run; if 0, the functions are unavailable

    vf extend_run(vf run, vf row, vf center)  # as dot_int8
    vf add_run(vf total, vf run)  # adds both sums to the int32 lane
    vf subtract_bias(vf run, vf center)  # subtracts the products of INT8_OFFSET with `center`
    vf add_adjacent(vf, vf)  # the sums of lanes 2 i and 2 i + 1 of both vectors, in any order
