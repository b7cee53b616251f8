#include "src/generate/generator.h"

#include "src/api/generation_settings.h"
#include "src/api/handles.h"
#include "src/api/model_files.h"
#include "src/base/denormals.h"
#include "src/base/input_file.h"
#include "src/base/processors.h"
#include "src/provider/weight_store.h"

using namespace frit;
using namespace frit::api;

struct frit_generator {
  // These two outlive the graphs.
  std::shared_ptr<const OpRegistry> ops;
  Providers providers;
  std::shared_ptr<MemoryAccount> account;
  std::unique_ptr<ThreadPool> pool;
  bool flush_denormals;
  DefaultSettings defaults;
  generate::Generator generator;
};

namespace {

StatusOr<generate::Tensors> MakeTensors(const char* const* names, const frit_value* const* inputs, size_t count) {
  FRIT_ASSIGN(const std::vector<Feed> feeds, MakeFeeds(names, inputs, count));
  generate::Tensors tensors;
  for (const auto& [name, datum] : feeds) {
    FRIT_REQUIRE(datum->kind() == Kind::kTensor && datum->tensor().device() == nullptr, "input '", name,
                 "' is not a tensor on the host");
    FRIT_REQUIRE(tensors.emplace(name, datum->tensor()).second, "input '", name, "' is given twice");
  }
  return tensors;
}

StatusOr<generate::Generator> Compile(const generate::Files& files, const ImportOptions& import,
                                      const SessionOptions& options, int threads, WeightStore& weights,
                                      size_t cache_limit) {
  FRIT_ASSIGN(generate::Graphs graphs, LoadGraphs(files, import, options));
  RewriteLog log;
  return generate::Generator::Compile(std::move(graphs),
                                      {options.providers, threads, log, options.strict, options.rewrites, &weights},
                                      {.limit = cache_limit});
}

}  // namespace

frit_status* frit_generator_load(const char* path, const frit_options* options, frit_generator** generator) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, generator}));
    const frit_options& chosen = OrDefaults(options);
    const SessionOptions session = chosen.ForSession();
    auto handle = std::make_unique<frit_generator>(chosen.ops, session.providers);
    handle->account = session.account;
    handle->flush_denormals = session.flush_denormals;
    const MemoryAccount::Scope scope(handle->account.get());
    handle->pool = std::make_unique<ThreadPool>(session.threads > 0 ? session.threads : DefaultThreads());
    FRIT_ASSIGN(const generate::Files files, FindModelFiles(path));
    FRIT_ASSIGN(handle->defaults, DefaultSettings::Read(files));
    ImportOptions import = chosen.ForImport();
    import.files = std::make_shared<InputFiles>();
    WeightStore weights(session.weight_cache, handle->pool->threads());
    StatusOr<generate::Generator> compiled =
        Compile(files, import, session, handle->pool->threads(), weights, chosen.kv_cache_limit);
    FRIT_TRY(import.files->CheckUnchanged());  // First, as it explains any other failure.
    FRIT_ASSIGN(handle->generator, std::move(compiled));
    weights.Publish();
    *generator = handle.release();
    return OkStatus();
  });
}

void frit_generator_free(frit_generator* generator) { delete generator; }

frit_status* frit_generator_run(const frit_generator* generator, const char* const* names,
                                const frit_value* const* inputs, size_t count, const char* settings,
                                frit_token_callback callback, void* user, frit_value** sequences, frit_value** scores) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({generator, sequences}));
    const MemoryAccount::Scope scope(generator->account.get());
    FRIT_ASSIGN(generate::Tensors tensors, MakeTensors(names, inputs, count));
    FRIT_ASSIGN(const generate::Settings chosen, generator->defaults.With(settings != nullptr ? settings : "{}"));
    const uint32_t callers_mode = DenormalMode();
    const FlushDenormals flushing(generator->flush_denormals);
    const auto on_tokens = [&, own_mode = DenormalMode()](Span<const int64_t> tokens) {
      SetDenormalMode(callers_mode);
      const bool goes_on = callback == nullptr || callback(user, tokens.data(), tokens.size()) != 0;
      SetDenormalMode(own_mode);
      return goes_on;
    };
    FRIT_ASSIGN(const generate::Results results,
                generator->generator.Run(std::move(tensors), chosen, on_tokens, *generator->pool));

    std::vector<Datum> items;
    items.reserve(results.sequences.size());
    for (const generate::Tokens& tokens : results.sequences) items.emplace_back(Tensor::Vector<int64_t>(tokens));
    auto list = std::make_unique<frit_value>(Datum::Sequence(std::move(items)));
    if (scores != nullptr) *scores = new frit_value{Tensor::Vector<float>(results.scores)};
    *sequences = list.release();
    return OkStatus();
  });
}
