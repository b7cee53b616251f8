#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "providers/cuda/gpu/product_trial.h"

namespace frit::cuda {

using Products = std::vector<std::shared_ptr<const Product>>;

// What the tuner needs to hold cuDNN's plans against another way to compute a product.
struct Contest {
  ProductTrial::Sizes sizes;
  // How far a rival's results may lie from the first's, relative to the largest. With zero, tuning changes no result.
  double tolerance = 0;
  // Those that need no more than this workspace. Only a product that recurs asks for them.
  std::function<Products(size_t workspace_bytes)> rivals;
};

// What another order of summing and one more rounding explain.
double RoundingTolerance(DataType dtype);

// A product that is `first`, until Tune finds a rival that is faster and agrees with it on random operands, among which
// are NaN and both infinities. A call that cuDNN refuses is counted, and goes to `last_resort`.
std::shared_ptr<const Product> TuneAmong(const Device& device, std::shared_ptr<const Product> first,
                                         std::shared_ptr<const Product> last_resort, Contest contest);

}  // namespace frit::cuda
