// One wide product makes better use of the machine than several narrow ones, and reads its input once. The attention
// reads each part in place. Only keys that join a cache are sliced out, which costs no more than a second rotation.

#include <algorithm>

#include "src/ops/attention.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

using Linears = std::vector<const Node*>;

// The frit.Linear that makes [batch, length, width] for one reader, with nothing in its epilogue but a constant bias.
const Node* PlainLinear(const Value* value) {
  const Node* linear = value->has_shape() && value->rank() == 3 ? SoleProducer(value, "frit.Linear") : nullptr;
  if (linear == nullptr || linear->input(3) != nullptr || !linear->attributes.GetString("activation").empty()) {
    return nullptr;
  }
  const auto is_fixed = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  return is_fixed(linear->input(1)) && is_fixed(linear->input(2)) ? linear : nullptr;
}

bool CanPack(const Node& a, const Node& b) { return a.input(0) == b.input(0) && a.attributes == b.attributes; }

int64_t Columns(const Node& linear) { return linear.output()->shape().back().value(); }

// Their results side by side.
Value* Pack(Builder& b, const Linears& linears) {
  const Node& first = *linears.front();
  const bool has_bias = std::ranges::any_of(linears, [](const Node* linear) { return linear->input(2) != nullptr; });
  Values weights, biases;
  for (const Node* linear : linears) {
    weights.push_back(linear->input(1));
    biases.push_back(linear->input(2) != nullptr
                         ? linear->input(2)
                         : b.Op("Expand", {b.Scalar(0, weights[0]), b.Ints({Columns(*linear)})}));
  }
  Value* weight = b.Op("Concat", weights, {{"axis", first.attributes.GetBool("transposed") ? 0 : 1}});
  return Rebuild(b, first, {first.input(0), weight, has_bias ? b.Op("Concat", biases, {{"axis", 0}}) : nullptr})[0];
}

// Packs the values' projection with those of the queries and keys that the attention reads as they are.
bool PackWithValues(Rewrite& at) {
  const Node& node = at.node();
  const Node* values = PlainLinear(node.input(kValue));
  if (values == nullptr) return false;
  std::vector<int> operands;
  Linears linears;
  Shape offsets = node.attributes.GetInts("offsets");
  int64_t width = 0;
  for (const int operand : {kQuery, kKey, kValue}) {
    const Node* linear = PlainLinear(node.input(operand));
    if (linear == nullptr || !CanPack(*linear, *values)) continue;
    operands.push_back(operand);
    linears.push_back(linear);
    offsets[operand] += std::exchange(width, width + Columns(*linear));
  }
  if (operands.size() < 2) return false;

  Builder& b = at.builder();
  Value* packed = Pack(b, linears);
  Values inputs = node.inputs();
  for (const int operand : operands) inputs[operand] = packed;
  at.Replace(Rebuild(b, node, inputs, {{"offsets", offsets}})[0]);
  return true;
}

// A projection that is split into [batch, length, heads, size], and whose heads are all turned by the same angles.
struct Rotated {
  const Node* linear;
  Node* rotary;
};

// Some exporters widen half precision for the attention alone.
const Value* BeforeCast(const Value* operand) {
  const Node* cast = SoleProducer(operand, "Cast");
  return cast != nullptr ? cast->input(0) : operand;
}

std::optional<Rotated> AsRotated(const Value* heads) {
  Node* rotary = SoleProducer(heads, "frit.RotaryEmbedding");
  const Node* splitting = rotary != nullptr ? SoleProducer(rotary->input(0), "Reshape") : nullptr;
  const Node* linear = splitting != nullptr ? PlainLinear(splitting->input(0)) : nullptr;
  if (linear == nullptr || !heads->has_shape() || heads->rank() != 4) return std::nullopt;

  const Dims &merged = linear->output()->shape(), &split = heads->shape();
  const bool keeps_tokens =
      split[0] == merged[0] && split[1] == merged[1] && split[2].is_constant() && split[2] * split[3] == merged[2];
  const auto serves_all_heads = [](const Value* angles) { return WithRank(angles->shape(), 4)[2] == 1; };
  if (!keeps_tokens || !serves_all_heads(rotary->input(1)) || !serves_all_heads(rotary->input(2))) return std::nullopt;
  return Rotated{linear, rotary};
}

// The rotation whose result the attention reads in place.
std::optional<Rotated> FindMerged(const Value* operand) {
  const Node* merging = SoleProducer(operand, "Reshape");
  const std::optional<Rotated> found = AsRotated(merging != nullptr ? merging->input(0) : operand);
  if (!found) return std::nullopt;
  const Dims& split = found->rotary->output()->shape();
  // The heads of a single token lie side by side in either layout.
  const bool is_merged = operand->fact.shape == found->linear->output()->shape() ||
                         (split[1] == 1 && operand->fact.shape == Dims{split[0], split[2], 1, split[3]});
  return is_merged ? found : std::nullopt;
}

// Where the new rows of Concat(past, new) come from, before their heads are split and moved. Null for other operands.
const Value* Appended(const Value* operand) {
  const Node* concat = operand->ProducedBy("Concat");
  return concat != nullptr ? SymbolicView::Origin(concat->inputs().back()) : nullptr;
}

bool TurnAlike(const Node& a, const Node& b) {
  return a.input(1) == b.input(1) && a.input(2) == b.input(2) && a.attributes == b.attributes &&
         a.output()->shape()[3] == b.output()->shape()[3];
}

// Where the packed product goes, which must be before `reader`. Next to the values' projection, a provider can still
// run the two as one.
Node& PlaceOfProduct(const Node& attention, const Value* input, Node& reader) {
  const Value* values = BeforeCast(attention.input(kValue));
  if (const Value* appended = Appended(values)) values = appended;
  Node* sibling = values->ProducedBy("frit.Linear");
  if (sibling == nullptr || sibling->input(0) != input) return reader;
  const Node* later = sibling;
  while (later != &reader && later != &attention) later = later->next();
  return later == &reader ? *sibling : reader;
}

// Queries and keys that turn alike share the rotation too. The values would have to pass through it, and stay apart.
void PackRotated(Rewrite& at) {
  Node& node = at.node();
  const Value* keys = BeforeCast(node.input(kKey));
  const Value* appended = Appended(keys);
  const std::optional<Rotated> q = FindMerged(BeforeCast(node.input(kQuery)));
  const std::optional<Rotated> k = appended != nullptr ? AsRotated(appended) : FindMerged(keys);
  if (!q || !k || !CanPack(*q->linear, *k->linear) || !TurnAlike(*q->rotary, *k->rotary)) return;
  const Node& rotary = *q->rotary;
  Dims split = rotary.output()->shape();
  const int64_t query_heads = split[2].value(), heads = query_heads + k->rotary->output()->shape()[2].value();
  split[2] = heads;

  Node& reader = appended != nullptr ? *k->rotary : node;
  Value* packed = Pack(at.BuildBefore(PlaceOfProduct(node, q->linear->input(0), reader)), {q->linear, k->linear});
  Builder& early = at.BuildBefore(reader);
  Value* rotated = Rebuild(early, rotary, {at.Reshape(packed, split), rotary.input(1), rotary.input(2)})[0];
  Value* new_keys = appended != nullptr ? early.Slice(rotated, 2, query_heads, heads) : nullptr;

  Builder& b = at.BuildBefore(node);
  Values inputs = node.inputs();
  inputs[kQuery] = b.Cast(at.Reshape(rotated, packed->shape()), inputs[kQuery]->dtype());
  if (appended != nullptr) {
    return at.Replace({{k->rotary->output(), new_keys}, {node.output(), Rebuild(b, node, inputs)[0]}});
  }
  inputs[kKey] = inputs[kQuery];
  Shape offsets = node.attributes.GetInts("offsets");
  offsets[kKey] += Columns(*q->linear);
  at.Replace(Rebuild(b, node, inputs, {{"offsets", offsets}})[0]);
}

}  // namespace

void PackProjections(Rewrite& at) {
  const Node& node = at.node();
  if (!node.is("frit.Attention") && !node.is("frit.PagedAttention")) return;
  if (node.output()->has_shape() && !PackWithValues(at)) PackRotated(at);
}

}  // namespace frit::passes
