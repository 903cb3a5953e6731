// sum_rows: total[c] = sum over r of rows[r, c], in a fixed order. With kAdd, += that.
//
// Derived, not measured: (R + 1) C values moved and R C FLOPs. For the routing bias at
// (R, C) = (300, 160) that is 0.2 MB, so the floor is the cost of a launch.
#include "warp.cuh"

// A block takes 32 columns, and its warps take turns at the rows.
// Dynamic shared memory: one T for each thread.
template <class T, bool kAdd = false>
__global__ void sum_rows(const T* __restrict__ rows, T* __restrict__ total, Index row_count,
                         Index columns) {
  extern __shared__ double scratch[];  // one type for every T, or the declarations would clash
  T* sums = reinterpret_cast<T*>(scratch);
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  const Index column = Index(blockIdx.x) * kWarp + lane;

  T sum = 0;
  if (column < columns) {
#pragma unroll 4
    for (Index row = warp; row < row_count; row += warps) sum += rows[row * columns + column];
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (warp == 0 && column < columns) {
    for (int other = 1; other < warps; ++other) sum += sums[other * kWarp + lane];
    total[column] = kAdd ? total[column] + sum : sum;
  }
}
