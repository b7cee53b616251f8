#pragma once

#include <string_view>

#include "src/ops/op_def.h"

namespace frit::ops {

// LSTM's operands and attributes, without a shape rule. `weights` is the type of W and R.
OpDef& DefineLstm(OpRegistry& ops, std::string_view name, TypeSet types, TypeRule weights);

// With `transposed`, W and R have the gates along their last axis.
Status LstmShapes(ShapeContext& context, bool transposed);

}  // namespace frit::ops
