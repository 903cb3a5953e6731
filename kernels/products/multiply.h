// Matrix products for the shapes that convolution makes: stacks of modest matrices that come from
// memory. BLAS would first copy both factors and clear the result, and wait for memory meanwhile.
// Here `a` is read where it lies, and each panel's data is fetched while the last is multiplied.
#pragma once

#include <optional>

#include "../common/binding.h"
#include "../common/cache.h"
#include "../common/view.h"
#include "../threads/pool.h"
#include "tile.h"

namespace products {

constexpr int kHeight = 6;  // by kWidest, the tile fills 24 of 32 or 12 of 16 registers
constexpr Index kDepth = 512 / kWidest;  // a panel of b stays in the first-level cache
constexpr Index kRows = 48 * kHeight;    // and a block of a in the second

constexpr Index kSmallestTask = 1 << 20;  // multiply-adds
constexpr Index kAccessCost = 32;         // one memory access takes about as long as so many
constexpr Index kTaskRows = 64;           // fewer would use each packed panel too seldom

// A step of the product: out (rows, columns) = or += a (rows, depth) times b (depth, columns).
template <class T>
struct Panel {
  Scalars<T> a, b;
  Rows<T> out;
  Index rows, depth, columns;
  bool add;
  bool fetch_a, fetch_out;  // whether they are worth prefetching
};

// Prefetches a matrix in so many instalments.
template <class T>
class Instalments {
 public:
  Instalments(Scalars<T> matrix, Index rows, Index columns, Index count) : next_(matrix.data) {
    const bool by_rows = matrix.column_stride == 1;
    runs_ = by_rows ? rows : matrix.row_stride == 1 ? columns : 0;
    length_ = by_rows ? columns : rows;
    pitch_ = by_rows ? matrix.row_stride : matrix.column_stride;
    each_ = (runs_ + count - 1) / count;
  }

  ALWAYS_INLINE void fetch() {
    for (Index n = 0; n < each_ && runs_ > 0; n++, runs_--, next_ += pitch_)
      prefetch(next_, length_);
  }

 private:
  const T* next_;
  Index runs_, length_, pitch_, each_;
};

// packed (depth, Width vectors) = b (depth, columns), with zeros to the right.
template <int Width, class T>
void pack(Scalars<T> b, Index depth, Index columns, Vector<T>* packed) {
  constexpr int L = kLanes<T>;
  if (b.column_stride == 1) {
    for (Index k = 0; k < depth; k++) {
      UNROLL for (int c = 0; c < Width; c++) {
        packed[k * Width + c] = load_first(b.from(k, c * L).data, columns - c * L);
      }
    }
  } else if (b.row_stride == 1) {
    for (int c = 0; c < Width; c++) {
      rows_to_lanes(b.from(0, c * L).data, b.column_stride, columns - c * L, depth, packed + c,
                    Width);
    }
  } else {
    for (Index k = 0; k < depth; k++) {
      for (Index c = 0; c < Width * L; c++) {
        packed[k * Width + c / L][c % L] = c < columns ? *b.from(k, c).data : 0;
      }
    }
  }
}

// Not inlined, so that the inner loop has the registers to itself.
template <int Width, class T>
NEVER_INLINE void multiply_rows(const Scalars<T>& a, Index rows, const Vector<T>* packed,
                                Index depth, Rows<T> out, bool add) {
  const Rows<const T> b{reinterpret_cast<const T*>(packed), Width * kLanes<T>};
  multiply_strip<kHeight, Width>(a, rows, b, depth, out, add);
}

template <int Width, class T>
void multiply_panel(const Panel<T>& panel, const Panel<T>& next) {
  constexpr int kPitch = Width * kLanes<T>;
  if constexpr (Width > 1) {
    if (panel.columns <= kPitch - kLanes<T>) return multiply_panel<Width - 1>(panel, next);
  }
  Vector<T> packed[kDepth * Width];
  pack<Width>(panel.b, panel.depth, panel.columns, packed);
  const Index tiles = (panel.rows + kHeight - 1) / kHeight;
  Instalments<T> coming[] = {
      {next.a, next.fetch_a ? next.rows : 0, next.fetch_a ? next.depth : 0, tiles},
      {next.b, next.depth, next.columns, tiles},
      {{next.out.data, next.out.pitch, 1}, next.fetch_out ? next.rows : 0, next.columns, tiles},
  };
  for (Index row = 0; row < panel.rows; row += kHeight) {
    for (Instalments<T>& matrix : coming) matrix.fetch();
    const Index height = std::min<Index>(kHeight, panel.rows - row);
    const Scalars<T> a = panel.a.from(row, 0);
    const Rows<T> out = panel.out.from(row, 0);
    if (panel.columns == kPitch) {
      multiply_rows<Width>(a, height, packed, panel.depth, out, panel.add);
      continue;
    }
    // The result ends inside a vector, so go by way of a whole tile.
    alignas(kVectorBytes) T tile[kHeight][kPitch];
    multiply_rows<Width>(a, height, packed, panel.depth, Rows<T>{tile[0], kPitch}, false);
    for (Index r = 0; r < height; r++) {
      T* target = out.from(r, 0).data;
      for (Index c = 0; c < panel.columns; c++)
        target[c] = tile[r][c] + (panel.add ? target[c] : 0);
    }
  }
}

template <class T>
void multiply_alone(View<const T, 3> a, View<const T, 3> b, View<T, 3> out, bool add) {
  constexpr Index kColumns = kWidest * kLanes<T>;
  const auto [count, m, n] = out.shape;
  const Index k = a.shape[2];
  const Index steps = std::max<Index>(1, (k + kDepth - 1) / kDepth);
  std::optional<Panel<T>> waiting;  // a panel runs once the next one is known
  for (Index matrix = 0; matrix < count; matrix++) {
    const Scalars<T> left{a.at(matrix), a.stride[1], a.stride[2]};
    const Scalars<T> right{b.at(matrix), b.stride[1], b.stride[2]};
    const Rows<T> result{out.at(matrix), out.stride[1]};
    for (Index row = 0; row < m; row += kRows) {
      for (Index step = 0; step < steps; step++) {
        const Index start = k * step / steps, depth = k * (step + 1) / steps - start;
        for (Index column = 0; column < n; column += kColumns) {
          const Panel<T> next{left.from(row, start),
                              right.from(start, column),
                              result.from(row, column),
                              std::min(kRows, m - row),
                              depth,
                              std::min(kColumns, n - column),
                              add || step > 0,
                              column == 0 && count > 1,  // the hardware follows a lone matrix
                              step == 0};
          if (waiting) multiply_panel<kWidest>(*waiting, next);
          waiting = next;
        }
      }
    }
  }
  if (waiting) multiply_panel<kWidest>(*waiting, Panel<T>{});
}

template <class T>
View<T, 3> narrowed(View<T, 3> view, int axis, threads::Part part) {
  view.data += part.start * view.stride[axis];
  view.shape[axis] = part.size();
  return view;
}

// out (count, m, n) = or += a (count or 1, m, k) times b (count or 1, k, n).
template <class T>
void multiply(View<const T, 3> a, View<const T, 3> b, View<T, 3> out, bool add, Index threads) {
  const Index count = out.shape[0], m = out.shape[1], n = out.shape[2], k = a.shape[2];
  require((a.has_shape({count, m, k}) || a.has_shape({1, m, k})) &&
              (b.has_shape({count, k, n}) || b.has_shape({1, k, n})) && out.has_dense_rows(),
          "multiply: the shapes do not fit");
  // Unlike a sum cut into parts, no element's value depends on these cuts.
  const Index work = count * (m * n * k + kAccessCost * (m * k + k * n + m * n));
  const Index most = threads::count_tasks(work, kSmallestTask, threads > 1 ? 8 * threads : 1);
  // Rows are best if there are enough, because the passes that follow cut the result by rows too.
  const int axis = count >= most ? 0 : m > n || m >= 2 * threads * kTaskRows ? 1 : 2;
  const Index multiples[] = {1, kHeight, kWidest * kLanes<T>}, multiple = multiples[axis];
  const Index tasks = axis == 1 ? threads::count_tasks(m, kTaskRows, most)
                                : std::min(most, (out.shape[axis] + multiple - 1) / multiple);
  threads::share_out(threads, tasks, [&](Index task) {
    const threads::Part part(out.shape[axis], task, tasks, multiple);
    multiply_alone(axis == 2 ? a : narrowed(a, axis, part), axis == 1 ? b : narrowed(b, axis, part),
                   narrowed(out, axis, part), add);
  });
}

EXPORT(multiply);

}  // namespace products
