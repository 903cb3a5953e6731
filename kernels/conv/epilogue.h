// A convolution's bias and ReLU, applied while a block (H, W, N, K) is copied.
#pragma once

#include <vector>

#include "../common/cache.h"
#include "../common/view.h"
#include "../threads/pool.h"

namespace conv {

template <class Visit>
void for_each_pixel(const Index (&shape)[4], Visit visit) {
  for (Index h = 0; h < shape[0]; h++) {
    for (Index w = 0; w < shape[1]; w++) {
      for (Index n = 0; n < shape[2]; n++) visit(h, w, n);
    }
  }
}

// y = relu(sums + bias), in which NaN stays NaN. May overwrite `sums`.
template <class T>
void epilogue(View<T, 4> sums, Dense<const T, 1> bias, bool relu, View<T, 4> y, bool bypass_cache) {
  const Index K = y.shape[3];
  require(sums.has_shape(y.shape) && sums.has_dense_rows() && y.has_dense_rows() &&
              (!bias || bias.has_shape({K})),
          "epilogue: the shapes do not fit");
  const std::vector<T> no_bias(bias ? 0 : K);
  const T* __restrict offset = bias ? bias.data : no_bias.data();
  const T floor = relu ? 0 : -INFINITY;
  const Streamer streamer;
  for_each_pixel(y.shape, [&](Index h, Index w, Index n) {
    T* const source = sums.at(h, w, n);
    T* const target = bypass_cache ? source : y.at(h, w, n);
    for (Index k = 0; k < K; k++) {
      const T value = source[k] + offset[k];
      target[k] = value < floor ? floor : value;
    }
    if (bypass_cache) streamer.copy(source, y.at(h, w, n), K);
  });
}

// gsums = gy where the result `gate` is positive (everywhere without a gate); gbias += their total.
// A task takes some of the channels, so there must be many for threads to help.
template <class T>
void epilogue_gradient(View<const T, 4> gy, View<const T, 4> gate, View<T, 4> gsums,
                       Dense<T, 1> gbias, Index threads) {
  constexpr Index kFewestChannels = 512, kShortSum = 64;
  const Index K = gy.shape[3];
  require(gsums.has_shape(gy.shape) && gy.has_dense_rows() && gsums.has_dense_rows() &&
              (!gate || (gate.has_shape(gy.shape) && gate.has_dense_rows())) &&
              gbias.has_shape({K}),
          "epilogue_gradient: the shapes do not fit");
  const std::vector<T> open(gate ? 0 : K, 1);
  const Index tasks = threads::count_tasks(K, kFewestChannels, 2 * threads);
  threads::share_out(threads, tasks, [&](Index task) {
    const threads::Part part(K, task, tasks, kLineBytes / sizeof(T));
    const Index first = part.start, count = part.size();
    // A long sum in T would drift, so short ones are gathered in double.
    std::vector<T> recent(count);
    std::vector<double> totals(count);
    Index pixels = 0;
    for_each_pixel(gy.shape, [&](Index h, Index w, Index n) {
      const T* __restrict source = gy.at(h, w, n, first);
      const T* __restrict result = gate ? gate.at(h, w, n, first) : open.data();
      T* __restrict target = gsums.at(h, w, n, first);
      T* __restrict total = recent.data();
      if (count <= kFewestChannels) {  // short runs that lie far apart
        prefetch(gy.at(h, w + 1, n, first), count);
        if (gate) prefetch(gate.at(h, w + 1, n, first), count);
      }
      for (Index k = 0; k < count; k++) {
        const T g = source[k];
        target[k] = result[k] > 0 ? g : 0;
        total[k] += target[k];
      }
      if (++pixels % kShortSum) return;
      for (Index k = 0; k < count; k++) totals[k] += std::exchange(total[k], 0);
    });
    for (Index k = 0; k < count; k++) *gbias.at(first + k) += totals[k] + recent[k];
  });
}

}  // namespace conv
