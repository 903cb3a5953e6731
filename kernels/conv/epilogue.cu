// epilogue and epilogue_gradient: a convolution's bias and ReLU, on a block (H, W, N, K).
//
// Derived, not measured: epilogue moves 2 values for each element and its gradient 3, for 2 FLOPs.
// For the CapsNet's first layer at batch 100 that is 82 and 123 MB; floors 25 and 37 us on an H100,
// by bytes.
#include "pixels.cuh"

constexpr int kWarps = kThreads / kWarp;
constexpr int kRun = 16;  // pixels for each warp

// A block takes a strip of 32 channels, and each of its warps a run of neighbouring pixels.
struct Share {
  Index part, k;  // `part` counts the blocks along the pixels
  Pixel first;

  CAPSNET_INLINE Share(Index W, Index N, Index K) {
    const unsigned strips = (K + kWarp - 1) / kWarp;
    part = blockIdx.x / strips;
    k = Index(blockIdx.x % strips) * kWarp + threadIdx.x % kWarp;
    first = Pixel::numbered((part * kWarps + threadIdx.x / kWarp) * kRun, W, N);
  }

  // Calls `visit(its place in the run, pixel)` for each pixel of the run that exists.
  template <class Visit>
  CAPSNET_INLINE void for_each_pixel(Index H, Index W, Index N, Visit visit) const {
    Pixel at = first;
#pragma unroll
    for (int n = 0; n < kRun; ++n, at.advance(W, N)) {
      if (at.h < H) visit(n, at);
    }
  }
};

// y = relu(sums + bias), in which NaN stays NaN. The bias may be null.
template <class T>
__global__ void __launch_bounds__(kThreads)
    epilogue(const T* __restrict__ sums, Index sums_h, Index sums_w, Index sums_n, Index sums_k,
             const T* __restrict__ bias, T* __restrict__ y, Index y_h, Index y_w, Index y_n,
             Index y_k, Index H, Index W, Index N, Index K, bool relu) {
  const Share share(W, N, K);
  if (share.k >= K) return;
  sums += share.k * sums_k;
  y += share.k * y_k;
  const T offset = bias ? bias[share.k] : 0;
  T values[kRun] = {};
  share.for_each_pixel(
      H, W, N, [&](int n, Pixel at) { values[n] = sums[at.offset(sums_h, sums_w, sums_n)]; });
  share.for_each_pixel(H, W, N, [&](int n, Pixel at) {
    const T value = values[n] + offset;
    y[at.offset(y_h, y_w, y_n)] = relu && value < 0 ? 0 : value;
  });
}

// gsums = gy, with `relu` only where the result `gate` is positive. Each block also adds up its
// share of them, into a row of `totals` (parts, K).
template <class T>
__global__ void __launch_bounds__(kThreads)
    epilogue_gradient(const T* __restrict__ gy, Index gy_h, Index gy_w, Index gy_n, Index gy_k,
                      const T* __restrict__ gate, Index gate_h, Index gate_w, Index gate_n,
                      Index gate_k, T* __restrict__ gsums, Index gsums_h, Index gsums_w,
                      Index gsums_n, Index gsums_k, T* __restrict__ totals, Index H, Index W,
                      Index N, Index K, bool relu) {
  __shared__ T warp_totals[kThreads];
  const Share share(W, N, K);
  T total = 0;
  if (share.k < K) {
    gy += share.k * gy_k;
    gate += share.k * gate_k;
    gsums += share.k * gsums_k;
    T values[kRun] = {}, results[kRun] = {};
    share.for_each_pixel(H, W, N, [&](int n, Pixel at) {
      values[n] = gy[at.offset(gy_h, gy_w, gy_n)];
      results[n] = relu ? gate[at.offset(gate_h, gate_w, gate_n)] : 1;
    });
    share.for_each_pixel(H, W, N, [&](int n, Pixel at) {
      const T value = results[n] > 0 ? values[n] : 0;
      gsums[at.offset(gsums_h, gsums_w, gsums_n)] = value;
      total += value;
    });
  }
  warp_totals[threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.x >= kWarp || share.k >= K) return;
#pragma unroll
  for (int warp = 1; warp < kWarps; ++warp) total += warp_totals[warp * kWarp + threadIdx.x];
  totals[share.part * K + share.k] = total;
}
