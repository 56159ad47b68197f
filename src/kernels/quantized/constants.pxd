"""The constants of the float32 error analysis, which docs/how-it-works.md gives in full."""

cdef extern from "kernels/quantized/constants.h":
    enum:
        WORD_BYTES  # a word holds one float32, two int16 codes or four int8 codes

    const double UNIT_ROUNDOFF  # of float32
    # Factors for outward rounding: each exceeds the relative error of one float32 addition.
    const float ROUND_UP
    const float ROUND_DOWN
    const double UNDERFLOW_MARGIN  # a scaled distance that exceeds any error from underflow
    const double MAX_SCALED_DEVIATION  # above this, squared distances could overflow float32
    # A center beyond this scaled L1 norm is farther from any row in range than any center in range.
    const double MAX_CENTER_DEVIATION
    const float MAX_SQ_DISTANCE  # the minimum over no centers; finite, so that no bound is NaN
