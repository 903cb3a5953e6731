// finish_round and finish_round_gradient: add up a sweep's partial sums, in order, and squash.
//
// Each moves about (parts + 3) B J P values and does about as many FLOPs.
// Example (see layout.cuh): 3.7 MB, most of it still in L2; floor 1.1 us, by bytes.
//
// A thread takes one element of (B, J, P), so a team of P lanes holds a capsule.
#include "layout.cuh"
#include "maths.h"

template <int D>
struct Element {
  static constexpr int P = padded_dim(D);
  int d;
  Index capsule;  // b * J + j
  bool exists;    // false for the surplus threads of the last block

  CAPSNET_INLINE explicit Element(Index capsules)
      : d(threadIdx.x % P),
        capsule(min(thread_number() / P, capsules - 1)),
        exists(thread_number() / P < capsules) {}

  CAPSNET_INLINE Index padded() const { return capsule * P + d; }
  CAPSNET_INLINE Index unpadded() const { return capsule * D + d; }

  template <class T>
  CAPSNET_INLINE T sum_parts(const T* __restrict__ partial, Index parts, Index capsules) const {
    T sum = 0;
#pragma unroll 8
    for (Index part = 0; part < parts; ++part) sum += partial[part * capsules * P + padded()];
    return sum;
  }
};

// s = the partial sums + bias, v = squash(s), next_probe = probe + v.
// `bias` (J, D), `probe`, `next_probe` and `v` (B, J, D) may be null.
template <class T, int D>
__global__ void finish_round(const T* __restrict__ partial, const T* __restrict__ bias,
                             const T* __restrict__ probe, T* __restrict__ s,
                             T* __restrict__ next_probe, T* __restrict__ v, Index parts, Index B,
                             Index J) {
  constexpr int P = padded_dim(D);
  const Element<D> at(B * J);
  T sum = at.sum_parts(partial, parts, B * J);
  if (bias && at.d < D) sum += bias[at.capsule % J * D + at.d];

  const T rescale = squash_rescale(team_max<P>(fabs(sum))), r = sum * rescale;
  const T squashed = Squash<T>(rescale, team_sum<P>(r * r)).value(sum);
  if (!at.exists) return;
  s[at.padded()] = sum;
  if (next_probe) next_probe[at.padded()] = squashed + (probe ? probe[at.padded()] : T(0));
  if (v && at.d < D) v[at.unpadded()] = squashed;
}

// gs = squash'(s) gv. In the last round gv is `upstream` (B, J, D), and `parts` is 0. An earlier
// round's v enters the probe of each later one, so its gv = the partial sums + `later_gv`.
// `upstream`, `later_gv` and `gv` may be null.
template <class T, int D>
__global__ void finish_round_gradient(const T* __restrict__ s, const T* __restrict__ upstream,
                                      const T* __restrict__ partial, const T* __restrict__ later_gv,
                                      T* __restrict__ gs, T* __restrict__ gv, Index parts, Index B,
                                      Index J) {
  constexpr int P = padded_dim(D);
  const Element<D> at(B * J);
  T g = at.sum_parts(partial, parts, B * J);
  if (upstream && at.d < D) g += upstream[at.unpadded()];
  if (later_gv) g += later_gv[at.padded()];

  const T sum = s[at.padded()];
  const T rescale = squash_rescale(team_max<P>(fabs(sum))), r = sum * rescale;
  const T gradient = Squash<T>(rescale, team_sum<P>(r * r)).gradient(r, g, team_sum<P>(r * g));
  if (!at.exists) return;
  gs[at.padded()] = gradient;
  if (gv) gv[at.padded()] = g;
}
