#include "src/generate/generator.h"

#include "src/api/custom_kernel.h"
#include "src/api/generation_settings.h"
#include "src/api/handles.h"
#include "src/api/json.h"
#include "src/api/model_files.h"
#include "src/api/stop_request.h"
#include "src/base/denormals.h"
#include "src/base/input_file.h"
#include "src/base/processors.h"
#include "src/provider/weight_store.h"
#include "src/runtime/stop_scope.h"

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

struct frit_generation {
  generate::Results results;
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

struct Callbacks {
  frit_token_callback on_tokens;
  frit_logits_callback edit_logits;
  void* user;
};

StatusOr<generate::Results> Run(const frit_generator& handle, const frit_run_options& options, generate::Tensors inputs,
                                const char* json, const Callbacks& callbacks) {
  FRIT_REQUIRE(options.requested.empty() && options.destinations.empty() && !options.run.stream,
               "a generator's run takes only a stop and a timeout as options, and no outputs or stream");
  FRIT_ASSIGN(generate::Settings settings, handle.defaults.With(json != nullptr ? json : "{}"));
  const MemoryAccount::Scope account(handle.account.get());
  const StopRequest should_stop(options);
  const StopScope stop(should_stop);

  const uint32_t callers_mode = DenormalMode();
  const FlushDenormals flushing(handle.flush_denormals);
  const auto in_callers_mode = [&, own_mode = DenormalMode()](auto callback, auto... arguments) {
    SetDenormalMode(callers_mode);
    const auto result = callback(callbacks.user, arguments...);
    SetDenormalMode(own_mode);
    return result;
  };
  // An edit has no way to fail, so its error waits here until the step ends.
  Status edited;
  if (callbacks.edit_logits != nullptr) {
    settings.edit_logits = [&](size_t prompt, Span<const int64_t> tokens, Span<float> logits) {
      if (!edited.ok()) return;
      edited = TakeStatus(
          in_callers_mode(callbacks.edit_logits, prompt, tokens.data(), tokens.size(), logits.data(), logits.size()));
    };
  }
  const auto on_tokens = [&](Span<const int64_t> tokens) {
    return edited.ok() &&
           (callbacks.on_tokens == nullptr || in_callers_mode(callbacks.on_tokens, tokens.data(), tokens.size()) != 0);
  };
  StatusOr<generate::Results> results = handle.generator.Run(std::move(inputs), settings, on_tokens, *handle.pool);
  FRIT_TRY(edited);
  return results;
}

}  // namespace

frit_status* frit_generator_load(const char* path, const frit_options* options, frit_generator** generator) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, generator}));
    const frit_options& chosen = OrDefaults(options);
    if (const Provider* plugin = chosen.FirstPlugin()) {
      return Unsupported("a generator rewrites its decoder for the KV cache, which it cannot do to the nodes that ",
                         plugin->name(), " takes; generate without the plugin, or run the decoder as a session");
    }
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
    FRIT_ASSIGN(generate::Tensors tensors, MakeTensors(names, inputs, count));
    FRIT_ASSIGN(const generate::Results results,
                Run(*generator, {}, std::move(tensors), settings, {callback, nullptr, user}));
    std::vector<Datum> items;
    items.reserve(results.sequences.size());
    for (const generate::Tokens& tokens : results.sequences) items.emplace_back(Tensor::Vector<int64_t>(tokens));
    auto list = std::make_unique<frit_value>(Datum::Sequence(std::move(items)));
    if (scores != nullptr) *scores = new frit_value{Tensor::Vector<float>(results.scores)};
    *sequences = list.release();
    return OkStatus();
  });
}

frit_status* frit_generator_run_with(const frit_generator* generator, const frit_run_options* options,
                                     const char* const* names, const frit_value* const* inputs, size_t count,
                                     const char* settings, frit_token_callback on_tokens,
                                     frit_logits_callback edit_logits, void* user, frit_generation** generation) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({generator, generation}));
    FRIT_ASSIGN(generate::Tensors tensors, MakeTensors(names, inputs, count));
    FRIT_ASSIGN(generate::Results results, Run(*generator, options != nullptr ? *options : frit_run_options(),
                                               std::move(tensors), settings, {on_tokens, edit_logits, user}));
    *generation = new frit_generation{std::move(results)};
    return OkStatus();
  });
}

frit_status* frit_generator_describe(const frit_generator* generator, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({generator}));
    const generate::Decoder& decoder = generator->generator.decoder();
    Json description = Json::parse(generator->defaults.Describe());
    description["vocabulary"] = decoder.vocabulary ? Json(*decoder.vocabulary) : Json();
    Json& positions = description["positions"];
    if (decoder.position_limit) positions = *decoder.position_limit;
    if (!positions.is_null()) positions = std::min(positions.get<int64_t>(), generator->generator.cache_positions());
    return ReturnJson(description, json);
  });
}

void frit_generation_free(frit_generation* generation) { delete generation; }

size_t frit_generation_count(const frit_generation* generation) { return generation->results.sequences.size(); }

const int64_t* frit_generation_tokens(const frit_generation* generation, size_t index, size_t* length) {
  const generate::Tokens& tokens = generation->results.sequences[index];
  *length = tokens.size();
  return tokens.data();
}

frit_finish frit_generation_finish(const frit_generation* generation, size_t index) {
  switch (generation->results.finishes[index]) {
    case generate::Finish::kEndToken:
      return FRIT_FINISH_END_TOKEN;
    case generate::Finish::kLength:
      return FRIT_FINISH_LENGTH;
    case generate::Finish::kTime:
      return FRIT_FINISH_TIME;
    case generate::Finish::kCallback:
      break;
  }
  return FRIT_FINISH_CALLBACK;
}

const float* frit_generation_scores(const frit_generation* generation) {
  const std::vector<float>& scores = generation->results.scores;
  return scores.empty() ? nullptr : scores.data();
}

size_t frit_generation_reused_tokens(const frit_generation* generation) { return generation->results.reused_tokens; }
