#include "src/ops/control/bodies.h"

#include <algorithm>

namespace frit::ops {
namespace {

bool HaveOneType(const Fact& a, const Fact& b) {
  return a.kind == b.kind && (a.dtype == b.dtype || a.dtype == kUndefined || b.dtype == kUndefined);
}

// The list attribute `name`, or zeros.
StatusOr<Shape> ListOrZeros(const Attributes& attributes, std::string_view name, size_t count) {
  const Attribute* list = attributes.Find(name);
  if (list == nullptr) return Shape(count);
  FRIT_REQUIRE(list->type() == AttributeType::kInts && attributes.GetInts(name).size() == count, "attribute '", name,
               "' must list ", count, " integers");
  return attributes.GetInts(name);
}

StatusOr<std::vector<ScanLayout::Axis>> ReadAxes(const Attributes& attributes, std::string_view prefix, size_t count) {
  FRIT_ASSIGN(const Shape axes, ListOrZeros(attributes, StrCat(prefix, "_axes"), count));
  FRIT_ASSIGN(const Shape directions, ListOrZeros(attributes, StrCat(prefix, "_directions"), count));
  std::vector<ScanLayout::Axis> result(count);
  for (size_t i = 0; i < count; ++i) result[i] = {axes[i], directions[i] != 0};
  return result;
}

}  // namespace

OpDef& DefineWithBodies(OpRegistry& ops, std::string_view name) {
  return ops.Define(name).Attr("captures", 0).Is(Trait::kSelfSized);
}

size_t OperandCount(const Node& node) { return node.inputs().size() - node.attributes.GetInt("captures"); }

Status CheckSignature(const Node& node, std::string_view body, size_t inputs, size_t outputs) {
  const Graph& graph = node.attributes.GetGraph(body);
  const size_t declared = graph.inputs().size() - node.attributes.GetInt("captures");
  FRIT_REQUIRE(declared == inputs, body, " has ", declared, " inputs, expected ", inputs);
  FRIT_REQUIRE(graph.outputs().size() >= outputs, body, " has ", graph.outputs().size(), " outputs, expected ",
               outputs);
  return OkStatus();
}

Status Receive(const Fact& operand, Fact& input) {
  const bool is_declared = input.kind != Kind::kTensor || input.dtype != kUndefined;
  FRIT_REQUIRE(!is_declared || HaveOneType(operand, input), "the body expects ", input.ToString(), ", but gets ",
               operand.ToString());
  input = {.kind = operand.kind,
           .optional = operand.optional || input.optional,
           .dtype = operand.dtype == kUndefined ? input.dtype : operand.dtype};
  return OkStatus();
}

StatusOr<Fact> Either(const Fact& a, const Fact& b) {
  FRIT_REQUIRE(HaveOneType(a, b), "one value would be both ", a.ToString(), " and ", b.ToString());
  Fact fact{.kind = a.kind, .optional = a.optional || b.optional, .dtype = a.dtype == kUndefined ? b.dtype : a.dtype};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return fact;
  fact.shape = a.shape;
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*fact.shape)[axis] = Dim::Unknown();
  }
  return fact;
}

StatusOr<Fact> Stacked(const Node& node, const Fact& item, int64_t axis, const Dim& count) {
  FRIT_REQUIRE(item.kind == Kind::kTensor, "a scan output is a ", Name(item.kind), ", expected a tensor");
  Fact fact = Fact::OfTensor(item.dtype, item.shape);
  if (!fact.shape) return fact;
  Dims symbols;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || !input->has_shape()) continue;
    std::ranges::copy_if(input->shape(), std::back_inserter(symbols), &Dim::is_symbol);
  }
  for (Dim& extent : *fact.shape) {
    if (!extent.DependsOnlyOn(symbols)) extent = Dim::Unknown();
  }
  FRIT_ASSIGN(const int position, NormalizeAxis(axis, fact.shape->size() + 1));
  fact.shape->insert(fact.shape->begin() + position, count);
  return fact;
}

std::vector<Carried> CarriedValues(const Node& node) {
  std::vector<Carried> carried;
  if (node.is("Loop")) {
    for (size_t i = 2; i < OperandCount(node); ++i) carried.push_back({i, i, i - 1});
  } else if (node.is("Scan")) {
    const size_t states = OperandCount(node) - node.attributes.GetInt("num_scan_inputs");
    for (size_t i = 0; i < states; ++i) carried.push_back({i, i, i});
  }
  return carried;
}

const Graph* TakenBranch(const Node& node) {
  if (!node.is("If")) return nullptr;
  const std::optional<Dims>& condition = node.input(0)->fact.elements;
  if (!condition || condition->size() != 1 || !condition->front().is_constant()) return nullptr;
  return &node.attributes.GetGraph(condition->front() == 0 ? "else_branch" : "then_branch");
}

StatusOr<ScanLayout> ScanLayout::Of(const Attributes& attributes, size_t operands, std::optional<size_t> results) {
  const Attribute* stated = attributes.Find("num_scan_inputs");
  FRIT_REQUIRE(stated != nullptr && stated->type() == AttributeType::kInt, "attribute 'num_scan_inputs' is missing");
  const int64_t scanned = attributes.GetInt("num_scan_inputs");
  FRIT_REQUIRE(scanned >= 1 && scanned <= static_cast<int64_t>(operands), "num_scan_inputs is ", scanned,
               ", but must be from 1 to ", operands);
  ScanLayout layout{.states = operands - static_cast<size_t>(scanned)};
  FRIT_ASSIGN(layout.inputs, ReadAxes(attributes, "scan_input", scanned));
  if (!results) return layout;
  FRIT_REQUIRE(*results >= layout.states, "the body has ", *results, " outputs, but there are ", layout.states,
               " states");
  FRIT_ASSIGN(layout.outputs, ReadAxes(attributes, "scan_output", *results - layout.states));
  return layout;
}

StatusOr<ScanLayout> ScanLayout::Of(const Node& node) {
  return Of(node.attributes, OperandCount(node), node.attributes.GetGraph("body").outputs().size());
}

}  // namespace frit::ops
