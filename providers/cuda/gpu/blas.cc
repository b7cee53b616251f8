#include "providers/cuda/gpu/blas.h"

#include <cublasLt.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "providers/cuda/gpu/calls.h"
#include "providers/cuda/gpu/product_trial.h"
#include "providers/cuda/layout.h"
#include "providers/cuda/plain_products.h"

// Descriptors are initialised in place, which allocates nothing and needs no clean-up.
namespace frit::cuda {
namespace {

// An algorithm reserves only what it uses of this.
constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;
// Reserved regardless, so that tuning may pick an algorithm that needs some.
constexpr uint64_t kLeastWorkspaceBytes = 4 << 20;
constexpr int kTunedCandidates = 6;

using Algorithm = cublasLtMatmulHeuristicResult_t;

Status Check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return OkStatus();
  const std::string message = StrCat("cuBLASLt failed: ", cublasLtGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return absl::ResourceExhaustedError(message);
  const bool refused = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
                       status == CUBLAS_STATUS_ARCH_MISMATCH;
  return refused ? Unsupported(message) : absl::InternalError(message);
}

// T must be the very type that cublasLt.h gives for the attribute.
template <class T>
Status Set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, T value) {
  return Check(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof(value)));
}

template <class T>
Status Set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  return Check(cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof(value)));
}

template <class T>
Status Set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  return Check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)));
}

cudaDataType TypeOf(DataType dtype) {
  if (dtype == kFloat32) return CUDA_R_32F;
  return dtype == kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

// Both sum in fp32. The plain one never rounds fp32 factors.
cublasComputeType_t ComputeTypeOf(const ProductCall& call) {
  return call.tf32 && call.dtype == kFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t EpilogueOf(const ProductCall& call) {
  if (call.activation == Operation::kGeluTanh)
    return call.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return call.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// The descriptors of one call. They hold the bias's address, so concurrent runs cannot share them.
struct Descriptors {
  Status Init(const ProductCall& call, const void* bias) {
    FRIT_TRY(Check(cublasLtMatmulDescInit(&operation, ComputeTypeOf(call), CUDA_R_32F)));
    FRIT_TRY(Set<int32_t>(&operation, CUBLASLT_MATMUL_DESC_TRANSA, call.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    FRIT_TRY(Set<int32_t>(&operation, CUBLASLT_MATMUL_DESC_TRANSB, call.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    FRIT_TRY(Set<uint32_t>(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(call)));
    if (call.has_bias) FRIT_TRY(Set<const void*>(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
    FRIT_TRY(InitLayout(&a, call.dtype, call.a, call.batch));
    FRIT_TRY(InitLayout(&b, call.dtype, call.b, call.batch));
    return InitLayout(&d, call.result_dtype, call.d, call.batch);
  }

  static Status InitLayout(cublasLtMatrixLayout_t layout, DataType dtype, const MatrixLayout& matrix, int64_t batch) {
    FRIT_TRY(Check(cublasLtMatrixLayoutInit(layout, TypeOf(dtype), matrix.rows, matrix.columns, matrix.rows)));
    if (batch == 1) return OkStatus();
    FRIT_TRY(Set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch));
    return Set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }

  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, d;
};

// Up to `count` algorithms and at least one, the likeliest to be fast first. Nothing is timed or compiled.
StatusOr<std::vector<Algorithm>> Suggest(Blas blas, const ProductCall& call, int alignment, uint64_t workspace_bytes,
                                         int count) {
  if (std::max({call.batch, call.a.rows, call.a.columns, call.b.rows, call.b.columns}) > INT32_MAX) {
    return Unsupported("cuBLASLt takes no product with an extent above ", INT32_MAX);
  }
  // The heuristic reads nothing of the bias but the alignment of its address.
  alignas(2 * kVectorBytes) static constexpr char kStandIn[2 * kVectorBytes] = {};
  Descriptors described;
  FRIT_TRY(described.Init(call, kStandIn + kVectorBytes));
  cublasLtMatmulPreferenceOpaque_t preference;
  FRIT_TRY(Check(cublasLtMatmulPreferenceInit(&preference)));
  FRIT_TRY(Set<uint64_t>(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes));
  // The other schemes add the parts of a split sum in the result's type.
  FRIT_TRY(
      Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    FRIT_TRY(Set<uint32_t>(&preference, attribute, alignment));
  }
  std::vector<Algorithm> found(count);
  FRIT_TRY(Check(cublasLtMatmulAlgoGetHeuristic(blas, &described.operation, &described.a, &described.b, &described.d,
                                                &described.d, &preference, count, found.data(), &count)));
  found.resize(count);
  std::erase_if(found, [](const Algorithm& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
  if (found.empty()) return Check(CUBLAS_STATUS_NOT_SUPPORTED);
  return found;
}

class BlasProduct final : public Product {
 public:
  BlasProduct(const Device& device, Blas blas, const ProductCall& call, const Algorithm& first)
      : device_(device), blas_(blas), call_(call), first_(first) {}

  size_t workspace_bytes() const override { return std::max(first_.workspaceSize, kLeastWorkspaceBytes); }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    Status status = EnqueueInLibrary(static_cast<GpuQueue&>(queue), operands);
    if (!absl::IsUnimplemented(status)) return status;
    ++device_.counters().cublaslt_refusals;
    return MultiplyPlainly(queue, call_, operands);
  }

  // Whatever goes wrong, the first choice still serves.
  void Tune() const override {
    std::call_once(tuning_, [this] { ChooseFastest().IgnoreError(); });
  }

 private:
  Status EnqueueInLibrary(GpuQueue& queue, const ProductOperands& operands) const {
    const UsingGpu gpu(queue.ordinal());
    // The heuristic may pick a kernel that faults on such a bias, whatever address it is shown.
    if (AddressAlignment(operands.bias) < kVectorBytes) return Check(CUBLAS_STATUS_NOT_SUPPORTED);
    // Frit's own tensors are always as aligned as was planned for.
    const int alignment = AddressAlignment(operands.a, operands.b, operands.c, operands.d);
    if (alignment >= call_.alignment) return Call(queue, *chosen_.load(), operands);
    FRIT_ASSIGN(const auto found, Suggest(blas_, call_, alignment, workspace_bytes(), 1));
    return Call(queue, found[0], operands);
  }

  Status Call(GpuQueue& queue, const Algorithm& algorithm, const ProductOperands& operands) const {
    Descriptors call;
    FRIT_TRY(call.Init(call_, operands.bias));
    const float beta = call_.has_c ? 1 : 0;
    FRIT_TRY(Check(cublasLtMatmul(blas_, &call.operation, &call_.alpha, operands.a, &call.a, operands.b, &call.b, &beta,
                                  call_.has_c ? operands.c : operands.d, &call.d, operands.d, &call.d, &algorithm.algo,
                                  operands.workspace, workspace_bytes(), queue.Stream())));
    queue.AddedKernel();
    return OkStatus();
  }

  Status ChooseFastest() const {
    FRIT_ASSIGN(auto rivals, Suggest(blas_, call_, call_.alignment, workspace_bytes(), kTunedCandidates));
    std::erase_if(rivals, [&](const Algorithm& each) { return std::ranges::equal(each.algo.data, first_.algo.data); });
    if (rivals.empty()) return OkStatus();
    FRIT_ASSIGN(ProductTrial trial, ProductTrial::Create(device_, call_, workspace_bytes()));
    const auto with = [&](const Algorithm& algorithm) {
      return
          [&, algorithm](GpuQueue& queue, const ProductOperands& operands) { return Call(queue, algorithm, operands); };
    };
    FRIT_ASSIGN(const float to_beat, trial.Time(with(first_)));
    std::multimap<float, Algorithm> faster;
    for (const Algorithm& rival : rivals) {
      const float taken = trial.Time(with(rival)).value_or(to_beat);
      if (taken * ProductTrial::kLeastGain < to_beat) faster.emplace(taken, rival);
    }
    if (faster.empty()) return OkStatus();
    // Every run of an input is to give the same bits, so an algorithm that sums in another order, or rounds to TF32 in
    // another way, is no choice. A digest brings the whole result to the host, so it comes last.
    FRIT_ASSIGN(const size_t digest, trial.Digest(with(first_)));
    for (const auto& [taken, rival] : faster) {
      if (trial.Digest(with(rival)).value_or(~digest) != digest) continue;
      tuned_ = rival;
      chosen_ = &tuned_;
      break;
    }
    return OkStatus();
  }

  const Device& device_;
  Blas blas_;
  ProductCall call_;
  Algorithm first_;
  mutable Algorithm tuned_{};  // Written once, before any other thread can reach it.
  mutable std::atomic<const Algorithm*> chosen_ = &first_;
  mutable std::once_flag tuning_;
};

}  // namespace

std::string BlasVersion() {
  const size_t version = cublasLtGetVersion();
  return StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

StatusOr<Blas> BlasOf(int ordinal) {
  static std::mutex mutex;
  static auto& handles = *new std::map<int, Blas>;
  const std::scoped_lock lock(mutex);
  if (!handles.contains(ordinal)) {
    Blas handle = nullptr;
    FRIT_TRY(Check(cublasLtCreate(&handle)));
    handles[ordinal] = handle;
  }
  return handles[ordinal];
}

StatusOr<std::shared_ptr<const Product>> PlanBlasProduct(const Device& device, Blas blas, const ProductCall& call) {
  const auto found = Suggest(blas, call, call.alignment, kMaxWorkspaceBytes, 1);
  if (absl::IsUnimplemented(found.status()) && !call.has_epilogue()) {
    ++device.counters().cublaslt_refusals;
    return PlanPlainly(call);
  }
  FRIT_TRY(found.status());
  return std::make_shared<BlasProduct>(device, blas, call, found->front());
}

}  // namespace frit::cuda
