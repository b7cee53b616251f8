#include "providers/cuda/gpu/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "providers/cuda/disk_cache.h"
#include "src/base/processors.h"
#include "src/base/thread_pool.h"

namespace frit::cuda {
namespace {

// Each compilation takes memory while it runs.
constexpr int kMaxThreads = 8;

struct Header {
  const char* name;
  const char* text;
};

// NVRTC has the functions of the standard library that kernels use, but not its headers.
constexpr Header kHeaders[] = {
    {"cmath", "#define HUGE_VALF __builtin_bit_cast(float, 0x7f800000)"},
    {"cstring", ""},
    {"cstdint",
     "using int8_t = signed char; using uint8_t = unsigned char; using uint16_t = unsigned short; using int32_t = int;"
     "using uint32_t = unsigned; using int64_t = long; using uint64_t = unsigned long;"},
#include <kernel_headers.inc>
};

Status Check(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? OkStatus()
                                 : absl::InternalError(StrCat("NVRTC failed: ", nvrtcGetErrorString(result)));
}

// For a card that is newer than NVRTC, the result is PTX, which the driver compiles.
StatusOr<std::string> Compile(const std::string& source, int capability) {
  int count = 0;
  FRIT_TRY(Check(nvrtcGetNumSupportedArchs(&count)));
  std::vector<int> known(count);
  FRIT_TRY(Check(nvrtcGetSupportedArchs(known.data())));
  int target = 0;
  for (const int each : known) target = each <= capability ? std::max(target, each) : target;
  const bool exact = target == capability;
  const std::string architecture = StrCat("--gpu-architecture=", exact ? "sm_" : "compute_", target);

  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : kHeaders) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  FRIT_TRY(
      Check(nvrtcCreateProgram(&program, source.c_str(), "chain.cu", std::size(kHeaders), texts.data(), names.data())));
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&program); };

  // Without contraction, a chain rounds as its operators would alone.
  const char* options[] = {architecture.c_str(), "--std=c++20", "--device-as-default-execution-space", "--fmad=false"};
  const Status compiled = Check(nvrtcCompileProgram(program, std::size(options), options));
  const auto read = [&](auto get_size, auto get) -> StatusOr<std::string> {
    size_t size = 0;
    FRIT_TRY(Check(get_size(program, &size)));
    std::string result(size, '\0');
    FRIT_TRY(Check(get(program, result.data())));
    return result;
  };
  if (compiled.ok()) return exact ? read(nvrtcGetCUBINSize, nvrtcGetCUBIN) : read(nvrtcGetPTXSize, nvrtcGetPTX);
  FRIT_ASSIGN(const std::string log, read(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  return absl::InternalError(StrCat(compiled.message(), ": ", log.c_str()));
}

}  // namespace

StatusOr<std::string> CompileForGpu(const std::string& source, int capability, const std::string& cache_folder) {
  std::string key = StrCat(CompilerVersion(), " sm_", capability, source);
  for (const Header& header : kHeaders) key += header.text;
  return Cached(cache_folder, key, [&] { return Compile(source, capability); });
}

std::vector<StatusOr<std::string>> CompileAllForGpu(Span<const std::string> sources, int capability,
                                                    const std::string& cache_folder) {
  std::vector<StatusOr<std::string>> codes(sources.size());
  if (sources.empty()) return codes;
  ThreadPool pool(std::min({static_cast<int>(sources.size()), DefaultThreads(), kMaxThreads}));
  pool.ForEach(std::ssize(sources),
               [&](int64_t n, int /*worker*/) { codes[n] = CompileForGpu(sources[n], capability, cache_folder); });
  return codes;
}

std::string CompilerVersion() {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return StrCat(major, ".", minor);
}

}  // namespace frit::cuda
