"""The Cython declarations of short_dot.h.

If codes lie in [-90, 90] and their dot product fits in int16, it is exact on every instruction set.
"""

from _kmeans_fast.simd.vector cimport vf, vi


cdef extern from "simd/short_dot.h" nogil:
    vf start_short_dot(vi value)  # returns a total that holds `value`
    vf extend_short_dot(vf total, vf row, vf center)  # as dot_int8
    vi finish_short_dot(vf total)
    vi pack_bytes(const vi* codes)  # the low bytes of four vectors, as one word per lane
