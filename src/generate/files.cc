#include "src/generate/files.h"

#include "src/onnx/model_source.h"

namespace frit::generate {
namespace {

constexpr std::string_view kBranchFlag = "use_cache_branch";

// The decoder's input of positions, which it gets if it has none. Null if that is not an int64 matrix.
Value* PositionsOf(Graph& graph) {
  const Value* tokens = FindInput(graph, "input_ids");
  Value* positions = FindInput(graph, "position_ids");
  if (positions == nullptr && tokens != nullptr) {
    positions = graph.AddInput("position_ids", Fact::OfTensor(kInt64, tokens->fact.shape));
  }
  const bool fits = positions != nullptr && positions->dtype() == kInt64 && positions->has_shape();
  return fits && positions->rank() == 2 ? positions : nullptr;
}

// The loop owns the cache, and holds a quantised one as floats. The operator still rounds what it appends.
void HoldCacheAsFloats(const Node& attention) {
  constexpr size_t kPastKey = 3, kPastValue = 4;
  for (const size_t input : {kPastKey, kPastValue}) {
    Value* past = attention.input(input);
    if (past == nullptr || past->producer() != nullptr || past->constant() != nullptr) continue;
    if (kFloatTypes.contains(past->dtype()) || !past->has_shape() || past->rank() == 0) continue;
    Dim& size = past->fact.shape->back();
    if (past->dtype() == kUint8 && size.is_constant()) size = 2 * size;  // A byte held two channels.
    past->fact.dtype = attention.input(0)->dtype();
  }
}

// GroupQueryAttention gives each row a past of its own length, for padding on the right. In the loop all rows are
// full, which lets it append as a plain attention does. Its rotation reads the loop's positions, so that rows of
// different lengths can share a step. Returns whether the graph has any.
bool AssumeFullRows(Graph& graph) {
  constexpr size_t kLengths = 5;
  constexpr size_t kTotalLength = 6;
  constexpr size_t kPositionIds = 9;
  bool found = false;
  for (Node* node : graph.nodes()) {
    for (Graph* body : Subgraphs(*node)) found |= AssumeFullRows(*body);
    if (!node->is("com.microsoft.GroupQueryAttention")) continue;
    for (const size_t input : {kLengths, kTotalLength}) graph.SetInput(node, input, nullptr);
    HoldCacheAsFloats(*node);
    if (node->attributes.GetBool("do_rotary") && node->input(kPositionIds) == nullptr && !graph.is_body) {
      graph.SetInput(node, kPositionIds, PositionsOf(graph));
    }
    found = true;
  }
  return found;
}

// No caller replaces an input that has a default.
void FreezeDefaults(Model& model) {
  for (const auto& [name, tensor] : model.defaults) {
    if (name != kBranchFlag) model.graph->ReplaceUses(FindInput(*model.graph, name), model.graph->AddConstant(tensor));
  }
}

class Loader {
 public:
  Loader(const Files& files, const ImportOptions& import, const SessionOptions& options)
      : files_(files), import_(import), options_(options) {}

  // Null for an empty path. `decoder` is the decoder of later steps, or null when that is the one to load. Of a merged
  // file, it takes one branch and the first step the other.
  StatusOr<std::shared_ptr<Graph>> Load(const std::string& path, const Graph* decoder) {
    if (path.empty()) return nullptr;
    FRIT_ASSIGN(Model model, Import(path));
    Graph& graph = *model.graph;
    if (Value* flag = FindInput(graph, kBranchFlag)) {
      const bool is_scalar = flag->has_shape() && flag->rank() == 0;
      const Tensor is_later = Tensor::Scalar(decoder == nullptr, kBool).Reshaped(is_scalar ? Shape() : Shape{1});
      graph.ReplaceUses(flag, graph.AddConstant(is_later));
    }
    // Before the passes: attention weights that an export gives as outputs would stand in the way of fusion.
    CutOutputs(graph, [&](const std::string& name) {
      return name != graph.output_names()[0] && name != "logits" && !name.starts_with("present") &&
             name != "last_hidden_state" && (decoder == nullptr || FindInput(*decoder, name) == nullptr);
    });
    needs_full_rows |= AssumeFullRows(graph);
    RewriteLog log;
    FRIT_TRY(Annotate(Optimize(graph, options_, log), path));
    return std::move(model.graph);
  }

  bool needs_full_rows = false;

 private:
  Status Stitch(Model& model, const std::string& path) const {
    FreezeDefaults(model);
    if (path == files_.encoder) return Rename(model.graph, files_.encoder_aliases);
    FRIT_TRY(Rename(model.graph, files_.decoder_aliases));
    if (FindInput(*model.graph, kEmbeddingsInput) == nullptr) return OkStatus();
    if (files_.embedding.empty()) {
      FRIT_REQUIRE(FindInput(*model.graph, "input_ids") || FindInput(*model.graph, "decoder_input_ids"),
                   "the decoder takes no tokens but ", kEmbeddingsInput,
                   ", and no embedding model is named in genai_config.json or lies beside it as embed_tokens.onnx; "
                   "export it with its embedding, which in onnxruntime-genai's builder is exclude_embeds=false");
      return OkStatus();
    }
    FRIT_ASSIGN(Model embedding, ImportFile(files_.embedding, import_));
    FreezeDefaults(embedding);
    FRIT_TRY(Annotate(Rename(embedding.graph, files_.embedding_aliases), files_.embedding));
    return Annotate(PrependEmbedding(model.graph, *embedding.graph), files_.embedding);
  }

  StatusOr<Model> Import(const std::string& path) const {
    Model imported;
    Loosening loosening;
    FRIT_TRY(ModelSource::OfFile(path, import_).Import(loosening, [&](Model model) {
      FRIT_TRY(Annotate(Stitch(model, path), path));
      // The loop knows which lengths differ, so it need not wait for a run to show that their names are wrong.
      FRIT_REQUIRE(loosening.distinct_dims || !ConfusesLengths(*model.graph), "two lengths have one name");
      imported = std::move(model);
      return OkStatus();
    }));
    return imported;
  }

  const Files& files_;
  const ImportOptions& import_;
  const SessionOptions& options_;
};

}  // namespace

StatusOr<Graphs> LoadGraphs(const Files& files, const ImportOptions& import, const SessionOptions& options) {
  Loader loader(files, import, options);
  Graphs graphs;
  FRIT_ASSIGN(graphs.decoder, loader.Load(files.decoder, nullptr));
  const bool merged = FindInput(*graphs.decoder, kBranchFlag) != nullptr;
  FRIT_ASSIGN(graphs.first, loader.Load(merged ? files.decoder : files.first, graphs.decoder.get()));
  FRIT_ASSIGN(graphs.encoder, loader.Load(files.encoder, graphs.decoder.get()));
  graphs.needs_full_rows = loader.needs_full_rows;
  graphs.disabled_passes = options.passes.disabled;
  return graphs;
}

}  // namespace frit::generate
