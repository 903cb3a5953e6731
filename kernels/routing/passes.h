// The passes of routing over a range of input capsules on the CPU. The iterations that call them
// are in capsnet/kernels/_routing/iterations.py.
//
// Each lane holds one example, so no loop needs J, D or K to suit the vector width, and the weight
// is read where it lies. The votes of one input capsule are made, used and forgotten.
#pragma once

#include <vector>

#include "../common/cache.h"
#include "../common/view.h"
#include "../products/tile.h"

namespace routing {

template <class T>
using Vectors = std::vector<Vector<T>>;

template <class T>
using Inputs = Dense<const T, 3>;  // (B, I, K), or without a weight the votes (B, I, J * D)
template <class T>
using Weight = Dense<const T, 4>;  // (I, J, D, K), or None
template <class T>
using Capsules = Dense<T, 3>;  // (B, J, D)
template <class T>
using Factors = Dense<T, 4>;  // (groups of examples, I, J, lanes)

// out (rows) = or += a (rows, depth) times b (depth), with a vector for each element of b and out.
template <int Height, class T>
ALWAYS_INLINE void multiply_lanes(Scalars<T> a, Index rows, const Vector<T>* b, Index depth,
                                  Vector<T>* out, bool add) {
  multiply_strip<Height, 1>(a, rows, Rows<const T>{reinterpret_cast<const T*>(b), kLanes<T>}, depth,
                            Rows<T>{reinterpret_cast<T*>(out), kLanes<T>}, add);
}

// votes (rows) = or += weight (rows, K) times u (K). It takes u in pieces that fit in registers.
template <class T, int Piece = 8>
NEVER_INLINE void make_votes(const T* weight, Index rows, Index K, const Vector<T>* u,
                             Vector<T>* votes, bool add, Index k = 0) {
  for (; k + Piece <= K; k += Piece, add = true) {
    Vector<T> piece[Piece];
    UNROLL for (int n = 0; n < Piece; n++) piece[n] = u[k + n];
    multiply_lanes<4, T>({weight + k, K, 1}, rows, piece, Piece, votes, add);
  }
  if constexpr (Piece > 1) {
    if (k < K) make_votes<T, Piece / 2>(weight, rows, K, u, votes, add, k);
  }
}

// One task's share of a routing problem. A group is kLanes examples.
template <class T>
struct Share {
  Inputs<T> inputs;
  Weight<T> weight;
  Index first, last;  // of the input capsules
  Index B, I, K, J, D, groups;

  Share(Inputs<T> inputs, Weight<T> weight, Index first, Index last, const Index (&capsules)[3])
      : inputs(inputs), weight(weight), first(first), last(last) {
    B = inputs.shape[0], I = inputs.shape[1], K = inputs.shape[2];
    J = capsules[1], D = capsules[2];
    groups = (B + kLanes<T> - 1) / kLanes<T>;
    require(0 <= first && first <= last && last <= I && capsules[0] == B &&
                (weight ? weight.has_shape({I, J, D, K}) : K == J * D),
            "routing: the shapes do not fit");
  }

  template <class U>
  void check(const Capsules<U>& array) const {
    require(array.has_shape({B, J, D}), "routing: expected (B, J, D)");
  }

  template <class U>
  void check(const Factors<U>& array) const {
    require(array.has_shape({groups, I, J, kLanes<T>}), "routing: expected (groups, I, J, lanes)");
  }

  // `count` elements of each example of a group, from `offset` on, between an array and lanes.
  template <class U>
  void read(const Dense<U, 3>& array, Index group, Index offset, Index count, Vector<T>* to) const {
    const Index b = group * kLanes<T>;
    rows_to_lanes<T>(array.at(b) + offset, array.stride[0], B - b, count, to);
  }

  void write(const Vector<T>* from, Index group, Index offset, Index count,
             const Dense<T, 3>& array) const {
    const Index b = group * kLanes<T>;
    lanes_to_rows<T>(from, B - b, count, array.at(b) + offset, array.stride[0]);
  }
};

// sums = the total over the share's inputs of what `add(group, i, votes, given, totals)` adds.
// `given` is the group's part of `capsules`, if there are any.
template <class T, class Add>
void sum_over_votes(const Share<T>& share, Capsules<const T> capsules, Capsules<T> sums, Add add) {
  constexpr Index kRun = 16;  // inputs that are transposed together
  const Index JD = share.J * share.D, K = share.K;
  Vectors<T> votes(JD), given(JD), totals(JD), u(share.weight ? kRun * K : 0);
  for (Index group = 0; group < share.groups; group++) {
    if (capsules) share.read(capsules, group, 0, JD, given.data());
    std::fill(totals.begin(), totals.end(), Vector<T>{});
    for (Index i = share.first; i < share.last; i++) {
      if (share.weight) {
        const Index place = (i - share.first) % kRun, run = std::min(kRun, share.last - i);
        if (place == 0) share.read(share.inputs, group, i * K, run * K, u.data());
        make_votes(share.weight.at(i), JD, K, &u[place * K], votes.data(), false);
      } else {
        share.read(share.inputs, group, i * JD, JD, votes.data());
      }
      add(group, i, votes.data(), given.data(), totals.data());
    }
    share.write(totals.data(), group, 0, JD, sums);
  }
}

// dots[j] = votes[j] . vectors[j]
template <class T>
ALWAYS_INLINE void dot_each(const Vector<T>* votes, const Vector<T>* vectors, Index J, Index D,
                            Vector<T>* dots) {
  for (Index j = 0; j < J; j++, votes += D, vectors += D) {
    Vector<T> even = {}, odd = {};  // two chains, to hide the latency of the additions
    Index d = 0;
    for (; d + 1 < D; d += 2) {
      even += votes[d] * vectors[d];
      odd += votes[d + 1] * vectors[d + 1];
    }
    if (d < D) even += votes[d] * vectors[d];
    dots[j] = even + odd;
  }
}

// totals[j] += factors[j] * votes[j], and the factors go to `kept`.
template <class T>
ALWAYS_INLINE void add_scaled(const Vector<T>* votes, const Vector<T>* factors, Index J, Index D,
                              Vector<T>* totals, T* kept) {
  for (Index j = 0; j < J; j++, votes += D, totals += D) {
    const Vector<T> factor = factors[j];
    store(kept + j * kLanes<T>, factor);
    _Pragma("GCC unroll 4") for (Index d = 0; d < D; d++) totals[d] += factor * votes[d];
  }
}

template <class T>
ALWAYS_INLINE void softmax(Vector<T>* logits, Index J, bool leaky) {
  Vector<T> top = leaky ? Vector<T>{} : logits[0];
  for (Index j = 0; j < J; j++) top = lane_max(logits[j], top);
  Vector<T> total = leaky ? exp_nonpositive(-top) : Vector<T>{};
  for (Index j = 0; j < J; j++) total += logits[j] = exp_nonpositive(logits[j] - top);
  const Vector<T> scale = 1 / total;
  for (Index j = 0; j < J; j++) logits[j] *= scale;
}

// sums = the sum of the votes.
template <class T>
void plain_sum(Inputs<T> inputs, Weight<T> weight, Index first, Index last, Capsules<T> sums) {
  const Share<T> share(inputs, weight, first, last, sums.shape);
  const Index JD = share.J * share.D;
  sum_over_votes(share, {}, sums, [=](Index, Index, auto* votes, auto*, auto* totals) {
    _Pragma("GCC unroll 4") for (Index e = 0; e < JD; e++) totals[e] += votes[e];
  });
}

// couplings = softmax(votes . agreed), and sums = the sum of couplings * votes.
template <class T>
void coupled_sum(Inputs<T> inputs, Weight<T> weight, Index first, Index last,
                 Capsules<const T> agreed, bool leaky, Factors<T> couplings, Capsules<T> sums) {
  const Share<T> share(inputs, weight, first, last, sums.shape);
  share.check(agreed), share.check(couplings);
  const Index J = share.J, D = share.D;
  Vectors<T> c(J);
  sum_over_votes(share, agreed, sums,
                 [&](Index group, Index i, auto* votes, auto* v, auto* totals) {
                   dot_each<T>(votes, v, J, D, c.data());
                   softmax<T>(c.data(), J, leaky);
                   add_scaled<T>(votes, c.data(), J, D, totals, couplings.at(group, i));
                 });
}

// The reverse of coupled_sum: from the gradient of its sums, those of the logits and of `agreed`.
template <class T>
void coupled_sum_gradient(Inputs<T> inputs, Weight<T> weight, Index first, Index last,
                          Capsules<const T> gsums, Factors<const T> couplings, Factors<T> glogits,
                          Capsules<T> gagreed) {
  const Share<T> share(inputs, weight, first, last, gagreed.shape);
  share.check(gsums), share.check(couplings), share.check(glogits);
  const Index J = share.J, D = share.D;
  Vectors<T> g(J);
  sum_over_votes(share, gsums, gagreed,
                 [&](Index group, Index i, auto* votes, auto* gs, auto* totals) {
                   prefetch(couplings.at(group, i + 2), J * kLanes<T>);
                   dot_each<T>(votes, gs, J, D, g.data());
                   Vector<T> mean = {};
                   for (Index j = 0; j < J; j++) mean += load(couplings.at(group, i, j)) * g[j];
                   for (Index j = 0; j < J; j++)
                     g[j] = load(couplings.at(group, i, j)) * (g[j] - mean);
                   add_scaled<T>(votes, g.data(), J, D, totals, glogits.at(group, i));
                 });
}

}  // namespace routing
