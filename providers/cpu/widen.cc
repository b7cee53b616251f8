#include "providers/cpu/widen.h"

#include <algorithm>
#include <map>

#include "providers/cpu/attention/operators.h"
#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/experts/kernel.h"
#include "providers/cpu/kernels/product.h"
#include "src/ops/inline.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::cpu {
namespace {

constexpr std::string_view kRule = "widen";

bool IsHalf(const Value* value) {
  return value != nullptr && value->fact.kind == Kind::kTensor && kHalfTypes.contains(value->dtype());
}

StatusOr<Tensor> Widened(const Tensor& stored) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(stored.data()) % alignof(uint16_t) == 0;
  FRIT_ASSIGN(const Tensor half, is_aligned ? stored : stored.Owned());
  FRIT_ASSIGN(Tensor wide, Tensor::Allocate(kFloat32, half.shape()));
  FindConversion(half.dtype(), kFloat32)({{half.data()}, wide.mutable_data(), half.count()},
                                         {.from = half.dtype(), .to = kFloat32});
  return wide;
}

StatusOr<Values> BuildTwin(Builder& builder, const Node& node, const Values& inputs);

StatusOr<std::shared_ptr<Graph>> WidenChain(const Graph& body, bool keeps_rounding) {
  auto twin = std::make_shared<Graph>(body.ops());
  Builder builder(*twin);
  Values copies(body.value_count());
  for (const Value* input : body.inputs()) {
    copies[input->id()] = twin->AddInput(input->name, Fact::OfTensor(IsHalf(input) ? kFloat32 : input->dtype()));
  }
  for (const Node* step : body.nodes()) {
    Values inputs;
    for (const Value* input : step->inputs()) {
      if (input != nullptr && input->constant() != nullptr) {
        FRIT_ASSIGN(Tensor literal, IsHalf(input) ? Widened(*input->constant()) : *input->constant());
        copies[input->id()] = builder.Constant(std::move(literal));
      }
      inputs.push_back(input == nullptr ? nullptr : copies[input->id()]);
    }
    if (!keeps_rounding && step->is("Cast") && step->output()->dtype() == kFloat16) {
      copies[step->output()->id()] = builder.Op("Cast", inputs, {{"to", static_cast<int>(kFloat32)}});
      continue;
    }
    FRIT_ASSIGN(const Values results, BuildTwin(builder, *step, inputs));
    // A Cast to half precision still rounds.
    copies[step->output()->id()] = IsHalf(results[0]) ? builder.Cast(results[0], kFloat32) : results[0];
  }
  twin->AddOutput(body.output_names()[0], copies[body.outputs()[0]->id()]);
  FRIT_TRY(builder.status());
  return twin;
}

// The node on other inputs.
StatusOr<Values> BuildTwin(Builder& builder, const Node& node, const Values& inputs) {
  Attributes attributes = node.attributes;
  if (node.is("frit.Elementwise")) {
    const bool keeps_rounding = !node.graph().rounded_to_float16;
    FRIT_ASSIGN(std::shared_ptr<Graph> body, WidenChain(attributes.GetGraph("body"), keeps_rounding));
    attributes.Set("body", std::move(body));
  }
  const OpDef* def = &node.def();
  if (MultipliesPairs(node)) {
    if (node.is("MatMul")) def = node.graph().ops().Find("frit.TransposedMatMul");
    attributes.Set("wide_result", 1);
  }
  const Values results = builder.MultiOp(*def, inputs, static_cast<int>(node.outputs().size()), std::move(attributes));
  FRIT_TRY(builder.status());
  Node* twin = results[0]->producer();
  twin->origin = node.origin;
  twin->absorbed = node.absorbed;
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) == nullptr) Graph::DropResult(twin, i);
  }
  return twin->outputs();
}

// Whether the node's twin reads this operand as it is.
bool StaysHalf(const Node& node, size_t input) {
  if (IsExpertWeight(node, input)) return true;
  if (MultipliesPairs(node)) return input < 2;
  if (node.is("frit.PagedAttention")) return input == kKeyBlocks || input == kValueBlocks;
  return AttendsInPairs(node) ? input <= kValue : PacksHalfWeight(node, input);
}

// Replaces a node by its float32 twin and a Cast of each result. Unless it `rounds`, later twins read past those,
// which leaves them dead.
class Widener {
 public:
  Widener(Graph& graph, bool rounds) : graph_(graph), rounds_(rounds) {}

  bool ReadsWidened(const Node& node) const {
    // A few widened updates are no reason to convert all the data, which may then be updated in place.
    if (node.def().is(Trait::kUpdate)) return WideSource(node.input(0)) != nullptr;
    return std::ranges::any_of(node.inputs(), [&](const Value* input) { return WideSource(input) != nullptr; });
  }

  // Returns the twin.
  StatusOr<Node*> Widen(Node* node) {
    Builder builder(graph_, node, kRule);
    Values inputs = node->inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      FRIT_ASSIGN(inputs[i], IsHalf(inputs[i]) && !StaysHalf(*node, i) ? Wide(builder, inputs[i]) : inputs[i]);
    }
    if (node->is("Cast") && node->output()->dtype() == inputs[0]->dtype()) {
      Replace(graph_, node, inputs);
      return nullptr;
    }
    FRIT_ASSIGN(Values results, BuildTwin(builder, *node, inputs));
    Node* twin = node->previous();
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] == nullptr || node->output(i)->uses().empty()) continue;
      if (!rounds_) results[i]->name = node->output(i)->name;
      results[i] = builder.Cast(results[i], node->output(i)->dtype());
    }
    FRIT_TRY(builder.status());
    Replace(graph_, node, results);
    return twin;
  }

 private:
  // The twin's result that `value` was narrowed from; null for any other value.
  Value* WideSource(const Value* value) const {
    const Node* cast = IsHalf(value) && !rounds_ ? value->ProducedBy("Cast") : nullptr;
    return cast != nullptr && cast->origin == kRule ? cast->input(0) : nullptr;
  }

  StatusOr<Value*> Wide(Builder& builder, Value* half) {
    if (Value* source = WideSource(half)) return source;
    Value*& wide = converted_[half];
    if (wide != nullptr && !wide->uses().empty()) return wide;
    if (half->constant() == nullptr) return wide = builder.Cast(half, kFloat32);
    FRIT_ASSIGN(Tensor tensor, Widened(*half->constant()));
    return wide = graph_.AddConstant(std::move(tensor), half->name);
  }

  Graph& graph_;
  bool rounds_;
  std::map<const Value*, Value*> converted_;
};

bool IsOnlyAnOutput(const Value* value) { return value->only_user() != nullptr && value->only_user()->is_return(); }

// Whether the node is a chain with a float16 value inside, whose overflow no check would see.
bool HidesRounding(const Node& node) {
  if (!node.is("frit.Elementwise") || !node.graph().rounded_to_float16) return false;
  return std::ranges::any_of(node.attributes.GetGraph("body").nodes(), [](const Node* step) {
    return step->output()->dtype() == kFloat16 && !IsOnlyAnOutput(step->output());
  });
}

bool ShouldWiden(const Node& node, bool reads_widened, const KernelTable& kernels) {
  const OpDef& def = node.def();
  if (HidesRounding(node)) return true;
  if (node.is("BitCast") || std::ranges::none_of(node.inputs(), IsHalf)) return false;
  if (def.is(Trait::kView) || def.is(Trait::kShapeOnly)) return reads_widened;
  if (!RunsWidened(node, kernels)) return false;
  if (reads_widened || !kernels.Supports(node)) return true;
  // Elementwise kernels convert as they go. Moving half-precision data, such as rows of a table, needs no conversion.
  if (def.is(Trait::kElementwise)) return !node.is("Cast") && !IsOnlyAnOutput(node.output());
  return kernels.Find(node.op())->types != kAllTypes;
}

}  // namespace

bool RunsWidened(const Node& node, const KernelTable& kernels) {
  const KernelTable::Entry* entry = kernels.Find(node.op());
  if (entry == nullptr || std::ranges::none_of(node.inputs(), IsHalf)) return false;
  if (entry->accepts == nullptr || node.is("frit.Linear") || node.is("frit.TransposedMatMul") ||
      node.is("frit.Attention")) {
    return entry->types.contains(kHalfTypes.contains(KernelType(node)) ? kFloat32 : KernelType(node));
  }
  Graph trial(node.graph().ops());
  Node* copy = Isolate(node, trial);
  const StatusOr<Node*> twin = copy == nullptr ? nullptr : Widener(trial, /*rounds=*/false).Widen(copy);
  return twin.ok() && *twin != nullptr && kernels.Supports(**twin);
}

Status WidenHalfPrecision(Graph& graph, const Provider* provider, const KernelTable& kernels) {
  Widener widener(graph, graph.keeps_half_precision);
  for (Node* node : graph.nodes()) {
    if (node->erased() || node->provider != provider) continue;
    if (ShouldWiden(*node, widener.ReadsWidened(*node), kernels)) FRIT_TRY(widener.Widen(node).status());
  }
  graph.ReleaseUnusedConstants();
  return OkStatus();
}

}  // namespace frit::cpu
