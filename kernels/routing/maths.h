// Per-capsule maths of squash(s) = s |s| / (1 + |s|^2), for the C++ and the CUDA bodies.
//
// |s|^2 overflows float32 from |s| = 2e19 and underflows below 1e-19, so a capsule is measured
// after division by its largest magnitude: r = s * squash_rescale(largest).
#pragma once

#include "../common/portable.h"

// The floor keeps the reciprocal finite. Under it, the squashed capsule is 0 in either precision.
CAPSNET_INLINE float squash_rescale(float largest) { return 1 / fmaxf(largest, 1e-37f); }
CAPSNET_INLINE double squash_rescale(double largest) { return 1 / fmax(largest, 1e-307); }

// With n = |s|:   v = gain * s,   gs = gain * (g + bend * (r . g) * r).
template <class T>
struct Squash {
  T gain;  // n / (1 + n^2)
  T bend;  // (1 - n^2) / (1 + n^2) / |r|^2

  // `rescale` is from squash_rescale, and `sum_squares` is |r|^2.
  CAPSNET_INLINE Squash(T rescale, T sum_squares) {
    const T n = sqrt(sum_squares) / rescale;
    gain = n > 1 ? 1 / (n + 1 / n) : n / (1 + n * n);
    bend = (1 - 2 * n * gain) / (sum_squares > T(1e-30) ? sum_squares : T(1e-30));
  }

  CAPSNET_INLINE T value(T s) const { return gain * s; }
  CAPSNET_INLINE T gradient(T r, T g, T r_dot_g) const { return gain * (g + bend * r_dot_g * r); }
};
