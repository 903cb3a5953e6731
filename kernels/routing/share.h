// Routing's arrays as the CPU's passes see them, and a task's share of them.
//
// Each lane holds one example, so no loop needs J, D or K to suit the vector width, and the weight
// is read where it lies.
#pragma once

#include <vector>

#include "../common/cache.h"
#include "../common/view.h"
#include "../threads/pool.h"

namespace routing {

constexpr int kTogether = 4;  // inputs whose votes are used at once
constexpr Index kRun = 8;     // inputs that are moved into lanes at once

template <class T>
using Vectors = std::vector<Vector<T>>;

template <class T>
using Inputs = Dense<const T, 3>;  // (B, I, K), or without a weight the votes (B, I, J * D)
template <class T>
using Weight = Dense<const T, 4>;  // (I, J, D, K), or None
template <class T>
using Capsules = Dense<T, 3>;  // (B, J, D)
template <class T>
using Parts = Dense<T, 4>;  // (tasks, B, J, D)
template <class T>
using Factors = Dense<T, 4>;  // (groups of examples, I, J, lanes)

// One task's share of a routing problem. A group is kLanes examples.
template <class T>
struct Share {
  Inputs<T> inputs;
  Weight<T> weight;
  Index first, last;  // of the input capsules
  Index B, I, K, J, D, groups;

  Share(Inputs<T> inputs, Weight<T> weight, Index task, Index tasks, const Index (&capsules)[3])
      : inputs(inputs), weight(weight) {
    B = inputs.shape[0], I = inputs.shape[1], K = inputs.shape[2];
    J = capsules[1], D = capsules[2];
    const threads::Part part(I, task, tasks, kTogether);
    first = part.start, last = part.stop;
    groups = (B + kLanes<T> - 1) / kLanes<T>;
    require(capsules[0] == B && (weight ? weight.has_shape({I, J, D, K}) : K == J * D),
            "routing: the shapes do not fit");
  }

  template <class U>
  void check(const Capsules<U>& array) const {
    require(array.has_shape({B, J, D}), "routing: expected (B, J, D)");
  }

  template <class U>
  void check(const Factors<U>& array) const {
    require(array.has_shape({groups, I, J, kLanes<T>}), "routing: expected (groups, I, J, lanes)");
  }

  // `count` elements of each example of a group, from `offset` on, between an array and lanes.
  template <class U>
  void read(const Dense<U, 3>& array, Index group, Index offset, Index count, Vector<T>* to,
            Index spacing = 1) const {
    const Index b = group * kLanes<T>;
    rows_to_lanes<T>(array.at(b) + offset, array.stride[0], B - b, count, to, spacing);
  }

  // Of an array shaped as the inputs. The examples lie too far apart for the hardware to follow.
  template <class U>
  ALWAYS_INLINE void prefetch_input(const Dense<U, 3>& array, Index group, Index i) const {
    if (i * K * Index{sizeof(T)} % kLineBytes >= K * Index{sizeof(T)}) return;  // no new line
    const Index stop = std::min(B, (group + 1) * kLanes<T>);
    for (Index b = group * kLanes<T>; b < stop; b++) prefetch(array.at(b, i), K);
  }

  void write(const Vector<T>* from, Index group, Index offset, Index count,
             const Dense<T, 3>& array, Index spacing = 1) const {
    const Index b = group * kLanes<T>;
    lanes_to_rows<T>(from, B - b, count, array.at(b) + offset, array.stride[0], spacing);
  }
};

}  // namespace routing
