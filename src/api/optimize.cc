#include <algorithm>
#include <filesystem>

#include "src/api/handles.h"
#include "src/base/processors.h"
#include "src/onnx/dimension_guard.h"
#include "src/onnx/export.h"
#include "src/onnx/notes.h"
#include "src/runtime/claims/claims.h"

using namespace frit;
using namespace frit::api;

namespace {

StatusOr<Model> ImportOptimized(const ModelSource& source, Loosening& loosening, const SessionOptions& options) {
  Model optimized;
  FRIT_TRY(source.Import(loosening, [&](Model model) {
    optimized = std::move(model);
    RewriteLog log;
    return Optimize(*optimized.graph, options, log);
  }));
  return optimized;
}

// Without the arithmetic on shapes, which is free.
std::vector<const OpDef*> Operators(const Graph& graph) {
  std::vector<const OpDef*> operators;
  for (const Node* node : graph.nodes()) {
    if (!node->is("frit.Dims")) operators.push_back(&node->def());
  }
  return operators;
}

// A file must give the rank of each output.
size_t UnrankedOutputs(const Model& model) {
  size_t count = 0;
  for (size_t i = 0; i < model.declared_outputs.size(); ++i)
    count += model.graph->outputs()[i]->has_shape() || model.declared_outputs[i].shape ? 0 : 1;
  return count;
}

bool HasScalarInput(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(),
                             [](const Value* input) { return input->has_shape() && input->rank() == 0; });
}

// A saved model cannot be compiled again when dimensions of one name differ, or a scalar has axes: it either serves
// such inputs or refuses them. It serves them unless the assumption makes for a better graph.
StatusOr<Model> ChooseOptimized(const ModelSource& source, const SessionOptions& options) {
  Loosening chosen;
  FRIT_ASSIGN(Model model, ImportOptimized(source, chosen, options));
  const auto try_without = [&](bool Loosening::* assumption) {
    Loosening looser = chosen;
    looser.*assumption = true;
    StatusOr<Model> general = ImportOptimized(source, looser, options);
    if (!general.ok() || Operators(*general->graph) != Operators(*model.graph)) return;
    if (UnrankedOutputs(*general) > UnrankedOutputs(model)) return;
    chosen = looser;
    model = *std::move(general);
  };
  if (!InputsThatShareSymbols(*model.graph).empty()) try_without(&Loosening::distinct_dims);
  if (HasScalarInput(*model.graph)) try_without(&Loosening::any_ranks);
  return model;
}

Status Save(const ModelSource& source, const frit_options& options, const char* output) {
  const SessionOptions session = options.ForSession();
  const MemoryAccount::Scope scope(session.account.get());
  FRIT_ASSIGN(Model model, ChooseOptimized(source, session));
  WriteNotes(model);
  return ExportFile(model, output);
}

// The saved model is for any provider, so none is asked.
frit_options WithoutProviders(const frit_options* options) {
  frit_options portable = OrDefaults(options);
  portable.session.providers.clear();
  return portable;
}

// No pass runs, so the file assumes nothing of its inputs. A check of them would rename what the plugin has named.
Status Precompile(const ModelSource& source, const frit_options& options, const char* output) {
  FRIT_REQUIRE(options.FirstPlugin() != nullptr, "only a plugin compiles a model ahead; add one as a provider");
  FRIT_REQUIRE(*output != '\0', "the path of the compiled model is empty");
  const SessionOptions session = options.ForSession();
  const MemoryAccount::Scope scope(session.account.get());
  ThreadPool pool(session.threads > 0 ? session.threads : DefaultThreads());
  Loosening loosening = {.distinct_dims = true};
  return source.Import(loosening, [&](Model model) {
    FRIT_TRY(PrecompileRegions(model, session.providers, pool, std::filesystem::absolute(output).string()));
    return ExportFile(model, output, {.guards_inputs = false});
  });
}

}  // namespace

frit_status* frit_optimize(const char* path, const frit_options* options, const char* output) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, output}));
    const frit_options portable = WithoutProviders(options);
    return Save(ModelSource::OfFile(path, portable.ForImport()), portable, output);
  });
}

frit_status* frit_optimize_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                 const char* output) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({output}));
    const frit_options portable = WithoutProviders(options);
    FRIT_ASSIGN(const ModelSource source, portable.SourceOf(bytes, size, folder));
    return Save(source, portable, output);
  });
}

frit_status* frit_precompile(const char* path, const frit_options* options, const char* output) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, output}));
    return Precompile(ModelSource::OfFile(path, OrDefaults(options).ForImport()), OrDefaults(options), output);
  });
}

frit_status* frit_precompile_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                   const char* output) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({output}));
    FRIT_ASSIGN(const ModelSource source, OrDefaults(options).SourceOf(bytes, size, folder));
    return Precompile(source, OrDefaults(options), output);
  });
}
