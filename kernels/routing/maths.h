// Per-capsule maths of squash(s) = s |s| / (1 + |s|^2), for the C++ and the CUDA bodies.
//
// |s|^2 overflows float32 from |s| = 2e19 and underflows below 1e-19, so a capsule is measured
// after division by its largest magnitude: r = s * squash_rescale(largest).
#pragma once

#include "../common/portable.h"

// The bounds keep the reciprocal a normal number. Under the floor, the squashed capsule is 0.
CAPSNET_INLINE float squash_rescale(float largest) {
  return 1 / fminf(fmaxf(largest, 1e-37f), 1e37f);
}
CAPSNET_INLINE double squash_rescale(double largest) {
  return 1 / fmin(fmax(largest, 1e-307), 1e307);
}

// With n = |s|:   v = reach * r,   gs = gain * (g + bend * (r . g) * r).
template <class T>
struct Squash {
  T rescale;
  T reach;  // n^2 / (1 + n^2) / |r|
  T gain;   // n / (1 + n^2), which is subnormal for the longest capsules
  T bend;   // (1 - n^2) / (1 + n^2) / |r|^2

  // `rescale` is from squash_rescale, and `sum_squares` is |r|^2.
  CAPSNET_INLINE Squash(T rescale, T sum_squares) : rescale(rescale) {
    const T norm = sqrt(sum_squares), n = norm / rescale;
    // Past 1e18 the length is 1 in either precision, and soon n itself overflows.
    const bool huge = n > T(1e18);
    gain = huge ? rescale / norm : n / (1 + n * n);
    reach = huge ? 1 / norm : gain / rescale;
    bend = (1 - 2 * reach * norm) / (sum_squares > T(1e-30) ? sum_squares : T(1e-30));
  }

  CAPSNET_INLINE T value(T s) const { return reach * (s * rescale); }
  CAPSNET_INLINE T gradient(T r, T g, T r_dot_g) const { return gain * (g + bend * r_dot_g * r); }
};
