// One wide product makes better use of the machine than several narrow ones, and reads its input once. Projections are
// packed only where the attention reads each part in place, so that no Slice has to copy one out.

#include <algorithm>

#include "src/ops/attention.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

using Linears = std::vector<const Node*>;

// The frit.Linear that makes [batch, length, width] for one reader, with nothing in its epilogue but a bias.
const Node* PlainLinear(const Value* value) {
  const Node* linear = value->has_shape() && value->rank() == 3 ? SoleProducer(value, "frit.Linear") : nullptr;
  const bool is_plain = linear != nullptr && linear->input(1)->constant() != nullptr && linear->input(3) == nullptr &&
                        linear->attributes.GetString("activation").empty();
  return is_plain ? linear : nullptr;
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
  const Node* rotary;
};

// Some exporters widen half precision for the attention alone.
const Value* BeforeCast(const Value* operand) {
  const Node* cast = SoleProducer(operand, "Cast");
  return cast != nullptr ? cast->input(0) : operand;
}

std::optional<Rotated> FindRotated(const Value* operand) {
  const Node* merging = SoleProducer(operand, "Reshape");
  const Node* rotary = SoleProducer(merging != nullptr ? merging->input(0) : operand, "frit.RotaryEmbedding");
  const Node* splitting = rotary != nullptr ? SoleProducer(rotary->input(0), "Reshape") : nullptr;
  const Node* linear = splitting != nullptr ? PlainLinear(splitting->input(0)) : nullptr;
  if (linear == nullptr || !rotary->output()->has_shape() || rotary->output()->rank() != 4) return std::nullopt;

  const Dims& merged = linear->output()->shape();
  const Dims& split = rotary->output()->shape();
  const bool keeps_tokens = split[0] == merged[0] && split[1] == merged[1] && split[2] * split[3] == merged[2];
  // The heads of a single token lie side by side in either layout.
  const bool is_merged =
      operand->fact.shape == merged || (split[1] == 1 && operand->fact.shape == Dims{split[0], split[2], 1, split[3]});
  const auto serves_all_heads = [](const Value* angles) { return WithRank(angles->shape(), 4)[2] == 1; };
  if (!keeps_tokens || !is_merged || !serves_all_heads(rotary->input(1)) || !serves_all_heads(rotary->input(2)))
    return std::nullopt;
  return Rotated{linear, rotary};
}

// Queries and keys that turn alike share the rotation too. The values would have to pass through it, and stay apart.
void PackRotated(Rewrite& at) {
  const Node& node = at.node();
  const std::optional<Rotated> q = FindRotated(BeforeCast(node.input(kQuery)));
  const std::optional<Rotated> k = FindRotated(BeforeCast(node.input(kKey)));
  if (!q || !k || !CanPack(*q->linear, *k->linear)) return;
  const Node& rotary = *q->rotary;
  Dims split = rotary.output()->shape();
  if (rotary.input(1) != k->rotary->input(1) || rotary.input(2) != k->rotary->input(2) ||
      rotary.attributes != k->rotary->attributes || split[3] != k->rotary->output()->shape()[3]) {
    return;
  }
  split[2] = split[2] + k->rotary->output()->shape()[2];

  // Next to the values' projection, a provider can still run the two as one.
  Node* values = BeforeCast(node.input(kValue))->ProducedBy("frit.Linear");
  const bool is_sibling = values != nullptr && values->input(0) == q->linear->input(0);
  Value* packed = Pack(at.BuildBefore(is_sibling ? *values : at.node()), {q->linear, k->linear});
  Builder& b = is_sibling ? at.BuildBefore(at.node()) : at.builder();
  Value* rotated = Rebuild(b, rotary, {at.Reshape(packed, split), rotary.input(1), rotary.input(2)})[0];
  Values inputs = node.inputs();
  inputs[kQuery] = inputs[kKey] = b.Cast(at.Reshape(rotated, packed->shape()), inputs[kQuery]->dtype());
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
