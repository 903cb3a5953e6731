// Four neighbouring values, moved by 16-byte loads and stores. The launcher aligns every array.
#pragma once

#include "portable.h"

template <class T>
struct alignas(16) Quad {
  T at[4];

  // this += factor * other
  CAPSNET_INLINE void add(T factor, const Quad& other) {
#pragma unroll
    for (int n = 0; n < 4; ++n) at[n] += factor * other.at[n];
  }

  // start + this . other
  CAPSNET_INLINE T dot(const Quad& other, T start) const {
#pragma unroll
    for (int n = 0; n < 4; ++n) start += at[n] * other.at[n];
    return start;
  }
};

template <class T>
CAPSNET_INLINE Quad<T> load_quad(const T* address) {
  return *reinterpret_cast<const Quad<T>*>(address);
}

template <class T>
CAPSNET_INLINE void store_quad(T* address, const Quad<T>& quad) {
  *reinterpret_cast<Quad<T>*>(address) = quad;
}

// Elements `first` to `first + 3` of one of an array's rows, with zeros past the row's end.
// `first` is a multiple of 4. Rows of other lengths than that are not aligned, and go one by one.
template <int kLength, class T>
CAPSNET_INLINE Quad<T> load_from_row(const T* row, int first) {
  Quad<T> quad = {};
  if constexpr (kLength % 4 == 0) {
    if (first < kLength) quad = load_quad(row + first);
  } else {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if (first + n < kLength) quad.at[n] = row[first + n];
    }
  }
  return quad;
}

// The reverse of load_from_row.
template <int kLength, class T>
CAPSNET_INLINE void store_in_row(T* row, int first, const Quad<T>& quad) {
  if constexpr (kLength % 4 == 0) {
    if (first < kLength) store_quad(row + first, quad);
  } else {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if (first + n < kLength) row[first + n] = quad.at[n];
    }
  }
}

// The quad at an aligned address from which `left` elements remain, with zeros past the last.
template <class T>
CAPSNET_INLINE Quad<T> load_up_to(Index left, const T* address) {
  if (left >= 4) return load_quad(address);
  Quad<T> quad = {};
#pragma unroll
  for (int n = 0; n < 3; ++n) {
    if (n < left) quad.at[n] = address[n];
  }
  return quad;
}

// The reverse of load_up_to.
template <class T>
CAPSNET_INLINE void store_up_to(Index left, T* address, const Quad<T>& quad) {
  if (left >= 4) return store_quad(address, quad);
#pragma unroll
  for (int n = 0; n < 3; ++n) {
    if (n < left) address[n] = quad.at[n];
  }
}
