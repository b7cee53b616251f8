#include "src/runtime/evaluator.h"

#include "src/base/hash_map.h"
#include "src/ops/inline.h"
#include "src/runtime/derived_weights.h"
#include "src/runtime/program.h"

namespace frit {
namespace {

// Unpacking a weight may multiply its size.
constexpr size_t kMaxGrowth = 16;
constexpr size_t kBaseAllowance = 64 << 20;

size_t ConstantBytes(const Graph& graph) {
  HashSet<const Value*> seen;
  size_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() != nullptr && seen.insert(input).second)
        bytes += input->constant()->bytes();
    }
    for (const Graph* body : Subgraphs(*node)) bytes += ConstantBytes(*body);
  }
  return bytes;
}

// A result of unknown size, such as NonZero's, is a small multiple of the operand's.
size_t BytesOf(const Value* value) {
  const std::optional<Shape> shape = value != nullptr && value->has_shape() ? ToShape(value->shape()) : std::nullopt;
  return shape ? CheckedByteSize(*shape, ElementSize(value->dtype())).value_or(SIZE_MAX / 2) : 0;
}

}  // namespace

Evaluator::Evaluator(const Graph& graph, const Providers& host, ThreadPool& pool)
    : host_(host), pool_(pool), allowance_(kBaseAllowance + kMaxGrowth * ConstantBytes(graph)) {}

StatusOr<std::vector<Datum>> Evaluator::operator()(const Node& node) {
  // An operand that nothing else reads makes room for the results.
  size_t room = allowance_;
  for (const Value* input : node.inputs())
    room += input != nullptr && input->only_user() != nullptr ? BytesOf(input) : 0;
  for (const Value* output : node.outputs()) {
    if (BytesOf(output) > room) return absl::ResourceExhaustedError("the result is too large to keep");
    room -= BytesOf(output);
  }
  if (Tensor derived = DeriveWeight(node, host_, pool_.threads()); derived.defined()) {
    allowance_ = room;
    return std::vector<Datum>{std::move(derived)};
  }
  Graph graph(node.graph().ops());
  const Node* copy = Isolate(node, graph);
  FRIT_REQUIRE(copy != nullptr, "the operands do not fit");
  for (Value* output : copy->outputs()) {
    graph.AddOutput("", output != nullptr ? output : graph.AddConstant(Tensor::Scalar(0, kBool)));
  }
  RewriteLog log;
  FRIT_ASSIGN(const std::unique_ptr<Program> program, Program::Compile(graph, {host_, pool_.threads(), log}));
  FRIT_ASSIGN(std::vector<Datum> results, program->Run({}, pool_));
  allowance_ = room;
  return results;
}

}  // namespace frit
