// cuBLASLt. Its algorithms differ in speed, in workspace and in the bits that they give, as the real ones do.

#include <cublasLt.h>

#include <algorithm>
#include <cstring>

#include "test/providers/cuda/harness/libraries.h"
#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

constexpr uint32_t kInitialized = 0x600dde5c;
constexpr size_t kWorkspaceAlignment = 256, kBiasAlignment = 16;

// These three live in the caller's opaque structs.
struct Layout {
  uint32_t seal = kInitialized;
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  uint32_t seal = kInitialized;
  cublasComputeType_t compute_type;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint32_t seal = kInitialized;
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
  float milliseconds;
  size_t workspace_bytes = 0;
  uint32_t reduction_scheme = CUBLASLT_REDUCTION_SCHEME_NONE;
  Arithmetic arithmetic;
};

// In the heuristic's order. The first sums too coarsely for Frit. Of those that give the bits of the second, the last
// is the fastest, and in TF32 the one before it.
constexpr Algorithm kAlgorithms[] = {{0.0625, 0, CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, {.sums_in_float = true}},
                                     {1},
                                     {0.125, 512, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, {.sums_in_float = true}},
                                     {0.5, 1024},
                                     {0.25, 0, CUBLASLT_REDUCTION_SCHEME_NONE, {.ties_to_even = true}}};

// What a cublasLtMatmulAlgo_t holds. Each algorithm counts on all the alignment that the caller promised.
struct Choice {
  uint32_t seal = kInitialized;
  uint32_t index;
  uint32_t alignments[4];
};

auto& handles = *new Handles<int>("cuBLASLt handle", /*immortal=*/true);  // Each holds its GPU.

template <class T, class Opaque>
cublasStatus_t Store(Opaque* opaque, const T& value) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  *opaque = {};
  std::memcpy(opaque, &value, sizeof(T));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
std::optional<T> Load(const Call& call, const void* opaque) {
  T value;
  if (opaque != nullptr) std::memcpy(&value, opaque, sizeof(T));
  if (opaque != nullptr && value.seal == kInitialized) return value;
  return call.Refuse(std::nullopt, "a descriptor is not initialised");
}

using Fields = std::map<int, Span<std::byte>>;

template <class T>
Span<std::byte> BytesOf(T& field) {
  return {reinterpret_cast<std::byte*>(&field), sizeof(T)};
}

Fields FieldsOf(Layout& layout) {
  return {{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, BytesOf(layout.batch)},
          {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, BytesOf(layout.batch_stride)}};
}

Fields FieldsOf(Operation& operation) {
  return {{CUBLASLT_MATMUL_DESC_TRANSA, BytesOf(operation.transpose_a)},
          {CUBLASLT_MATMUL_DESC_TRANSB, BytesOf(operation.transpose_b)},
          {CUBLASLT_MATMUL_DESC_EPILOGUE, BytesOf(operation.epilogue)},
          {CUBLASLT_MATMUL_DESC_BIAS_POINTER, BytesOf(operation.bias)}};
}

Fields FieldsOf(Preference& preference) {
  return {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, BytesOf(preference.workspace_bytes)},
          {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, BytesOf(preference.reduction_schemes)},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, BytesOf(preference.alignments[0])},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, BytesOf(preference.alignments[1])},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, BytesOf(preference.alignments[2])},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, BytesOf(preference.alignments[3])}};
}

template <class T, class Opaque>
cublasStatus_t Set(const Call& call, Opaque* opaque, int attribute, const void* value, size_t bytes) {
  std::optional<T> described = Load<T>(call, opaque);
  if (!described) return CUBLAS_STATUS_INVALID_VALUE;
  const Span<std::byte> field = FieldsOf(*described)[attribute];
  if (field.empty()) return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "the stub lacks attribute ", attribute);
  if (field.size() != bytes) return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "the attribute has another size");
  std::memcpy(field.data(), value, bytes);
  return Store(opaque, *described);
}

DataType TypeOf(const Layout& layout) {
  if (layout.type == CUDA_R_32F) return kFloat32;
  if (layout.type == CUDA_R_16F) return kFloat16;
  return layout.type == CUDA_R_16BF ? kBFloat16 : kUndefined;
}

struct Described {
  cuda::ProductCall product;
  const void* bias;
};

// Turns the descriptors back into the call that they stand for. Empty if they break a rule.
std::optional<Described> Describe(const Call& call, cublasLtHandle_t handle, cublasLtMatmulDesc_t opaque,
                                  const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  const int* gpu = handles.Find(call, handle);
  const auto operation = Load<Operation>(call, opaque);
  const auto a = Load<Layout>(call, layouts[0]), b = Load<Layout>(call, layouts[1]);
  const auto c = Load<Layout>(call, layouts[2]), d = Load<Layout>(call, layouts[3]);
  if (gpu == nullptr || !operation || !a || !b || !c || !d) return std::nullopt;
  if (*gpu != CurrentGpu()) return call.Refuse(std::nullopt, "the handle is another GPU's");
  for (const Layout& matrix : {*a, *b, *c, *d}) {
    if (matrix.batch != d->batch) return call.Refuse(std::nullopt, "the batch counts differ");
    if (matrix.leading != matrix.rows) return call.Refuse(std::nullopt, "the stub has dense matrices only");
  }
  const bool tf32 = operation->compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool types_fit = TypeOf(*a) != kUndefined && a->type == b->type && c->type == d->type &&
                         (d->type == a->type || d->type == CUDA_R_32F) &&
                         (tf32 ? a->type == CUDA_R_32F : operation->compute_type == CUBLAS_COMPUTE_32F);
  if (!types_fit) return call.Refuse(std::nullopt, "the manual lists no such combination of types");
  if ((operation->epilogue & ~CUBLASLT_EPILOGUE_GELU_BIAS) != 0 && operation->epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
    return call.Refuse(std::nullopt, "the stub lacks this epilogue");
  }
  const bool gelu = (operation->epilogue & CUBLASLT_EPILOGUE_GELU) != 0;
  const cuda::ProductCall product{.dtype = TypeOf(*a),
                                  .result_dtype = TypeOf(*d),
                                  .a = {a->rows, a->columns, a->batch_stride, operation->transpose_a == CUBLAS_OP_T},
                                  .b = {b->rows, b->columns, b->batch_stride, operation->transpose_b == CUBLAS_OP_T},
                                  .d = {d->rows, d->columns, d->batch_stride},
                                  .batch = d->batch,
                                  .tf32 = tf32,
                                  .has_bias = (operation->epilogue & CUBLASLT_EPILOGUE_BIAS) != 0,
                                  .activation = gelu ? cuda::Operation::kGeluTanh : cuda::Operation::kNone};
  if (const Status status = CheckCall(product); !status.ok()) return call.Refuse(std::nullopt, status.message());
  return Described{product, operation->bias};
}

// Checks the operands, and lists them in `memory`.
bool ListOperands(const Call& call, const cuda::ProductCall& product, const cuda::ProductOperands& operands,
                  const Choice& choice, size_t workspace_bytes, std::vector<Range>& memory) {
  const auto add = [&](std::string_view name, const void* data, const cuda::MatrixLayout& layout, DataType dtype,
                       size_t alignment) {
    const size_t size = ElementSize(dtype), stride = layout.batch_stride * size;
    if (stride % alignment != 0) return call.Refuse(false, "the batch of ", name, " is misaligned");
    memory.push_back({data, (product.batch - 1) * stride + layout.rows * layout.columns * size});
    return RequireReachable(call, name, memory.back(), std::max(alignment, size));
  };
  if (!add("D", operands.d, product.d, product.result_dtype, choice.alignments[3]) ||
      !add("A", operands.a, product.a, product.dtype, choice.alignments[0]) ||
      !add("B", operands.b, product.b, product.dtype, choice.alignments[1]) ||
      (operands.c != operands.d && !add("C", operands.c, product.d, product.result_dtype, choice.alignments[2])) ||
      (product.has_bias &&
       !add("the bias", operands.bias, {product.d.rows, 1}, product.result_dtype, kBiasAlignment))) {
    return false;
  }
  const auto overlaps = [&](Range written, int first) {
    return std::any_of(memory.begin() + first, memory.end(), [&](Range other) { return Overlap(written, other); });
  };
  if (overlaps(memory[0], 1)) return call.Refuse(false, "D overlaps an operand");
  if (workspace_bytes < kAlgorithms[choice.index].workspace_bytes) {
    return call.Refuse(false, "the algorithm needs a larger workspace");
  }
  if (workspace_bytes == 0) return true;
  const Range workspace = {operands.workspace, workspace_bytes};
  if (overlaps(workspace, 0)) return call.Refuse(false, "the workspace overlaps an operand");
  memory.push_back(workspace);
  return RequireReachable(call, "the workspace", workspace, kWorkspaceAlignment);
}

}  // namespace
}  // namespace frit::test::stub

using namespace frit::test::stub;

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the stub refused"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const Call call(__func__);
  if (RequireNoCapture(call) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  handles.Create(handle, CurrentGpu());
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t /*size*/, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t leading) {
  return Store(layout, Layout{.type = type,
                              .rows = static_cast<int64_t>(rows),
                              .columns = static_cast<int64_t>(columns),
                              .leading = leading});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t /*size*/,
                                               cublasComputeType_t compute_type, cudaDataType_t scale_type) {
  const Call call(__func__);
  if (scale_type != CUDA_R_32F) return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "the stub has float scales only");
  return Store(operation, Operation{.compute_type = compute_type});
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t /*size*/) {
  return Store(preference, Preference());
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return Set<Layout>(Call(__func__), layout, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return Set<Operation>(Call(__func__), operation, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  return Set<Preference>(Call(__func__), preference, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t opaque, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  const Call call(__func__);
  const auto preference = Load<Preference>(call, opaque);
  if (!Describe(call, handle, operation, {a, b, c, d}) || !preference) return CUBLAS_STATUS_INVALID_VALUE;
  if (requested <= 0) return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "no algorithm is asked for");
  *count = 0;
  if (call.fails()) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (uint32_t index = 0; index < std::size(kAlgorithms) && *count < requested; ++index) {
    const Algorithm& algorithm = kAlgorithms[index];
    if (algorithm.workspace_bytes > preference->workspace_bytes) continue;
    if ((algorithm.reduction_scheme & ~preference->reduction_schemes) != 0) continue;
    Choice choice{.index = index};
    std::ranges::copy(preference->alignments, choice.alignments);
    cublasLtMatmulHeuristicResult_t& result = results[(*count)++];
    result = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    Store(&result.algo, choice);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* opaque, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Call call(__func__);
  const auto described = Describe(call, handle, operation, {a_layout, b_layout, c_layout, d_layout});
  const auto choice = Load<Choice>(call, opaque);
  if (!described || !choice) return CUBLAS_STATUS_INVALID_VALUE;
  const float c_factor = *static_cast<const float*>(beta);
  if (c_factor != 0 && c_factor != 1) return call.Refuse(CUBLAS_STATUS_INVALID_VALUE, "the stub's beta is 0 or 1");
  frit::cuda::ProductCall product = described->product;
  product.alpha = *static_cast<const float*>(alpha);
  product.has_c = c_factor == 1;
  const frit::cuda::ProductOperands operands = {
      .a = a, .b = b, .c = c, .bias = described->bias, .d = d, .workspace = workspace};
  const Algorithm& algorithm = kAlgorithms[choice->index];
  Work work{.milliseconds = algorithm.milliseconds};
  if (!ListOperands(call, product, operands, *choice, workspace_bytes, work.memory)) return CUBLAS_STATUS_INVALID_VALUE;
  if (call.fails()) return CUBLAS_STATUS_NOT_SUPPORTED;
  work.run = [=] {
    std::fill_n(static_cast<uint8_t*>(workspace), algorithm.workspace_bytes, 0xff);
    frit::test::Compute(product, operands, algorithm.arithmetic);
    return frit::OkStatus();
  };
  return Enqueue(call, stream, std::move(work)) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
