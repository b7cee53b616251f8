#include "src/runtime/derived_weights.h"

#include <algorithm>

#include "src/base/digest.h"
#include "src/base/memory_account.h"
#include "src/ops/builder.h"
#include "src/runtime/program.h"

namespace frit {
namespace {

// Once their shape rules pass, these cannot fail, and give the same bits on every processor.
constexpr std::string_view kOperators[] = {"Cast", "Concat", "DequantizeLinear", "Mul", "Slice", "Transpose"};
// A smaller tensor is read at once.
constexpr size_t kLarge = 16 << 10;
constexpr size_t kMaxHashedBytes = 256 << 10;
// Each result reads its operands anew, which many thin slices of one weight must not.
constexpr size_t kMaxReadPerResult = 4;
// An origin spells out all the work behind its tensor, so this bounds that work and the depth of its calls.
constexpr size_t kMaxOriginLength = 2 << 10;

// Such as "Transpose(perm=[1, 0] float32[2, 3]ORIGIN)". Empty if the result is better computed now.
std::string OriginOf(const Node& node, size_t result_bytes) {
  std::string origin = StrCat(node.op(), "(");
  for (const auto& [name, attribute] : node.attributes.entries()) {
    if (const auto* number = std::get_if<int64_t>(&attribute.value())) {
      absl::StrAppend(&origin, name, "=", *number, " ");
    } else if (const auto* numbers = std::get_if<Shape>(&attribute.value())) {
      absl::StrAppend(&origin, name, "=", ToString(*numbers), " ");
    } else if (const auto* text = std::get_if<std::string>(&attribute.value())) {
      absl::StrAppend(&origin, name, "=", DigestOf(*text), " ");
    } else {
      return "";
    }
  }
  size_t unread_bytes = 0;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) {
      const Tensor& operand = *input->constant();
      const bool is_named = !operand.origin().empty();
      if (operand.dtype() == kString || (!is_named && operand.bytes() > kMaxHashedBytes)) return "";
      absl::StrAppend(&origin, input->fact.ToString(),
                      is_named ? std::string(operand.origin()) : DigestOf({operand.data<char>(), operand.bytes()}));
      unread_bytes += is_named ? operand.bytes() : 0;
    }
    origin += ' ';
  }
  origin.back() = ')';
  const bool pays = unread_bytes > 0 && unread_bytes / kMaxReadPerResult <= result_bytes;
  return pays && origin.size() <= kMaxOriginLength ? origin : "";
}

// A node, apart from its graph.
struct Derivation {
  StatusOr<Buffer> operator()(ThreadPool* /*pool*/) const {
    const MemoryAccount::Scope uncharged(nullptr);  // As with a weight in a file, whoever keeps it pays.
    Graph graph(*ops);
    Values inputs;
    for (const Tensor& operand : operands) {
      // A copy goes with this call, where the operand's own elements would stay as long as the result.
      FRIT_ASSIGN(Tensor copy, operand.borrowed() ? operand.Clone() : operand);
      inputs.push_back(operand.defined() ? graph.AddConstant(std::move(copy)) : nullptr);
    }
    Builder builder(graph);
    graph.AddOutput("", builder.MultiOp(*def, inputs, 1, attributes)[0]);
    FRIT_TRY(builder.status());
    RewriteLog log;
    ThreadPool pool(threads);
    FRIT_ASSIGN(const std::unique_ptr<Program> program, Program::Compile(graph, {host, threads, log}));
    FRIT_ASSIGN(const std::vector<Datum> results, program->Run({}, pool));
    const auto result = std::make_shared<Tensor>(results[0].tensor());
    return Buffer(result, result->mutable_data());
  }

  const OpRegistry* ops;
  const OpDef* def;
  Attributes attributes;
  std::vector<Tensor> operands;
  Providers host;
  int threads;
};

}  // namespace

Tensor DeriveWeight(const Node& node, const Providers& host, int threads) {
  if (std::ranges::count(kOperators, node.op()) == 0 || !host.back()->Supports(node)) return {};
  const Value& result = *node.output();
  const std::optional<Shape> shape = result.has_shape() ? ToShape(result.shape()) : std::nullopt;
  // Shape rules read indices, but not those that are lazy.
  if (!shape || (kIndexTypes | kString).contains(result.dtype())) return {};
  const size_t bytes = CheckedByteSize(*shape, ElementSize(result.dtype())).value_or(0);
  std::string origin = bytes >= kLarge ? OriginOf(node, bytes) : "";
  if (origin.empty()) return {};

  Derivation derivation = {&node.graph().ops(), &node.def(), node.attributes, {}, host, threads};
  for (const Value* input : node.inputs())
    derivation.operands.push_back(input != nullptr ? *input->constant() : Tensor());
  return Tensor::Lazy(result.dtype(), *shape, std::move(derivation), std::move(origin));
}

}  // namespace frit
