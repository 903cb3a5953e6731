// The innermost loop of a matrix product: a tile of the result, summed in registers.
#pragma once

#include "../common/lanes.h"

// The most vectors across a tile: AVX-512 has twice as many registers.
constexpr int kWidest = kVectorBytes == 64 ? 4 : 2;

// A matrix with any strides, whose elements are broadcast across the lanes.
template <class T>
struct Scalars {
  const T* data;
  Index row_stride, column_stride;

  Scalars from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// A matrix with dense rows.
template <class T>
struct Rows {
  T* data;
  Index pitch;

  Rows from(Index row, Index column) const { return {data + row * pitch + column, pitch}; }
};

// out (Height, Width vectors) = or += a (Height, depth) times b (depth, Width vectors).
template <int Height, int Width, class T>
ALWAYS_INLINE void multiply_tile(Scalars<T> a, Rows<const T> b, Index depth, Rows<T> out,
                                 bool add) {
  constexpr int L = kLanes<T>;
  Vector<T> sums[Height][Width];
  UNROLL for (int r = 0; r < Height; r++) {
    UNROLL for (int c = 0; c < Width; c++) {
      sums[r][c] = add ? load(out.from(r, c * L).data) : Vector<T>{};
    }
  }
  for (Index k = 0; k < depth; k++) {
    Vector<T> row[Width];
    UNROLL for (int c = 0; c < Width; c++) row[c] = load(b.from(k, c * L).data);
    UNROLL for (int r = 0; r < Height; r++) {
      const T factor = *a.from(r, k).data;
      UNROLL for (int c = 0; c < Width; c++) sums[r][c] += factor * row[c];
    }
  }
  UNROLL for (int r = 0; r < Height; r++) {
    UNROLL for (int c = 0; c < Width; c++) store(out.from(r, c * L).data, sums[r][c]);
  }
}

// The same for any number of rows: whole tiles, then one lower tile.
template <int Height, int Width, class T>
ALWAYS_INLINE void multiply_strip(Scalars<T> a, Index rows, Rows<const T> b, Index depth,
                                  Rows<T> out, bool add) {
  Index r = 0;
  for (; r + Height <= rows; r += Height) {
    multiply_tile<Height, Width>(a.from(r, 0), b, depth, out.from(r, 0), add);
  }
  if constexpr (Height > 1) {
    if (r < rows) {
      multiply_strip<Height - 1, Width>(a.from(r, 0), rows - r, b, depth, out.from(r, 0), add);
    }
  }
}
