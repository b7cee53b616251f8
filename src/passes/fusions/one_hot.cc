// One-hot rows times a weight are rows of that weight. JAX and Keras models spell an embedding so.

#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

// Whether the constant is 0, 1, 2... along its last axis, and has no other extent.
bool CountsClasses(const Value* value, int64_t classes) {
  const Tensor* tensor = value->constant();
  if (tensor == nullptr || tensor->rank() == 0 || tensor->shape().back() != classes || tensor->count() != classes) {
    return false;
  }
  int64_t next = 0;
  return std::ranges::all_of(tensor->ToInts(), [&](int64_t label) { return label == next++; });
}

// The comparison whose flags `rows` holds as 1 and 0, else null.
const Node* ComparisonOf(const Value* rows) {
  const Node* node = rows->producer();
  if (node == nullptr) return nullptr;
  const bool selects = node->is("Where") && ScalarOf(node->input(1)) == 1.0 && ScalarOf(node->input(2)) == 0.0;
  return selects || node->is("Cast") ? node->input(0)->ProducedBy("Equal") : nullptr;
}

// The class of each row, in the shape of its leading axes; null if the rows are not one-hot.
Value* ClassesOf(Rewrite& at, const Value* rows, int64_t classes) {
  if (const Node* one_hot = rows->ProducedBy("OneHot")) {
    const Tensor* values = one_hot->input(2)->constant();
    const int64_t axis = one_hot->attributes.GetInt("axis");
    Value* ids = one_hot->input(0);
    if (values == nullptr || values->ToDoubles() != std::vector{0.0, 1.0} || !kIndexTypes.contains(ids->dtype()) ||
        (axis != -1 && axis + 1 != static_cast<int64_t>(rows->rank()))) {
      return nullptr;
    }
    Builder& b = at.builder();
    Value* wrapped = b.Op("Add", {ids, b.Scalar(static_cast<double>(classes), ids)});
    return b.Op("Where", {b.Op("Less", {ids, b.Scalar(0, ids)}), wrapped, ids});
  }
  const Node* equal = ComparisonOf(rows);
  if (equal == nullptr || !kIndexTypes.contains(equal->input(0)->dtype())) return nullptr;
  const auto labels = std::ranges::find_if(equal->inputs(), [&](const Value* x) { return CountsClasses(x, classes); });
  if (labels == equal->inputs().end()) return nullptr;
  Value* ids = Other(*equal, *labels);
  if (const Node* expand = ids->ProducedBy("Expand")) ids = expand->input(0);
  Dims shape = rows->shape();
  shape.back() = 1;
  if (ids->fact.shape != shape) return nullptr;
  return at.builder().Op("Squeeze", {ids, at.builder().Ints({-1})});
}

bool IsFinite(const Tensor& weight) {
  StatusOr<Tensor> floats = weight.Owned();
  if (floats.ok()) floats = floats->To(kFloat32);
  return floats.ok() && std::ranges::all_of(floats->values<float>(), [](float x) { return std::isfinite(x); });
}

}  // namespace

void FuseOneHot(Rewrite& at) {
  const Node& node = at.node();
  const bool is_product =
      node.is("MatMul") || (node.is("frit.Linear") && !node.attributes.GetBool("transposed") &&
                            node.attributes.GetString("activation").empty() && node.input(3) == nullptr);
  if (!is_product) return;
  const Value* rows = node.input(0);
  const Tensor* weight = node.input(1)->constant();
  if (weight == nullptr || weight->rank() != 2 || weight->count() == 0 || !kFloatTypes.contains(weight->dtype()))
    return;
  const int64_t classes = weight->shape()[0];
  if (!rows->has_shape() || rows->rank() == 0 || rows->shape().back() != classes || classes > INT32_MAX) return;
  Value* ids = ClassesOf(at, rows, classes);
  if (ids == nullptr) return;
  if (!IsFinite(*weight)) return at.Refuse(node, "a weight is not finite, so its products with zero count");

  // A class that is out of range has no 1 in its row, and gets a row of zeros.
  Builder& b = at.builder();
  Value* table = b.Op("Pad", {node.input(1), b.Ints({0, 0, 1, 0})});
  Value* none = b.Scalar(static_cast<double>(classes), ids);
  Value* index = b.Op("Where", {b.Op("Less", {ids, b.Scalar(0, ids)}), none, b.Op("Min", {ids, none})});
  Value* y = b.Op("Gather", {table, index});
  at.Replace(node.input(2) != nullptr ? b.Op("Add", {y, node.input(2)}) : y);
}

}  // namespace frit::passes
