// Gauss-Legendre rules, for the C++ and the CUDA bodies.
#pragma once

#include "../common/portable.h"

// Calls visit(place, weight) for each node of the rule on (0, 1).
// The constants are those on (-1, 1).
template <class T, int kNodes, class Visit>
CAPSNET_INLINE void gauss_legendre(Visit visit) {
  const auto both = [&](double place, double weight) {
    visit(T((1 - place) / 2), T(weight / 2));
    visit(T((1 + place) / 2), T(weight / 2));
  };
  if constexpr (kNodes == 5) {
    visit(T(0.5), T(0.5688888888888889 / 2));
    both(0.5384693101056831, 0.4786286704993665);
    both(0.9061798459386640, 0.2369268850561891);
  } else if constexpr (kNodes == 12) {
    both(0.1252334085114689, 0.2491470458134028);
    both(0.3678314989981802, 0.2334925365383548);
    both(0.5873179542866175, 0.2031674267230659);
    both(0.7699026741943047, 0.1600783285433462);
    both(0.9041172563704749, 0.1069393259953184);
    both(0.9815606342467192, 0.0471753363865118);
  } else {
    static_assert(kNodes == 16, "no such rule");
    both(0.0950125098376374, 0.1894506104550685);
    both(0.2816035507792589, 0.1826034150449236);
    both(0.4580167776572274, 0.1691565193950025);
    both(0.6178762444026438, 0.1495959888165767);
    both(0.7554044083550030, 0.1246289712555339);
    both(0.8656312023878318, 0.0951585116824928);
    both(0.9445750230732326, 0.0622535239386479);
    both(0.9894009349916499, 0.0271524594117541);
  }
}
