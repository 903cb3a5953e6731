// symmetrise: out[b] = (x[b] + x[b]^T) / 2 + diag(diagonal[b]), from any layout to any other.
// It is all that the full linear map does to its matrices between the products.
//
// Derived, not measured: 2 values moved and 1.5 FLOPs for each element. For (256, 128, 128) in
// float32 that is 34 MB: a floor of 10 us at the 3.35 TB/s of an H100 SXM's data sheet.
#include "squares.cuh"

using namespace moments;

template <class T>
__global__ void __launch_bounds__(kThreads)
    symmetrise(const T* __restrict__ x, Index x_b, Index x_j, Index x_k,
               const T* __restrict__ diagonal, T* __restrict__ out, Index out_b, Index out_j,
               Index out_k, Index N) {
  __shared__ Square<T> mirror;
  __shared__ Square<T> values;
  const Place at(N);
  const T own = at.read<T>({x + at.b * x_b, x_j, x_k}, mirror);
  const bool adds = diagonal && at.on_diagonal() && at.r == at.c && at.has_own();
  const T extra = adds ? diagonal[at.b * N + at.top + at.r] : 0;
  __syncthreads();
  values.at[at.r][at.c] = at.symmetric(own, mirror) + extra;
  __syncthreads();
  at.write<T>(values, {out + at.b * out_b, out_j, out_k});
}
