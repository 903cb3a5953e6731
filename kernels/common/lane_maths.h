// Functions of SIMD vectors that a family's maths.h may call. scalar_maths.cuh has them for CUDA.
#pragma once

#include "lanes.h"

template <class V>
ALWAYS_INLINE V square_root(V x) {
  UNROLL for (unsigned lane = 0; lane < sizeof x / sizeof x[0]; lane++) x[lane] = sqrt(x[lane]);
  return x;
}

// erfc(x) for x >= 0. The polynomial is a minimax fit to exp(x^2) erfc(x) / t, good to 2e-7 of it.
ALWAYS_INLINE Vector<float> erfc_nonnegative(Vector<float> x) {
  const Vector<float> t = 1.0f / (1.0f + 0.5f * x);
  Vector<float> series = t * -0.0588908f + 0.28370214f;
  UNROLL for (float term : {-0.4853841f, 0.27597865f, -0.025178041f, 0.20206998f, 0.24326096f,
                            0.2823535f, 0.28208768f}) {
    series = series * t + term;
  }
  return exp_nonpositive(-x * x) * (t * series);
}

ALWAYS_INLINE Vector<double> erfc_nonnegative(Vector<double> x) {
  for (int lane = 0; lane < kLanes<double>; lane++) x[lane] = erfc(x[lane]);
  return x;
}
