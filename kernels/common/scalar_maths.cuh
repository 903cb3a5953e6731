// Functions that a family's maths.h may call. lane_maths.h has them for SIMD vectors.
#pragma once

#include "portable.h"

template <class T>
CAPSNET_INLINE T square_root(T x) {
  return sqrt(x);
}

template <class T>
CAPSNET_INLINE T exp_nonpositive(T x) {
  return exp(x);
}

template <class T>
CAPSNET_INLINE T bell(T x, T height) {
  return height * exp2(-x * x);
}

template <class T>
CAPSNET_INLINE T erfc_nonnegative(T x) {
  return erfc(x);
}
