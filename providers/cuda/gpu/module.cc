#include "src/provider/module.h"

#include <cudnn.h>

#include <map>
#include <mutex>

#include "providers/cuda/disk_cache.h"
#include "providers/cuda/gpu/blas.h"
#include "providers/cuda/gpu/calls.h"
#include "providers/cuda/gpu/compiler.h"
#include "providers/cuda/gpu/dnn_attention.h"
#include "providers/cuda/gpu/dnn_convolution.h"
#include "providers/cuda/provider.h"
#include "providers/cuda/shared_plans.h"

namespace frit::cuda {
namespace {

constexpr int kOldestMajorCapability = 8;
constexpr int kFirstOverlappingCapability = 90;

struct Card {
  std::string name;
  size_t memory_bytes;
  int capability;  // Such as 90.
  bool overlaps_launches;
};

std::string CudaVersion(cudaError_t (*get)(int*)) {
  int version = 0;
  get(&version);
  return StrCat(version / 1000, ".", version % 1000 / 10);
}

std::string DnnVersion() {
  const size_t version = cudnnGetVersion();
  return StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

class Gpu final : public Device {
 public:
  Gpu(int ordinal, Card card, Blas blas) : ordinal_(ordinal), card_(std::move(card)), blas_(blas), dnn_(ordinal) {}

  StatusOr<Buffer> AllocateUncharged(size_t bytes) const override {
    const UsingGpu gpu(ordinal_);
    void* memory = nullptr;
    // Never null, which to a step means an operand that is left out.
    FRIT_TRY(Check(cudaMalloc(&memory, std::max(bytes, kAlignment)), StrCat("allocate ", bytes, " bytes")));
    return Buffer(memory, [ordinal = ordinal_](void* freed) {
      const UsingGpu owner(ordinal);
      cudaFree(freed);
    });
  }

  StatusOr<Buffer> AllocatePinned(size_t bytes) const override {
    const UsingGpu gpu(ordinal_);
    void* memory = nullptr;
    FRIT_TRY(Check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable), "pin host memory"));
    return Buffer(memory, [ordinal = ordinal_](void* freed) {
      const UsingGpu owner(ordinal);
      cudaFreeHost(freed);
    });
  }

  StatusOr<std::unique_ptr<Queue>> CreateQueue() const override {
    return GpuQueue::Create(ordinal_, card_.overlaps_launches);
  }

  StatusOr<std::shared_ptr<const Product>> PlanProduct(const ProductCall& call) const override {
    const UsingGpu gpu(ordinal_);
    return products_.Get(call, [&] { return PlanBlasProduct(*this, blas_, call); });
  }

  StatusOr<std::shared_ptr<const Product>> PlanConvolution(const ConvolutionCall& call) const override {
    const UsingGpu gpu(ordinal_);
    return convolutions_.Get(call, [&] { return PlanDnnConvolution(*this, dnn_, call); });
  }

  std::shared_ptr<const Product> OfferAttention(const AttentionCall& call,
                                                const std::shared_ptr<const Product>& own) const override {
    return *attentions_.Get(call, [&] { return OfferDnnAttention(*this, dnn_, call, own); });
  }

  StatusOr<ChainKernels> CompileChain(const Chain& chain) const override {
    const UsingGpu gpu(ordinal_);
    const std::string source = SourceOf(chain);
    const std::scoped_lock lock(mutex_);
    Library& library = libraries_[source];
    if (library.code.empty()) {
      FRIT_ASSIGN(library.code, CompileForGpu(source, card_.capability, KernelCacheFolder()));
    }
    if (library.handle == nullptr) {
      cudaLibrary_t handle = nullptr;
      FRIT_TRY(Check(cudaLibraryLoadData(&handle, library.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
                     "load a generated kernel"));
      library.handle = Own(ordinal_, handle, cudaLibraryUnload);
    }
    ChainKernels kernels;
    for (const auto& [code, name] : {std::pair{&kernels.by_element, kByElementName}, {&kernels.by_pack, kByPackName}}) {
      cudaKernel_t entry = nullptr;
      FRIT_TRY(Check(cudaLibraryGetKernel(&entry, library.handle.get(), name), "find a generated kernel"));
      *code = {{.entry = entry,
                .threads = kBlockThreads,
                .items_per_block = kBlockThreads,
                .args_bytes = sizeof(ChainArgs)}};
    }
    return kernels;
  }

  void PrecompileChains(Span<const Chain> chains) const override {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> sources;
    for (const Chain& chain : chains) {
      std::string source = SourceOf(chain);
      if (libraries_.try_emplace(source).second) sources.push_back(std::move(source));
    }
    const auto codes = CompileAllForGpu(sources, card_.capability, KernelCacheFolder());
    for (size_t n = 0; n < sources.size(); ++n) libraries_[sources[n]].code = codes[n].value_or("");
  }

  Provider::Facts facts() const override {
    return {{"card", card_.name},
            {"compute capability", StrCat(card_.capability / 10, ".", card_.capability % 10)},
            {"memory", StrCat(card_.memory_bytes >> 20, " MiB")},
            {"CUDA driver", CudaVersion(cudaDriverGetVersion)},
            {"CUDA runtime", CudaVersion(cudaRuntimeGetVersion)},
            {"cuBLASLt", BlasVersion()},
            {"cuDNN", DnnVersion()},
            {"NVRTC", CompilerVersion()}};
  }

 private:
  struct Library {
    std::string code;
    std::shared_ptr<CUlib_st> handle;
  };

  int ordinal_;
  Card card_;
  Blas blas_;
  mutable Dnn dnn_;
  mutable SharedPlans<ProductCall> products_;
  mutable SharedPlans<ConvolutionCall> convolutions_;
  mutable SharedPlans<AttentionCall> attentions_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Library> libraries_;  // By source.
};

Status CheckDriver(int ordinal) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return Unsupported("libcuda.so.1 is no working NVIDIA driver");
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return Unsupported("the NVIDIA driver supports CUDA ", CudaVersion(cudaDriverGetVersion),
                       ", but the module was built with CUDA ", CUDART_VERSION / 1000, "; update the driver");
  }
  if (error == cudaErrorNoDevice || (error == cudaSuccess && count == 0)) {
    return Unsupported("the NVIDIA driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  FRIT_TRY(Check(error, "start the NVIDIA driver"));
  if (ordinal >= count) return Unsupported("there is no GPU ", ordinal, "; the last is ", count - 1);
  return OkStatus();
}

StatusOr<Card> CheckCard(int ordinal) {
  cudaDeviceProp card{};
  FRIT_TRY(Check(cudaGetDeviceProperties(&card, ordinal), "describe the GPU"));
  const std::string described =
      StrCat("the GPU (", card.name, ", compute capability ", card.major, ".", card.minor, ")");
  if (card.major < kOldestMajorCapability) {
    return Unsupported(described, " is too old; ", kOldestMajorCapability, ".0 or newer is needed");
  }
  cudaFuncAttributes attributes{};
  const cudaError_t error = cudaFuncGetAttributes(&attributes, RangeKernel().entry);
  if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction) {
    return Unsupported("the module holds no code for ", described,
                       "; build with -DCMAKE_CUDA_ARCHITECTURES=", card.major, card.minor);
  }
  FRIT_TRY(Check(error, "load Frit's kernels"));
  // Code that was built for an older card runs here too, but it lacks the wait that makes an overlap safe.
  return Card{.name = card.name,
              .memory_bytes = card.totalGlobalMem,
              .capability = card.major * 10 + card.minor,
              .overlaps_launches = attributes.ptxVersion >= kFirstOverlappingCapability};
}

StatusOr<std::shared_ptr<const Provider>> Open(int ordinal) {
  FRIT_TRY(CheckDriver(ordinal));
  const UsingGpu gpu(ordinal);
  FRIT_ASSIGN(const Card card, CheckCard(ordinal));
  FRIT_ASSIGN(const Blas blas, BlasOf(ordinal));
  return CreateProvider(std::make_shared<Gpu>(ordinal, card, blas));
}

}  // namespace
}  // namespace frit::cuda

void frit_create_provider(int ordinal, frit::StatusOr<std::shared_ptr<const frit::Provider>>* provider) {
  *provider = frit::cuda::Open(ordinal);
}
