#include "src/generate/files.h"

#include <filesystem>

#include "absl/strings/strip.h"
#include "src/onnx/model_source.h"

namespace frit::generate {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMerged = "decoder_model_merged";
constexpr std::string_view kWithPast = "decoder_with_past_model";
constexpr std::string_view kWithoutPast = "decoder_model";
constexpr std::string_view kBranchFlag = "use_cache_branch";

std::string IfPresent(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) ? path.string() : "";
}

StatusOr<fs::path> FindDecoder(const fs::path& folder) {
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const std::string_view name : {kMerged, kWithPast, kWithoutPast, std::string_view("model")}) {
      if (std::string path = IfPresent(place / StrCat(name, ".onnx")); !path.empty()) return path;
    }
  }
  return absl::NotFoundError(StrCat("the folder ", folder.string(), " holds none of ", kMerged, ".onnx, ", kWithPast,
                                    ".onnx, ", kWithoutPast, ".onnx and model.onnx; give the decoder's file"));
}

// An export's configuration lies beside its files, or above their folder "onnx".
std::string FindConfig(const fs::path& folder, std::string_view name) {
  std::error_code error;
  const std::string beside = IfPresent(folder / name);
  return !beside.empty() || fs::absolute(folder / "", error).parent_path().filename() != "onnx"
             ? beside
             : IfPresent(folder / ".." / name);
}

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

class Loader {
 public:
  Loader(const ImportOptions& import, const SessionOptions& options) : import_(import), options_(options) {}

  // Null for an empty path. `decoder` is the decoder of later steps, or null when that is the one to load. Of a merged
  // file, it takes one branch and the first step the other.
  StatusOr<std::shared_ptr<Graph>> Load(const std::string& path, const Graph* decoder) {
    if (path.empty()) return nullptr;
    FRIT_ASSIGN(Model model, Import(path));
    Graph& graph = *model.graph;
    if (const Value* flag = FindInput(graph, kBranchFlag)) {
      const bool is_scalar = flag->has_shape() && flag->rank() == 0;
      model.defaults[flag->name] = Tensor::Scalar(decoder == nullptr, kBool).Reshaped(is_scalar ? Shape() : Shape{1});
    }
    for (const auto& [name, tensor] : model.defaults)
      graph.ReplaceUses(FindInput(graph, name), graph.AddConstant(tensor));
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
  StatusOr<Model> Import(const std::string& path) const {
    Model imported;
    Loosening loosening;
    FRIT_TRY(ModelSource::OfFile(path, import_).Import(loosening, [&](Model model) {
      // The loop knows which lengths differ, so it need not wait for a run to show that their names are wrong.
      FRIT_REQUIRE(loosening.distinct_dims || !ConfusesLengths(*model.graph), "two lengths have one name");
      imported = std::move(model);
      return OkStatus();
    }));
    return imported;
  }

  const ImportOptions& import_;
  const SessionOptions& options_;
};

}  // namespace

StatusOr<Files> Files::Find(const std::string& path) {
  std::error_code error;
  FRIT_ASSIGN(const fs::path decoder, fs::is_directory(path, error) ? FindDecoder(path) : fs::path(path));
  const fs::path folder = decoder.has_parent_path() ? decoder.parent_path() : fs::current_path(error);
  Files files = {.decoder = decoder,
                 .config = FindConfig(folder, "config.json"),
                 .generation_config = FindConfig(folder, "generation_config.json")};

  // The files of one model share what follows their role, as in decoder_model_int8.onnx.
  const std::string name = decoder.filename();
  std::string_view variant = name;
  const bool merged = absl::ConsumePrefix(&variant, kMerged);
  if (!merged && !absl::ConsumePrefix(&variant, kWithPast) && !absl::ConsumePrefix(&variant, kWithoutPast))
    return files;
  const auto sibling = [&](std::string_view role) { return IfPresent(folder / StrCat(role, variant)); };
  files.encoder = sibling("encoder_model");
  if (!merged && !sibling(kWithPast).empty() && !sibling(kWithoutPast).empty()) {
    files.first = sibling(kWithoutPast);
    files.decoder = sibling(kWithPast);
  }
  return files;
}

StatusOr<Graphs> LoadGraphs(const Files& files, const ImportOptions& import, const SessionOptions& options) {
  Loader loader(import, options);
  Graphs graphs;
  FRIT_ASSIGN(graphs.decoder, loader.Load(files.decoder, nullptr));
  const bool merged = FindInput(*graphs.decoder, kBranchFlag) != nullptr;
  FRIT_ASSIGN(graphs.first, loader.Load(merged ? files.decoder : files.first, graphs.decoder.get()));
  FRIT_ASSIGN(graphs.encoder, loader.Load(files.encoder, graphs.decoder.get()));
  graphs.needs_full_rows = loader.needs_full_rows;
  return graphs;
}

}  // namespace frit::generate
