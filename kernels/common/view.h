// A NumPy array as the C++ kernels see it.
#pragma once

#include <stdexcept>

#include "portable.h"

// Becomes a ValueError. The Python side checks users' arguments; this guards memory against ours.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

// N axes with strides in elements. Missing leading axes have size 1, and None has no data.
template <class T, int N>
struct View {
  T* data = nullptr;
  Index shape[N] = {};
  Index stride[N] = {};

  explicit operator bool() const { return data != nullptr; }

  // The address at the given leading indices.
  template <class... Indices>
  T* at(Indices... indices) const {
    int axis = 0;
    T* address = data;
    ((address += indices * stride[axis++]), ...);
    return address;
  }

  bool has_shape(const Index (&expected)[N]) const {
    for (int axis = 0; axis < N; axis++) {
      if (shape[axis] != expected[axis]) return false;
    }
    return true;
  }

  bool has_dense_rows() const { return shape[N - 1] <= 1 || stride[N - 1] == 1; }
};

// A view that the binding has checked to be C-contiguous.
template <class T, int N>
struct Dense : View<T, N> {};
