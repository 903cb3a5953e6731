// The moments of one Gaussian unit, and of a pair, after a ReLU or a step: for the C++ and the CUDA
// bodies. capsnet/kernels/_moments/array.py has the formulae.
//
// V is T on a GPU and a vector of T on a CPU, so include common/scalar_maths.cuh or
// common/lane_maths.h first. Every choice is a `?:` that lets NaN through.
#pragma once

#include "../common/portable.h"
#include "quadrature.h"

namespace moments {

constexpr double kPeak = 0.3989422804014327;  // of the normal density
constexpr double kRootHalf = 0.7071067811865476;

template <class T, class V>
CAPSNET_INLINE V filled(T value) {
  return value - V{};
}

template <class T, class V>
CAPSNET_INLINE V limited(V x, T most) {
  const V high = filled<T, V>(most), below = x > high ? high : x;
  return below < -high ? -high : below;
}

template <class V>
CAPSNET_INLINE V positive_part(V x) {
  return x < 0 ? V{} : x;
}

// The normal density and distribution function at x.
template <class T, class V>
struct Normal {
  V pdf, cdf, tail;  // tail = 1 - cdf
  V excess;          // E max(z - |x|, 0)

  static CAPSNET_INLINE Normal at(V x) {
    const V size = x < 0 ? -x : x, scaled = size * T(kRootHalf);
    const V pdf = exp_nonpositive(-scaled * scaled) * T(kPeak);
    const V less = erfc_nonnegative(scaled) * T(0.5), more = 1 - less;
    return {pdf, x < 0 ? less : more, x < 0 ? more : less, pdf - size * less};
  }
};

// A certain unit has sigma, inverse and uncertain 0, and mu far out on its mean's side.
template <class T, class V = T>
struct Unit {
  V sigma, inverse, uncertain, mu;
  Normal<T, V> normal;  // at mu

  static CAPSNET_INLINE Unit of(V mean, V var) {
    constexpr T kFar = 40;  // the density is 0 from here on, even in float64
    constexpr T kTiny = sizeof(T) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
    const V zero{}, far = filled<T, V>(kFar), root = square_root(var);
    const auto certain = var < kTiny;
    const V inverse = certain ? zero : 1 / root;
    const V side = mean > 0 ? far : mean <= 0 ? -far : mean;
    const V mu = certain ? side : limited(mean * inverse, kFar);
    return {certain ? zero : root, inverse, certain ? zero : zero + 1, mu, Normal<T, V>::at(mu)};
  }
};

// Moments, or their gradients.
template <class V>
struct MeanVar {
  V mean, var;
};

// The derivatives of a pair's covariance in that of the input, and in each unit's moments.
template <class V>
struct Slopes {
  V cov;
  MeanVar<V> j, k;
};

template <class V>
struct Node {
  V sin, secant;
  V weight;  // exp(-y^2 / 2) du / (1 + u^2), as a share of the range of u
};

template <class V>
struct Correlation {
  V rho, end;  // end = tan(asin(rho) / 2)
};

template <class T, class V>
CAPSNET_INLINE Correlation<V> correlation(const Unit<T, V>& j, const Unit<T, V>& k, V cov) {
  const V rho = limited(cov * j.inverse * k.inverse, T(1));
  return {rho, rho / (1 + square_root((1 - rho) * (1 + rho)))};
}

template <class T, class V>
struct Pair : Correlation<V> {
  const Unit<T, V>& j;
  const Unit<T, V>& k;

  // Visits each node, and returns the factor that all weights lack. One division serves a node.
  template <int kNodes, class Visit>
  CAPSNET_INLINE V integrate(Visit visit) const {
    constexpr T kToBell = 0.8493218002880191;  // exp(-y^2 / 2) = 2^-(kToBell y)^2
    const V mu_j = kToBell * j.mu, mu_k = kToBell * k.mu;
    const V end = this->end, end_squared = end * end;
    gauss_legendre<T, sizeof(T) == 4 ? kNodes : 16>([&](T place, T weight) {
      const V plus = 1 + place * place * end_squared, minus = 2 - plus;  // 1 + u^2 and 1 - u^2
      const V over_both = 1 / (plus * minus), over_plus = over_both * minus;
      const V sin = 2 * place * end * over_plus, secant = over_both * (plus * plus);
      visit(Node<V>{sin, secant, bell((mu_j - sin * mu_k) * secant, weight) * over_plus});
    });
    return end * k.normal.pdf * T(2 * kPeak);
  }
};

template <class T, class V, bool kStep>
struct Activation;

template <class T, class V>
struct Activation<T, V, false> {  // ReLU
  static constexpr int kNodes = 5;

  static CAPSNET_INLINE MeanVar<V> value(const Unit<T, V>& unit, V mean) {
    const auto [pdf, cdf, tail, excess] = unit.normal;
    const V size = unit.mu < 0 ? -unit.mu : unit.mu;
    // Far below 0 the cdf underflows before the pdf, which would turn these differences negative.
    return {positive_part(mean) + unit.sigma * positive_part(excess),
            unit.sigma * unit.sigma * positive_part(cdf - (size + excess) * excess)};
  }

  static CAPSNET_INLINE MeanVar<V> gradient(const Unit<T, V>& unit, MeanVar<V> g) {
    const auto [pdf, cdf, tail, excess] = unit.normal;
    const V ramp = positive_part(unit.mu) + excess;
    return {g.mean * cdf + 2 * g.var * unit.sigma * (ramp * tail),
            T(0.5) * g.mean * pdf * unit.inverse + g.var * (cdf - ramp * pdf) * unit.uncertain};
  }

  static CAPSNET_INLINE V covariance(const Pair<T, V>& pair) {
    const Unit<T, V>&j = pair.j, &k = pair.k;
    V sum{};
    const V scale = pair.template integrate<kNodes>(
        [&](const Node<V>& node) { sum += node.weight * (pair.rho - node.sin); });
    return j.sigma * k.sigma * (scale * sum + pair.rho * j.normal.cdf * k.normal.cdf);
  }

  static CAPSNET_INLINE Slopes<V> slopes(const Pair<T, V>& pair) {
    const Unit<T, V>&j = pair.j, &k = pair.k;
    const V rho = pair.rho;
    V weights{}, sines{}, pulls{}, sine_pulls{};
    const V scale = pair.template integrate<kNodes>([&](const Node<V>& node) {
      const V pull = node.weight * ((rho - node.sin) * (node.secant * node.secant));
      weights += node.weight;
      sines += node.weight * node.sin;
      pulls += pull;
      sine_pulls += pull * node.sin;
    });
    const V by_j = rho * j.normal.pdf * k.normal.cdf - scale * (j.mu * pulls - k.mu * sine_pulls);
    const V by_k = rho * k.normal.pdf * j.normal.cdf - scale * (k.mu * pulls - j.mu * sine_pulls);
    const auto side = [&](const Unit<T, V>& own, const Unit<T, V>& other, V by_mu) {
      const V by_sigma = -(scale * sines + own.mu * by_mu) * other.sigma;
      return MeanVar<V>{other.sigma * by_mu, by_sigma * (T(0.5) * own.inverse)};
    };
    const V by_rho = j.normal.cdf * k.normal.cdf + scale * weights;
    return {by_rho * j.uncertain * k.uncertain, side(j, k, by_j), side(k, j, by_k)};
  }
};

template <class T, class V>
struct Activation<T, V, true> {      // the step
  static constexpr int kNodes = 12;  // its integrand does not vanish at the steep end

  static CAPSNET_INLINE MeanVar<V> value(const Unit<T, V>& unit, V) {
    return {unit.normal.cdf, unit.normal.cdf * unit.normal.tail};
  }

  static CAPSNET_INLINE MeanVar<V> gradient(const Unit<T, V>& unit, MeanVar<V> g) {
    const auto [pdf, cdf, tail, excess] = unit.normal;
    const V by_mean = (g.mean + g.var * (tail - cdf)) * pdf * unit.inverse;
    return {by_mean, T(-0.5) * by_mean * unit.mu * unit.inverse};
  }

  static CAPSNET_INLINE V covariance(const Pair<T, V>& pair) {
    V sum{};
    const V scale =
        pair.template integrate<kNodes>([&](const Node<V>& node) { sum += node.weight; });
    return scale * sum;
  }

  // These have closed forms. The one in rho has a pole at 1 and -1, which `least` cuts off.
  static CAPSNET_INLINE Slopes<V> slopes(const Pair<T, V>& pair) {
    const Unit<T, V>&j = pair.j, &k = pair.k;
    const V least = filled<T, V>(sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
    const V rho = pair.rho, cos_squared = (1 - rho) * (1 + rho);
    const V secant = 1 / square_root(cos_squared < least ? least : cos_squared);
    const auto k_given_j = Normal<T, V>::at((k.mu - rho * j.mu) * secant);
    const auto j_given_k = Normal<T, V>::at((j.mu - rho * k.mu) * secant);
    const V by_rho = j.normal.pdf * k_given_j.pdf * secant;
    const auto side = [&](const Unit<T, V>& own, V gain) {
      const V by_mu = own.normal.pdf * gain;
      const V by_sigma = -(own.mu * by_mu + rho * by_rho) * own.inverse;
      return MeanVar<V>{by_mu * own.inverse, by_sigma * (T(0.5) * own.inverse)};
    };
    return {by_rho * j.inverse * k.inverse, side(j, k_given_j.cdf - k.normal.cdf),
            side(k, j_given_k.cdf - j.normal.cdf)};
  }
};

}  // namespace moments
