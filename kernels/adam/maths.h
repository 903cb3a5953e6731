// One element's Adam update, as capsnet/kernels/_adam.py states it.
#pragma once

#include "../common/portable.h"

template <class T>
struct AdamRule {
  // 1 - beta comes rounded from double: taken from a float beta of 0.999 it is off by 1e-5.
  T step_size, beta1, one_minus_beta1, beta2, one_minus_beta2, epsilon, rescale, clip, wd;

  CAPSNET_INLINE void update(T& weight, T grad, T& mean, T& var) const {
    T g = rescale * grad + wd * weight;
    g = g > clip ? clip : g;  // not fmin and fmax, which would hide a NaN
    g = g < -clip ? -clip : g;
    mean = beta1 * mean + one_minus_beta1 * g;
    var = beta2 * var + one_minus_beta2 * g * g;
    weight -= step_size * mean / (sqrt(var) + epsilon);
  }
};
