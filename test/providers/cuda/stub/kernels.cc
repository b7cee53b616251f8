// Kernels, their launches, and the libraries that generated ones are loaded from.

#include <bit>
#include <cstdio>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "test/providers/cuda/harness/emulator.h"
#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

constexpr unsigned kMaxGrid = INT32_MAX;
constexpr size_t kDefaultSharedBytes = 48 << 10;
constexpr int kFirstOverlappingCapability = 90;

auto& libraries = *new Handles<std::string>("library");  // Each holds its code.
auto& generated = *new std::list<HostKernel>;
auto& library_of = *new std::map<const void*, cudaLibrary_t>;  // By generated kernel.
// What each kernel has asked for, on each GPU.
auto& shared_limits = *new std::map<std::pair<const void*, int>, size_t>;

int MostSharedBytes() {
  if (machine().capability == 80) return 163 << 10;
  return machine().capability == 90 || machine().capability == 100 ? 227 << 10 : 99 << 10;
}

// Reads back what SourceOf wrote, so that the statements which NVRTC would get are the ones that run.
cuda::Chain ChainIn(std::string_view source) {
  cuda::Chain chain;
  for (const std::string_view text : absl::StrSplit(source, '\n')) {
    const std::string line(text);
    int number = 0, first = 0, second = 0, third = 0;
    uint32_t alpha = 0, beta = 0;
    // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion)
    if (std::sscanf(line.c_str(), " item.Load(%*d, Element(%d)", &number) == 1) {
      chain.inputs.push_back(static_cast<cuda::Element>(number));
    } else if (std::sscanf(line.c_str(), " item.Store(Element(%d)", &number) == 1) {
      chain.output = static_cast<cuda::Element>(number);
    } else if (std::sscanf(line.c_str(),
                           " ApplyStep({Operation(%d), BitCast<float>(%uU), BitCast<float>(%uU)}, v[%d], v[%d], v[%d]",
                           &number, &alpha, &beta, &first, &second, &third) == 6) {
      chain.steps.push_back(
          {{static_cast<cuda::Operation>(number), std::bit_cast<float>(alpha), std::bit_cast<float>(beta)},
           {first, second, third}});
    }
    // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  }
  return chain;
}

bool IsLoaded(const Call& call, const void* entry) {
  return !library_of.contains(entry) || libraries.Find(call, library_of.at(entry)) != nullptr;
}

// The words that point into memory which CUDA gave out.
std::vector<Range> AddressesIn(std::string_view args) {
  std::vector<Range> found;
  for (size_t at = 0; at + sizeof(void*) <= args.size(); at += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(&word, args.data() + at, sizeof(word));
    if (WasAllocated(word)) found.push_back({word, 0});
  }
  return found;
}

cudaError_t CheckLimits(const Call& call, const cudaLaunchConfig_t& launch, const HostKernel& kernel) {
  const dim3 grid = launch.gridDim, block = launch.blockDim;
  if (grid.y * grid.z * block.y * block.z != 1) return call.Refuse(cudaErrorInvalidValue, "the stub has one axis");
  if (grid.x == 0 || grid.x > kMaxGrid) return call.Refuse(cudaErrorInvalidValue, "a grid of ", grid.x, " blocks");
  if (block.x == 0 || block.x > kernel.max_threads) {
    return call.Refuse(cudaErrorInvalidValue, block.x, " threads are outside the kernel's launch bounds");
  }
  const auto asked = shared_limits.find({&kernel, CurrentGpu()});
  if (launch.dynamicSmemBytes > (asked != shared_limits.end() ? asked->second : kDefaultSharedBytes)) {
    return call.Refuse(cudaErrorInvalidValue, "the kernel has not asked for this much shared memory");
  }
  return cudaSuccess;
}

}  // namespace

std::string CodeOf(std::string_view source, int capability) { return StrCat("sm_", capability, "\n", source); }

}  // namespace frit::test::stub

using namespace frit::test;
using namespace frit::test::stub;

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*entry*/) {
  const Call call(__func__);
  CurrentGpu();
  if (machine().built_for > machine().capability) return cudaErrorNoKernelImageForDevice;
  *attributes = {};
  attributes->ptxVersion = machine().built_for;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute attribute, int value) {
  const Call call(__func__);
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
    return call.Refuse(cudaErrorInvalidValue, "the stub lacks this attribute");
  }
  if (value > MostSharedBytes()) return call.Refuse(cudaErrorInvalidValue, "the card has less shared memory");
  shared_limits[{entry, CurrentGpu()}] = value;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* entry, void** parameters) {
  const Call call(__func__);
  if (!IsLoaded(call, entry)) return cudaErrorInvalidDeviceFunction;
  const auto& kernel = *static_cast<const HostKernel*>(entry);
  if (const cudaError_t error = CheckLimits(call, *launch, kernel)) return error;
  if (call.fails()) return cudaErrorLaunchOutOfResources;

  const std::string args(static_cast<const char*>(parameters[0]), kernel.args_bytes);
  Work work{.memory = AddressesIn(args), .milliseconds = machine().kernel_milliseconds};
  for (const cudaLaunchAttribute& attribute : frit::Span<const cudaLaunchAttribute>(launch->attrs, launch->numAttrs)) {
    if (attribute.id != cudaLaunchAttributeProgrammaticStreamSerialization) {
      return call.Refuse(cudaErrorInvalidValue, "the stub lacks this attribute");
    }
    work.overlaps = attribute.val.programmaticStreamSerializationAllowed != 0;
  }
  if (work.overlaps && machine().built_for < kFirstOverlappingCapability) {
    return call.Refuse(cudaErrorInvalidValue, "code for this architecture does not wait for earlier kernels");
  }
  const frit::cuda::KernelCode code{.entry = entry,
                                    .threads = static_cast<int>(launch->blockDim.x),
                                    .shared_bytes = static_cast<int>(launch->dynamicSmemBytes)};
  work.run = [=, function = call.function(), blocks = launch->gridDim.x] {
    return IsLoaded(Call(function, Call::kLate), entry) ? Emulate(code, blocks, args.data()) : frit::OkStatus();
  };
  return Enqueue(call, launch->stream, std::move(work));
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  const Call call(__func__);
  const std::string text = static_cast<const char*>(code);
  if (!text.starts_with(CodeOf("", machine().capability))) {
    return call.Refuse(cudaErrorNoKernelImageForDevice, "this is no code for the card");
  }
  if (call.fails()) return cudaErrorMemoryAllocation;
  libraries.Create(library, text);
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t handle, const char* name) {
  const Call call(__func__);
  const std::string* code = libraries.Find(call, handle);
  if (code == nullptr) return cudaErrorInvalidResourceHandle;
  if (!absl::StrContains(*code, frit::StrCat("extern \"C\" __global__ void ", name, "("))) {
    return call.Refuse(cudaErrorSymbolNotFound, "the library has no ", name);
  }
  const bool packs = name == std::string_view(frit::cuda::kByPackName);
  HostKernel& made = generated.emplace_back(HostKernelOf(ChainIn(*code), packs));
  library_of[&made] = handle;
  *kernel = reinterpret_cast<cudaKernel_t>(&made);
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle) {
  return libraries.Destroy(Call(__func__), handle) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}
