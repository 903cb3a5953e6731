// What the CUDA routing kernels have in common.
//
// Round t of routing has logits votes . V[t], where the probe V[t] is the sum of the capsules
// v[0] .. v[t - 1]. So logits need no storing, and each round is one pass over the votes:
//
//   forward    c[t] = softmax(votes . V[t])      s[t] = sum_i c[t] votes + bias
//   backward   gl[t] = softmax'(votes . gs[t])   gV[t] = sum_i gl[t] votes
//   at last    gvotes = sum_t (c[t] gs[t] + gl[t] V[t])
//
// When weights are given, neither the votes nor their gradient ever reach memory.
//
// Arrays that the kernels pass to one another have each capsule padded with zeros to P values:
//
//   s, gs, V, gv       (B, J, P)
//   partial sums       (parts, B, J, P)
//   c, gl              (I, B, J)
//   packed weights     (I, K, J, P), so that a warp reads one stretch of memory for each k
//
// The costs in these files' headers are derived from the code, not measured. Their examples are
// for float32 at (B, I, J, D, K) = (100, 1152, 10, 16, 8) with three rounds, and their floors take
// the data sheet of an H100 SXM: 3.35 TB/s and 67 TFLOP/s. N stands for B I J D.
#pragma once

#include "../common/quad.cuh"
#include "../common/warp.cuh"

// P: whole quads, and a power of two, so that a team of lanes can hold a capsule.
__host__ __device__ constexpr int padded_dim(int dim) {
  int padded = 4;
  while (padded < dim) padded *= 2;
  return padded;
}
