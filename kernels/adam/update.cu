// adam_update: the Adam update of many parameters.
//
// Derived, not measured: 7 values moved and 15 FLOPs for each element. For the CapsNet's
// 8.2 million parameters that is 230 MB; floor 69 us on an H100, by bytes.
#include "../updates/many.cuh"
#include "maths.h"

template <class T, int... kNumbers>
__global__ void __launch_bounds__(kThreads, 3)
    adam_update(Each<const T*, kNumbers>... grads, Each<T*, kNumbers>... weights,
                Each<T*, kNumbers>... means, Each<T*, kNumbers>... vars, const double* gate_address,
                Each<Index, kNumbers>... sizes, Each<T, kNumbers>... rates,
                Each<T, kNumbers>... wds, T rescale, T clip, T beta1, T one_minus_beta1, T beta2,
                T one_minus_beta2, T epsilon) {
  const Gate gate(gate_address);
  const Place<1> at(sizes...);
  if (gate.is_shut() || at.left <= 0) return;
  const T rate = at.own(rates...), wd = at.own(wds...), scale = rescale * gate.factor;
  const AdamRule<T> rule{rate, beta1, one_minus_beta1, beta2, one_minus_beta2, epsilon, scale,
                         clip, wd};
  T* const weight = at.own(weights...) + at.first;
  T* const mean = at.own(means...) + at.first;
  T* const var = at.own(vars...) + at.first;

  const Quad<T> g = load_up_to(at.left, at.own(grads...) + at.first);
  Quad<T> w = load_up_to(at.left, weight);
  Quad<T> m = load_up_to(at.left, mean), v = load_up_to(at.left, var);
#pragma unroll
  for (int n = 0; n < 4; ++n) rule.update(w.at[n], g.at[n], m.at[n], v.at[n]);
  store_up_to(at.left, weight, w);
  store_up_to(at.left, mean, m);
  store_up_to(at.left, var, v);
}
