/* Floating-point constants, which a .pxd file cannot define. constants.pxd documents them. */
#pragma once

enum { WORD_BYTES = sizeof(float) };

#define UNIT_ROUNDOFF 0x1p-24
#define ROUND_UP (1 + 0x1p-22f)
#define ROUND_DOWN (1 - 0x1p-22f)
#define UNDERFLOW_MARGIN 1e-14
#define MAX_SCALED_DEVIATION 1e14
#define MAX_CENTER_DEVIATION 2e18
#define MAX_SQ_DISTANCE 1e38f
