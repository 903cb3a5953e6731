// squash and squash_gradient along the middle axis of an array seen as (outer, length, inner).
//
// Derived, not measured: for n elements, squash moves 2 n values and does about 5 n FLOPs, and
// squash_gradient moves 3 n and does about 10 n. The second and third reading of a capsule come
// from L1. For (100, 1152, 8) in float32 that is 7.4 and 11 MB: floors of 2.2 and 3.3 us at the
// 3.35 TB/s of an H100 SXM's data sheet.
//
// A team of kTeam lanes takes a capsule, kWidth elements at a time. Along the last axis the team's
// lanes read neighbouring quads; along another, neighbouring capsules lie side by side.
#include "../common/warp.cuh"
#include "maths.h"

template <class T, int kWidth>
struct alignas(kWidth == 4 ? 16 : sizeof(T)) Piece {
  T at[kWidth];
};

// One lane's share of a capsule. kWidth is 1, or 4 when inner is 1 and 4 divides the length.
template <class T, int kTeam, int kWidth>
struct Share {
  Index start, pieces, stride;  // all counted in pieces

  // A team past the last capsule gets an empty share, and still takes part in the shuffles.
  CAPSNET_INLINE Share(Index outer, Index length, Index inner) : stride(inner) {
    const Index capsule = thread_number() / kTeam;
    const Index slab = inner == 1 ? capsule : capsule / inner;
    pieces = slab < outer ? length / kWidth : 0;
    start = slab * pieces * inner + (capsule - slab * inner);
  }

  static CAPSNET_INLINE Piece<T, kWidth> load(const T* array, Index place) {
    return reinterpret_cast<const Piece<T, kWidth>*>(array)[place];
  }

  // Calls visit(s, g) for each element.
  template <class Visit>
  CAPSNET_INLINE void for_each(const T* s, const T* g, Visit visit) const {
#pragma unroll 1
    for (Index piece = threadIdx.x % kTeam; piece < pieces; piece += kTeam) {
      const Index place = start + piece * stride;
      const Piece<T, kWidth> values = load(s, place), gradients = load(g, place);
#pragma unroll
      for (int n = 0; n < kWidth; ++n) visit(values.at[n], gradients.at[n]);
    }
  }

  // Sets out = compute(s, g) for each element.
  template <class Compute>
  CAPSNET_INLINE void map(const T* s, const T* g, T* out, Compute compute) const {
#pragma unroll 1
    for (Index piece = threadIdx.x % kTeam; piece < pieces; piece += kTeam) {
      const Index place = start + piece * stride;
      const Piece<T, kWidth> values = load(s, place), gradients = load(g, place);
      Piece<T, kWidth> results;
#pragma unroll
      for (int n = 0; n < kWidth; ++n) results.at[n] = compute(values.at[n], gradients.at[n]);
      reinterpret_cast<Piece<T, kWidth>*>(out)[place] = results;
    }
  }

  CAPSNET_INLINE T rescale(const T* s) const {
    T largest = 0;
    for_each(s, s, [&](T value, T) { largest = fmax(largest, fabs(value)); });
    return squash_rescale(team_max<kTeam>(largest));
  }
};

template <class T, int kTeam, int kWidth>
__global__ void squash(const T* __restrict__ s, T* __restrict__ v, Index outer, Index length,
                       Index inner) {
  const Share<T, kTeam, kWidth> share(outer, length, inner);
  const T rescale = share.rescale(s);
  T squares = 0;
  share.for_each(s, s, [&](T value, T) { squares += (value * rescale) * (value * rescale); });
  const Squash<T> capsule(rescale, team_sum<kTeam>(squares));
  share.map(s, s, v, [&](T value, T) { return capsule.value(value); });
}

template <class T, int kTeam, int kWidth>
__global__ void squash_gradient(const T* __restrict__ s, const T* __restrict__ g,
                                T* __restrict__ gs, Index outer, Index length, Index inner) {
  const Share<T, kTeam, kWidth> share(outer, length, inner);
  const T rescale = share.rescale(s);
  T squares = 0, along = 0;
  share.for_each(s, g, [&](T value, T gradient) {
    squares += (value * rescale) * (value * rescale);
    along += (value * rescale) * gradient;
  });
  const Squash<T> capsule(rescale, team_sum<kTeam>(squares));
  along = team_sum<kTeam>(along);
  share.map(s, g, gs, [&](T value, T gradient) {
    return capsule.gradient(value * rescale, gradient, along);
  });
}
