#include <algorithm>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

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
  if (cache.is_state) return {};
  const Value* past = FindInput(graph, cache.past);
  const Value* present = Strip(FindOutput(graph, cache.present));
  const bool stacked = cache.is_stacked();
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
  return attention.inputs().size() <= kKeyBlocks && attention.input(kQuery)->dtype() != kFloat64 &&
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
Value* CountedFrom(Builder& b, Value* band, const Dim& first, const Substitution& lengths) {
  if (band->constant() == nullptr && band->ProducedBy("frit.Dims") == nullptr) {
    return b.Op("Sub", {band, b.DimScalar(first)});
  }
  Dims sides = *band->fact.elements;
  for (Dim& side : sides) {
    const bool is_open = side.is_constant() && (side.value() <= -kUnboundedBand || side.value() >= kUnboundedBand);
    if (!is_open) side = Substituted(side, lengths) - first;
  }
  return b.DimsVector(sides);
}

Status UseStores(Graph& graph, const Signature& signature, Node* attention, const Append (&appends)[2],
                 const Provider* device, std::vector<Store>& stores) {
  const DataType dtype = attention->output()->dtype();
  Builder b(graph, attention, "page_attention");
  Values inputs = attention->inputs();
  inputs.resize(kKeyBlocks);
  const Dim blocks = stores.empty() ? Dim::Symbol("blocks") : FindInput(graph, stores[0].input)->shape()[0];
  for (const int operand : {kKey, kValue}) {
    const Append& append = appends[operand - kKey];
    inputs[operand] = b.Cast(append.concat->input(1), dtype);
    // Some exporters widen a cache of half precision for the attention alone.
    const DataType cached = append.concat->output()->dtype();
    const bool stays_half = device == nullptr && dtype == kFloat32 && kHalfTypes.contains(cached) &&
                            appends[0].concat->output()->dtype() == appends[1].concat->output()->dtype();
    const Store& store = stores.emplace_back(StrCat("frit.store.", append.cache, ".", append.half),
                                             stays_half ? cached : dtype, attention->attributes.GetInt("kv_heads"),
                                             attention->attributes.GetInt(operand == kKey ? "head_size" : "value_size"),
                                             device, append.cache, append.half);
    inputs.push_back(
        graph.AddInput(store.input, Fact::OfTensor(store.dtype, Dims{blocks, store.heads, kBlockTokens, store.size})));
    inputs.back()->device = device;
  }
  if (inputs[kBand] != nullptr) {
    const Cache& keys = signature.caches[appends[0].cache];
    const Dim past = FindInput(graph, keys.past)->shape()[keys.length_axis()];
    inputs[kBand] = CountedFrom(b, inputs[kBand], past, LoopLengths(graph, signature, past));
  }
  inputs.push_back(SharedInput(graph, kSpansInput, OfUnknownExtents(kInt32, 2)));
  Value* output = b.MultiOp(PagedAttentionOp(), inputs, 1, attention->attributes)[0];
  FRIT_TRY(b.status());
  Replace(graph, attention, {output});
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<Store>> PageAttention(Graph& graph, const Signature& signature, const Provider* device) {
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
    if ((keys.is_stacked() || values.is_stacked()) && &keys != &values) continue;
    FRIT_TRY(UseStores(graph, signature, node, {key->second, value->second}, device, stores));
    CutOutputs(graph, [&](const std::string& name) { return name == keys.present || name == values.present; });
  }
  for (const Store& store : stores) {
    const Cache& cache = signature.caches[store.cache];
    (*FindInput(graph, cache.past)->fact.shape)[cache.head_axis()] = 0;
  }
  return stores;
}

}  // namespace frit::generate
