// Hints for data that is too large for the cache. One core's path to memory is narrow, so it must
// be kept busy while the arithmetic runs, and must not read lines that are about to be overwritten.
#pragma once

#include <cstdint>

#include "lanes.h"

constexpr Index kLineBytes = 64;

// Starts to load `count` elements into the second-level cache. The address need not be valid.
template <class T>
ALWAYS_INLINE void prefetch(const T* address, Index count) {
  const char* bytes = reinterpret_cast<const char*>(address);
  for (Index n = 0; n < count * Index{sizeof(T)}; n += kLineBytes) {
    __builtin_prefetch(bytes + n, 0, 2);
    asm volatile("");  // or else GCC takes the caller for a function without effect, and drops it
  }
}

// Copies whole cache lines to memory past the cache where it can, until it is destroyed.
class Streamer {
 public:
  template <class T>
  ALWAYS_INLINE void copy(const T* source, T* target, Index count) const {
    Index n = 0;
#if defined(__AVX2__)
    if (reinterpret_cast<std::uintptr_t>(target) % kLineBytes == 0 &&
        count * sizeof(T) % kLineBytes == 0) {
      for (; n < count; n += kLanes<T>) {
#if defined(__AVX512F__)
        _mm512_stream_ps(reinterpret_cast<float*>(target + n), (__m512)load(source + n));
#else
        _mm256_stream_ps(reinterpret_cast<float*>(target + n), (__m256)load(source + n));
#endif
      }
    }
#endif
    if (n < count) std::copy_n(source, count, target);
  }

#if defined(__AVX2__)
  ~Streamer() { _mm_sfence(); }  // other threads may read the result next
#endif
};
