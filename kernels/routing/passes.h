// The passes of routing on the CPU. The iterations that call them
// are in capsnet/kernels/_routing/iterations.py.
#pragma once

#include "../common/binding.h"
#include "votes.h"

namespace routing {

// Over the first axis of logits (J, N).
template <class T, int N>
ALWAYS_INLINE void softmax(Vector<T>* logits, Index J, bool leaky) {
  Vector<T> top[N], total[N];
  UNROLL for (int n = 0; n < N; n++) top[n] = leaky ? Vector<T>{} : logits[n];
  for (Index j = 0; j < J; j++) {
    UNROLL for (int n = 0; n < N; n++) top[n] = lane_max(logits[j * N + n], top[n]);
  }
  UNROLL for (int n = 0; n < N; n++) total[n] = leaky ? exp_nonpositive(-top[n]) : Vector<T>{};
  for (Index j = 0; j < J; j++) {
    UNROLL for (int n = 0; n < N; n++) {
      total[n] += logits[j * N + n] = exp_nonpositive(logits[j * N + n] - top[n]);
    }
  }
  UNROLL for (int n = 0; n < N; n++) total[n] = 1 / total[n];
  for (Index j = 0; j < J; j++) {
    UNROLL for (int n = 0; n < N; n++) logits[j * N + n] *= total[n];
  }
}

// g (J, N) turns from the gradient of the couplings (N, J) into that of their logits.
template <class T, int N>
ALWAYS_INLINE void softmax_gradient(const T* couplings, Index J, Vector<T>* g) {
  const auto c = [&](int n, Index j) { return load(couplings + (n * J + j) * kLanes<T>); };
  Vector<T> mean[N] = {};
  for (Index j = 0; j < J; j++) {
    UNROLL for (int n = 0; n < N; n++) mean[n] += c(n, j) * g[j * N + n];
  }
  for (Index j = 0; j < J; j++) {
    UNROLL for (int n = 0; n < N; n++) g[j * N + n] = c(n, j) * (g[j * N + n] - mean[n]);
  }
}

// Each pass below is cut into as many tasks as it has `Parts`, and each task sets its own part of
// the sum. Calls `task(share, part)` for them.
template <class T, class Task>
void for_each_share(Inputs<T> inputs, Weight<T> weight, Parts<T> parts, Index threads, Task task) {
  const auto [tasks, B, J, D] = parts.shape;
  const Capsules<T> first{{parts.data, {B, J, D}, {J * D, D, 1}}};
  threads::share_out(threads, tasks, [&](Index n) {
    Capsules<T> part = first;
    part.data = parts.at(n);
    task(Share<T>(inputs, weight, n, parts.shape[0], part.shape), part);
  });
}

// sums = the sum of the votes.
template <class T>
void plain_sum(Inputs<T> inputs, Weight<T> weight, Parts<T> sums, Index threads) {
  for_each_share(inputs, weight, sums, threads, [](const Share<T>& share, Capsules<T> part) {
    sum_over_votes<T>(share, {}, part);
  });
}

// couplings = softmax(votes . agreed), and sums = the sum of couplings * votes.
template <class T>
void coupled_sum(Inputs<T> inputs, Weight<T> weight, Capsules<const T> agreed, bool leaky,
                 Factors<T> couplings, Parts<T> sums, Index threads) {
  for_each_share(inputs, weight, sums, threads, [&](const Share<T>& share, Capsules<T> part) {
    share.check(agreed), share.check(couplings);
    const Index J = share.J;
    Vectors<T> c(J * kTogether);
    const auto add = [&](Index group, Index i, auto votes, auto* v, auto* totals) {
      constexpr int N = decltype(votes)::kCount;
      prefetch(couplings.at(group, i + N), N * J * kLanes<T>);
      votes.dot(v, c.data());
      softmax<T, N>(c.data(), J, leaky);
      votes.add_scaled(c.data(), totals, couplings.at(group, i));
    };
    sum_over_votes(share, agreed, part, add);
  });
}

// The reverse of coupled_sum: from the gradient of its sums, those of the logits and of `agreed`.
template <class T>
void coupled_sum_gradient(Inputs<T> inputs, Weight<T> weight, Capsules<const T> gsums,
                          Factors<const T> couplings, Factors<T> glogits, Parts<T> gagreed,
                          Index threads) {
  for_each_share(inputs, weight, gagreed, threads, [&](const Share<T>& share, Capsules<T> part) {
    share.check(gsums), share.check(couplings), share.check(glogits);
    const Index J = share.J;
    Vectors<T> g(J * kTogether);
    const auto add = [&](Index group, Index i, auto votes, auto* gs, auto* totals) {
      constexpr int N = decltype(votes)::kCount;
      prefetch(couplings.at(group, i + N), N * J * kLanes<T>);
      prefetch(glogits.at(group, i + N), N * J * kLanes<T>);
      votes.dot(gs, g.data());
      softmax_gradient<T, N>(couplings.at(group, i), J, g.data());
      votes.add_scaled(g.data(), totals, glogits.at(group, i));
    };
    sum_over_votes(share, gsums, part, add);
  });
}

EXPORT(coupled_sum);
EXPORT(coupled_sum_gradient);
EXPORT(plain_sum);

}  // namespace routing
