// sweep: one pass over the votes, giving partial sums over i of factor * votes (see layout.cuh).
//
// With weights:  reads B I K + I J D K values, writes B I J (a gradient pass reads as many too),
//                and does (2 K + 4) N FLOPs. Example: 14 MB and 0.37 GFLOP; floor 5.5 us, by FLOPs.
// Given votes:   reads N values, writes B I J, and does 4 N FLOPs.
//                Example: 78 MB and 0.07 GFLOP; floor 23 us, by bytes.
// The partial sums add 3.5 MB to both examples.
//
// A block takes a tile of examples and a span of inputs. Its threads form kGroups groups, each as
// wide as one input's votes, with kLanes threads to a capsule. A thread keeps its slice of
// kExamples examples in registers, so one load of a weight serves kExamples votes, and the other
// groups find it in L1. The sum over i stays in registers; only the softmax crosses warps.
#include "layout.cuh"

enum class Pass {
  kUniform,   // the factor is a constant
  kSoftmax,   // the factor is c = softmax(votes . probe)
  kGradient,  // the factor is gl, the logits' gradient when that of c is votes . probe
};

// One thread's slice of a capsule. A capsule's lanes take turns at its quads.
template <class T, int D, int kLanes>
struct Slice {
  static constexpr int kQuads = padded_dim(D) / 4 / kLanes;
  Quad<T> quads[kQuads];

  static CAPSNET_INLINE int start(int quad) { return 4 * (quad * kLanes + threadIdx.x % kLanes); }

  template <int kLength>
  CAPSNET_INLINE void load(const T* capsule) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) quads[q] = load_from_row<kLength>(capsule, start(q));
  }

  CAPSNET_INLINE void store(T* padded_capsule) const {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) store_quad(padded_capsule + start(q), quads[q]);
  }

  CAPSNET_INLINE void add(T factor, const Slice& other) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) quads[q].add(factor, other.quads[q]);
  }

  // Over the whole capsule.
  CAPSNET_INLINE T dot(const Slice& other) const {
    T sum = 0;
#pragma unroll
    for (int q = 0; q < kQuads; ++q) sum = quads[q].dot(other.quads[q], sum);
    return team_sum<kLanes>(sum);
  }
};

// The J values of one example and one input, dealt out to a team of lanes.
template <class T, int J, int kTeam>
struct Row {
  static constexpr int kEach = ceil_div(J, kTeam);
  T values[kEach];

  static CAPSNET_INLINE int place(int n) { return n * kTeam + threadIdx.x % kTeam; }

  CAPSNET_INLINE void load(const T* row, T filler) {
#pragma unroll
    for (int n = 0; n < kEach; ++n) values[n] = place(n) < J ? row[place(n)] : filler;
  }

  CAPSNET_INLINE void store(T* row) const {
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      if (place(n) < J) row[place(n)] = values[n];
    }
  }

  // Becomes the softmax of `logits`. A leak is one more logit, fixed at 0.
  CAPSNET_INLINE void softmax(const T* logits, bool leaky) {
    load(logits, logits[0]);
    T top = leaky ? T(0) : values[0];
#pragma unroll
    for (int n = 0; n < kEach; ++n) top = fmax(top, values[n]);
    top = team_max<kTeam>(top);

    T sum = 0;
#pragma unroll
    for (int n = 0; n < kEach; ++n) {
      values[n] = place(n) < J ? exp(values[n] - top) : T(0);
      sum += values[n];
    }
    const T scale = 1 / (team_sum<kTeam>(sum) + (leaky ? exp(-top) : T(0)));
#pragma unroll
    for (int n = 0; n < kEach; ++n) values[n] *= scale;
  }

  // Turns from a softmax's result into the gradient of its logits.
  CAPSNET_INLINE void softmax_gradient(const T* result_gradient) {
    Row g;
    g.load(result_gradient, 0);
    T mean = 0;
#pragma unroll
    for (int n = 0; n < kEach; ++n) mean += values[n] * g.values[n];
    mean = team_sum<kTeam>(mean);
#pragma unroll
    for (int n = 0; n < kEach; ++n) values[n] *= g.values[n] - mean;
  }
};

// The largest team that `threads` threads can form.
__host__ __device__ constexpr int largest_team(int threads) {
  int team = 1;
  while (2 * team <= threads && team < kWarp) team *= 2;
  return team;
}

// The votes of input i for capsule j. `examples` points to each example's part of `inputs`.
template <int J, int K, class T, int D, int kLanes, int kExamples>
CAPSNET_INLINE void get_votes(Slice<T, D, kLanes> (&votes)[kExamples],
                              const T* const (&examples)[kExamples], const T* weight, Index i,
                              int j) {
  constexpr int P = padded_dim(D);
  if constexpr (K == 0) {
#pragma unroll
    for (int e = 0; e < kExamples; ++e) {
      votes[e].template load<D>(examples[e] + (i * J + j) * D);
    }
  } else {
    const T* column = weight + (i * K * J + j) * P;
#pragma unroll
    for (int e = 0; e < kExamples; ++e) votes[e] = {};
    // Unrolled any further, the loads in flight would spill registers.
#pragma unroll(K <= 8 ? 2 : 1)
    for (int first = 0; first < K; first += 4) {
      Quad<T> u[kExamples];
#pragma unroll
      for (int e = 0; e < kExamples; ++e) u[e] = load_from_row<K>(examples[e] + i * K, first);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        if (first + n >= K) break;
        Slice<T, D, kLanes> w;
        w.template load<P>(column + (first + n) * J * P);
#pragma unroll
        for (int e = 0; e < kExamples; ++e) votes[e].add(u[e].at[n], w);
      }
    }
  }
}

// K = 0 means that `inputs` holds the votes (B, I, J, D); otherwise it is (B, I, K).
// `couplings` is read by kGradient alone. `factors` receives c or gl, and may be null.
// The grid is (parts, tiles of examples), flattened, so that neighbouring blocks share weights.
template <class T, Pass kPass, int J, int D, int K, int kLanes, int kExamples, int kGroups,
          int kThreads, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    sweep(const T* __restrict__ inputs, const T* __restrict__ weight, const T* __restrict__ probe,
          const T* __restrict__ couplings, T* __restrict__ partial, T* __restrict__ factors,
          Index B, Index I, Index span, T uniform, bool leaky) {
  constexpr int P = padded_dim(D), kWidth = J * kLanes, kTile = kGroups * kExamples;
  constexpr int kTeam = largest_team(kWidth / kExamples);
  static_assert(kThreads == ceil_div(kGroups * kWidth, kWarp) * kWarp, "whole warps");
  static_assert(kTile * kTeam <= kThreads, "a team for each example");

  const unsigned tiles = (B + kTile - 1) / kTile;
  const Index part = blockIdx.x / tiles, tile_start = Index(blockIdx.x % tiles) * kTile;
  const int thread = threadIdx.x;

  // As the holder of a slice.
  const bool holds = thread < kGroups * kWidth;
  const int first_example = holds ? thread / kWidth * kExamples : 0;
  const int j = thread / kLanes % J;
  // As a member of the team that does one example's softmax.
  const bool warp_has_team = thread / kWarp * kWarp < kTile * kTeam;
  const bool in_team = thread < kTile * kTeam;
  const int team = min(thread / kTeam, kTile - 1);
  const Index team_b = min(tile_start + team, B - 1);

  const T* examples[kExamples];
  Slice<T, D, kLanes> probes[kExamples], sums[kExamples] = {};
#pragma unroll
  for (int e = 0; e < kExamples; ++e) {
    const Index b = min(tile_start + first_example + e, B - 1);
    examples[e] = inputs + b * I * (K == 0 ? J * D : K);
    if constexpr (kPass != Pass::kUniform) probes[e].template load<P>(probe + (b * J + j) * P);
  }

  const Index end = min((part + 1) * span, I);
  for (Index i = part * span; i < end; ++i) {
    Row<T, J, kTeam> row;
    if constexpr (kPass == Pass::kGradient) {
      // Fetched early, so that the block does not wait for it between the barriers.
      if (warp_has_team) row.load(couplings + (i * B + team_b) * J, 0);
    }
    Slice<T, D, kLanes> votes[kExamples];
    get_votes<J, K>(votes, examples, weight, i, j);

    if constexpr (kPass == Pass::kUniform) {
#pragma unroll
      for (int e = 0; e < kExamples; ++e) sums[e].add(uniform, votes[e]);
    } else {
      // With two arrays, neither is written before a barrier has followed its last reading.
      __shared__ T agreements[kTile][J];
      __shared__ T shared_factors[kTile][J];
#pragma unroll
      for (int e = 0; e < kExamples; ++e) {
        const T agreement = votes[e].dot(probes[e]);
        if (holds && thread % kLanes == 0) agreements[first_example + e][j] = agreement;
      }
      __syncthreads();
      if (warp_has_team) {
        if constexpr (kPass == Pass::kSoftmax) {
          row.softmax(agreements[team], leaky);
        } else {
          row.softmax_gradient(agreements[team]);
        }
        if (in_team) row.store(shared_factors[team]);
        if (in_team && factors && tile_start + team < B) row.store(factors + (i * B + team_b) * J);
      }
      __syncthreads();
#pragma unroll
      for (int e = 0; e < kExamples; ++e) {
        sums[e].add(shared_factors[first_example + e][j], votes[e]);
      }
    }
  }

#pragma unroll
  for (int e = 0; e < kExamples; ++e) {
    const Index b = tile_start + first_example + e;
    if (holds && b < B) sums[e].store(partial + ((part * B + b) * J + j) * P);
  }
}
