#include "src/quantize/prepare.h"

#include <algorithm>

#include "src/ops/inline.h"
#include "src/passes/pass.h"
#include "src/runtime/evaluator.h"

namespace frit::quantize {
namespace {

constexpr std::string_view kPasses[] = {"fold_constants", "drop_unread_weights", "fold_conv"};
// They stand between a weight and the operator that can be quantised.
constexpr std::string_view kTakenApart[] = {"Identity",
                                            "com.microsoft.Attention",
                                            "com.microsoft.EmbedLayerNormalization",
                                            "com.microsoft.FusedConv",
                                            "com.microsoft.FusedGemm",
                                            "com.microsoft.FusedMatMul",
                                            "com.microsoft.GemmFastGelu",
                                            "frit.EmbedLayerNormalization",
                                            "frit.Linear"};

bool IsWeight(const Use& use) {
  const Node& node = *use.node;
  return use.index == 0 ? node.is("Gather") || node.is("Transpose")
                        : use.index == 1 && (node.is("MatMul") || node.is("Gemm") || node.is("Conv"));
}

// Some exporters list every initializer as an input too, which would leave nothing to quantise.
Status FreezeListedWeights(Model& model) {
  const auto has_default = [&](const Value* input) {
    const auto found = model.defaults.find(input->name);
    return found != model.defaults.end() && found->second.count() > 0;
  };
  const Graph& listed = *model.graph;
  const auto is_weight = [&](const Value* input) {
    return has_default(input) && std::ranges::any_of(input->uses(), IsWeight);
  };
  if (std::ranges::none_of(listed.inputs(), is_weight)) return OkStatus();

  auto graph = std::make_unique<Graph>(listed.ops());
  Values arguments;
  for (const Value* input : listed.inputs()) {
    arguments.push_back(has_default(input)
                            ? graph->AddConstant(model.defaults.extract(input->name).mapped(), input->name)
                            : graph->AddInput(input->name, input->fact));
  }
  Builder builder(*graph);
  FRIT_ASSIGN(const Values results, Inline(builder, listed, arguments));
  for (size_t i = 0; i < results.size(); ++i) graph->AddOutput(listed.output_names()[i], results[i]);
  model.graph = std::move(graph);
  return OkStatus();
}

// Folding must not undo a quantisation, or spell out a mask. Half-precision weights may be widened.
bool KeepsFileSmall(const Node& node) {
  constexpr int64_t kFewElements = 1024;
  if (node.is("DequantizeLinear") || (node.is("Cast") && ElementSize(node.input(0)->dtype()) == 1)) return false;
  int64_t room = kFewElements;
  for (const Value* input : node.inputs()) room += input != nullptr ? input->constant()->count() : 0;
  return std::ranges::all_of(node.outputs(), [&](const Value* output) {
    return output == nullptr || (output->has_shape() && Product(output->shape()).upper_bound() <= room);
  });
}

}  // namespace

Status ExposeWeights(Model& model, const Providers& host, ThreadPool& pool) {
  FRIT_TRY(FreezeListedWeights(model));
  PassOptions options;
  for (const std::string_view pass : PassNames()) {
    if (std::ranges::count(kPasses, pass) == 0) options.disabled.emplace(pass);
  }
  RewriteLog log;
  Evaluator evaluator(*model.graph, host, pool);
  return RunPasses(*model.graph,
                   {.options = options,
                    .log = log,
                    .has_kernel = [](const Node& node) { return std::ranges::count(kTakenApart, node.op()) == 0; },
                    .evaluate = [&](const Node& node) -> StatusOr<std::vector<Datum>> {
                      if (!KeepsFileSmall(node)) return Unsupported("the result would enlarge the file");
                      return evaluator(node);
                    }});
}

}  // namespace frit::quantize
