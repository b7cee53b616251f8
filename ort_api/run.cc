#include "ort_api/run.h"

#include <thread>

#include "ort_api/entry.h"
#include "ort_api/run_errors.h"

namespace frit::ort {
namespace {

bool HasBuffer(const Fetch& fetch) { return fetch.value.tensor != nullptr && fetch.value.tensor->is_viewable(); }

RunOptions ToFrit(const OrtSession& session, const OrtRunOptions* given, std::span<const Fetch> fetches) {
  RunOptions options;
  for (const Fetch& fetch : fetches) {
    if (fetches.size() < session.outputs.size()) options.RequestOutput(fetch.name);
    if (HasBuffer(fetch)) {
      options.SetOutputBuffer(fetch.name, fetch.value.tensor->View());
    } else if (fetch.device != "cpu") {
      options.SetOutputDevice(fetch.name, fetch.device);
    }
  }
  if (given != nullptr) options.SetStop([given] { return given->terminate.load(std::memory_order_relaxed); });
  if (session.stream) {
    options.SetStream(*session.stream,
                      given != nullptr && Lookup(given->config, "disable_synchronize_execution_providers") == "1");
  }
  return options;
}

std::vector<Value> Compute(const OrtSession& session, const OrtRunOptions* options, const Inputs& inputs,
                           std::span<const Fetch> fetches) try {
  return session.session.Run(inputs, ToFrit(session, options, fetches));
} catch (const Error& error) {
  RefuseRun(session, inputs, error);
}

// The arguments of Run and RunAsync.
struct Request {
  Request(const char* const* input_names, const OrtValue* const* input_values, size_t input_count,
          const char* const* output_names, size_t output_count, OrtValue** output_values)
      : outputs(Items(output_values, output_count)) {
    for (size_t i = 0; i < input_count; ++i)
      Feed(Required(Required(input_names)[i]), *Required(Required(input_values)[i]));
    fetches.reserve(output_count);
    for (size_t i = 0; i < output_count; ++i)
      fetches.push_back({Required(Required(output_names)[i]), outputs[i] != nullptr ? *outputs[i] : OrtValue()});
  }

  void Feed(const std::string& name, const OrtValue& value) {
    if (!inputs.emplace(name, value.ToFrit()).second) Refuse("the input '" + name + "' is given twice");
  }

  void Serve(const OrtSession& session, const OrtRunOptions* options) {
    if (options != nullptr) {
      for (const auto& [name, value] : options->adapter_inputs) Feed(name, value);
    }
    Run(session, options, inputs, fetches);
    // The caller's array changes only once nothing can fail.
    std::vector<std::unique_ptr<OrtValue>> made;
    made.reserve(fetches.size());
    for (Fetch& fetch : fetches) made.push_back(std::make_unique<OrtValue>(std::move(fetch.value)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) {
        outputs[i] = made[i].release();
      } else if (outputs[i]->tensor == nullptr) {
        *outputs[i] = std::move(*made[i]);
      }
    }
  }

  std::vector<OrtValue> held;  // The inputs of a run that outlasts its call borrow from these.
  Inputs inputs;
  std::vector<Fetch> fetches;
  std::span<OrtValue*> outputs;
};

// The thread has its own hold on the session, so the callback may release that.
void RunOnThread(OrtSession session, const OrtRunOptions* options, Request request, RunAsyncCallbackFn callback,
                 void* user) {
  std::thread([=, session = std::optional(std::move(session)), request = std::optional(std::move(request))]() mutable {
    OrtStatus* status = nullptr;
    try {
      request->Serve(*session, options);
    } catch (...) {
      status = StatusOfException();
    }
    const std::span<OrtValue*> outputs = request->outputs;
    // Once it has heard, the application may free its allocators, or exit.
    request.reset();
    session.reset();
    callback(user, outputs.data(), status == nullptr ? outputs.size() : 0, status);
  }).detach();
}

void AddRunOptions(OrtApi& api) {
  using Self = OrtRunOptions;
  Serve(api.CreateRunOptions, [](Self*& out) { out = new Self; });
  ServeRelease(api.ReleaseRunOptions);
  Serve(api.RunOptionsSetTerminate, [](Self& self) { self.terminate = true; });
  Serve(api.RunOptionsUnsetTerminate, [](Self& self) { self.terminate = false; });
  Serve(api.RunOptionsSetRunTag, [](Self& self, const std::string& tag) { self.tag = tag; });
  Serve(api.RunOptionsGetRunTag, [](const Self& self, const char*& out) { out = self.tag.c_str(); });
  Serve(api.RunOptionsSetRunLogSeverityLevel, [](Self& self, int level) { self.log_severity = level; });
  Serve(api.RunOptionsGetRunLogSeverityLevel, [](const Self& self, int& out) { out = self.log_severity; });
  Serve(api.RunOptionsSetRunLogVerbosityLevel, [](Self& self, int level) { self.log_verbosity = level; });
  Serve(api.RunOptionsGetRunLogVerbosityLevel, [](const Self& self, int& out) { out = self.log_verbosity; });
  Serve(api.AddRunConfigEntry,
        [](Self& self, const std::string& key, const std::string& value) { Configure(self.config, key, value); });
  // No stream can be made, so the call only ever clears it.
  api.RunOptionsSetSyncStream = [](Self* /*self*/, OrtSyncStream* /*stream*/) noexcept {};
  api.GetRunConfigEntry = [](const Self* self, const char* key) noexcept {
    const auto found = self->config.find(key);
    return found != self->config.end() ? found->second.c_str() : nullptr;
  };
}

}  // namespace

void Run(const OrtSession& session, const OrtRunOptions* options, const Inputs& inputs, std::span<Fetch> fetches) {
  Require(!fetches.empty(), "at least one output must be requested");
  std::vector<size_t> positions;
  positions.reserve(fetches.size());
  for (const Fetch& fetch : fetches) positions.push_back(session.FindOutput(fetch.name));
  const std::vector<Value> results = Compute(session, options, inputs, fetches);
  // The flag is read between nodes, and fusion may have left only one.
  RequireNotTerminated(options);
  for (size_t i = 0; i < fetches.size(); ++i) {
    Fetch& fetch = fetches[i];
    const Value& result = results[positions[i]];
    if (HasBuffer(fetch) && result.data() == fetch.value.tensor->data) continue;
    OrtValue value = OrtValue::From(result);
    if (fetch.value.tensor != nullptr) {
      fetch.value.tensor->Assign(value.AsTensor());
    } else {
      fetch.value = std::move(value);
    }
  }
  if (options != nullptr && !Lookup(options->config, "memory.enable_memory_arena_shrinkage").empty())
    session.session.Trim();
}

void AddRuns(OrtApi& api) {
  AddRunOptions(api);
  using Names = const char* const*;
  Serve(api.Run,
        [](const OrtSession& session, const OrtRunOptions* options, Names input_names, const OrtValue* const* inputs,
           size_t input_count, Names output_names, size_t output_count, OrtValue** outputs) {
          Request(input_names, inputs, input_count, output_names, output_count, outputs).Serve(session, options);
        });
  Serve(api.RunAsync, [](const OrtSession& session, const OrtRunOptions* options, Names input_names,
                         const OrtValue* const* inputs, size_t input_count, Names output_names, size_t output_count,
                         OrtValue** outputs, RunAsyncCallbackFn callback, void* user) {
    Request request(input_names, inputs, input_count, output_names, output_count, outputs);
    for (const OrtValue* input : Items(inputs, input_count)) request.held.push_back(*input);
    RunOnThread(session, options, std::move(request), Required(callback), user);
  });
}

}  // namespace frit::ort
