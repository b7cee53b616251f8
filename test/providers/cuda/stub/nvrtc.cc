// An NVRTC that compiles nothing: its code is the source. compiler_test.cc runs the real one.

#include <nvrtc.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

constexpr int kArchitectures[] = {80, 86, 89, 90, 100, 120};

struct Program {
  std::string source, code, log;
};

auto& programs = *new Handles<Program>("NVRTC program");

nvrtcResult SizeOf(const Call& call, nvrtcProgram handle, std::string Program::* part, size_t* size) {
  const Program* program = programs.Find(call, handle);
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  *size = (program->*part).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult Read(const Call& call, nvrtcProgram handle, std::string Program::* part, char* text) {
  const Program* program = programs.Find(call, handle);
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  std::copy_n((program->*part).c_str(), (program->*part).size() + 1, text);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace frit::test::stub

using namespace frit::test::stub;

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = 1;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the stub refused"; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int /*header_count*/,
                               const char* const* /*headers*/, const char* const* /*header_names*/) {
  const Call call(__func__);
  programs.Create(program, {source});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return programs.Destroy(Call(__func__), *program) ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char* const* options) {
  const Call call(__func__);
  Program* program = programs.Find(call, handle);
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (call.fails()) {
    program->log = "the compiler's log";
    return NVRTC_ERROR_COMPILATION;
  }
  for (std::string_view option : frit::Span<const char* const>(options, count)) {
    int capability = 0;
    if (absl::ConsumePrefix(&option, "--gpu-architecture=sm_") && absl::SimpleAtoi(option, &capability)) {
      program->code = CodeOf(program->source, capability);
    }
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return SizeOf(Call(__func__), program, &Program::code, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  return Read(Call(__func__), program, &Program::code, code);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return SizeOf(Call(__func__), program, &Program::log, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return Read(Call(__func__), program, &Program::log, log);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*program*/, size_t* /*size*/) {
  return Call(__func__).Refuse(NVRTC_ERROR_INVALID_PROGRAM, "the stub lacks PTX");
}

nvrtcResult nvrtcGetPTX(nvrtcProgram /*program*/, char* /*code*/) {
  return Call(__func__).Refuse(NVRTC_ERROR_INVALID_PROGRAM, "the stub lacks PTX");
}
