#include <algorithm>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/ops/transformer/cached_attention.h"

namespace frit::generate {
namespace {

// A hidden key of this score weighs nothing, so it makes no difference whether the score is replaced or added to.
constexpr float kNegligibleScore = -1e4F;

// Concat(past, new), where it extends one cache or one half of a stacked one.
struct Append {
  const Node* concat;
  size_t cache;
  int64_t half;
};

bool OnlyAddsAxes(const Node& view) {
  const auto real_axes = [](const Value* value) {
    Dims dims = value->shape();
    dims.erase(std::remove(dims.begin(), dims.end(), Dim(1)), dims.end());
    return dims;
  };
  return view.input(0)->has_shape() && view.output()->has_shape() &&
         real_axes(view.input(0)) == real_axes(view.output());
}

// Looks back through casts and axes of one element, where nothing else reads them.
const Value* Strip(const Value* value) {
  for (const Node* node = value->producer(); node != nullptr && value->uses().size() == 1; node = value->producer()) {
    if (!node->is("Cast") && !(node->def().is(Trait::kView) && OnlyAddsAxes(*node))) break;
    value = node->input(0);
  }
  return value;
}

// Null unless the value joins two operands of this rank along this axis, which is not negative.
const Node* AsConcat(const Value* value, int64_t rank, int64_t axis) {
  const Node* node = value->ProducedBy("Concat");
  if (node == nullptr || node->inputs().size() != 2 || !value->has_shape() || value->rank() != rank) return nullptr;
  return (node->attributes.GetInt("axis") + rank) % rank == axis ? node : nullptr;
}

// Whether the value is this half of a stacked input.
bool IsHalfOf(const Value* value, const Value* stacked, int64_t half) {
  const Node* node = value->producer();
  if (node == nullptr || value->uses().size() != 1) return false;
  if (node->is("Gather")) {
    return node->input(0) == stacked && stacked->uses().size() == 2 && node->attributes.GetInt("axis") == 0 &&
           ScalarOf(node->input(1)) == half;
  }
  return node->is("Split") && node->input(0) == stacked && stacked->uses().size() == 1 &&
         node->attributes.GetInt("axis") == 0 && node->outputs().size() == 2 && node->output(half) == value;
}

// The appends that make up one cache: all of them, or none.
std::vector<Append> FindAppends(const Graph& graph, const Cache& cache, size_t index) {
  const Value* past = FindInput(graph, cache.past);
  const Value* present = Strip(FindOutput(graph, cache.present));
  const bool stacked = past->rank() == 5;
  const Node* stack = stacked && present->uses().size() == 1 ? AsConcat(present, 5, 0) : nullptr;
  if (stacked ? stack == nullptr || cache.shape[0] != 2 : past->rank() != 4) return {};

  std::vector<Append> appends;
  for (int64_t half = 0; half < (stacked ? 2 : 1); ++half) {
    const Value* joined = stacked ? Strip(stack->input(half)) : present;
    const Node* concat = AsConcat(joined, 4, 2);
    // One reader is the output, and the other must turn out to be an attention.
    if (concat == nullptr || joined->uses().size() != 2) return {};
    const Value* old = Strip(concat->input(0));
    if (stacked ? !IsHalfOf(old, past, half) : old != past || past->uses().size() != 1) return {};
    appends.push_back({concat, index, half});
  }
  return appends;
}

bool CanAppend(const Node& attention) {
  return attention.inputs().size() <= kKeyStore && attention.input(kQuery)->dtype() != kFloat64 &&
         attention.input(kKey)->has_shape() && attention.input(kKey)->rank() == 4 &&
         attention.input(kValue)->has_shape() && attention.input(kValue)->rank() == 4 &&
         (!attention.attributes.GetBool("mask_replaces") ||
          attention.attributes.GetFloat("mask_value") <= kNegligibleScore);
}

Value* SharedInput(Graph& graph, std::string_view name, const Fact& fact) {
  Value* input = FindInput(graph, name);
  return input != nullptr ? input : graph.AddInput(std::string(name), fact);
}

// The same band, counted from key `first`. Open sides stay constants.
Value* CountedFrom(Builder& b, Value* band, const Dim& first) {
  if (band->constant() == nullptr && band->ProducedBy("frit.Dims") == nullptr) {
    return b.Op("Sub", {band, b.DimScalar(first)});
  }
  Dims sides = *band->fact.elements;
  for (Dim& side : sides) {
    const bool is_open = side.is_constant() && (side.value() <= -kUnboundedBand || side.value() >= kUnboundedBand);
    if (!is_open) side = side - first;
  }
  return b.DimsVector(sides);
}

// On the host, stores hold float32, in which the kernel computes whatever the model's type.
Status UseStores(Graph& graph, Node* attention, const Append (&appends)[2], const Dim& past, const Provider* device,
                 std::vector<Store>& stores) {
  const DataType dtype = device != nullptr ? attention->output()->dtype() : kFloat32;
  Builder b(graph, attention, "append_in_place");
  Values inputs = attention->inputs();
  inputs.resize(kKeyStore);
  inputs[kQuery] = b.Cast(inputs[kQuery], dtype);
  for (const int operand : {kKey, kValue}) {
    const Append& append = appends[operand - kKey];
    inputs[operand] = b.Cast(append.concat->input(1), dtype);
    // All stores have the same prompts and capacity.
    Dims shape = stores.empty() ? *OfUnknownExtents(dtype, 4).shape : stores[0].input->shape();
    shape[1] = attention->attributes.GetInt("kv_heads");
    shape[3] = attention->attributes.GetInt(operand == kKey ? "head_size" : "value_size");
    inputs.push_back(
        graph.AddInput(StrCat("frit.store.", append.cache, ".", append.half), Fact::OfTensor(dtype, shape)));
    inputs.back()->device = device;
    stores.push_back({inputs.back(), append.cache, append.half});
  }
  for (const int operand : {kBias, kSink}) {
    if (inputs[operand] != nullptr && device == nullptr) inputs[operand] = b.Cast(inputs[operand], kFloat32);
  }
  if (inputs[kBand] != nullptr) inputs[kBand] = CountedFrom(b, inputs[kBand], past);
  inputs.push_back(SharedInput(graph, kSlotsInput, OfUnknownExtents(kInt64, 2)));
  if (device == nullptr) inputs.push_back(SharedInput(graph, kFilledInput, OfUnknownExtents(kInt64, 0)));
  Value* output =
      b.Cast(b.MultiOp(CachedAttentionOp(), inputs, 1, attention->attributes)[0], attention->output()->dtype());
  FRIT_TRY(b.status());
  Replace(graph, attention, {output});
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<Store>> AppendInPlace(Graph& graph, const Signature& signature, const Provider* device) {
  std::map<const Node*, Append> appends;
  for (size_t i = 0; i < signature.caches.size(); ++i) {
    for (const Append& append : FindAppends(graph, signature.caches[i], i)) appends.emplace(append.concat, append);
  }
  std::vector<Store> stores;
  for (Node* node : graph.nodes()) {
    if (node->erased() || !node->is("frit.Attention") || !CanAppend(*node)) continue;
    const auto key = appends.find(Strip(node->input(kKey))->producer());
    const auto value = appends.find(Strip(node->input(kValue))->producer());
    if (key == appends.end() || value == appends.end() || key == value) continue;
    const Cache& keys = signature.caches[key->second.cache];
    const Cache& values = signature.caches[value->second.cache];
    // A stacked cache is replaced as a whole.
    if ((keys.batch_axis() > 0 || values.batch_axis() > 0) && &keys != &values) continue;
    const Dim& past = FindInput(graph, keys.past)->shape()[keys.length_axis()];
    FRIT_TRY(UseStores(graph, node, {key->second, value->second}, past, device, stores));
    CutOutputs(graph, [&](const std::string& name) { return name == keys.present || name == values.present; });
  }
  return stores;
}

}  // namespace frit::generate
