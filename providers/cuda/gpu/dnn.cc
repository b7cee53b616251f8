#include "providers/cuda/gpu/dnn.h"

#include <cudnn.h>

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "providers/cuda/gpu/calls.h"
#include "providers/cuda/plain_products.h"

namespace frit::cuda {
namespace {

constexpr size_t kMaxWorkspaceBytes = 256 << 20;
// The fused call has no query of its own, and refuses if it needs more than the plain one.
constexpr size_t kLeastFusedWorkspaceBytes = 4 << 20;

Status Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return OkStatus();
  const std::string message = StrCat("cuDNN failed: ", cudnnGetErrorString(status));
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return absl::ResourceExhaustedError(message);
  }
  const auto category = CUDNN_STATUS_CATEGORY(status);
  const bool refused = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
  return refused ? Unsupported(message) : absl::InternalError(message);
}

cudnnDataType_t TypeOf(DataType dtype) {
  if (dtype == kFloat32) return CUDNN_DATA_FLOAT;
  return dtype == kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

std::vector<int> Narrow(const Shape& values) { return {values.begin(), values.end()}; }

// They last for one call, so that nothing of cuDNN's is left to destroy when the process exits.
struct Descriptors {
  Descriptors() = default;
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;

  ~Descriptors() {
    for (auto* tensor : {image, features, bias}) {
      if (tensor != nullptr) cudnnDestroyTensorDescriptor(tensor);
    }
    if (relu != nullptr) cudnnDestroyActivationDescriptor(relu);
    if (weights != nullptr) cudnnDestroyFilterDescriptor(weights);
    if (window != nullptr) cudnnDestroyConvolutionDescriptor(window);
  }

  Status Init(const ConvolutionCall& call) {
    if (std::max({ElementCount(call.image), ElementCount(call.weights), ElementCount(call.features),
                  std::ranges::max(call.pads), std::ranges::max(call.strides), std::ranges::max(call.dilations)}) >
        INT32_MAX) {
      return Unsupported("cuDNN takes no tensor of more than ", INT32_MAX, " elements");
    }
    const cudnnDataType_t type = TypeOf(call.dtype);
    const auto rank = static_cast<int>(call.image.size());
    const cudnnTensorFormat_t format = call.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    Shape per_filter(rank, 1);
    per_filter[1] = call.features[1];
    for (const auto& [tensor, shape] :
         {std::pair{&image, &call.image}, {&features, &call.features}, {&bias, &per_filter}}) {
      FRIT_TRY(Check(cudnnCreateTensorDescriptor(tensor)));
      FRIT_TRY(Check(cudnnSetTensorNdDescriptorEx(*tensor, format, type, rank, Narrow(*shape).data())));
    }
    FRIT_TRY(Check(cudnnCreateActivationDescriptor(&relu)));
    FRIT_TRY(Check(cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0)));
    FRIT_TRY(Check(cudnnCreateFilterDescriptor(&weights)));
    FRIT_TRY(Check(cudnnSetFilterNdDescriptor(weights, type, format, rank, Narrow(call.weights).data())));
    FRIT_TRY(Check(cudnnCreateConvolutionDescriptor(&window)));
    FRIT_TRY(Check(cudnnSetConvolutionNdDescriptor(window, rank - 2, Narrow(call.pads).data(),
                                                   Narrow(call.strides).data(), Narrow(call.dilations).data(),
                                                   CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)));
    FRIT_TRY(Check(cudnnSetConvolutionGroupCount(window, static_cast<int>(call.groups))));
    // The default would round fp32 operands to TF32.
    return Check(cudnnSetConvolutionMathType(window, call.dtype == kFloat32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));
  }

  cudnnTensorDescriptor_t image = nullptr, features = nullptr, bias = nullptr;
  cudnnActivationDescriptor_t relu = nullptr;
  cudnnFilterDescriptor_t weights = nullptr;
  cudnnConvolutionDescriptor_t window = nullptr;
};

struct Choice {
  int algorithm;  // Forward, or backward for a transposed call.
  size_t workspace_bytes;
};

// The first of the `allowed` algorithms that fits, in the order of the heuristic, which times nothing.
template <class Ranked, class Algorithm, class Rank, class Measure>
StatusOr<Choice> FirstThatFits(const std::vector<Algorithm>& allowed, Rank rank, Measure measure) {
  Ranked ranked[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];  // Each may be listed with and without tensor cores.
  int count = 0;
  if (rank(static_cast<int>(std::size(ranked)), &count, ranked) != CUDNN_STATUS_SUCCESS) count = 0;
  std::vector<Algorithm> order;
  for (const Ranked& each : Span(ranked, count)) {
    if (each.status == CUDNN_STATUS_SUCCESS && std::ranges::count(allowed, each.algo) > 0) order.push_back(each.algo);
  }
  order.insert(order.end(), allowed.begin(), allowed.end());
  for (const Algorithm algorithm : order) {
    size_t bytes = 0;
    Status status = Check(measure(algorithm, &bytes));
    if (absl::IsResourceExhausted(status)) return status;
    if (status.ok() && bytes <= kMaxWorkspaceBytes) return Choice{algorithm, bytes};
  }
  return Check(CUDNN_STATUS_NOT_SUPPORTED);
}

// Only algorithms that sum products as they are. FFT and Winograd lose digits, and spread an infinity as NaN.
StatusOr<Choice> Choose(cudnnHandle_t dnn, const ConvolutionCall& call) {
  Descriptors d;
  FRIT_TRY(d.Init(call));
  if (!call.transposed) {
    return FirstThatFits<cudnnConvolutionFwdAlgoPerf_t>(
        std::vector{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
        std::bind_front(cudnnGetConvolutionForwardAlgorithm_v7, dnn, d.image, d.weights, d.window, d.features),
        std::bind_front(cudnnGetConvolutionForwardWorkspaceSize, dnn, d.image, d.weights, d.window, d.features));
  }
  // The other such algorithm adds atomically into the result: in its type, and in an order that varies.
  return FirstThatFits<cudnnConvolutionBwdDataAlgoPerf_t>(
      std::vector{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1},
      std::bind_front(cudnnGetConvolutionBackwardDataAlgorithm_v7, dnn, d.weights, d.features, d.window, d.image),
      std::bind_front(cudnnGetConvolutionBackwardDataWorkspaceSize, dnn, d.weights, d.features, d.window, d.image));
}

class DnnConvolution final : public Product {
 public:
  DnnConvolution(ConvolutionCall call, Choice choice, Counters& counters)
      : call_(std::move(call)), choice_(choice), counters_(counters) {}

  size_t workspace_bytes() const override {
    return std::max(choice_.workspace_bytes, call_.has_epilogue ? kLeastFusedWorkspaceBytes : 0);
  }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    auto& gpu_queue = static_cast<GpuQueue&>(queue);
    const UsingGpu gpu(gpu_queue.ordinal());
    Status status = gpu_queue.dnn().With([&](cudnnHandle_t dnn) { return Call(gpu_queue, dnn, operands); });
    if (!absl::IsUnimplemented(status)) return status;
    ++counters_.cudnn_refusals;
    return ConvolvePlainly(queue, call_, operands);
  }

 private:
  static constexpr float kOne = 1, kZero = 0;

  Status Call(GpuQueue& queue, cudnnHandle_t dnn, const ProductOperands& operands) const {
    Descriptors d;
    FRIT_TRY(d.Init(call_));
    // Not known to end in a kernel of this stream: cuDNN may run groups on streams of its own, and join them.
    FRIT_TRY(Check(cudnnSetStream(dnn, queue.Stream())));
    if (call_.transposed) {
      return Check(cudnnConvolutionBackwardData(dnn, &kOne, d.weights, operands.a, d.features, operands.b, d.window,
                                                static_cast<cudnnConvolutionBwdDataAlgo_t>(choice_.algorithm),
                                                operands.workspace, workspace_bytes(), &kZero, d.image, operands.d));
    }
    const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(choice_.algorithm);
    // Only the call itself tells whether cuDNN can fuse it.
    const bool adds = operands.c != nullptr;
    if (call_.has_epilogue &&
        cudnnConvolutionBiasActivationForward(dnn, &kOne, d.image, operands.b, d.weights, operands.a, d.window,
                                              algorithm, operands.workspace, workspace_bytes(), adds ? &kOne : &kZero,
                                              d.features, adds ? operands.c : operands.d, d.bias, operands.bias, d.relu,
                                              d.features, operands.d) == CUDNN_STATUS_SUCCESS) {
      return OkStatus();
    }
    if (call_.has_epilogue) ++counters_.cudnn_refusals;
    FRIT_TRY(Check(cudnnConvolutionForward(dnn, &kOne, d.image, operands.b, d.weights, operands.a, d.window, algorithm,
                                           operands.workspace, workspace_bytes(), &kZero, d.features, operands.d)));
    return FinishConvolution(queue, call_, operands);
  }

  ConvolutionCall call_;
  Choice choice_;
  Counters& counters_;
};

struct SpareHandles {
  static SpareHandles& Get() {
    static auto& spare = *new SpareHandles;
    return spare;
  }

  std::mutex mutex;
  std::multimap<int, cudnnHandle_t> by_ordinal;
};

StatusOr<cudnnHandle_t> TakeHandle(int ordinal) {
  SpareHandles& spare = SpareHandles::Get();
  const std::scoped_lock lock(spare.mutex);
  cudnnHandle_t handle = nullptr;
  if (const auto found = spare.by_ordinal.extract(ordinal)) {
    handle = found.mapped();
    FRIT_TRY(Check(cudnnSetStream(handle, nullptr)));  // Its last stream is gone.
  } else {
    // Not a refusal: a broken installation should be named, and not make every convolution slow.
    const Status created = Check(cudnnCreate(&handle));
    FRIT_TRY(absl::IsUnimplemented(created) ? absl::InternalError(created.message()) : created);
  }
  return handle;
}

}  // namespace

Dnn::~Dnn() {
  if (handle_ == nullptr) return;
  SpareHandles& spare = SpareHandles::Get();
  const std::scoped_lock lock(spare.mutex);
  spare.by_ordinal.emplace(ordinal_, handle_);
}

Status Dnn::With(absl::FunctionRef<Status(cudnnContext*)> use) {
  const std::scoped_lock lock(mutex_);
  if (handle_ == nullptr) {
    FRIT_ASSIGN(handle_, TakeHandle(ordinal_));
  }
  return use(handle_);
}

StatusOr<std::shared_ptr<const Product>> PlanDnnConvolution(Dnn& dnn, const ConvolutionCall& call, Counters& counters) {
  StatusOr<Choice> choice;
  FRIT_TRY(dnn.With([&](cudnnHandle_t handle) {
    choice = Choose(handle, call);
    return OkStatus();
  }));
  if (absl::IsUnimplemented(choice.status())) {
    ++counters.cudnn_refusals;
    return PlanPlainly(call);
  }
  FRIT_TRY(choice.status());
  return std::make_shared<DnnConvolution>(call, *choice, counters);
}

}  // namespace frit::cuda
