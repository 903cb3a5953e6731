// sgd_update: gradient descent on many parameters, as capsnet/kernels/_sgd.py states it.
//
// Derived, not measured: 3 values moved and 5 FLOPs for each element, or 5 and 7 with momentum.
// For 8.2 million parameters with momentum that is 164 MB; floor 49 us on an H100, by bytes.
#include "many.cuh"

// Without momentum the velocities are null.
template <class T, int... kNumbers>
__global__ void __launch_bounds__(kThreads)
    sgd_update(Each<const T*, kNumbers>... grads, Each<T*, kNumbers>... weights,
               Each<T*, kNumbers>... velocities, const double* gate_address,
               Each<Index, kNumbers>... sizes, Each<T, kNumbers>... rates, Each<T, kNumbers>... wds,
               T rescale, T clip, T momentum) {
  const Gate gate(gate_address);
  const Place<1> at(sizes...);
  if (gate.is_shut() || at.left <= 0) return;
  T *const weight = at.own(weights...), *const velocity = at.own(velocities...);
  const T rate = at.own(rates...), wd = at.own(wds...), scale = rescale * gate.factor;

  const Quad<T> grad = load_up_to(at.left, at.own(grads...) + at.first);
  Quad<T> w = load_up_to(at.left, weight + at.first), v = {};
  if (velocity) v = load_up_to(at.left, velocity + at.first);
#pragma unroll
  for (int n = 0; n < 4; ++n) {
    T g = scale * grad.at[n];
    g = g > clip ? clip : g;  // not fmin and fmax, which would hide a NaN
    g = g < -clip ? -clip : g;
    v.at[n] = momentum * v.at[n] - rate * (g + wd * w.at[n]);
    w.at[n] += v.at[n];
  }
  store_up_to(at.left, weight + at.first, w);
  if (velocity) store_up_to(at.left, velocity + at.first, v);
}
