// copy_patches (im2col) and add_patches (col2im): between an image (H, W, N, G, C) and its patches
// (patch row, patch column, row in the patch, column in the patch, N, G, C).
//
// Derived, not measured: each moves the patches once and the image once, if the cache serves the
// image's repeats, and add_patches does one FLOP for each patch value. The CapsNet's first layer at
// batch 100 has 13 MB of patches and its second 299 MB; floors 4 and 100 us on an H100, by bytes.
#include "pixels.cuh"

constexpr int kRun = 8;  // values for each lane of copy_patches, all loaded before any is stored

// A team of lanes takes kRun * kTeam neighbouring values of one patch of one group.
template <class T, int kHeight, int kWidth, int G, int C, int kTeam>
__global__ void __launch_bounds__(kThreads)
    copy_patches(const T* __restrict__ image, Index image_h, Index image_w, Index image_n,
                 Index image_g, Index image_c, T* __restrict__ patches, Index patch_h,
                 Index patch_w, Index patch_r, Index patch_s, Index patch_n, Index patch_g,
                 Index patch_c, Index rows, Index columns, Index N, Index row_step,
                 Index column_step, Index row_dilation, Index column_dilation) {
  constexpr int kLength = kHeight * kWidth * C, kParts = ceil_div(kLength, kRun * kTeam);
  const Index team = thread_number() / kTeam, g = team / kParts % G;
  const Pixel at = Pixel::numbered(team / kParts / G, columns, N);
  if (at.h >= rows) return;
  image += at.offset(row_step * image_h, column_step * image_w, image_n) + g * image_g;
  patches += at.offset(patch_h, patch_w, patch_n) + g * patch_g;

  const unsigned first = team % kParts * kRun * kTeam + threadIdx.x % kTeam;
  const auto offset = [](unsigned k, Index r_stride, Index s_stride, Index c_stride) {
    return k / (kWidth * C) * r_stride + k / C % kWidth * s_stride + k % C * c_stride;
  };
  T values[kRun] = {};
#pragma unroll
  for (int n = 0; n < kRun; ++n) {
    const unsigned k = first + n * kTeam;
    if (k >= kLength) break;
    values[n] = image[offset(k, row_dilation * image_h, column_dilation * image_w, image_c)];
  }
#pragma unroll
  for (int n = 0; n < kRun; ++n) {
    const unsigned k = first + n * kTeam;
    if (k >= kLength) break;
    patches[offset(k, patch_r, patch_s, patch_c)] = values[n];
  }
}

// Along one axis, calls `visit(patch, place in the patch)` for each patch that covers `pixel`.
template <int kSize, int kStep, int kDilation, class Visit>
CAPSNET_INLINE void for_each_cover(Index pixel, Index patches, Visit visit) {
  constexpr int kReach = (kSize - 1) * kDilation;
  const Index last = pixel / kStep;
#pragma unroll 5
  for (int back = 0; back <= kReach / kStep; ++back) {
    const int distance = pixel % kStep + back * kStep;
    const Index patch = last - back;
    if (patch >= 0 && patch < patches && distance <= kReach && distance % kDilation == 0) {
      visit(patch, distance / kDilation);
    }
  }
}

// A thread gathers one value of the image, so the order of its sum is fixed. Lanes run along a
// group's channels, and then along the examples. Under 8 channels do not fill a sector, so im2col
// then stores the patches with the examples side by side.
template <class T, int kHeight, int kWidth, int G, int C, int kRowStep, int kColumnStep,
          int kRowDilation, int kColumnDilation>
__global__ void __launch_bounds__(kThreads, 4)
    add_patches(const T* __restrict__ patches, Index patch_h, Index patch_w, Index patch_r,
                Index patch_s, Index patch_n, Index patch_g, Index patch_c, T* __restrict__ image,
                Index image_h, Index image_w, Index image_n, Index image_g, Index image_c,
                Index rows, Index columns, Index H, Index W, Index N) {
  const Index c = thread_number() % C, number = thread_number() / C, pixels = H * W * N;
  if (number >= G * pixels) return;
  const Index g = G == 1 ? 0 : number / pixels;
  const Pixel at = Pixel::numbered(number - g * pixels, W, N);
  patches += at.n * patch_n + g * patch_g + c * patch_c;
  T sum = 0;
  for_each_cover<kHeight, kRowStep, kRowDilation>(at.h, rows, [&](Index row, int r) {
    for_each_cover<kWidth, kColumnStep, kColumnDilation>(at.w, columns, [&](Index column, int s) {
      sum += patches[row * patch_h + column * patch_w + r * patch_r + s * patch_s];
    });
  });
  image[at.offset(image_h, image_w, image_n) + g * image_g + c * image_c] = sum;
}
