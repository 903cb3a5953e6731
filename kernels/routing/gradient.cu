// votes_gradient and layer_gradient: the last step of the pullback (see layout.cuh).
// M is the number of terms in gvotes: 2 rounds - 1, or 1 when the couplings are detached.
//
// votes_gradient  reads (M - 1) B I J values, writes N, and does 2 M N FLOPs.
//                 Example: 92 MB and 0.18 GFLOP; floor 28 us, by bytes.
// layer_gradient  reads (M - 1) B I J values, reads and writes B I K + I J D K, and does
//                 (2 M + 4 K) N FLOPs. Example: 38 MB and 0.77 GFLOP; floor 12 us, by FLOPs.
#include "layout.cuh"

// gvotes as a sum of outer products. The first round has constant couplings and no probe.
// The arrays stack the later rounds, except `gs`, which starts with the first round's.
// When kDetached, they hold the last round alone.
template <class T, int J, int D, int kLaterRounds, bool kDetached>
struct VotesGradient {
  static constexpr int P = padded_dim(D);
  const T* __restrict__ gs;
  const T* __restrict__ probes;
  const T* __restrict__ couplings;
  const T* __restrict__ glogits;
  Index B;
  Index stride;  // between two rounds' couplings: I B J, rounded up to whole quads
  T uniform;

  // The quad that starts at `capsule` in an array (B, J, P), and goes with `factor` in (I, B, J).
  CAPSNET_INLINE Quad<T> at(Index capsule, Index factor) const {
    Quad<T> sum = {};
    sum.add(kDetached ? couplings[factor] : uniform, load_quad(gs + capsule));
    if constexpr (!kDetached) {
#pragma unroll 2
      for (int t = 0; t < kLaterRounds; ++t) {
        sum.add(couplings[t * stride + factor], load_quad(gs + (t + 1) * B * J * P + capsule));
        sum.add(glogits[t * stride + factor], load_quad(probes + t * B * J * P + capsule));
      }
    }
    return sum;
  }
};

// Writes gvotes (B, I, J, D). A thread takes one quad of kSpan neighbouring inputs, which share
// its loads of gs and V.
template <class T, int J, int D, int kLaterRounds, bool kDetached, int kSpan>
__global__ void votes_gradient(const T* __restrict__ gs, const T* __restrict__ probes,
                               const T* __restrict__ couplings, const T* __restrict__ glogits,
                               T* __restrict__ gvotes, Index B, Index I, Index stride, T uniform) {
  constexpr int P = padded_dim(D), kQuads = J * P / 4;
  const VotesGradient<T, J, D, kLaterRounds, kDetached> gradient{gs, probes, couplings, glogits,
                                                                 B,  stride, uniform};
  const int column = thread_number() % kQuads * 4;
  const Index task = thread_number() / kQuads, b = task % B, first = task / B * kSpan;
  if (first >= I) return;

  Quad<T> quads[kSpan];
#pragma unroll
  for (int n = 0; n < kSpan; ++n) {
    const Index i = min(first + n, I - 1);
    quads[n] = gradient.at(b * J * P + column, (i * B + b) * J + column / P);
  }
#pragma unroll
  for (int n = 0; n < kSpan; ++n) {
    if (first + n >= I) break;
    store_in_row<D>(gvotes + ((b * I + first + n) * J + column / P) * D, column % P, quads[n]);
  }
}

constexpr int kChunk = 8;                // values of k in a thread, and quads in a warp
constexpr int kInputs = kWarp / kChunk;  // inputs in a block
constexpr int kStage = 8;                // examples between two reductions across warps

// gweight[i] = sum_b gvotes[b, i] u[b, i]^T and gu[b, i] = weight[i]^T gvotes[b, i].
//
// A thread keeps 4 x kChunk weights, and their gradients, in registers while it walks a span of
// the batch. A warp covers kInputs inputs by kChunk quads, so the inputs share their loads of gs
// and V, and a block's warps lie side by side to form a stripe of the columns.
//
// The grid is (parts of the batch, tiles of inputs, stripes, chunks of k), flattened.
// `gu` is (stripes, B, I, K) and `gweight` is packed, (parts, I, K, J, P): partial sums both.
template <class T, int J, int D, int kLaterRounds, bool kDetached, int K, int kWarps, bool kNeedsU,
          bool kNeedsWeight, int kBlocksPerSm>
__global__ void __launch_bounds__(32 * kWarps, kBlocksPerSm)
    layer_gradient(const T* __restrict__ gs, const T* __restrict__ probes,
                   const T* __restrict__ couplings, const T* __restrict__ glogits,
                   const T* __restrict__ u, const T* __restrict__ weight, T* __restrict__ gu,
                   T* __restrict__ gweight, Index B, Index I, Index stride, T uniform, Index span) {
  constexpr int kColumns = J * padded_dim(D);
  constexpr int kChunks = ceil_div(K, kChunk), kStripes = ceil_div(kColumns / 4, kWarps * kChunk);
  const VotesGradient<T, J, D, kLaterRounds, kDetached> gradient{gs, probes, couplings, glogits,
                                                                 B,  stride, uniform};

  const unsigned tiles = (I + kInputs - 1) / kInputs, task = blockIdx.x / (kChunks * kStripes);
  const int first_k = blockIdx.x % kChunks * kChunk, stripe = blockIdx.x / kChunks % kStripes;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const Index part = task / tiles, own_i = Index(task % tiles) * kInputs + lane / kChunk;
  const int own_column = 4 * ((stripe * kWarps + warp) * kChunk + lane % kChunk);
  const bool exists = own_i < I && own_column < kColumns;
  const Index i = min(own_i, I - 1);
  const int column = min(own_column, kColumns - 4);
  const Index first_weight = (i * K + first_k) * kColumns + column;

  Quad<T> w[kChunk] = {}, gw[kChunk] = {};
#pragma unroll
  for (int k = 0; k < kChunk; ++k) {
    if (kNeedsU && exists && first_k + k < K) {
      w[k] = load_quad(weight + first_weight + k * kColumns);
    }
  }

  __shared__ T staged[kStage][kWarps][kWarp];
  const Index begin = part * span, end = min(begin + span, B);
  // Stepped, not recomputed, to keep 64-bit products out of the inner loop.
  Index capsule = begin * kColumns + column, factor = (i * B + begin) * J + column / padded_dim(D);
  const T* u_row = u + (begin * I + i) * K;
  for (Index start = begin; start < end; start += kStage) {
    const int count = min(end - start, Index(kStage));
    for (int n = 0; n < count; ++n, capsule += kColumns, factor += J, u_row += I * K) {
      const Quad<T> g = gradient.at(capsule, factor);
      if constexpr (kNeedsWeight) {
        const Quad<T> values[] = {load_from_row<K>(u_row, first_k),
                                  load_from_row<K>(u_row, first_k + 4)};
#pragma unroll
        for (int k = 0; k < kChunk; ++k) gw[k].add(values[k / 4].at[k % 4], g);
      }
      if constexpr (kNeedsU) {
        T products[kChunk];
#pragma unroll
        for (int k = 0; k < kChunk; ++k) products[k] = w[k].dot(g, 0);
        staged[n][warp][lane] = team_sum_each(products);
      }
    }
    if constexpr (kNeedsU) {
      __syncthreads();
      const int k = first_k + lane % kChunk;
      for (int n = warp; n < count; n += kWarps) {
        T sum = 0;
#pragma unroll
        for (int other = 0; other < kWarps; ++other) sum += staged[n][other][lane];
        if (own_i < I && k < K) gu[((stripe * B + start + n) * I + i) * K + k] = sum;
      }
      __syncthreads();
    }
  }

#pragma unroll
  for (int k = 0; k < kChunk; ++k) {
    if (kNeedsWeight && exists && first_k + k < K) {
      store_quad(gweight + part * I * K * kColumns + first_weight + k * kColumns, gw[k]);
    }
  }
}
