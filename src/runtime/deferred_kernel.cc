#include <algorithm>
#include <mutex>

#include "src/ops/deferred.h"
#include "src/runtime/program.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

// Compiles its node for the ranks of the operands. If the ranks were known already, it is their extents that were
// missing, and it compiles for those.
class DeferredKernel final : public Kernel {
 public:
  DeferredKernel(const Node& node, const CompileContext& context)
      : node_(node),
        providers_(context.providers),
        threads_(context.threads),
        rewrites_{.disabled = context.rewrites.disabled,
                  .allows_tf32 = context.rewrites.allows_tf32,
                  .max_autotune = context.rewrites.max_autotune},
        needs_extents_(
            std::ranges::all_of(node.inputs(), [](const Value* x) { return x == nullptr || x->has_shape(); })) {}

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> operands, ThreadPool& pool) const override {
    std::vector<Datum> inputs;
    Shape key;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!IsFed(i)) continue;
      const Shape& shape = inputs.emplace_back(operands[i]).tensor().shape();
      key.push_back(std::ssize(shape));
      if (needs_extents_) key.insert(key.end(), shape.begin(), shape.end());
    }
    FRIT_ASSIGN(const std::shared_ptr<const Compiled> compiled, FindOrCompile(key, operands));
    return compiled->program->Run(inputs, pool);
  }

 private:
  // Each holds its own packed weights.
  static constexpr size_t kMaxPrograms = 16;

  struct Compiled {
    explicit Compiled(const OpRegistry& ops) : graph(ops) {}

    Graph graph;
    std::unique_ptr<Program> program;
  };

  bool IsFed(size_t input) const { return node_.input(input) != nullptr && node_.input(input)->constant() == nullptr; }

  StatusOr<std::shared_ptr<const Compiled>> FindOrCompile(const Shape& key, Span<const Datum> operands) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = programs_.find(key); found != programs_.end()) return found->second;
    FRIT_ASSIGN(std::shared_ptr<const Compiled> compiled, Compile(operands));
    if (programs_.size() == kMaxPrograms) programs_.clear();
    return programs_[key] = std::move(compiled);
  }

  StatusOr<std::shared_ptr<const Compiled>> Compile(Span<const Datum> operands) const {
    auto compiled = std::make_shared<Compiled>(node_.graph().ops());
    Graph& graph = compiled->graph;
    Values inputs(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value* input = node_.input(i);
      if (input == nullptr) continue;
      const Tensor& tensor = operands[i].tensor();
      Dims shape = ToDims(tensor.shape());
      for (size_t axis = 0; axis < shape.size() && !needs_extents_; ++axis) {
        if (!input->has_shape() || !input->shape()[axis].is_constant()) shape[axis] = Dim::Unknown();
      }
      inputs[i] =
          IsFed(i) ? graph.AddInput(input->name, Fact::OfTensor(tensor.dtype(), shape)) : graph.AddConstant(tensor);
    }
    Builder builder(graph);
    builder.set_name(node_.name);
    const Values results = Resume(builder, node_, inputs);
    FRIT_TRY(builder.status());
    for (size_t i = 0; i < results.size(); ++i) {
      graph.AddOutput("", node_.output(i) != nullptr ? results[i] : graph.AddConstant(Tensor::Scalar(0, kBool)));
    }
    RewriteLog log;
    FRIT_ASSIGN(compiled->program, Program::Compile(graph, {providers_, threads_, log, /*strict=*/false, rewrites_}));
    return compiled;
  }

  const Node& node_;
  Providers providers_;
  int threads_;
  RewriteOptions rewrites_;
  bool needs_extents_;
  mutable std::mutex mutex_;
  mutable std::map<Shape, std::shared_ptr<const Compiled>> programs_;
};

}  // namespace

void AddDeferredKernel(KernelTable& table, const CompileContext& context) {
  table.AddFactory("frit.Deferred", kAllTypes,
                   [&context](const Node& node) { return std::make_unique<DeferredKernel>(node, context); });
}

}  // namespace frit
