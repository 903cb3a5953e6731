// Images are (H, W, N, channels), with any strides. Neighbouring lanes take neighbouring channels.
#pragma once

#include "../common/warp.cuh"

constexpr int kThreads = 256;

// One pixel of one example.
struct Pixel {
  Index h, w, n;

  // The pixel that has so many before it.
  static CAPSNET_INLINE Pixel numbered(Index number, Index W, Index N) {
    const Index place = number / N, h = place / W;
    return {h, place - h * W, number - place * N};
  }

  // To the next one, without a division.
  CAPSNET_INLINE void advance(Index W, Index N) {
    if (++n < N) return;
    n = 0;
    if (++w < W) return;
    w = 0;
    ++h;
  }

  CAPSNET_INLINE Index offset(Index h_stride, Index w_stride, Index n_stride) const {
    return h * h_stride + w * w_stride + n * n_stride;
  }
};
