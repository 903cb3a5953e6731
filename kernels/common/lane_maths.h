// Functions of SIMD vectors that a family's maths.h may call. scalar_maths.cuh has them for CUDA.
#pragma once

#include "lanes.h"

template <class V>
ALWAYS_INLINE V square_root(V x) {
  UNROLL for (unsigned lane = 0; lane < sizeof x / sizeof x[0]; lane++) x[lane] = sqrt(x[lane]);
  return x;
}

// height * 2^(-x^2), in half the work of exp_nonpositive. The minimax fit is good to 3e-6 of it.
ALWAYS_INLINE Vector<float> bell(Vector<float> x, float height) {
  constexpr float kRounder = 12583039.0f;  // 1.5 * 2^23 + 127: leaves a biased exponent
  const Vector<float> square = x * x, most = Vector<float>{} + 127;
  const Vector<float> power = square > most ? most : square;  // 2^-127 is stored as 0
  const Vector<float> rounded = kRounder - power, r = kRounder - rounded - power;
  Vector<float> series = r * (height * 0.009570102f) + height * 0.055917863f;
  UNROLL for (float term : {0.24024744f, 0.6931218f, 0.9999993f}) series =
      series * r + height * term;
  return series * (Vector<float>)((Vector<unsigned>)rounded << 23);
}

ALWAYS_INLINE Vector<double> bell(Vector<double> x, double height) {
  return height * exp_nonpositive(-0.6931471805599453 * x * x);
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
