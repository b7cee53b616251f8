#include "ort_api/session.h"

#include <filesystem>

#include "ort_api/allocator.h"
#include "ort_api/devices.h"
#include "ort_api/entry.h"
#include "ort_api/session_options.h"
#include "ort_api/type_info.h"

using namespace frit;
using namespace frit::ort;

// Frit shares packed weights between sessions unasked.
struct OrtPrepackedWeightsContainer {};

size_t OrtSession::FindOutput(std::string_view name) const {
  const auto found = std::ranges::find_if(outputs, [&](Port port) { return name == frit_port_name(port.handle()); });
  if (found == outputs.end()) Refuse("Invalid output name: " + std::string(name));
  return found - outputs.begin();
}

namespace {

// A model's path, or else its bytes.
struct Source {
  std::optional<std::string> path;
  std::string_view bytes;
};

// Frit's rewrites keep the result, so it runs them at any level. Programs choose a low one for a file that ONNX
// Runtime has optimised already, and would lose speed by it here. The level decides only what is saved.
Options ForSaving(const OrtSessionOptions& chosen, const OrtEnv& env) {
  Options options = chosen.ToFrit(env);
  options.SetFusion(chosen.level > ORT_ENABLE_BASIC);
  if (chosen.level == ORT_DISABLE_ALL) {
    for (const std::string& pass : PassNames()) options.DisablePass(pass);
  }
  return options;
}

// In ONNX Runtime's codes and opening words, which programs test.
[[noreturn]] void RefuseModel(const Source& source, const Error& error) {
  std::string reason = error.what();
  if (source.path && reason.starts_with(*source.path + ": ")) reason.erase(0, source.path->size() + 2);
  const std::string failed = (source.path ? "Load model from " + *source.path : "Load model") + " failed: ";
  if (reason.find("not an ONNX model") != std::string::npos)
    Refuse(failed + "Protobuf parsing failed: " + reason, ORT_INVALID_PROTOBUF);
  Refuse(failed + reason, error.code() == FRIT_INVALID ? ORT_INVALID_GRAPH : CodeOf(error.code()));
}

void RequireNotCancelled(const OrtSessionOptions& options) {
  if (*options.is_cancelled) Refuse("loading the model was canceled due to user request", ORT_MODEL_LOAD_CANCELED);
}

// Where the application wants the model with its EPContext nodes; empty if it does not.
std::string CompiledPath(const Source& source, const OrtSessionOptions& chosen) {
  if (!chosen.has_plugin || Lookup(chosen.config, "ep.context_enable") != "1") return "";
  if (std::string path = Lookup(chosen.config, "ep.context_file_path"); !path.empty()) return path;
  Require(source.path.has_value(), "to compile a model that is in memory, set ep.context_file_path");
  return std::filesystem::path(*source.path).replace_extension().string() + "_ctx.onnx";
}

Session Load(const Source& source, const OrtSessionOptions& chosen, const OrtEnv& env) try {
  const std::string folder = Lookup(chosen.config, "session.model_external_initializers_file_folder_path");
  const char* external = folder.empty() ? nullptr : folder.c_str();
  if (const std::string& saved = chosen.optimized_model_path; !saved.empty()) {
    source.path ? Optimize(*source.path, saved, ForSaving(chosen, env))
                : OptimizeBytes(source.bytes, saved, ForSaving(chosen, env), external);
  }
  const Options options = chosen.ToFrit(env);
  if (const std::string saved = CompiledPath(source, chosen); !saved.empty()) {
    source.path ? Precompile(*source.path, saved, options) : PrecompileBytes(source.bytes, saved, options, external);
    return Session(saved, options);
  }
  return source.path ? Session(*source.path, options) : Session::FromBytes(source.bytes, options, external);
} catch (const Error& error) {
  RefuseModel(source, error);
}

OrtSession* Create(const OrtEnv& env, const Source& source, const OrtSessionOptions* given) {
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given != nullptr ? *given : defaults;
  RequireNotCancelled(options);
  auto result = std::make_unique<OrtSession>(Load(source, options, env), options.Logger(), options.stream);
  RequireNotCancelled(options);
  AskForDevice(options, result->session);
  for (const Port& port : result->session.inputs())
    (port.has_default() ? result->initializers : result->inputs).push_back(port);
  result->outputs = result->session.outputs();
  result->logger.Log(ORT_LOGGING_LEVEL_INFO,
                     std::string("Session successfully initialized, by Frit ") + frit_version());
  return result.release();
}

Source BytesOf(const void* data, size_t size) {
  return {.bytes = {Items(static_cast<const char*>(data), size).data(), size}};
}

void AddCreation(OrtApi& api) {
  using Chosen = const OrtSessionOptions*;
  using Container = OrtPrepackedWeightsContainer;
  Serve(api.CreateSession, [](const OrtEnv& env, const std::string& path, Chosen options, OrtSession*& out) {
    out = Create(env, {path}, options);
  });
  Serve(api.CreateSessionFromArray, [](const OrtEnv& env, const void* data, size_t size, Chosen options,
                                       OrtSession*& out) { out = Create(env, BytesOf(data, size), options); });
  Serve(api.CreateSessionWithPrepackedWeightsContainer,
        [](const OrtEnv& env, const std::string& path, Chosen options, Container* /*container*/, OrtSession*& out) {
          out = Create(env, {path}, options);
        });
  Serve(api.CreateSessionFromArrayWithPrepackedWeightsContainer,
        [](const OrtEnv& env, const void* data, size_t size, Chosen options, Container* /*container*/,
           OrtSession*& out) { out = Create(env, BytesOf(data, size), options); });
  ServeRelease(api.ReleaseSession);
  Serve(api.CreatePrepackedWeightsContainer, [](Container*& out) { out = new Container; });
  ServeRelease(api.ReleasePrepackedWeightsContainer);
}

Port At(const std::vector<Port>& ports, size_t index) {
  if (index >= ports.size()) Refuse("the index " + std::to_string(index) + " is out of range", ORT_FAIL);
  return ports[index];
}

template <std::vector<Port> OrtSession::* ports>
void ServePorts(auto& count, auto& name, auto& type) {
  Serve(count, [](const OrtSession& session, size_t& out) { out = (session.*ports).size(); });
  Serve(name, [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
    out = CopyText(allocator, At(session.*ports, index).name()).release();
  });
  Serve(type, [](const OrtSession& session, size_t index, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(OrtTypeInfo::Of(At(session.*ports, index)));
  });
}

// A run takes and gives tensors on the host unless it is told otherwise.
template <std::vector<Port> OrtSession::* ports>
void ServePlaces(auto& memories_entry, auto& devices_entry) {
  static constexpr auto kFill = [](const OrtSession& session, auto* places, size_t count, auto place) {
    Require(count == (session.*ports).size(), "the array needs one element for each input or output");
    std::ranges::fill(Items(places, count), place);
  };
  Serve(memories_entry, [](const OrtSession& session, const OrtMemoryInfo** memories, size_t count) {
    kFill(session, memories, count, AllocatorOf().Info(&AllocatorOf()));
  });
  Serve(devices_entry, [](const OrtSession& session, const OrtEpDevice** devices, size_t count) {
    kFill(session, devices, count, CpuDevice());
  });
}

}  // namespace

void frit::ort::AddSessions(OrtApi& api) {
  AddCreation(api);
  ServePorts<&OrtSession::inputs>(api.SessionGetInputCount, api.SessionGetInputName, api.SessionGetInputTypeInfo);
  ServePorts<&OrtSession::outputs>(api.SessionGetOutputCount, api.SessionGetOutputName, api.SessionGetOutputTypeInfo);
  ServePorts<&OrtSession::initializers>(api.SessionGetOverridableInitializerCount,
                                        api.SessionGetOverridableInitializerName,
                                        api.SessionGetOverridableInitializerTypeInfo);
  ServePlaces<&OrtSession::inputs>(api.SessionGetMemoryInfoForInputs, api.SessionGetEpDeviceForInputs);
  ServePlaces<&OrtSession::outputs>(api.SessionGetMemoryInfoForOutputs, api.SessionGetEpDeviceForOutputs);

  Serve(api.SessionEndProfiling, [](const OrtSession& session, OrtAllocator& allocator, char*& out) {
    out = CopyText(allocator, session.session.EndProfiling()).release();
  });
  Serve(api.SessionGetProfilingStartTimeNs,
        [](const OrtSession& session, uint64_t& out) { out = session.session.profiling_start(); });
  Accept(api.SetEpDynamicOptions);
}
