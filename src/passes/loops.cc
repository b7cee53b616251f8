// Rewrites that move work and weights across the border of a body.

#include <algorithm>
#include <numeric>

#include "src/graph/constants.h"
#include "src/ops/control/bodies.h"
#include "src/ops/shape_context.h"
#include "src/passes/passes.h"
#include "src/passes/rewrite.h"

namespace frit::passes {
namespace {

using ops::Carried;

// A Loop or a Scan, with the graphs on both sides of it.
struct Loop {
  // The node's input for one of the body's; null for any other value.
  Value* OperandOf(const Value* parameter) const { return node.input(IndexOf(parameter)); }
  size_t IndexOf(const Value* parameter) const {
    return std::ranges::find(body.inputs(), parameter) - body.inputs().begin();
  }
  bool IsCaptured(const Value* value) const {
    return IndexOf(value) >= ops::OperandCount(node) && OperandOf(value) != nullptr;
  }

  // Lets the body read an outer value, of which it is to know `fact`.
  Value* Capture(Value* value, Fact fact) const {
    fact.contents = Tensor();
    outer.SetInput(&node, node.inputs().size(), value);
    node.attributes.Set("captures", node.attributes.GetInt("captures") + 1);
    return body.AddInput(value->name, std::move(fact));
  }

  Graph& outer;
  Node& node;
  Graph& body;
};

Status ForEachLoop(Graph& graph, absl::FunctionRef<Status(const Loop&)> rewrite) {
  for (Node* node : graph.nodes()) {
    if (!node->erased() && (node->is("Loop") || node->is("Scan")))
      FRIT_TRY(rewrite({graph, *node, node->attributes.GetGraph("body")}));
  }
  return OkStatus();
}

// Whether the value steps once through a range: the number of the iteration, or a carried integer that follows it.
bool IsCounter(const Loop& loop, const Value* value) {
  for (const Node* step = value->producer(); step != nullptr && (step->is("Cast") || step->def().is(Trait::kView));
       step = value->producer()) {
    value = step->input(0);
  }
  if (loop.node.is("Loop") && value == loop.body.inputs()[0]) return true;
  return std::ranges::any_of(ops::CarriedValues(loop.node), [&](const Carried& carried) {
    const Node* next = loop.body.outputs()[carried.output]->producer();
    if (loop.body.inputs()[carried.input] != value || next == nullptr || !(next->is("Add") || next->is("Sub")))
      return false;
    return std::ranges::count(next->inputs(), value) == 1 && std::abs(ScalarOf(Other(*next, value)).value_or(0)) == 1;
  });
}

// Builds `linear` before the loop, on all of `sequence`. Null unless that has its rows on `axis`, and cannot fail.
StatusOr<Value*> ProjectAll(const Loop& loop, const Node& linear, Value* sequence, int64_t axis,
                            std::string_view rule) {
  if (!sequence->has_shape() || !linear.output()->has_shape() || !linear.input(0)->has_shape()) return nullptr;
  const auto rank = static_cast<int64_t>(sequence->rank());
  const Tensor& weight = *linear.input(1)->constant();
  if (rank < 2 || axis == -1 || axis == rank - 1 || weight.rank() != 2 ||
      sequence->shape().back() != weight.shape()[linear.attributes.GetBool("transposed") ? 1 : 0]) {
    return nullptr;
  }
  Builder builder(loop.outer, &loop.node, rule);
  Values inputs = {sequence};
  for (size_t i = 1; i < linear.inputs().size(); ++i) inputs.push_back(builder.Constant(*linear.input(i)->constant()));
  Value* projected = Rebuild(builder, linear, inputs)[0];
  FRIT_TRY(builder.status());
  return projected;
}

// Returns whether it moved the node.
StatusOr<bool> HoistProjection(const Loop& loop, Node& linear, std::string_view rule) {
  Value* x = linear.input(0);
  if (const Node* gather = x->ProducedBy("Gather")) {
    Value *sequence = gather->input(0), *index = gather->input(1);
    if (!loop.IsCaptured(sequence) || !sequence->has_shape() || !IsCounter(loop, index)) return false;
    FRIT_ASSIGN(Value * projected,
                ProjectAll(loop, linear, loop.OperandOf(sequence), gather->attributes.GetInt("axis"), rule));
    if (projected == nullptr) return false;
    // The body may have symbols of its own for the leading extents.
    Dims shape = sequence->shape();
    shape.back() = projected->shape().back();
    Builder builder(loop.body, &linear, rule);
    const Values row = Rebuild(builder, *gather, {loop.Capture(projected, Fact::OfTensor(x->dtype(), shape)), index});
    FRIT_TRY(builder.status());
    Replace(loop.body, &linear, row);
    return true;
  }

  if (!loop.node.is("Scan") || x->only_user() != &linear) return false;
  FRIT_ASSIGN(const ops::ScanLayout layout, ops::ScanLayout::Of(loop.node));
  const size_t index = loop.IndexOf(x);
  if (index < layout.states || index >= ops::OperandCount(loop.node)) return false;
  // A size that the body computes may come from the symbols of this input's last extent.
  if (!x->has_shape() || x->shape().empty() || !x->shape().back().is_constant()) return false;
  FRIT_ASSIGN(Value * projected,
              ProjectAll(loop, linear, loop.OperandOf(x), layout.inputs[index - layout.states].axis, rule));
  if (projected == nullptr) return false;
  loop.outer.SetInput(&loop.node, index, projected);
  x->fact = linear.output()->fact;
  Replace(loop.body, &linear, {x});
  return true;
}

// Whether `piece` has one shape in all iterations, and nothing in the body measures the `whole` that it is added to.
bool CanStack(const Loop& loop, const Value* whole, const Value* piece) {
  if (!piece->has_shape() || !whole->has_shape()) return false;
  Dims fixed;
  for (const Value* parameter : loop.body.inputs()) {
    if (!loop.IsCaptured(parameter) || !parameter->has_shape()) continue;
    std::ranges::copy_if(parameter->shape(), std::back_inserter(fixed), &Dim::is_symbol);
  }
  const auto are_fixed = [&](const Dims& dims) {
    return std::ranges::all_of(dims, [&](const Dim& dim) { return dim.DependsOnlyOn(fixed); });
  };
  return are_fixed(piece->shape()) && std::ranges::all_of(loop.body.nodes(), [&](const Node* part) {
           return !part->is("frit.Dims") || are_fixed(part->attributes.GetDims("dims"));
         });
}

// Lays the items of `stack` end to end along their `axis`.
Value* Unstacked(Builder& b, Value* stack, int axis) {
  const auto rank = static_cast<int64_t>(stack->rank());
  Shape permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin(), permutation.begin() + 1, permutation.begin() + axis + 1);
  Values extents;
  for (int64_t i = 1; i < rank; ++i) extents.push_back(b.Extent(stack, i));
  extents[axis] = b.Op("Mul", {b.Extent(stack, 0), extents[axis]});
  return b.Op("Reshape", {b.Transpose(stack, permutation), b.Op("Concat", extents, {{"axis", 0}})}, {{"allowzero", 1}});
}

}  // namespace

// TensorFlow's loops carry all that they read, their weights too. As captured values, constants are packed and fused.
Status CaptureInvariants(Graph& graph, const PassContext& context) {
  return ForEachLoop(graph, [&](const Loop& loop) {
    for (const auto& [operand, input, output] : ops::CarriedValues(loop.node)) {
      Value *outer = loop.node.input(operand), *parameter = loop.body.inputs()[input];
      const Value* next = loop.body.outputs()[output];
      while (const Node* identity = next->ProducedBy("Identity")) next = identity->input(0);
      if (next != parameter || parameter->only_user() == loop.body.return_node() || parameter->fact.optional ||
          parameter->fact.kind != Kind::kTensor) {
        continue;
      }
      loop.body.ReplaceUses(parameter, loop.Capture(outer, outer->fact));
      loop.body.SetInput(loop.body.return_node(), output, parameter);
      context.log.Applied("capture_invariants", loop.node);
    }
    return OkStatus();
  });
}

// A body has its own copy of each constant that it captures, which its kernels pack. A scalar takes the operand's
// place, so that the weight is not held twice.
Status DropUnreadWeights(Graph& graph, const PassContext& context) {
  constexpr size_t kLeastBytes = 1024;
  for (Node* node : graph.nodes()) {
    if (!node->is("If") && !node->is("Loop") && !node->is("Scan")) continue;
    const std::vector<Graph*> bodies = Subgraphs(*node);
    const std::vector<Carried> carried = ops::CarriedValues(*node);
    for (size_t operand = 0; operand < node->inputs().size(); ++operand) {
      Value* weight = node->input(operand);
      const auto link = std::ranges::find(carried, operand, &Carried::operand);
      if (weight == nullptr || weight->constant() == nullptr || weight->constant()->bytes() < kLeastBytes ||
          !kNumberTypes.contains(weight->dtype()) || (operand < ops::OperandCount(*node) && link == carried.end())) {
        continue;
      }
      const auto parameter_of = [&](const Graph* body) {
        return body->inputs()[body->inputs().size() - (node->inputs().size() - operand)];
      };
      const auto ignores_it = [&](const Graph* body) {
        const Value* parameter = parameter_of(body);
        if (parameter->has_shape() && !ToShape(parameter->shape())) return false;  // It binds a symbol.
        if (link == carried.end()) return parameter->uses().empty();
        return parameter->uses().size() == 1 && body->outputs()[link->output] == parameter;
      };
      if (!std::ranges::all_of(bodies, ignores_it)) continue;
      if (Value* result = link != carried.end() ? node->output(link - carried.begin()) : nullptr)
        graph.ReplaceUses(result, weight);
      graph.SetInput(node, operand, graph.AddConstant(Tensor::Scalar(0, weight->dtype())));
      for (const Graph* body : bodies) parameter_of(body)->fact = Fact::OfTensor(weight->dtype(), Dims());
      context.log.Applied("drop_unread_weights", *node);
    }
  }
  return OkStatus();
}

// A recurrent layer that is spelled out multiplies one row of its input by the same weights in each iteration. One GEMM
// of all rows reads those weights once.
Status HoistProjections(Graph& graph, const PassContext& context) {
  constexpr std::string_view kRule = "hoist_projections";
  return ForEachLoop(graph, [&](const Loop& loop) -> Status {
    for (Node* linear : loop.body.nodes()) {
      const auto is_constant = [](const Value* value) { return value != nullptr && value->constant() != nullptr; };
      if (linear->erased() || !linear->is("frit.Linear") || linear->inputs().size() > 3 ||
          linear->attributes.GetBool("wide_result") ||
          !std::all_of(linear->inputs().begin() + 1, linear->inputs().end(), is_constant)) {
        continue;
      }
      FRIT_ASSIGN(const bool has_moved, HoistProjection(loop, *linear, kRule));
      if (has_moved) context.log.Applied(kRule, *linear);
    }
    return OkStatus();
  });
}

// A carried value that only grows, by a Concat in each iteration, is copied whole each time. Its pieces become a scan
// output instead, and are joined once.
Status StackPieces(Graph& graph, const PassContext& context) {
  constexpr std::string_view kRule = "stack_pieces";
  return ForEachLoop(graph, [&](const Loop& loop) -> Status {
    const std::vector<Carried> carried = ops::CarriedValues(loop.node);
    for (size_t i = 0; i < carried.size() && loop.node.is("Loop"); ++i) {
      Value *whole = loop.body.inputs()[carried[i].input], *last = loop.node.output(i);
      Node* concat = SoleProducer(loop.body.outputs()[carried[i].output], "Concat");
      if (last == nullptr || concat == nullptr || whole->only_user() != concat || concat->inputs().size() != 2)
        continue;
      Value* piece = Other(*concat, whole);
      if (!CanStack(loop, whole, piece)) continue;
      FRIT_ASSIGN(const int axis, NormalizeAxis(concat->attributes.GetInt("axis"), piece->rank()));
      const bool appends = concat->input(0) == whole;

      loop.body.AddOutput("", piece);
      loop.body.SetInput(loop.body.return_node(), carried[i].output, whole);
      loop.body.EraseIfDead(concat);
      while (loop.node.outputs().size() + 1 < loop.body.outputs().size()) graph.AddResult(&loop.node);
      FRIT_TRY(Infer(loop.node));

      Builder b(graph, loop.node.next(), kRule);
      b.set_name(loop.node.name);
      Value *stack = loop.node.outputs().back(), *first = loop.node.input(carried[i].operand);
      Value* pieces = Unstacked(b, appends ? stack : b.Slice(stack, 0, -1, INT64_MIN, -1), axis);
      Value* joined = b.Op("Concat", appends ? Values{first, pieces} : Values{pieces, first}, {{"axis", axis}});
      FRIT_TRY(b.status());
      joined->name = last->name;
      graph.ReplaceUses(last, joined);
      context.log.Applied(kRule, loop.node);
    }
    return OkStatus();
  });
}

}  // namespace frit::passes
