#include "src/provider/overflow/check_overflow.h"

#include <algorithm>

#include "src/ops/builder.h"
#include "src/ops/shape_context.h"
#include "src/provider/overflow/suspects.h"
#include "src/provider/padding/packed_tokens.h"

namespace frit {
namespace {

constexpr std::string_view kRule = "check_overflow";

const OpDef& CheckOp() {
  static OpRegistry ops;
  static const OpDef& def = ops.Define("frit.CheckOverflow")
                                .Input("x", kFloat16 | kFloat32)
                                .Input("starts?", kInt64)
                                .Output("nothing", kBool)
                                .RequiredAttr("value", AttributeType::kString)
                                .Shapes([](ShapeContext& context) {
                                  context.SetShape(0, {});
                                  return OkStatus();
                                });
  return def;
}

bool IsFloat16(const Value* value) {
  return value != nullptr && value->fact.kind == Kind::kTensor && value->dtype() == kFloat16;
}

// The host computes in float32, so only a conversion makes float16, and checking each costs little beside it.
Values Conversions(Span<Node* const> nodes) {
  Values results;
  for (const Node* node : nodes) {
    if ((node->is("Cast") || node->is("frit.Elementwise")) && IsFloat16(node->output())) {
      results.push_back(node->output());
    }
  }
  return results;
}

// Names the value by the input or the node that it comes from, rather than by a conversion that no file has.
std::string Describe(const Value* value, bool stands_for_earlier_ones) {
  const auto only_converts = [](const Node* node) {
    return node != nullptr && (node->is("Cast") || node->is("Transpose") || node->def().is(Trait::kView));
  };
  std::string name = value->name;
  while (only_converts(value->producer())) {
    value = value->producer()->input(0);
    if (name.empty()) name = value->name;
  }
  const Node* node = value->producer();
  if (node == nullptr) return StrCat("input '", value->name, "'");
  const std::string result = name.empty() ? "the result" : StrCat("the result '", name, "'");
  return StrCat(result, " of ", node->def().short_name(), " node", node->name.empty() ? "" : " '", node->name,
                node->name.empty() ? "" : "'", stands_for_earlier_ones ? ", or a value before it," : "");
}

// Where each sequence starts among the rows of `value`, if those are packed tokens. The last rows may hold anything.
Value* StartsOf(const Value* value, const Node* find_tokens) {
  const bool is_packed = find_tokens != nullptr && value->has_shape() && value->rank() == 3 &&
                         value->shape()[1] == find_tokens->output(padding::kSources)->shape()[0];
  return is_packed ? find_tokens->output(padding::kStarts) : nullptr;
}

}  // namespace

Status CheckOverflow(Graph& graph, const Provider* provider, const RewriteOptions& options, RewriteLog& log) {
  if (!graph.rounded_to_float16 || options.disabled.contains(kRule)) return OkStatus();
  std::vector<Node*> nodes = graph.nodes();
  const auto found = std::ranges::find(nodes, "frit.FindTokens", &Node::op);
  const bool writes_half = provider->capabilities().writes_half_precision;
  const Node* find_tokens = writes_half && found != nodes.end() ? *found : nullptr;
  // An earlier rewrite's nodes are not placed yet.
  std::erase_if(nodes, [&](const Node* node) { return node->provider != nullptr && node->provider != provider; });

  for (Value* value : writes_half ? overflow::FindSuspects(graph, nodes) : Conversions(nodes)) {
    const Node& node = *value->producer();
    // The operand tells an overflow from an infinity that the float32 model has too.
    const bool reads_operand = !writes_half && node.is("Cast") && node.input(0)->dtype() == kFloat32;
    Builder builder(graph, node.next(), kRule);
    builder.set_name(node.name);
    builder.MultiOp(CheckOp(), {reads_operand ? node.input(0) : value, StartsOf(value, find_tokens)}, 1,
                    {{"value", Describe(value, writes_half)}});
    FRIT_TRY(builder.status());
    log.Applied(kRule, node);
  }
  return OkStatus();
}

Status Overflow(std::string_view value) {
  return absl::OutOfRangeError(StrCat(value,
                                      " does not fit fp16, whose largest number is 65504. Run the fp32 model with the "
                                      "precision bf16 (--precision bf16), which has the range of fp32, or with fp32"));
}

}  // namespace frit
