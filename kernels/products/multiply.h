// Matrix products for the shapes that convolution makes: stacks of modest matrices, and short
// transforms of very long rows. BLAS would copy both factors and clear the result first; here `a`
// is read where it lies, and `b` is copied only if that pays.
#pragma once

#include "../common/view.h"
#include "tile.h"

namespace products {

constexpr int kHeight = 6;
constexpr int kWidest =
    kVectorBytes == 64 ? 4 : 2;          // the tile fills 24 of 32 or 12 of 16 registers
constexpr Index kDepth = 128;            // a panel of b stays in the first-level cache
constexpr Index kRows = 40 * kHeight;    // and a block of a in the second
constexpr Index kFewRows = 2 * kHeight;  // so few use a panel too seldom to copy it

// panel (depth, Width vectors) = b (depth, columns), with zeros to the right.
template <int Width, class T>
void pack(Scalars<T> b, Index depth, Index columns, Vector<T>* panel) {
  constexpr int L = kLanes<T>;
  if (b.column_stride == 1) {
    for (Index k = 0; k < depth; k++) {
      UNROLL for (int c = 0; c < Width; c++) {
        panel[k * Width + c] = load_first(b.from(k, c * L).data, columns - c * L);
      }
    }
  } else if (b.row_stride == 1) {
    for (int c = 0; c < Width; c++) {
      rows_to_lanes(b.from(0, c * L).data, b.column_stride, columns - c * L, depth, panel + c,
                    Width);
    }
  } else {
    for (Index k = 0; k < depth; k++) {
      for (Index c = 0; c < Width * L; c++) {
        panel[k * Width + c / L][c % L] = c < columns ? *b.from(k, c).data : 0;
      }
    }
  }
}

template <int Width, class T>
void multiply_rows(Scalars<T> a, Index rows, Rows<const T> b, Index depth, Rows<T> out, bool add) {
  multiply_strip<kHeight, Width>(a, rows, b, depth, out, add);
}

// For a result that ends inside a vector: by way of a whole tile.
template <int Width, class T>
void multiply_ragged(Scalars<T> a, Index rows, Rows<const T> b, Index depth, Index columns,
                     Rows<T> out, bool add) {
  constexpr int kPitch = Width * kLanes<T>;
  alignas(kVectorBytes) T tile[kHeight * kPitch];
  for (Index first = 0; first < rows; first += kHeight) {
    const Index height = std::min<Index>(kHeight, rows - first);
    multiply_rows<Width>(a.from(first, 0), height, b, depth, Rows<T>{tile, kPitch}, false);
    for (Index r = 0; r < height; r++) {
      T* row = out.from(first + r, 0).data;
      for (Index c = 0; c < columns; c++) row[c] = tile[r * kPitch + c] + (add ? row[c] : 0);
    }
  }
}

// One panel of up to Width vectors.
template <int Width, class T>
void multiply_panel(Scalars<T> a, Index rows, Scalars<T> b, Index depth, Index columns, Rows<T> out,
                    bool add) {
  constexpr int kPitch = Width * kLanes<T>;
  if constexpr (Width > 1) {
    if (columns <= kPitch - kLanes<T>) {
      return multiply_panel<Width - 1>(a, rows, b, depth, columns, out, add);
    }
  }
  if (columns >= kPitch && rows <= kFewRows && b.column_stride == 1) {
    return multiply_rows<Width>(a, rows, Rows<const T>{b.data, b.row_stride}, depth, out, add);
  }
  Vector<T> panel[kDepth * Width];
  pack<Width>(b, depth, columns, panel);
  const Rows<const T> packed{reinterpret_cast<const T*>(panel), kPitch};
  if (columns >= kPitch) return multiply_rows<Width>(a, rows, packed, depth, out, add);
  multiply_ragged<Width>(a, rows, packed, depth, columns, out, add);
}

// out (count, m, n) = or += a (count or 1, m, k) times b (count or 1, k, n).
template <class T>
void multiply(View<const T, 3> a, View<const T, 3> b, View<T, 3> out, bool add) {
  const auto [count, m, n] = out.shape;
  const Index k = a.shape[2];
  require((a.has_shape({count, m, k}) || a.has_shape({1, m, k})) &&
              (b.has_shape({count, k, n}) || b.has_shape({1, k, n})) && out.has_dense_rows(),
          "multiply: the shapes do not fit");
  const Index steps = std::max<Index>(1, (k + kDepth - 1) / kDepth);
  for (Index matrix = 0; matrix < count; matrix++) {
    const Scalars<T> left{a.at(matrix), a.stride[1], a.stride[2]};
    const Scalars<T> right{b.at(matrix), b.stride[1], b.stride[2]};
    const Rows<T> result{out.at(matrix), out.stride[1]};
    for (Index row = 0; row < m; row += kRows) {
      for (Index step = 0; step < steps; step++) {
        const Index start = k * step / steps, depth = k * (step + 1) / steps - start;
        for (Index column = 0; column < n; column += kWidest * kLanes<T>) {
          multiply_panel<kWidest>(left.from(row, start), std::min(kRows, m - row),
                                  right.from(start, column), depth, n - column,
                                  result.from(row, column), add || step > 0);
        }
      }
    }
  }
}

}  // namespace products
