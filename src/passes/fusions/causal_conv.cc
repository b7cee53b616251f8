// A gated short convolution, as in LFM2, is exported with its channels first, and so are the gates on either side of
// it. frit.CausalConv and the products round it have their channels last, so moving the gates saves Transposes.

#include <algorithm>

#include "src/ops/op_def.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

constexpr int kMaxDepth = 4;

// The operand of the Transpose that made the value, if that swapped the last two of three axes.
Value* BeforeSwap(const Value* value) {
  const Node* node = value->ProducedBy("Transpose");
  return node != nullptr && value->has_shape() && value->rank() == 3 && SwapsLastAxes(*node) ? node->input(0) : nullptr;
}

// The part of a Split along the channels, cut from the Split's operand before that was swapped.
Value* SwappedPart(Builder& b, const Node& split, const Value* part) {
  Value* whole = BeforeSwap(split.input(0));
  const int64_t axis = split.attributes.GetInt("axis");
  if (whole == nullptr || (axis != 1 && axis != -2)) return nullptr;
  int64_t first = 0;
  for (const Value* output : split.outputs()) {
    if (output == nullptr || !output->has_shape() || !output->shape()[1].is_constant()) break;
    if (output == part) return b.Slice(whole, 2, first, first + output->shape()[1].value());
    first += output->shape()[1].value();
  }
  return nullptr;
}

// The value with its last axes swapped, if that takes no Transpose and repeats no work. Sets `meets_convolution` if it
// comes from one.
Value* Swapped(Builder& b, const Value* value, int depth, bool& meets_convolution) {
  if (Value* source = BeforeSwap(value)) {
    meets_convolution |= source->ProducedBy("frit.CausalConv") != nullptr;
    return source;
  }
  const Node* node = value->producer();
  if (node == nullptr || value->only_user() == nullptr || depth == kMaxDepth) return nullptr;
  if (node->is("Split")) return SwappedPart(b, *node, value);
  if (!node->def().is(Trait::kElementwise) || node->attributes.Has("axis")) return nullptr;
  Values inputs = node->inputs();
  for (Value*& input : inputs) {
    if (input == nullptr || (input->has_shape() && input->rank() == 0)) continue;
    input = Swapped(b, input, depth + 1, meets_convolution);
    if (input == nullptr) return nullptr;
  }
  return Rebuild(b, *node, inputs)[0];
}

}  // namespace

void GateChannelsLast(Rewrite& at) {
  const Value* output = at.node().output();
  const Value* input = BeforeSwap(output);
  if (input == nullptr) return;
  bool meets_convolution =
      std::ranges::any_of(output->uses(), [](const Use& use) { return use.node->is("frit.CausalConv"); });
  Value* swapped = Swapped(at.builder(), input, 0, meets_convolution);
  if (swapped != nullptr && meets_convolution) at.Replace(swapped);
}

}  // namespace frit::passes
