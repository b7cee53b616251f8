#include "src/onnx/dim_speller.h"

namespace frit {

DimSpeller::DimSpeller(Graph& graph) : graph_(graph) {
  for (Value* input : graph.inputs()) {
    if (!input->has_shape() || input->fact.kind != Kind::kTensor) continue;
    for (size_t axis = 0; axis < input->rank(); ++axis) input_axes_.try_emplace(input->shape()[axis], input, axis);
  }
}

StatusOr<Value*> DimSpeller::Spell(const Attributes& attributes, Node* position) {
  Builder b(graph_, position);
  Values parts;
  for (const Dim& dim : attributes.GetDims("dims")) {
    FRIT_ASSIGN(parts.emplace_back(), Spell(b, dim));
  }
  Value* result = parts.empty() ? b.Ints({}) : parts.size() == 1 ? parts[0] : b.Op("Concat", parts, {{"axis", 0}});
  if (attributes.GetBool("scalar")) result = b.Op("Squeeze", {result});
  FRIT_TRY(b.status());
  return result;
}

StatusOr<Value*> DimSpeller::Spell(Builder& b, const Dim& dim) {
  if (const auto known = spelled_.find(dim); known != spelled_.end()) return known->second;
  FRIT_ASSIGN(Value * value, Compute(b, dim));
  return spelled_[dim] = value;
}

StatusOr<Value*> DimSpeller::Compute(Builder& b, const Dim& dim) {
  using enum Dim::Form;
  Dim left;
  Dim right;
  const Dim::Form form = dim.Split(left, right);
  if (form == kConstant) return b.Ints({dim.value()});
  if (const auto axis = input_axes_.find(dim); axis != input_axes_.end()) {
    return b.Extent(axis->second.first, axis->second.second);
  }
  if (form == kSymbol) return Unsupported("the extent ", dim, " belongs to no input");

  FRIT_ASSIGN(Value * x, Spell(b, left));
  FRIT_ASSIGN(Value * y, Spell(b, right));
  if (form == kBroadcast) {
    // An empty tensor is really broadcast, as a choice between the two would not be read back as this expression.
    Value* empty = b.Op("ConstantOfShape", {b.Op("Concat", {b.Ints({0}), x}, {{"axis", 0}})});
    return b.Extent(b.Op("Expand", {empty, y}), 1);
  }
  // Div rounds towards zero, so it is given a multiple of the divisor wherever that differs from rounding down.
  if (form == kFloorDiv && (left.lower_bound() < 0 || right.lower_bound() < 0))
    x = b.Op("Sub", {x, b.Op("Mod", {x, y})});
  return b.Op(form == kAdd        ? "Add"
              : form == kMul      ? "Mul"
              : form == kFloorDiv ? "Div"
              : form == kMin      ? "Min"
                                  : "Max",
              {x, y});
}

}  // namespace frit
