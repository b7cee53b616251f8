// Frit's C++17 interface: ownership and exceptions over frit.h, which documents each call.
//
//   frit::Session session("model.onnx");
//   std::vector<float> x = {1, 2, 3};
//   std::vector<frit::Value> outputs = session.Run({{"x", frit::Value::Borrow(x.data(), {1, 3})}});
//   const float* y = outputs[0].data<float>();
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "frit/operator.hpp"
#include "frit/value.hpp"

namespace frit {
inline namespace v1 {

using Inputs = std::map<std::string, Value>;

namespace detail {

struct Feeds {
  explicit Feeds(const Inputs& inputs) {
    for (const auto& [name, value] : inputs) {
      names.push_back(name.c_str());
      values.push_back(value.handle());
    }
  }
  std::vector<const char*> names;
  std::vector<const frit_value*> values;
};

}  // namespace detail

// Setters chain: frit::Options().AddProvider("cuda").SetPrecision(FRIT_FLOAT16)
class Options {
 public:
  Options() : handle_(detail::Receive<frit_options>(frit_options_create), frit_options_free) {}
  // Options that belong to someone else.
  static Options Borrow(frit_options* handle) { return Options(handle); }
  frit_options* handle() const { return handle_.get(); }

  Options& AddProvider(const std::string& name) { return Set(frit_options_add_provider, name.c_str()); }
  Options& AddProvider(const std::string& name, const std::map<std::string, std::string>& settings) {
    std::vector<const char*> keys, values;
    for (const auto& [key, value] : settings) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    return Set(frit_options_add_provider_with, name.c_str(), keys.data(), values.data(), settings.size());
  }
  Options& SetStrict(bool strict) { return Set(frit_options_set_strict, strict ? 1 : 0); }
  Options& SetMemoryLimit(size_t host, size_t device) { return Set(frit_options_set_memory_limit, host, device); }
  Options& SetKvCacheLimit(size_t bytes) { return Set(frit_options_set_kv_cache_limit, bytes); }
  Options& SetSkipPadding(bool enabled) { return Set(frit_options_set_skip_padding, enabled ? 1 : 0); }
  Options& SetMaxAutotune(bool enabled) { return Set(frit_options_set_max_autotune, enabled ? 1 : 0); }
  Options& SetFlushDenormals(bool enabled) { return Set(frit_options_set_flush_denormals, enabled ? 1 : 0); }
  Options& SetWeightCache(const std::string& folder) { return Set(frit_options_set_weight_cache, folder.c_str()); }
  Options& SetBorrowModelBytes(bool enabled) { return Set(frit_options_set_borrow_model_bytes, enabled ? 1 : 0); }
  Options& SetThreads(int threads) { return Set(frit_options_set_threads, threads); }
  Options& SetSeed(uint64_t seed) { return Set(frit_options_set_seed, seed); }
  Options& SetPrecision(frit_dtype precision) { return Set(frit_options_set_precision, precision); }
  Options& SetTf32(bool enabled) { return Set(frit_options_set_tf32, enabled ? 1 : 0); }
  Options& KeepFloat32(const std::string& name) { return Set(frit_options_keep_float32, name.c_str()); }
  Options& SetDim(const std::string& name, int64_t extent) { return Set(frit_options_set_dim, name.c_str(), extent); }
  Options& OverrideDims(const std::string& key, bool is_denotation, int64_t extent) {
    return Set(frit_options_override_dims, key.c_str(), is_denotation ? 1 : 0, extent);
  }
  Options& SetInitializer(const std::string& name, const Value& value, bool required = true) {
    return Set(frit_options_set_initializer, name.c_str(), value.handle(), required ? 1 : 0);
  }
  Options& SetExternalFile(const std::string& location, const Value& bytes) {
    return Set(frit_options_set_external_file, location.c_str(), bytes.handle());
  }
  Options& SetProfiling(const std::string& prefix) { return Set(frit_options_set_profiling, prefix.c_str()); }
  Options& SetFusion(bool enabled) { return Set(frit_options_set_fusion, enabled ? 1 : 0); }
  Options& DisablePass(const std::string& name) { return Set(frit_options_disable_pass, name.c_str()); }
  Options& AddOperator(const std::string& domain, const std::string& name, const std::vector<frit_result>& results,
                       Operator run) {
    auto function = std::make_unique<Operator>(std::move(run));
    Set(frit_options_add_operator, domain.c_str(), name.c_str(), results.data(), results.size(), detail::RunOperator,
        function.get(), detail::Delete<Operator>);
    std::ignore = function.release();  // The options own it now.
    return *this;
  }
  Options& AddOperatorFactory(const std::string& domain, const std::string& name, OperatorFactory factory) {
    auto owned = std::make_unique<OperatorFactory>(std::move(factory));
    Set(frit_options_add_operator_factory, domain.c_str(), name.c_str(), detail::Infer, detail::Compile, owned.get(),
        detail::Delete<OperatorFactory>);
    std::ignore = owned.release();
    return *this;
  }
  Options& AddOperatorLibrary(const std::string& path) { return Set(frit_options_add_operator_library, path.c_str()); }

 private:
  explicit Options(frit_options* borrowed) : handle_(borrowed, [](frit_options* /*options*/) {}) {}
  template <class Function, class... Arguments>
  Options& Set(Function function, Arguments... arguments) {
    detail::Check(function(handle(), arguments...));
    return *this;
  }

  std::unique_ptr<frit_options, void (*)(frit_options*)> handle_;
};

class RunOptions {
 public:
  RunOptions() : handle_(detail::Receive<frit_run_options>(frit_run_options_create), frit_run_options_free) {}
  frit_run_options* handle() const { return handle_.get(); }

  // An exception from `should_stop` ends the run with FRIT_FAILED.
  RunOptions& SetStop(std::function<bool()> should_stop) {
    stop_ = std::make_unique<std::function<bool()>>(std::move(should_stop));
    const auto ask = [](void* function) { return (*static_cast<std::function<bool()>*>(function))() ? 1 : 0; };
    return Set(frit_run_options_set_stop, *stop_ ? +ask : nullptr, stop_.get());
  }
  RunOptions& SetTimeout(std::chrono::duration<double> limit) {
    return Set(frit_run_options_set_timeout, limit.count());
  }
  RunOptions& RequestOutput(const std::string& output) { return Set(frit_run_options_request_output, output.c_str()); }
  RunOptions& SetOutputDevice(const std::string& output, const std::string& device) {
    return Set(frit_run_options_set_output_device, output.c_str(), device.c_str());
  }
  RunOptions& SetOutputBuffer(const std::string& output, const Value& buffer) {
    return Set(frit_run_options_set_output_buffer, output.c_str(), buffer.handle());
  }
  RunOptions& SetStream(void* stream, bool asynchronous = false) {
    return Set(frit_run_options_set_stream, stream, asynchronous ? 1 : 0);
  }

 private:
  template <class Function, class... Arguments>
  RunOptions& Set(Function function, Arguments... arguments) {
    detail::Check(function(handle(), arguments...));
    return *this;
  }

  std::unique_ptr<frit_run_options, void (*)(frit_run_options*)> handle_;
  std::unique_ptr<std::function<bool()>> stop_;
};

inline std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  while (const char* name = frit_pass_name(names.size())) names.emplace_back(name);
  return names;
}

inline void RegisterPlugin(const std::string& name, const std::string& path) {
  detail::Check(frit_plugin_register(name.c_str(), path.c_str()));
}

inline void UnregisterPlugin(const std::string& name) { detail::Check(frit_plugin_unregister(name.c_str())); }

inline std::string DescribeProviders() {
  return detail::TakeText(detail::Receive<char>(frit_providers_describe, nullptr));
}

inline std::string DescribeProvider(const std::string& name) {
  return detail::TakeText(detail::Receive<char>(frit_providers_describe, name.c_str()));
}

inline void Optimize(const std::string& path, const std::string& output, const Options& options = Options()) {
  detail::Check(frit_optimize(path.c_str(), options.handle(), output.c_str()));
}

inline void OptimizeBytes(std::string_view bytes, const std::string& output, const Options& options = Options(),
                          const char* folder = nullptr) {
  detail::Check(frit_optimize_bytes(bytes.data(), bytes.size(), folder, options.handle(), output.c_str()));
}

inline void Precompile(const std::string& path, const std::string& output, const Options& options) {
  detail::Check(frit_precompile(path.c_str(), options.handle(), output.c_str()));
}

inline void PrecompileBytes(std::string_view bytes, const std::string& output, const Options& options,
                            const char* folder = nullptr) {
  detail::Check(frit_precompile_bytes(bytes.data(), bytes.size(), folder, options.handle(), output.c_str()));
}

using ProgressCallback = std::function<void(const char* stage, size_t done, size_t total)>;

// Gives the report. An exception from the callback ends the work and passes on to the caller.
inline std::string Quantize(const std::string& path, const std::string& output, const std::string& settings = "{}",
                            const std::vector<Inputs>& samples = {}, const Options& options = Options(),
                            const ProgressCallback& on_progress = nullptr) {
  const std::vector<detail::Feeds> feeds(samples.begin(), samples.end());
  std::vector<frit_sample> views;
  views.reserve(feeds.size());
  for (const detail::Feeds& each : feeds) views.push_back({each.names.data(), each.values.data(), each.names.size()});
  struct Relay {
    const ProgressCallback& callback;
    std::exception_ptr failure;
  } relay = {on_progress, nullptr};
  const frit_progress_callback call = [](void* user, const char* stage, size_t done, size_t total) {
    Relay& to = *static_cast<Relay*>(user);
    try {
      if (to.callback) to.callback(stage, done, total);
      return 1;
    } catch (...) {
      to.failure = std::current_exception();
      return 0;
    }
  };
  char* report = nullptr;
  frit_status* status = frit_quantize(path.c_str(), options.handle(), settings.c_str(), views.data(), views.size(),
                                      call, &relay, output.c_str(), &report);
  if (relay.failure) {
    frit_status_free(status);
    std::rethrow_exception(relay.failure);
  }
  detail::Check(status);
  return detail::TakeText(report);
}

// A model, ready to run from any number of threads. Copies share it.
class Session {
 public:
  explicit Session(const std::string& path, const Options& options = Options())
      : Session(detail::Receive<frit_session>(frit_session_load, path.c_str(), options.handle())) {}
  static Session FromBytes(std::string_view bytes, const Options& options = Options(), const char* folder = nullptr) {
    return Session(
        detail::Receive<frit_session>(frit_session_load_bytes, bytes.data(), bytes.size(), folder, options.handle()));
  }
  const frit_session* handle() const { return handle_.get(); }

  std::vector<Value> Run(const Inputs& inputs) const { return RunWith(nullptr, inputs); }
  std::vector<Value> Run(const Inputs& inputs, const RunOptions& options) const {
    return RunWith(options.handle(), inputs);
  }
  void Synchronize() const { detail::Check(frit_session_synchronize(handle())); }

  std::string EndProfiling() const { return Text(frit_session_end_profiling); }
  uint64_t profiling_start() const { return frit_session_profiling_start(handle()); }

  size_t host_bytes() const { return frit_session_host_bytes(handle()); }
  size_t device_bytes() const { return frit_session_device_bytes(handle()); }
  void Trim() const { detail::Check(frit_session_trim(handle())); }

  std::vector<Port> inputs() const { return Ports(frit_session_input); }
  std::vector<Port> outputs() const { return Ports(frit_session_output); }

  std::string field(frit_field which) const { return frit_session_field(handle(), which); }
  int64_t model_version() const { return frit_session_model_version(handle()); }
  std::map<std::string, std::string> properties() const {
    std::map<std::string, std::string> result;
    for (size_t index = 0; const char* key = frit_session_property_key(handle(), index); ++index) {
      if (const char* value = frit_session_property(handle(), key)) result.emplace(key, value);
    }
    return result;
  }

  std::string Explain() const { return Text(frit_session_explain); }
  std::string Draw() const { return Text(frit_session_draw); }
  std::string Profile(const Inputs& inputs) const {
    const detail::Feeds feeds(inputs);
    return Text(frit_session_profile, feeds.names.data(), feeds.values.data(), inputs.size());
  }
  std::string Compare(const Session& reference, const Inputs& inputs, double tolerance) const {
    const detail::Feeds feeds(inputs);
    return Text(frit_session_compare, reference.handle(), feeds.names.data(), feeds.values.data(), inputs.size(),
                tolerance);
  }

 private:
  explicit Session(frit_session* handle) : handle_(handle, frit_session_free) {}

  std::vector<Value> RunWith(const frit_run_options* options, const Inputs& inputs) const {
    const detail::Feeds feeds(inputs);
    std::vector<frit_value*> handles(frit_session_output_count(handle()));
    detail::Check(frit_session_run_with(handle(), options, feeds.names.data(), feeds.values.data(), inputs.size(),
                                        handles.data(), handles.size()));
    return detail::Adopt<Value>(handles);
  }
  std::vector<Port> Ports(const frit_port* (*get)(const frit_session*, size_t)) const {
    std::vector<Port> ports;
    while (const frit_port* port = get(handle(), ports.size())) ports.emplace_back(port);
    return ports;
  }
  template <class Function, class... Arguments>
  std::string Text(Function function, Arguments... arguments) const {
    return detail::TakeText(detail::Receive<char>(function, handle(), arguments...));
  }

  std::shared_ptr<frit_session> handle_;
};

struct Generated {
  std::vector<std::vector<int64_t>> sequences;
  std::vector<float> scores;
};

// A type of its own, so that Generated still binds to two names.
struct Generation : Generated {
  std::vector<frit_finish> finishes;
  size_t reused_tokens = 0;
};

// A decoding loop around a model, ready to run from any number of threads. Copies share it.
class Generator {
 public:
  // Returns whether to go on.
  using Callback = std::function<bool(const std::vector<int64_t>& tokens)>;
  using LogitsCallback =
      std::function<void(size_t prompt, const int64_t* tokens, size_t length, float* logits, size_t vocabulary)>;

  explicit Generator(const std::string& path, const Options& options = Options())
      : handle_(detail::Receive<frit_generator>(frit_generator_load, path.c_str(), options.handle()),
                frit_generator_free) {}
  const frit_generator* handle() const { return handle_.get(); }

  std::string Describe() const { return detail::TakeText(detail::Receive<char>(frit_generator_describe, handle())); }

  // An exception from a callback ends the run and passes on to the caller.
  Generated Run(const Inputs& inputs, const std::string& settings = "{}", const Callback& callback = nullptr) const {
    Generation generation = Run(inputs, RunOptions(), settings, callback);
    return {std::move(generation.sequences), std::move(generation.scores)};
  }
  Generation Run(const Inputs& inputs, const RunOptions& options, const std::string& settings = "{}",
                 const Callback& callback = nullptr, const LogitsCallback& edit_logits = nullptr) const {
    const detail::Feeds feeds(inputs);
    Relay relay = {callback, edit_logits, nullptr};
    frit_generation* result = nullptr;
    frit_status* status = frit_generator_run_with(handle(), options.handle(), feeds.names.data(), feeds.values.data(),
                                                  inputs.size(), settings.c_str(), callback ? Relay::OnTokens : nullptr,
                                                  edit_logits ? Relay::EditLogits : nullptr, &relay, &result);
    const std::unique_ptr<frit_generation, void (*)(frit_generation*)> owner(result, frit_generation_free);
    if (relay.failure) {
      frit_status_free(status);
      std::rethrow_exception(relay.failure);
    }
    detail::Check(status);
    return Copy(result);
  }

 private:
  struct Relay {
    static int OnTokens(void* user, const int64_t* tokens, size_t count) {
      Relay& relay = *static_cast<Relay*>(user);
      try {
        return relay.callback({tokens, tokens + count}) ? 1 : 0;
      } catch (...) {
        relay.failure = std::current_exception();
        return 0;
      }
    }
    static frit_status* EditLogits(void* user, size_t prompt, const int64_t* tokens, size_t length, float* logits,
                                   size_t vocabulary) {
      Relay& relay = *static_cast<Relay*>(user);
      try {
        relay.edit_logits(prompt, tokens, length, logits, vocabulary);
        return nullptr;
      } catch (...) {
        relay.failure = std::current_exception();
        return frit_status_create(FRIT_FAILED, "the logits callback threw an exception");
      }
    }

    const Callback& callback;
    const LogitsCallback& edit_logits;
    std::exception_ptr failure;
  };

  static Generation Copy(const frit_generation* result) {
    Generation generation;
    const size_t count = frit_generation_count(result);
    for (size_t index = 0; index < count; ++index) {
      size_t length = 0;
      const int64_t* tokens = frit_generation_tokens(result, index, &length);
      generation.sequences.emplace_back(tokens, tokens + length);
      generation.finishes.push_back(frit_generation_finish(result, index));
    }
    if (const float* scores = frit_generation_scores(result)) generation.scores.assign(scores, scores + count);
    generation.reused_tokens = frit_generation_reused_tokens(result);
    return generation;
  }

  std::shared_ptr<frit_generator> handle_;
};

}  // namespace v1
}  // namespace frit
