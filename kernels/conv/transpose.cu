// transpose: each matrix (M, N) of a grid (I, J), into a dense array (I, J, N, M).
//
// Toom-Cook's gradients need two transposed stacks. CuPy's batched product would copy those with
// scattered loads, and a block of `transform` has too few columns to transpose whole sectors.
//
// Derived, not measured: 2 values moved for each element, and no FLOPs. For the CapsNet's second
// layer at batch 100, the image is 74 MB and the weight 42 MB; floors 22 and 13 us on an H100.
#include "pixels.cuh"

// A block takes a square of 32 x 32. Its warps read rows of it, and then write columns.
template <class T>
__global__ void __launch_bounds__(kThreads)
    transpose(const T* __restrict__ source, Index source_i, Index source_j, Index source_m,
              Index source_n, T* __restrict__ out, Index J, Index M, Index N) {
  __shared__ T square[kWarp][kWarp + 1];  // odd, so that a column lies in all the banks
  const unsigned down = (M + kWarp - 1) / kWarp, across = (N + kWarp - 1) / kWarp;
  const Index matrix = blockIdx.x / across / down;
  const Index top = Index(blockIdx.x / across % down) * kWarp;
  const Index left = Index(blockIdx.x % across) * kWarp;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  source += matrix / J * source_i + matrix % J * source_j;
  out += matrix * M * N;

#pragma unroll
  for (int line = 0; line < kWarp; line += kThreads / kWarp) {
    const Index m = top + line + warp, n = left + lane;
    if (m < M && n < N) square[line + warp][lane] = source[m * source_m + n * source_n];
  }
  __syncthreads();
#pragma unroll
  for (int line = 0; line < kWarp; line += kThreads / kWarp) {
    const Index m = top + lane, n = left + line + warp;
    if (m < M && n < N) out[n * M + m] = square[lane][line + warp];
  }
}
