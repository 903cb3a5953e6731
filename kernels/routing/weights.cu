// pack_weight and unpack_weight: between (I, J, D, K) and the packed (I, K, J, P) of layout.cuh.
//
// Each reads and writes I J D K values once; unpack_weight reads and adds that many for each part.
// Example: 12 MB and next to no FLOPs; floor 3.5 us, by bytes.
//
// A thread takes the K weights of one (i, j, d). They lie together on the unpacked side, where a
// warp therefore covers one stretch of memory; on the packed side it covers one for each k.
#include "layout.cuh"

template <int D, int K>
struct Column {
  static constexpr int P = padded_dim(D);
  Index i, column;  // column = j * P + d
  Index width;      // J * P

  CAPSNET_INLINE explicit Column(Index J)
      : i(thread_number() / (J * P)), column(thread_number() - i * J * P), width(J * P) {}

  CAPSNET_INLINE bool is_padding() const { return column % P >= D; }
  CAPSNET_INLINE Index packed(int k) const { return (i * K + k) * width + column; }
  CAPSNET_INLINE Index unpacked() const { return ((i * width + column) / P * D + column % P) * K; }
};

template <class T, int D, int K>
__global__ void pack_weight(const T* __restrict__ weight, T* __restrict__ packed, Index I,
                            Index J) {
  const Column<D, K> at(J);
  if (at.i >= I) return;
#pragma unroll
  for (int first = 0; first < K; first += 4) {
    Quad<T> quad = {};
    if (!at.is_padding()) quad = load_from_row<K>(weight + at.unpacked(), first);
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if (first + n < K) packed[at.packed(first + n)] = quad.at[n];
    }
  }
}

// `packed` is (parts, I, K, J, P), and its parts are added up in order.
template <class T, int D, int K>
__global__ void unpack_weight(const T* __restrict__ packed, T* __restrict__ weight, Index parts,
                              Index I, Index J) {
  const Column<D, K> at(J);
  if (at.i >= I || at.is_padding()) return;
  Quad<T> sums[ceil_div(K, 4)] = {};
  for (Index part = 0; part < parts; ++part, packed += I * K * at.width) {
#pragma unroll
    for (int k = 0; k < K; ++k) sums[k / 4].at[k % 4] += packed[at.packed(k)];
  }
#pragma unroll
  for (int first = 0; first < K; first += 4) {
    store_in_row<K>(weight + at.unpacked(), first, sums[first / 4]);
  }
}
