// The Adam update of flat arrays. It reads four and writes three, and memory bounds its speed.
#pragma once

#include "../common/view.h"
#include "maths.h"

namespace adam {

template <class T>
void adam_update(Dense<T, 1> weight, Dense<const T, 1> grad, Dense<T, 1> mean, Dense<T, 1> var,
                 double step_size, double beta1, double beta2, double epsilon, double rescale,
                 double clip, double wd) {
  require(
      grad.has_shape(weight.shape) && mean.has_shape(weight.shape) && var.has_shape(weight.shape),
      "adam_update: the shapes do not fit");
  const AdamRule<T> rule{T(step_size), T(beta1),   T(1 - beta1), T(beta2), T(1 - beta2),
                         T(epsilon),   T(rescale), T(clip),      T(wd)};
  for (Index n = 0; n < weight.shape[0]; n++) {
    rule.update(weight.data[n], grad.data[n], mean.data[n], var.data[n]);
  }
}

}  // namespace adam
