// SIMD vectors as wide as this build's instruction set, in the compilers' portable vector types.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "portable.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 16")

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vector = typename VectorOf<T>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
ALWAYS_INLINE Vector<T> load(const T* source) {
  Vector<T> vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class T>
ALWAYS_INLINE void store(T* target, Vector<T> vector) {
  std::memcpy(target, &vector, sizeof vector);
}

// Which 32-bit words of a vector hold its first `count` elements.
#if defined(__AVX512F__)
template <class T>
ALWAYS_INLINE __mmask16 first_words(Index count) {
  return (1u << count * sizeof(T) / 4) - 1;
}
#elif defined(__AVX2__)
template <class T>
ALWAYS_INLINE __m256i first_words(Index count) {
  return (__m256i)(Vector<int>{0, 1, 2, 3, 4, 5, 6, 7} < int(count * sizeof(T) / 4));
}
#endif

// The first `count` elements, or a whole vector if there are more. The other lanes are 0.
template <class T>
ALWAYS_INLINE Vector<T> load_first(const T* source, Index count) {
  if (count >= kLanes<T>) return load(source);
  if (count <= 0) return Vector<T>{};
#if defined(__AVX512F__)
  return (Vector<T>)_mm512_maskz_loadu_ps(first_words<T>(count), source);
#elif defined(__AVX2__)
  return (Vector<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(source),
                                       first_words<T>(count));
#else
  Vector<T> vector = {};
  for (int n = 0; n < count; n++) vector[n] = source[n];
  return vector;
#endif
}

// For a positive `count`.
template <class T>
ALWAYS_INLINE void store_first(T* target, Vector<T> vector, Index count) {
  if (count >= kLanes<T>) return store(target, vector);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(target, first_words<T>(count), (__m512)vector);
#else
  for (int n = 0; n < count; n++) target[n] = vector[n];
#endif
}

// The larger of each pair of lanes, or `b` where either is NaN.
template <class V>
ALWAYS_INLINE V lane_max(V a, V b) {
  return a > b ? a : b;
}

// exp(x) for x <= 0, and NaN for NaN.
ALWAYS_INLINE Vector<float> exp_nonpositive(Vector<float> x) {
  constexpr float kLowest = -87.0f;         // the result is still a normal number
  constexpr float kRounder = 12583039.0f;   // 1.5 * 2^23 + 127: leaves a biased exponent
  constexpr float kLn2High = 0.693359375f;  // few bits, so that n * kLn2High is exact
  constexpr float kLn2Low = -2.12194440e-4f;
  const Vector<float> rounded = x * 1.44269504f + kRounder;
  const Vector<float> n = rounded - kRounder;
  const Vector<float> r = x - n * kLn2High - n * kLn2Low;  // |r| <= ln(2) / 2
  Vector<float> series = r * (1.0f / 5040) + 1.0f / 720;
  UNROLL for (float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = series * r + term;
  }
  const auto two_to_n = (Vector<float>)((Vector<unsigned>)rounded << 23);
  return x < kLowest ? Vector<float>{} : series * two_to_n;
}

ALWAYS_INLINE Vector<double> exp_nonpositive(Vector<double> x) {
  constexpr double kLowest = -708.0;
  constexpr double kRounder = 0x1.8p52 + 1023;
  constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  const Vector<double> rounded = x * 1.4426950408889634 + kRounder;
  const Vector<double> n = rounded - kRounder;
  const Vector<double> r = x - n * kLn2High - n * kLn2Low;
  Vector<double> series = {};
  long long factorial = 6227020800;  // 13!
  UNROLL for (int power = 13; power > 0; factorial /= power--) {
    series = (series + 1.0 / factorial) * r;
  }
  series += 1;
  const auto two_to_n = (Vector<double>)((Vector<unsigned long long>)rounded << 52);
  return x < kLowest ? Vector<double>{} : series * two_to_n;
}

// Of every 2 * Step lanes, the lower (or upper) Step lanes of `a` and then the same ones of `b`.
template <class T, int Step, bool Upper, int... Lane>
ALWAYS_INLINE Vector<T> interleave(Vector<T> a, Vector<T> b, std::integer_sequence<int, Lane...>) {
#define SOURCE_LANE (Lane + (Lane & Step ? kLanes<T> - Step : 0) + (Upper ? Step : 0))
#if defined(__clang__)
  return __builtin_shufflevector(a, b, SOURCE_LANE...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){SOURCE_LANE...});
#endif
#undef SOURCE_LANE
}

// One stage of a transposition: swaps the off-diagonal blocks of Step lanes.
template <class T, int Step>
ALWAYS_INLINE void exchange(Vector<T>& a, Vector<T>& b) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes<T>>{};
  const Vector<T> lower = interleave<T, Step, false>(a, b, lanes);
  b = interleave<T, Step, true>(a, b, lanes);
  a = lower;
}

template <class T, int Step = kLanes<T> / 2>
ALWAYS_INLINE void transpose(Vector<T> (&rows)[kLanes<T>]) {
  UNROLL for (int n = 0; n < kLanes<T>; n++) {
    if (!(n & Step)) exchange<T, Step>(rows[n], rows[n + Step]);
  }
  if constexpr (Step > 1) transpose<T, Step / 2>(rows);
}

// Lane n of the result is the sum of the lanes of rows[n]. Overwrites the rows.
template <class T, int Step = kLanes<T> / 2>
ALWAYS_INLINE Vector<T> sum_each(Vector<T> (&rows)[kLanes<T>]) {
  UNROLL for (int n = 0; n < Step; n++) {
    exchange<T, Step>(rows[n], rows[n + Step]);
    rows[n] += rows[n + Step];
  }
  if constexpr (Step > 1) return sum_each<T, Step / 2>(rows);
  return rows[0];
}

// target[c * spacing][r] = source[r * pitch + c]. Lanes past `rows` become 0.
template <class T>
void rows_to_lanes(const T* source, Index pitch, Index rows, Index columns, Vector<T>* target,
                   Index spacing = 1) {
  constexpr int L = kLanes<T>;
  for (Index c = 0; c < columns; c += L) {
    Vector<T> block[L];
    if (rows >= L && c + L <= columns) {
      UNROLL for (int r = 0; r < L; r++) block[r] = load(source + r * pitch + c);
    } else {
      UNROLL for (int r = 0; r < L; r++) {
        block[r] = load_first(source + r * pitch + c, r < rows ? columns - c : 0);
      }
    }
    transpose<T>(block);
    UNROLL for (int n = 0; n < L; n++) {
      if (c + n < columns) target[(c + n) * spacing] = block[n];
    }
  }
}

// The inverse of rows_to_lanes.
template <class T>
void lanes_to_rows(const Vector<T>* source, Index rows, Index columns, T* target, Index pitch,
                   Index spacing = 1) {
  constexpr int L = kLanes<T>;
  for (Index c = 0; c < columns; c += L) {
    Vector<T> block[L];
    UNROLL for (int n = 0; n < L; n++) {
      block[n] = c + n < columns ? source[(c + n) * spacing] : Vector<T>{};
    }
    transpose<T>(block);
    UNROLL for (int r = 0; r < L; r++) {
      if (r < rows) store_first(target + r * pitch + c, block[r], columns - c);
    }
  }
}
