#include "src/generate/stitching.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "src/generate/network.h"
#include "src/ops/inline.h"

namespace frit::generate {
namespace {

constexpr std::string_view kTokensInput = "input_ids";

std::string UsualName(const std::string& name, const Aliases& aliases) {
  for (const auto& [own, usual] : aliases) {
    if (name == own) return usual;
    const size_t gap = own.find("%d");
    std::string_view layer = name;
    if (gap != std::string::npos && absl::ConsumePrefix(&layer, own.substr(0, gap)) &&
        absl::ConsumeSuffix(&layer, own.substr(gap + 2)) && !layer.empty() &&
        std::ranges::all_of(layer, absl::ascii_isdigit)) {
      return absl::StrReplaceAll(usual, {{"%d", layer}});
    }
  }
  return name;
}

// Copies `body` into `graph`, which gets its outputs, and those of its inputs that are not `computed` there.
Status Adopt(Graph& graph, const Graph& body, const Aliases& aliases, const std::map<std::string, Value*>& computed) {
  Values arguments;
  for (const Value* input : body.inputs()) {
    const std::string name = UsualName(input->name, aliases);
    const auto found = computed.find(name);
    FRIT_REQUIRE(found != computed.end() || FindInput(graph, name) == nullptr, "two inputs would be called '", name,
                 "'");
    arguments.push_back(found != computed.end() ? found->second : graph.AddInput(name, input->fact));
  }
  Builder b(graph);
  FRIT_ASSIGN(const Values results, Inline(b, body, arguments));
  for (size_t i = 0; i < results.size(); ++i) graph.AddOutput(UsualName(body.output_names()[i], aliases), results[i]);
  return OkStatus();
}

StatusOr<Tensor> NoFeatures(const Value& input) {
  Shape shape;
  for (const Dim& dim : input.fact.shape.value_or(Dims())) shape.push_back(dim.is_constant() ? dim.value() : 0);
  FRIT_REQUIRE(std::ranges::count(shape, 0) > 0 && input.dtype() != kUndefined, "its input '", input.name, "' is ",
               input.fact.ToString(), ", which cannot be left empty for text");
  return Tensor::Allocate(input.dtype(), shape);
}

}  // namespace

Status Rename(std::unique_ptr<Graph>& graph, const Aliases& aliases) {
  const auto is_unusual = [&](const std::string& name) { return UsualName(name, aliases) != name; };
  if (std::ranges::none_of(graph->inputs(), is_unusual, &Value::name) &&
      std::ranges::none_of(graph->output_names(), is_unusual)) {
    return OkStatus();
  }
  auto renamed = std::make_unique<Graph>(graph->ops());
  FRIT_TRY(Adopt(*renamed, *graph, aliases, {}));
  graph = std::move(renamed);
  return OkStatus();
}

Status PrependEmbedding(std::unique_ptr<Graph>& decoder, const Graph& embedding) {
  const Value* own_tokens = FindInput(embedding, kTokensInput);
  FRIT_REQUIRE(own_tokens != nullptr && !embedding.outputs().empty(), "it takes no ", kTokensInput,
               ", or gives nothing");
  // The decoder's other inputs share its names for the batch and the length.
  Fact fact = own_tokens->fact;
  if (const Value* embeddings = FindInput(*decoder, kEmbeddingsInput);
      embeddings->has_shape() && embeddings->rank() == 3) {
    fact.shape = Dims{embeddings->shape()[0], embeddings->shape()[1]};
  }
  auto whole = std::make_unique<Graph>(decoder->ops());
  Value* tokens = whole->AddInput(std::string(kTokensInput), fact);

  Builder b(*whole);
  Values arguments;
  for (const Value* input : embedding.inputs()) {
    if (input == own_tokens || input->uses().empty()) {
      arguments.push_back(tokens);
      continue;
    }
    FRIT_ASSIGN(Tensor none, NoFeatures(*input));
    arguments.push_back(b.Constant(std::move(none)));
  }
  FRIT_ASSIGN(const Values results, Inline(b, embedding, arguments));
  std::map<std::string, Value*> computed = {{std::string(kTokensInput), tokens}};
  for (size_t i = 0; i < results.size(); ++i) computed.emplace(embedding.output_names()[i], results[i]);
  computed.emplace(kEmbeddingsInput, results[0]);
  for (auto& [name, value] : computed) {
    if (const Value* input = FindInput(*decoder, name)) value = b.Cast(value, input->dtype());
  }
  FRIT_TRY(b.status());
  FRIT_TRY(Adopt(*whole, *decoder, {}, computed));
  decoder = std::move(whole);
  return OkStatus();
}

}  // namespace frit::generate
