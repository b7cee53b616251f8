// The real cuDNN, which plans for a GPU that it is only told of. This shows that it accepts every descriptor and has
// engines that pass the filter. Nothing runs. The linker sends two of Frit's calls through the functions below.

#include <gmock/gmock.h>

#include "providers/cuda/gpu/dnn_operations.h"
#include "test/support/models.h"

namespace {

// An H100, as CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION describes a GPU.
constexpr std::string_view kCard = R"({
    "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
    "totalGlobalMem": 85899345920, "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
    "multiProcessorCount": 132, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxRegistersPerSM": 65536,
    "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "maxThreadsPerBlock": 1024,
    "warpSize": 32, "regsPerBlock": 65536, "supportCoopLaunch": 1, "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024})";

cudnnBackendDescriptor_t card = nullptr;
// Only a graph that cuDNN has finalised gets this far.
int rankings = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker sets these names.
extern "C" {

decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card);
  __real_cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kCard.size(),
                                  kCard.data());
  *handle = nullptr;
  return cudnnBackendFinalize(card);
}

// Names the card wherever a handle would have told cuDNN of it.
cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  const auto name_card = [&](cudnnBackendAttributeName_t attribute) {
    return __real_cudnnBackendSetAttribute(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
  };
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return name_card(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE && name_card(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP) == CUDNN_STATUS_SUCCESS) {
    ++rankings;
  }
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace frit::test {
namespace {

using cuda::ConvolutionCall;
using cuda::Operation;

// A layer of ResNet-50.
ConvolutionCall Layer(DataType dtype) {
  return {dtype, {1, 64, 56, 56}, {64, 64, 3, 3}, {1, 64, 56, 56}, {1, 1}, {1, 1}, {1, 1}};
}

template <class Call>
Status Plan(const Call& call) {
  cuda::Dnn dnn(0);
  const cuda::EngineFilter filter = {.tensor_cores = call.dtype != kFloat32, .workspace_bytes = 256 << 20};
  return GraphOf(call).Plan(dnn, filter, 1).status();
}

// One test, since loading the engines takes longer than all of it.
TEST(RealDnn, AcceptsEachGraphAndPlansThoseThatNeedNoCompiler) {
  for (const DataType dtype : {kFloat32, kFloat16, kBFloat16}) {
    SCOPED_TRACE(Name(dtype));
    ConvolutionCall depthwise = Layer(dtype);
    depthwise.groups = std::exchange(depthwise.weights[1], 1);
    const ConvolutionCall stem = {dtype, {1, 3, 224, 224}, {64, 3, 7, 7}, {1, 64, 112, 112}, {3, 3}, {2, 2}, {1, 1}};
    const ConvolutionCall line = {dtype, {1, 80, 1, 300}, {64, 80, 1, 3}, {1, 64, 1, 300}, {0, 2}, {1, 1}, {1, 2}};
    const ConvolutionCall solid = {dtype,     {1, 8, 6, 6, 6}, {8, 8, 3, 3, 3}, {1, 8, 4, 4, 4},
                                   {0, 0, 0}, {1, 1, 1},       {1, 1, 1}};
    for (ConvolutionCall call : {Layer(dtype), depthwise, stem, line, solid}) {
      for (int form = 0; form < 7; ++form) {
        call.transposed = form == 1 || form == 3;
        call.channels_last = form >= 2;
        call.has_bias = form >= 4;
        call.has_c = form >= 5;
        call.activation = form == 6 ? Operation::kRelu : Operation::kNone;
        EXPECT_EQ(Plan(call), OkStatus()) << ToString(call.weights) << " in form " << form;
      }
    }
  }

  // The engines for these are compiled, and cuDNN suggests none without a driver.
  const auto expect_ranked = [](const auto& call) {
    const int before = rankings;
    const Status status = Plan(call);
    EXPECT_TRUE(status.ok() || absl::IsUnimplemented(status)) << status;
    EXPECT_EQ(rankings, before + 1) << status;
  };
  ConvolutionCall call = Layer(kFloat16);
  call.channels_last = call.has_bias = true;
  call.beta = HUGE_VALF;
  for (const Operation activation : {Operation::kClamp, Operation::kSilu}) {
    call.activation = activation;
    expect_ranked(call);
  }
  const cuda::AttentionCall::Operand heads = {{2, 12, 197, 64}, {197 * 768, 64, 768, 1}};
  if (CUDNN_VERSION >= 91301) expect_ranked(cuda::AttentionCall{kFloat16, heads, heads, heads, heads});
}

}  // namespace
}  // namespace frit::test
