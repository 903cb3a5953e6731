// transform: a two-dimensional transform of Toom-Cook convolution, for all its phases at once.
//
//   out[p, q, :, :] = or += the sum over i and j of left[p, i] * right[q, j] * source[i, j, :, :]
//
// Derived, not measured: for each of the m n columns, I J + P Q values moved and 2 P J (I + Q)
// FLOPs. For the CapsNet's second layer at batch 100, the image's transform is 74 MB and 0.7 GFLOP,
// and the weight's 116 MB and 0.6 GFLOP; floors 22 and 35 us on an H100, by bytes.
#include "../common/quad.cuh"
#include "../common/warp.cuh"

// A block takes the columns in two sectors: twice as many would not fit in shared memory.
template <class T>
constexpr int kColumns = 64 / sizeof(T);

template <class T, int P, int J>
constexpr int kThreads = kColumns<T> * (P > J ? P : J);

// A small matrix in shared memory. All lanes read one quad of it at a time, which is one broadcast.
template <class T, int kRows, int kLength>
struct Matrix {
  static constexpr int kQuads = ceil_div(kLength, 4);
  using Vector = Quad<T>[kQuads];
  Vector rows[kRows];

  CAPSNET_INLINE void fill(const T* values) {
    for (int n = threadIdx.x; n < kRows * kQuads; n += blockDim.x) {
      rows[n / kQuads][n % kQuads] =
          load_from_row<kLength>(values + n / kQuads * kLength, n % kQuads * 4);
    }
  }

  CAPSNET_INLINE T dot(int row, const Vector& vector) const {
    T sum = 0;
#pragma unroll
    for (int n = 0; n < kQuads; ++n) sum = Quad<T>(rows[row][n]).dot(vector[n], sum);
    return sum;
  }
};

// For its column, a thread first transforms one j along i, and then one p along j.
template <class T, int P, int I, int Q, int J>
__global__ void __launch_bounds__(kThreads<T, P, J>, 2)
    transform(const T* __restrict__ left_values, const T* __restrict__ right_values,
              const T* __restrict__ source, Index source_i, Index source_j, Index source_m,
              Index source_n, T* __restrict__ out, Index out_p, Index out_q, Index out_m,
              Index out_n, Index M, Index N, bool add) {
  using Left = Matrix<T, P, I>;
  using Right = Matrix<T, Q, J>;
  __shared__ Left left;
  __shared__ Right right;
  __shared__ T halfway[P][J | 1][kColumns<T>];  // odd, so that two p in a warp use all the banks
  const int lane = threadIdx.x % kColumns<T>, line = threadIdx.x / kColumns<T>;
  const Index column = Index(blockIdx.x) * kColumns<T> + lane, m = column / N, n = column - m * N;

  typename Left::Vector along_i = {};
  if (m < M && line < J) {
    source += line * source_j + m * source_m + n * source_n;
#pragma unroll
    for (int i = 0; i < I; ++i) along_i[i / 4].at[i % 4] = source[i * source_i];
  }
  left.fill(left_values);
  right.fill(right_values);
  __syncthreads();
  if (line < J) {
#pragma unroll 4
    for (int p = 0; p < P; ++p) halfway[p][line][lane] = left.dot(p, along_i);
  }
  __syncthreads();
  if (m >= M || line >= P) return;

  typename Right::Vector along_j = {};
#pragma unroll
  for (int j = 0; j < J; ++j) along_j[j / 4].at[j % 4] = halfway[line][j][lane];
  out += line * out_p + m * out_m + n * out_n;
#pragma unroll 4
  for (int q = 0; q < Q; ++q) out[q * out_q] = right.dot(q, along_j) + (add ? out[q * out_q] : 0);
}
