// Symmetric matrices on a GPU. A block takes a square of one matrix and its mirror image, with a
// thread for each pair. Both are read and written by rows, and are transposed in shared memory.
#pragma once

#include "../common/warp.cuh"

namespace moments {

constexpr int kSide = 16;  // a row is two whole sectors, and little is wasted on 50 units
constexpr int kThreads = kSide * kSide;

template <class T>
struct Square {
  T at[kSide][kSide + 1];  // odd, so that a column is spread over the banks
};

// A matrix of the block's example.
template <class T>
struct Matrix {
  T* data;
  Index row_stride, column_stride;

  CAPSNET_INLINE T& operator()(Index j, Index k) const {
    return data[j * row_stride + k * column_stride];
  }
};

// Where a thread works. An example of n squares a side has n (n + 1) / 2 blocks: block t joins the
// squares t % n and (t % n + t / n) % n, which reaches every unordered pair once.
struct Place {
  Index size, b, top, left;
  int squares, r, c;

  CAPSNET_INLINE Place(Index size)
      : size(size),
        squares((size + kSide - 1) / kSide),
        r(threadIdx.x / kSide),
        c(threadIdx.x % kSide) {
    const unsigned n = squares, blocks = Index(n) * (n + 1) / 2, t = blockIdx.x % blocks;
    b = blockIdx.x / blocks;
    top = Index(t % n) * kSide;
    left = Index((t % n + t / n) % n) * kSide;
  }

  CAPSNET_INLINE bool on_diagonal() const { return top == left; }
  CAPSNET_INLINE bool has_own() const { return top + r < size && left + c < size; }
  CAPSNET_INLINE bool has_mirror() const { return left + r < size && top + c < size; }

  template <class T>
  CAPSNET_INLINE Matrix<T> matrix_in(T* dense) const {
    return {dense + b * size * size, size, 1};
  }

  // Returns this thread's element. After a barrier, `symmetric` makes it one of (x + x^T) / 2.
  template <class T>
  CAPSNET_INLINE T read(Matrix<const T> x, Square<T>& mirror) const {
    mirror.at[r][c] = has_mirror() ? x(left + r, top + c) : 0;
    return has_own() ? x(top + r, left + c) : 0;
  }

  template <class T>
  CAPSNET_INLINE T symmetric(T own, const Square<T>& mirror) const {
    return T(0.5) * own + T(0.5) * mirror.at[c][r];
  }

  // Writes a square and its mirror image; on the diagonal, those of its lower triangle.
  template <class T>
  CAPSNET_INLINE void write(const Square<T>& values, Matrix<T> out) const {
    const bool mirrored = on_diagonal() && c > r;
    if (has_own()) out(top + r, left + c) = mirrored ? values.at[c][r] : values.at[r][c];
    if (has_mirror() && !on_diagonal()) out(left + r, top + c) = values.at[c][r];
  }
};

}  // namespace moments
