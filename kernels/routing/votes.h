// A sweep over the votes on the CPU. Those of a few inputs are made, used and forgotten.
#pragma once

#include "../products/tile.h"
#include "share.h"

namespace routing {

// votes (rows) = or += weight (rows, K) times u (K). It takes u in pieces that fit in registers.
template <class T, int Piece = 8>
NEVER_INLINE void make_votes(const T* weight, Index rows, Index K, const Vector<T>* u,
                             Vector<T>* votes, bool add, Index k = 0) {
  for (; k + Piece <= K; k += Piece, add = true) {
    Vector<T> piece[Piece];
    UNROLL for (int n = 0; n < Piece; n++) piece[n] = u[k + n];
    multiply_strip<4, 1, T>({weight + k, K, 1}, rows,
                            {reinterpret_cast<const T*>(piece), kLanes<T>}, Piece,
                            {reinterpret_cast<T*>(votes), kLanes<T>}, add);
  }
  if constexpr (Piece > 1) {
    if (k < K) make_votes<T, Piece / 2>(weight, rows, K, u, votes, add, k);
  }
}

// The votes of N neighbouring inputs. Taken together, they share their loads and stores of the
// capsules, and one's softmax runs while another's waits.
template <class T, int N>
struct Votes {
  static constexpr int kCount = N;
  const Vector<T>* data;  // (N, J, D)
  Index J, D;

  // dots (J, N) = votes[n, j] . vectors[j]
  ALWAYS_INLINE void dot(const Vector<T>* vectors, Vector<T>* dots) const {
    const Vector<T>* votes = data;
    for (Index j = 0; j < J; j++, votes += D, vectors += D) {
      Vector<T> even[N] = {}, odd[N] = {};  // two chains, to hide the latency of the additions
      Index d = 0;
      for (; d + 1 < D; d += 2) {
        UNROLL for (int n = 0; n < N; n++) {
          even[n] += votes[n * J * D + d] * vectors[d];
          odd[n] += votes[n * J * D + d + 1] * vectors[d + 1];
        }
      }
      UNROLL for (int n = 0; n < N; n++) {
        if (d < D) even[n] += votes[n * J * D + d] * vectors[d];
        dots[j * N + n] = even[n] + odd[n];
      }
    }
  }

  // totals[j] += factors[j, n] * votes[n, j], and the factors go to `kept` (N, J).
  ALWAYS_INLINE void add_scaled(const Vector<T>* factors, Vector<T>* totals, T* kept) const {
    const Vector<T>* votes = data;
    for (Index j = 0; j < J; j++, votes += D, totals += D) {
      Vector<T> factor[N];
      UNROLL for (int n = 0; n < N; n++) {
        factor[n] = factors[j * N + n];
        store(kept + (n * J + j) * kLanes<T>, factor[n]);
      }
      for (Index d = 0; d < D; d++) {
        Vector<T> total = totals[d];
        UNROLL for (int n = 0; n < N; n++) total += factor[n] * votes[n * J * D + d];
        totals[d] = total;
      }
    }
  }
};

// Calls `visit(i, u, count)` for each kTogether inputs of a group, or fewer at the end, with
// u (count, K) in lanes. `scratch` has room for a run.
template <class T, class Visit>
ALWAYS_INLINE void for_each_few(const Share<T>& share, Index group, Vectors<T>& scratch,
                                Visit visit) {
  const Index K = share.K, run = scratch.size() / K;
  for (Index start = share.first; start < share.last; start += run) {
    const Index stop = std::min(start + run, share.last);
    share.read(share.inputs, group, start * K, (stop - start) * K, scratch.data());
    for (Index i = start; i < stop; i += kTogether) {
      const Index count = std::min<Index>(kTogether, stop - i);
      for (Index next = i + run; next < i + run + count; next++) {
        const bool wraps = next >= share.last;
        share.prefetch_input(share.inputs, group + wraps,
                             wraps ? next - share.last + share.first : next);
      }
      visit(i, &scratch[(i - start) * K], count);
    }
  }
}

// sums = the total over the share's inputs of what `add(group, i, votes, given, totals)` adds for
// the `Votes` from input i on, or without an `add`, of the votes. `given` is the group's part of
// `capsules`, if there are any.
template <class T, class Add = std::nullptr_t>
void sum_over_votes(const Share<T>& share, Capsules<const T> capsules, Capsules<T> sums,
                    Add add = nullptr) {
  const Index J = share.J, D = share.D, JD = J * D, K = share.K;
  Vectors<T> scratch((share.weight ? kRun : kTogether) * K), made(kTogether * JD), given(JD),
      totals(JD);
  for (Index group = 0; group < share.groups; group++) {
    if (capsules) share.read(capsules, group, 0, JD, given.data());
    std::fill(totals.begin(), totals.end(), Vector<T>{});
    for_each_few(share, group, scratch, [&](Index i, const Vector<T>* u, Index count) {
      if constexpr (std::is_null_pointer_v<Add>) {
        for (Index n = 0; n < count; n++, u += K) {
          if (share.weight) {
            make_votes(share.weight.at(i + n), JD, K, u, totals.data(), true);
          } else {
            for (Index e = 0; e < JD; e++) totals[e] += u[e];
          }
        }
      } else {
        for (Index n = 0; share.weight && n < count; n++) {
          make_votes(share.weight.at(i + n), JD, K, u + n * K, &made[n * JD], false);
        }
        const Vector<T>* votes = share.weight ? made.data() : u;
        if (count == kTogether) {
          return add(group, i, Votes<T, kTogether>{votes, J, D}, given.data(), totals.data());
        }
        for (Index n = 0; n < count; n++) {
          add(group, i + n, Votes<T, 1>{votes + n * JD, J, D}, given.data(), totals.data());
        }
      }
    });
    share.write(totals.data(), group, 0, JD, sums);
  }
}

}  // namespace routing
