// Which pixels of a convolution meet through which taps. Padding is the absence of a link.
#pragma once

#include <vector>

#include "../common/view.h"

namespace conv {

// A pixel of the source, and the tap that leads from it to the target pixel in question.
struct Link {
  Index row, column;
  Index tap;  // counted row by row
};

class Links {
 public:
  // `steps` holds the strides, the paddings and the dilations, each for rows and then columns.
  // The source is the convolution's input and the target its output, or if `transposed` the
  // reverse.
  Links(const Index* source_size, const Index* target_size, const Index* taps,
        const std::vector<Index>& steps, bool transposed)
      : taps_across_(taps[1]) {
    require(steps.size() == 6 && steps[0] > 0 && steps[1] > 0, "convolution: bad steps");
    for (int axis : {0, 1}) {
      const Index stride = steps[axis], padding = steps[2 + axis], dilation = steps[4 + axis];
      along_[axis].resize(target_size[axis]);
      for (Index output = 0; output < (transposed ? source_size : target_size)[axis]; output++) {
        for (Index tap = 0; tap < taps[axis]; tap++) {
          const Index input = output * stride - padding + tap * dilation;
          if (input < 0 || input >= (transposed ? target_size : source_size)[axis]) continue;
          along_[axis][transposed ? input : output].push_back({transposed ? output : input, tap});
        }
      }
    }
  }

  template <class Visit>
  void into(Index row, Index column, Visit visit) const {
    for (const Step& down : along_[0][row]) {
      for (const Step& across : along_[1][column]) {
        visit(Link{down.source, across.source, down.tap * taps_across_ + across.tap});
      }
    }
  }

 private:
  struct Step {
    Index source, tap;
  };

  Index taps_across_;
  std::vector<std::vector<Step>> along_[2];  // by axis, and by the target's position on it
};

}  // namespace conv
