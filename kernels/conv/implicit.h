// Convolution without a matrix of patches. In the layout (H, W, N, C) each pixel is a matrix
// (N, C), and an output pixel is the sum, over its links, of such a matrix times a tap's (C, K).
// The same loop, with the links reversed, is the transpose.
#pragma once

#include <vector>

#include "../common/view.h"
#include "../products/multiply.h"
#include "../threads/pool.h"
#include "links.h"
#include "tiles.h"

namespace conv {

constexpr Index kSmallestTask = 1 << 20;  // multiply-adds
constexpr Index kExamples = 192;  // at a time, so that neighbouring pixels stay in the cache

// One output pixel: the sum of its terms' a (rows, depth) times b (depth, columns).
// The rows are examples and the columns channels, or with `batch_in_lanes` the reverse.
template <class T>
struct PixelSum {
  struct Term {
    const T *a, *b;
  };

  std::vector<Term> terms;
  Index rows, depth, columns;
  Index a_pitch, a_step, b_pitch, b_spacing;
  bool batch_in_lanes;
  const T* bias;
  T floor;
  Rows<T> out;  // (examples, channels)

  template <int Height, int Width>
  NEVER_INLINE void tile(Index row, Index column) const {
    constexpr int L = kLanes<T>;
    Vector<T> sums[Height][Width] = {};
    for (const Term& term : terms) {
      const T* a[Height];
      UNROLL for (int r = 0; r < Height; r++) a[r] = term.a + (row + r) * a_pitch;
      const Vectors<T> b{term.b + column / L * b_spacing, b_pitch, b_spacing};
      accumulate(sums, a, a_step, b, depth, columns - column);
    }
    const Vector<T> least = Vector<T>{} + floor;
    if (batch_in_lanes) {
      Vector<T> done[Height][Width];
      UNROLL for (int r = 0; r < Height; r++) {
        UNROLL for (int c = 0; c < Width; c++) {
          done[r][c] = lane_max(least, sums[r][c] + bias[row + r]);
        }
      }
      for (Index n = 0; n < std::min<Index>(Width * L, columns - column); n++) {
        T* const target = out.from(column + n, row).data;
        UNROLL for (int r = 0; r < Height; r++) target[r] = done[r][n / L][n % L];
      }
      return;
    }
    const Rows<T> corner = out.from(row, column);
    UNROLL for (int c = 0; c < Width; c++) {
      const Index count = c < Width - 1 ? L : columns - column - c * L;
      const Vector<T> offset = load_first(bias + column + c * L, count);
      UNROLL for (int r = 0; r < Height; r++) {
        store_first(corner.from(r, c * L).data, lane_max(least, sums[r][c] + offset), count);
      }
    }
  }

  void run() const {
    for_each_tile<T>(rows, columns, [&](auto height, auto width, Index row, Index column) {
      tile<decltype(height)::value, decltype(width)::value>(row, column);
    });
  }
};

// The weight as (K / lanes, taps, C) vectors, so that each column of a tile reads one run.
template <class T>
std::vector<Vector<T>> packed_weight(View<const T, 4> w) {
  const Index taps = w.shape[0] * w.shape[1], C = w.shape[2], K = w.shape[3];
  std::vector<Vector<T>> packed((K + kLanes<T> - 1) / kLanes<T> * taps * C);
  Vector<T>* target = packed.data();
  for (Index k = 0; k < K; k += kLanes<T>) {
    for (Index tap = 0; tap < taps; tap++, target += C) {
      const Scalars<T> matrix{w.at(tap / w.shape[1], tap % w.shape[1], 0, k), w.stride[2],
                              w.stride[3]};
      products::pack<1>(matrix, C, K - k, target);
    }
  }
  return packed;
}

// y (H', W', N, K) = relu(x (H, W, N, C) convolved with w (h, w, C, K) + bias); NaN stays NaN.
// `batch_in_lanes` is for fewer channels K than lanes, and needs the examples of x side by side.
template <class T>
void convolve(View<const T, 4> x, View<const T, 4> w, Dense<const T, 1> bias, bool relu,
              Dense<T, 4> y, const std::vector<Index>& steps, bool transposed, bool batch_in_lanes,
              Index threads) {
  constexpr int L = kLanes<T>;
  const Index N = y.shape[2], C = w.shape[2], K = w.shape[3];
  require(x.shape[2] == N && x.shape[3] == C && y.shape[3] == K && (!bias || bias.has_shape({K})) &&
              (!batch_in_lanes || (K <= L && x.stride[2] == 1)),
          "convolve: the shapes do not fit");
  const Links links(x.shape, y.shape, w.shape, steps, transposed);
  const std::vector<Vector<T>> packed = packed_weight(w);
  const std::vector<T> no_bias(bias ? 0 : K);
  const Index taps = w.shape[0] * w.shape[1], pixels = y.shape[0] * y.shape[1];
  const Index blocks = (N + kExamples - 1) / kExamples;
  const Index tasks = threads::count_tasks(pixels * N * taps * C * K, kSmallestTask);
  threads::share_out(threads, tasks, [&](Index task) {
    PixelSum<T> sum = batch_in_lanes
                          ? PixelSum<T>{{}, K, C, 0, 1, L, x.stride[3], L, true}
                          : PixelSum<T>{{}, 0, C, K, x.stride[2], x.stride[3], L, taps * C * L};
    sum.bias = bias ? bias.data : no_bias.data();
    sum.floor = relu ? 0 : -INFINITY;
    const threads::Part part(blocks * pixels, task, tasks);
    for (Index n = part.start; n < part.stop; n++) {
      const Index first = n / pixels * kExamples;
      const Index row = n % pixels / y.shape[1], column = n % y.shape[1];
      (batch_in_lanes ? sum.columns : sum.rows) = std::min(kExamples, N - first);
      sum.out = {y.at(row, column, first), K};
      sum.terms.clear();
      links.into(row, column, [&](Link link) {
        const T* pixel = x.at(link.row, link.column, first);
        const T* tap = reinterpret_cast<const T*>(&packed[link.tap * C]);
        sum.terms.push_back({batch_in_lanes ? tap : pixel, batch_in_lanes ? pixel : tap});
      });
      sum.run();
    }
  });
}

}  // namespace conv
