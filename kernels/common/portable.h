// What lets one header of per-element maths compile as both C++ and CUDA.
// NVRTC has no standard library, so such headers include this file and nothing else.
#pragma once

#if defined(__CUDACC__) || defined(__CUDACC_RTC__)
#define CAPSNET_INLINE __device__ __forceinline__
#else
#include <math.h>
#define CAPSNET_INLINE inline
#endif

using Index = long long;  // 64-bit offsets: arrays may pass 2^31 elements
