// pair_moments and its gradient: a full covariance after a ReLU or a step, a thread for each pair.
//
// Derived, not measured: for each element, pair_moments moves 2 values and its gradient 3.3. For
// each pair of a ReLU in float32 they do about 170 and 240 FLOPs. For (256, 128, 128) that is 34
// and 55 MB: floors of 10 and 16 us at the 3.35 TB/s of an H100 SXM's data sheet. The FLOPs take 6
// and 9 us at its 67 TFLOP/s, and without the symmetry they would set the floor.
#include "../common/scalar_maths.cuh"
#include "maths.h"
#include "squares.cuh"

using namespace moments;

// Blocks to a multiprocessor. Left to itself, the compiler aims for more in float64, and spills.
template <class T>
constexpr int kResident = sizeof(T) == 4 ? 4 : 2;

// The units of a square's rows, and then those of its columns.
template <class T>
struct Border {
  struct {
    Unit<T> unit;
    T mean;  // it also makes the size odd, which spreads the units over the banks
  } at[2 * kSide];

  // The first warp does the work. Units past the last are certain.
  CAPSNET_INLINE void read(const Place& place, const T* means, Matrix<const T> cov) {
    if (threadIdx.x >= 2 * kSide) return;
    const Index n = (place.r == 0 ? place.top : place.left) + place.c;
    const T mean = n < place.size ? means[place.b * place.size + n] : 0;
    at[threadIdx.x] = {Unit<T>::of(mean, n < place.size ? cov(n, n) : 0), mean};
  }

  CAPSNET_INLINE Pair<T, T> pair(const Place& place, T cov) const {
    const Unit<T>&j = at[place.r].unit, &k = at[kSide + place.c].unit;
    return {correlation(j, k, cov), j, k};
  }
};

template <class T, bool kStep>
__global__ void __launch_bounds__(kThreads, kResident<T>)
    pair_moments(const T* __restrict__ mean, const T* __restrict__ cov, T* __restrict__ out_mean,
                 T* __restrict__ out_cov, Index H) {
  using Maths = Activation<T, T, kStep>;
  __shared__ Border<T> border;
  __shared__ Square<T> mirror;
  __shared__ Square<T> values;
  const Place at(H);
  const T own = at.read(at.matrix_in(cov), mirror);
  border.read(at, mean, at.matrix_in(cov));
  __syncthreads();
  T value = Maths::covariance(border.pair(at, at.symmetric(own, mirror)));
  if (at.on_diagonal() && at.r == at.c && at.has_own()) {
    const MeanVar<T> unit = Maths::value(border.at[at.r].unit, border.at[at.r].mean);
    out_mean[at.b * H + at.top + at.r] = unit.mean;
    value = unit.var;
  }
  values.at[at.r][at.c] = value;
  __syncthreads();
  at.write(values, at.matrix_in(out_cov));
}

// shares (B, squares, 2, H) gets what the pairs with each square's units add to the gradients of a
// unit's mean and variance. unit_moments_gradient adds those up, and writes the diagonal.
template <class T, bool kStep>
__global__ void __launch_bounds__(kThreads, kResident<T>)
    pair_moments_gradient(const T* __restrict__ mean, const T* __restrict__ cov,
                          const T* __restrict__ gcov, T* __restrict__ out_cov,
                          T* __restrict__ shares, Index H) {
  __shared__ Border<T> border;
  __shared__ Square<T> mirrors[2];
  __shared__ Square<T> values[3];  // for the covariance, and for the columns' means and variances
  const Place at(H);
  const T own = at.read(at.matrix_in(cov), mirrors[0]);
  const T gown = at.read(at.matrix_in(gcov), mirrors[1]);
  border.read(at, mean, at.matrix_in(cov));
  __syncthreads();

  Slopes<T> slopes = {};
  T g = 0;
  if (at.has_own() && (!at.on_diagonal() || at.c < at.r)) {
    slopes = Activation<T, T, kStep>::slopes(border.pair(at, at.symmetric(own, mirrors[0])));
    g = at.symmetric(gown, mirrors[1]);
  }
  const T twice = g + g;  // a pair stands in the result twice
  values[0].at[at.r][at.c] = g * slopes.cov;
  values[1].at[at.r][at.c] = twice * slopes.k.mean;
  values[2].at[at.r][at.c] = twice * slopes.k.var;
  __syncthreads();
  at.write(values[0], at.matrix_in(out_cov));

  const T of_row[] = {twice * slopes.j.mean, twice * slopes.j.var};
#pragma unroll
  for (int moment = 0; moment < 2; ++moment) {
    const T row = team_sum<kSide>(of_row[moment]);
    const T column = team_sum<kSide>(values[1 + moment].at[at.c][at.r]);
    const auto put = [&](Index partners, Index unit, T sum) {
      const Index square = at.b * at.squares + partners / kSide;
      if (at.c == 0 && unit < H) shares[(square * 2 + moment) * H + unit] = sum;
    };
    put(at.left, at.top + at.r, at.on_diagonal() ? row + column : row);
    if (!at.on_diagonal()) put(at.top, at.left + at.r, column);
  }
}
