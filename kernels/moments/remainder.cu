// add_product and add_biases: the element-wise passes around the products of linear_moments.
//
// Derived, not measured: for each element both move 4 values, and they do 3 and 2 FLOPs. For
// (1024, 1024) in float32 that is 17 MB: a floor of 5 us at the 3.35 TB/s of an H100 SXM's data
// sheet.
#include "../common/warp.cuh"

// out = base + scale a b, where `base` may be null or be `out` itself.
template <class T>
__global__ void add_product(const T* __restrict__ a, const T* __restrict__ b, const T* base, T* out,
                            T scale, Index count) {
  const Index n = thread_number();
  if (n < count) out[n] = (base ? base[n] : T(0)) + scale * a[n] * b[n];
}

// Adds to each row of `mean` and of `var` its bias, if there is one.
template <class T>
__global__ void add_biases(const T* __restrict__ bias_mean, const T* __restrict__ bias_var,
                           T* __restrict__ mean, T* __restrict__ var, Index count, Index O) {
  const Index n = thread_number(), o = n % O;
  if (n >= count) return;
  if (bias_mean) mean[n] += bias_mean[o];
  if (bias_var) var[n] += bias_var[o];
}
