// One launch for many flat arrays, since most parameters are too small to be worth a launch each.
//
// Such a kernel is a template over the arrays' numbers, 0, 1, 2 and so on, and takes an argument
// of each kind for each number. So the addresses travel with the launch, and nothing is uploaded.
#pragma once

#include "../common/quad.cuh"
#include "../common/warp.cuh"

constexpr int kThreads = 256;

// `Each<Index, kNumbers>... sizes` declares one Index for each number.
template <class Argument, int>
using Each = Argument;

// Where a thread starts. The blocks take the arrays in turn, in stretches of kQuads quads a thread.
template <int kQuads>
struct Place {
  static constexpr Index kStretch = 4 * kQuads * kThreads;
  int number = 0;
  Index first = 0;  // element of that array
  Index left = 0;   // elements from there to its end; not positive for a surplus thread

  template <class... Sizes>
  CAPSNET_INLINE explicit Place(Sizes... sizes) {
    Index start = blockIdx.x * kStretch;
    const auto holds = [&](Index size) {
      first = start + 4 * threadIdx.x;
      left = size - first;
      if (start < size) return true;
      start -= (size + kStretch - 1) / kStretch * kStretch;
      ++number;
      return false;
    };
    static_cast<void>((holds(sizes) || ...));
  }

  // This array's argument. Indexing an array of them would move it to local memory.
  template <class Argument, class... Others>
  CAPSNET_INLINE Argument own(Argument argument, Others... others) const {
    [[maybe_unused]] int other = 0;
    ((argument = ++other == number ? others : argument), ...);
    return argument;
  }
};

// What `set_gate` in gate.cu decided. Without a gate, every update goes ahead as it is.
struct Gate {
  double factor;

  CAPSNET_INLINE explicit Gate(const double* gate) : factor(gate ? *gate : 1) {}
  CAPSNET_INLINE bool is_shut() const { return factor < 0; }
};
