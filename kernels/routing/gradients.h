// Routing's last backward pass on the CPU. The votes' gradient is a short sum of products,
//
//     gvotes[b, i, j] = shared[b, j] + sum over t of factors[t][b, i, j] * vectors[t][b, j],
//
// so it is rebuilt for one (i, j) at a time and at once turned into the inputs' and the weight's.
#pragma once

#include <array>

#include "../common/binding.h"
#include "../products/tile.h"
#include "share.h"

namespace routing {

constexpr Index kMostGroups = 8;  // that share one sum over the lanes for the weight's gradient

// The weight's gradient is summed in tiles of (d, k) that leave registers for their factors.
constexpr int kTileRows = kWidest, kTileColumns = 4;

// The votes' gradient for some groups of examples.
template <class T>
class VoteGradient {
 public:
  VoteGradient(const Share<T>& share, Capsules<const T> shared,
               const std::vector<Factors<const T>>& factors,
               const std::vector<Capsules<const T>>& vectors)
      : share_(share), factors_(factors), sources_(vectors), terms_(factors.size()) {
    require(factors.size() == vectors.size(), "routing: expected a vector for each factor");
    sources_.push_back(shared);
    for (const auto& array : factors_) share.check(array);
    for (const auto& array : sources_) share.check(array);
    vectors_.resize(share.J * std::min(kMostGroups, share.groups) * (terms_ + 1) * share.D);
  }

  void select(Index first_group, Index groups) {
    first_group_ = first_group, groups_ = groups;
    for (Index n = 0; n < groups; n++) {
      for (Index t = 0; t <= terms_; t++) {
        share_.read(sources_[t], first_group + n, 0, share_.J * share_.D, vectors(n, 0) + t,
                    terms_ + 1);
      }
    }
  }

  // gvotes[d * Pitch + n] for each selected group n. Three iterations make four terms.
  template <Index Pitch>
  void build(Index i, Index j, Vector<T>* gvotes) {
    Index t = 0;
    for (; t + 4 <= terms_; t += 4) add_terms<4, Pitch>(t, i, j, gvotes);
    for (; t + 2 <= terms_; t += 2) add_terms<2, Pitch>(t, i, j, gvotes);
    if (t < terms_) add_terms<1, Pitch>(t, i, j, gvotes);
    if (terms_ == 0) add_terms<0, Pitch>(t, i, j, gvotes);
  }

  // Fetches the factors of the run that starts at input i, in J * kRun steps.
  void prefetch_factors(Index i, Index step) const {
    if (step * kVectorBytes % kLineBytes) return;
    for (const auto& factors : factors_) {
      for (Index n = 0; n < groups_; n++)
        prefetch(factors.at(first_group_ + n, i) + step * kLanes<T>, 1);
    }
  }

 private:
  // The first terms are added to `shared`, and later ones to what is there.
  template <int Terms, Index Pitch>
  NEVER_INLINE void add_terms(Index first, Index i, Index j, Vector<T>* gvotes) {
    const Index D = share_.D, terms = terms_, groups = groups_;
    for (Index n = 0; n < groups; n++) {
      const Vector<T>* row = vectors(n, j);
      std::array<Vector<T>, Terms> factors;
      UNROLL for (int t = 0; t < Terms; t++) {
        factors[t] = load(factors_[first + t].at(first_group_ + n, i, j));
      }
      for (Index d = 0; d < D; d++, row += terms + 1) {
        Vector<T> sum = first == 0 ? row[terms] : gvotes[d * Pitch + n];
        UNROLL for (int t = 0; t < Terms; t++) sum += factors[t] * row[first + t];
        gvotes[d * Pitch + n] = sum;
      }
    }
  }

  // (D, terms + 1)
  Vector<T>* vectors(Index n, Index j) {
    return &vectors_[(n * share_.J + j) * share_.D * (terms_ + 1)];
  }

  const Share<T>& share_;
  const std::vector<Factors<const T>>& factors_;
  std::vector<Capsules<const T>> sources_;  // the terms' vectors, then `shared`
  Index terms_, first_group_ = 0, groups_ = 0;
  Vectors<T> vectors_;
};

// gu (K, groups) = or += the transpose of weight (D, K), times gvotes (D, groups).
// Here and below, an axis of groups has room for kMostGroups.
template <class T, int Width = kWidest>
NEVER_INLINE void input_gradients(const T* weight, Index D, Index K, const Vector<T>* gvotes,
                                  Index groups, Vector<T>* gu, bool add, Index n = 0) {
  constexpr Index kPitch = kMostGroups * kLanes<T>;
  for (; n + Width <= groups; n += Width) {
    multiply_strip<Width == 1 ? 8 : 4, Width, T>({weight, 1, K}, K,
                                                 {reinterpret_cast<const T*>(gvotes + n), kPitch},
                                                 D, {reinterpret_cast<T*>(gu + n), kPitch}, add);
  }
  if constexpr (Width > 1) {
    if (n < groups) input_gradients<T, Width / 2>(weight, D, K, gvotes, groups, gu, add, n);
  }
}

// products (D, K) = gvotes (D, groups) times the transpose of u (K, groups).
// It reads and writes whole tiles, so the arrays need slack at their ends.
template <class T>
NEVER_INLINE void outer_products(const Vector<T>* gvotes, const Vector<T>* u, Index groups, Index D,
                                 Index K, Vector<T>* products) {
  for (Index d0 = 0; d0 < D; d0 += kTileRows) {
    for (Index k0 = 0; k0 < K; k0 += kTileColumns) {
      Vector<T> sums[kTileRows][kTileColumns] = {};
      for (Index n = 0; n < groups; n++) {
        UNROLL for (int d = 0; d < kTileRows; d++) {
          UNROLL for (int k = 0; k < kTileColumns; k++) {
            sums[d][k] += gvotes[(d0 + d) * kMostGroups + n] * u[(k0 + k) * kMostGroups + n];
          }
        }
      }
      UNROLL for (int d = 0; d < kTileRows; d++) {
        UNROLL for (int k = 0; k < kTileColumns; k++) {
          if (k0 + k < K) products[(d0 + d) * K + k0 + k] = sums[d][k];
        }
      }
    }
  }
}

// out[n] = or += the sum of the lanes of vectors[n]. It reads whole blocks of kLanes vectors.
template <class T>
NEVER_INLINE void sum_lanes(const Vector<T>* vectors, Index count, T* out, bool add) {
  for (Index n = 0; n < count; n += kLanes<T>) {
    Vector<T> block[kLanes<T>];
    UNROLL for (int lane = 0; lane < kLanes<T>; lane++) block[lane] = vectors[n + lane];
    Vector<T> sums = sum_each<T>(block);
    if (add) sums += load_first(out + n, count - n);
    store_first(out + n, sums, count - n);
  }
}

template <class T>
void given_vote_gradients(const Share<T>& share, VoteGradient<T>& gradient, Dense<T, 3> gvotes) {
  const Index JD = share.J * share.D;
  Vectors<T> built(JD);
  for (Index group = 0; group < share.groups; group++) {
    gradient.select(group, 1);
    for (Index i = share.first; i < share.last; i++) {
      for (Index j = 0; j < share.J; j++) gradient.template build<1>(i, j, &built[j * share.D]);
      share.write(built.data(), group, i * JD, JD, gvotes);
    }
  }
}

template <class T>
void fused_vote_gradients(const Share<T>& share, VoteGradient<T>& gradient, Dense<T, 3> ginputs,
                          Dense<T, 4> gweight) {
  const Index D = share.D, K = share.K;
  Vectors<T> u((kRun * K + kTileColumns) * kMostGroups), gu(u.size());
  Vectors<T> gvotes((D + kTileRows) * kMostGroups), products((D + kTileRows) * K + kLanes<T>);
  for (Index group = 0; group < share.groups; group += kMostGroups) {
    const Index groups = std::min(kMostGroups, share.groups - group);
    gradient.select(group, groups);
    for (Index start = share.first; start < share.last; start += kRun) {
      const Index run = std::min(kRun, share.last - start);
      for (Index n = 0; gweight && n < groups; n++) {
        share.read(share.inputs, group + n, start * K, run * K, &u[n], kMostGroups);
      }
      for (Index j = 0, step = 0; j < share.J; j++) {
        for (Index i = start, place = 0; i < start + run; i++, place += K * kMostGroups) {
          gradient.prefetch_factors(start + kRun, step++);
          gradient.template build<kMostGroups>(i, j, gvotes.data());
          for (Index n = j; n < groups; n += share.J) {  // spread over the js, not in one burst
            share.prefetch_input(share.inputs, group + n, i + kRun);
            if (ginputs) share.prefetch_input(ginputs, group + n, i);
          }
          prefetch(share.weight.at(i + kRun, j), D * K);
          if (gweight) prefetch(gweight.at(i + kRun, j), D * K);
          if (ginputs) {
            input_gradients(share.weight.at(i, j), D, K, gvotes.data(), groups, &gu[place], j > 0);
          }
          if (!gweight) continue;
          outer_products<T>(gvotes.data(), &u[place], groups, D, K, products.data());
          sum_lanes<T>(products.data(), D * K, gweight.at(i, j), group > 0);
        }
      }
      for (Index n = 0; ginputs && n < groups; n++) {
        share.write(&gu[n], group + n, start * K, run * K, ginputs, kMostGroups);
      }
    }
  }
}

// Either gradient may be None.
template <class T>
void vote_gradients(Inputs<T> inputs, Weight<T> weight, Capsules<const T> shared,
                    const std::vector<Factors<const T>>& factors,
                    const std::vector<Capsules<const T>>& vectors, Dense<T, 3> ginputs,
                    Dense<T, 4> gweight, Index tasks, Index threads) {
  require((!ginputs || ginputs.has_shape(inputs.shape)) &&
              (!gweight || gweight.has_shape(weight.shape)),
          "routing: the gradients' shapes do not fit");
  threads::share_out(threads, tasks, [&](Index task) {
    const Share<T> share(inputs, weight, task, tasks, shared.shape);
    VoteGradient<T> gradient(share, shared, factors, vectors);
    if (weight) {
      fused_vote_gradients(share, gradient, ginputs, gweight);
    } else if (ginputs) {
      given_vote_gradients(share, gradient, ginputs);
    }
  });
}

EXPORT(vote_gradients);

}  // namespace routing
