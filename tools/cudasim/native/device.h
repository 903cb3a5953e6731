// The part of CUDA C++ that the simulator knows. It precedes a kernel's text in the host build.
// What is missing here is a compile error, never a silent difference.
#pragma once

#include "runtime.h"

#define __CUDACC_RTC__ 1
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __align__(bytes) alignas(bytes)
#define __restrict__  // the promise would let the compiler drop accesses that we want to see

#define threadIdx (cudasim::indices().thread_index)
#define blockIdx (cudasim::indices().block_index)
#define blockDim (cudasim::indices().block_size)
#define gridDim (cudasim::indices().grid_size)
#define __syncthreads() cudasim::sync_block(__LINE__)
#define __syncwarp() cudasim::sync_warp()

#define CUDASIM_UNCHECKED __attribute__((no_sanitize("thread"), noinline))

using size_t = cudasim::Size;
constexpr int warpSize = 32;

struct alignas(16) float4 {
  float x, y, z, w;
};

#define CUDASIM_UNARY(name)                                        \
  inline float name##f(float x) { return __builtin_##name##f(x); } \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  inline double name(double x) { return __builtin_##name(x); }
#define CUDASIM_BINARY(name)                                                   \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

// A namespace keeps these apart from the C library's functions of the same names.
inline namespace device_maths {
CUDASIM_UNARY(ceil)
CUDASIM_UNARY(erf)
CUDASIM_UNARY(erfc)
CUDASIM_UNARY(exp)
CUDASIM_UNARY(exp2)
CUDASIM_UNARY(fabs)
CUDASIM_UNARY(floor)
CUDASIM_UNARY(log)
CUDASIM_UNARY(sqrt)
CUDASIM_BINARY(fmax)
CUDASIM_BINARY(fmin)
}  // namespace device_maths

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
CUDASIM_UNCHECKED T atomicAdd(T* address, T value) {
  cudasim::note_atomic(address, sizeof value);
  const T old = *address;
  *address = old + value;
  return old;
}

namespace cudasim {

template <class T>
T shuffle_value(unsigned mask, T value, int source_lane) {
  union {
    Bits bits;
    T value;
  } both = {};
  both.value = value;
  both.bits = shuffle(mask, both.bits, source_lane);
  return both.value;
}

// build.py wraps each `__shared__` declaration in a struct of its own, and calls this.
template <class Declaration>
Declaration& shared() {
  static char key;
  return *static_cast<Declaration*>(static_shared(&key, sizeof(Declaration), alignof(Declaration)));
}

}  // namespace cudasim

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return cudasim::shuffle_value(mask, value,
                                cudasim::lane() / width * width + (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int lane = cudasim::lane(), other = lane ^ bits;
  return cudasim::shuffle_value(mask, value, other / width > lane / width ? lane : other);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
  const int lane = cudasim::lane();
  return cudasim::shuffle_value(mask, value, lane % width + delta < width ? lane + delta : lane);
}
