#include <charconv>

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/session_options.h"

struct OrtCUDAProviderOptionsV2 {
  frit::ort::Settings settings = {{"device_id", "0"}, {"use_tf32", "1"}};
};

namespace frit::ort {
namespace {

constexpr const char* kStream = "user_compute_stream";

uint64_t Number(const Settings& settings, const std::string& key) {
  const std::string text = settings.contains(key) ? Lookup(settings, key) : "0";
  if (text == "true" || text == "True") return 1;
  if (text == "false" || text == "False") return 0;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0')
    Refuse("the CUDA option '" + key + "' is '" + text + "'; expected a whole number");
  return number;
}

void* StreamOf(const Settings& settings) {
  return reinterpret_cast<void*>(Number(settings, kStream));  // NOLINT(performance-no-int-to-ptr)
}

// Programs tell from these failures that a provider is not there, and go on with the CPU.
[[noreturn]] void Unavailable(const OrtLogger& logger, const std::string& reason, OrtErrorCode code) {
  logger.Log(ORT_LOGGING_LEVEL_WARNING, reason);
  Refuse(reason, code);
}

std::string RequireDevice(const OrtLogger& logger, const Settings& settings) try {
  std::string device = "cuda:" + std::to_string(Number(settings, "device_id"));
  Options().AddProvider(device);
  return device;
} catch (const Error& error) {
  Unavailable(logger, error.what(), ORT_FAIL);
}

// The other options tune ONNX Runtime's allocator, kernel search and launches, which Frit arranges for itself.
void AppendCuda(OrtSessionOptions& session, const Settings& settings) {
  const auto add = [device = RequireDevice(session.Logger(), settings), limit = Number(settings, "gpu_mem_limit"),
                    tf32 = Number(settings, "use_tf32") != 0](Options& options, const Settings& /*config*/) {
    options.AddProvider(device).SetMemoryLimit(0, limit).SetTf32(tf32);
  };
  session.providers.emplace_back(add);
  if (StreamOf(settings) != nullptr) session.stream = StreamOf(settings);
}

std::vector<const char*> AvailableProviders() {
  try {
    Options().AddProvider("cuda");
    return {"CUDAExecutionProvider", "CPUExecutionProvider"};
  } catch (const Error&) {
    return {"CPUExecutionProvider"};
  }
}

void AddCuda(OrtApi& api) {
  using Cuda = OrtCUDAProviderOptionsV2;
  Serve(api.CreateCUDAProviderOptions, [](Cuda*& out) { out = new Cuda; });
  ServeRelease(api.ReleaseCUDAProviderOptions);
  Serve(api.UpdateCUDAProviderOptions,
        [](Cuda& cuda, const char* const* keys, const char* const* values, size_t count) {
          Settings given;
          Update(given, keys, values, count);
          if (given.contains("device_id")) RequireDevice(DefaultLogger(), given);
          Update(cuda.settings, keys, values, count);
        });
  Serve(api.UpdateCUDAProviderOptionsWithValue, [](Cuda& cuda, const std::string& key, void* value) {
    if (key == kStream) cuda.settings[key] = std::to_string(reinterpret_cast<uintptr_t>(value));
  });
  Serve(api.GetCUDAProviderOptionsByName, [](const Cuda& cuda, const std::string& key, void*& out) {
    out = key == kStream ? StreamOf(cuda.settings) : nullptr;
  });
  Serve(api.GetCUDAProviderOptionsAsString, [](const Cuda& cuda, OrtAllocator& allocator, char*& out) {
    std::string text;
    for (const auto& [key, value] : cuda.settings)
      text.append(text.empty() ? "" : ";").append(key).append("=").append(value);
    out = CopyText(allocator, text).release();
  });
  Serve(api.SessionOptionsAppendExecutionProvider_CUDA_V2,
        [](OrtSessionOptions& session, const Cuda& cuda) { AppendCuda(session, cuda.settings); });
  Serve(api.SessionOptionsAppendExecutionProvider_CUDA,
        [](OrtSessionOptions& session, const OrtCUDAProviderOptions& cuda) {
          Settings settings = Cuda().settings;
          settings["device_id"] = std::to_string(cuda.device_id);
          settings["gpu_mem_limit"] = std::to_string(cuda.gpu_mem_limit);
          if (cuda.has_user_compute_stream != 0)
            settings[kStream] = std::to_string(reinterpret_cast<uintptr_t>(cuda.user_compute_stream));
          AppendCuda(session, settings);
        });
}

}  // namespace

void AddProviders(OrtApi& api) {
  AddCuda(api);
  Serve(api.GetAvailableProviders, [](char**& names, int& count) {
    static const std::vector<const char*> available = AvailableProviders();
    names = new char*[available.size()];
    std::ranges::transform(available, names, [](const char* name) { return const_cast<char*>(name); });
    count = static_cast<int>(available.size());
  });
  Serve(api.ReleaseAvailableProviders, [](char** names, int /*count*/) { delete[] names; });
  Serve(api.SessionOptionsAppendExecutionProvider,
        [](OrtSessionOptions& session, const std::string& name, const char* const* keys, const char* const* values,
           size_t count) {
          if (name == "CPU" || name == "CPUExecutionProvider") return;
          if (name != "CUDA" && name != "CUDAExecutionProvider")
            Unavailable(session.Logger(), name + " execution provider is not supported in this build, which is Frit",
                        ORT_INVALID_ARGUMENT);
          Settings settings = OrtCUDAProviderOptionsV2().settings;
          Update(settings, keys, values, count);
          AppendCuda(session, settings);
        });
}

}  // namespace frit::ort
