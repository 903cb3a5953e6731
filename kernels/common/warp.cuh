// Reductions over teams of neighbouring lanes. A team's size is a power of two, up to a warp.
//
// All 32 lanes must make each call, so kernels clamp the indices of surplus threads instead of
// returning early. The order of additions is fixed, and every lane of a team gets the same bits.
#pragma once

#include "portable.h"

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

CAPSNET_INLINE Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

template <int kTeam, class T>
CAPSNET_INLINE T team_sum(T x) {
#pragma unroll
  for (int step = kTeam / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

template <int kTeam, class T>
CAPSNET_INLINE T team_max(T x) {
#pragma unroll
  for (int step = kTeam / 2; step > 0; step /= 2) x = fmax(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

// Lane n of a team gets the team's sum of x[n], in kTeam - 1 shuffles for all kTeam sums:
// at each step a lane keeps half of its values and trades the other half away. Overwrites x.
template <int kTeam, class T>
CAPSNET_INLINE T team_sum_each(T (&x)[kTeam]) {
#pragma unroll
  for (int half = kTeam / 2; half > 0; half /= 2) {
    const bool upper = threadIdx.x & half;
#pragma unroll
    for (int n = 0; n < half; ++n) {
      const T low = x[n], high = x[n + half];
      x[n] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, half);
    }
  }
  return x[0];
}
