// gradient_sums and set_gate: one look at all gradients, before any parameter is updated.
//
// Derived, not measured: gradient_sums reads each value once, for 2 FLOPs in double. For the
// CapsNet's 8.2 million parameters that is 33 MB; floor 10 us on an H100, by bytes. set_gate is
// one block that reads a thousand sums, so its floor is the cost of a launch.
#include "many.cuh"

constexpr int kSumQuads = 8;

// The sum over a block, in a fixed order.
CAPSNET_INLINE double block_sum(double x) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ double sums[kWarps];
  x = team_sum<kWarp>(x);
  if (threadIdx.x % kWarp == 0) sums[threadIdx.x / kWarp] = x;
  __syncthreads();
  return team_sum<kWarps>(sums[threadIdx.x % kWarps]);
}

// Each block's sum of squares. Without kSquares it is 0, or NaN if a value is not finite.
template <class T, bool kSquares, int... kNumbers>
__global__ void __launch_bounds__(kThreads)
    gradient_sums(Each<const T*, kNumbers>... grads, double* sums, Each<Index, kNumbers>... sizes) {
  const Place<kSumQuads> at(sizes...);
  const T* grad = at.own(grads...) + at.first;
  Quad<T> quads[kSumQuads];
#pragma unroll
  for (int q = 0; q < kSumQuads; ++q) {
    quads[q] = load_up_to(at.left - 4 * q * kThreads, grad + 4 * q * kThreads);
  }
  double sum = 0;
#pragma unroll
  for (int n = 0; n < 4 * kSumQuads; ++n) {
    const double value = quads[n / 4].at[n % 4];
    sum += value * (kSquares ? value : 0);
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// The factor that limits the rescaled gradients' joint length to `max_norm`. With a count of
// `skipped` steps, a total that is not finite adds to that and shuts the gate.
template <class T>
__global__ void __launch_bounds__(kThreads)
    set_gate(const T* sums, T* gate, Index* skipped, Index count, T rescale, T max_norm) {
  T total = 0;
  for (Index n = threadIdx.x; n < count; n += kThreads) total += sums[n];
  total = block_sum(total);
  if (threadIdx.x > 0) return;
  const T factor = max_norm / (sqrt(total) * fabs(rescale) + T(1e-8));
  const bool shut = skipped && total * 0 != 0;
  *gate = shut ? -1 : factor > 1 ? 1 : factor;  // not fmin, which would hide a NaN
  if (shut) ++*skipped;
}
