// unit_moments and its gradient: a thread for each unit's mean and variance after a ReLU or a step.
//
// Derived, not measured: for each unit, unit_moments moves 4 values and its gradient 6, and each
// does about 80 FLOPs. For 2.5 million units in float32 that is 40 and 60 MB: floors of 12 and
// 18 us at the 3.35 TB/s of an H100 SXM's data sheet.
#include "../common/scalar_maths.cuh"
#include "../common/warp.cuh"
#include "maths.h"

using namespace moments;

template <class T, bool kStep>
__global__ void unit_moments(const T* __restrict__ mean, const T* __restrict__ var,
                             T* __restrict__ out_mean, T* __restrict__ out_var, Index count) {
  const Index n = thread_number();
  if (n >= count) return;
  const MeanVar<T> out = Activation<T, T, kStep>::value(Unit<T>::of(mean[n], var[n]), mean[n]);
  out_mean[n] = out.mean;
  out_var[n] = out.var;
}

// With `shares` (B, squares, 2, H), from pair_moments_gradient, the covariances are full. Then this
// works on their diagonals, and adds each unit's shares in a fixed order.
template <class T, bool kStep>
__global__ void unit_moments_gradient(const T* __restrict__ mean, const T* __restrict__ cov,
                                      const T* __restrict__ gmean, const T* __restrict__ gcov,
                                      const T* __restrict__ shares, T* __restrict__ out_mean,
                                      T* __restrict__ out_cov, Index count, Index H,
                                      Index squares) {
  const Index n = thread_number();
  if (n >= count) return;
  const Index b = shares ? n / H : 0, unit = n - b * H, place = shares ? n * H + unit : n;
  MeanVar<T> out =
      Activation<T, T, kStep>::gradient(Unit<T>::of(mean[n], cov[place]), {gmean[n], gcov[place]});
  for (Index square = 0; square < squares; ++square) {
    const T* share = shares + (b * squares + square) * 2 * H + unit;
    out.mean += share[0];
    out.var += share[H];
  }
  out_mean[n] = out.mean;
  out_cov[place] = out.var;
}
