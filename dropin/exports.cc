// The symbols of libonnxruntime. All else is reached through the function table.

#include "ort_api/table.h"

using namespace frit::ort;

namespace {

OrtStatus* Append(OrtSessionOptions* options, const char* provider) {
  return Api().SessionOptionsAppendExecutionProvider(options, provider, nullptr, nullptr, 0);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are ONNX Runtime's.
extern "C" {

const OrtApiBase* OrtGetApiBase() noexcept { return &ApiBase(); }

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int /*use_arena*/) noexcept {
  return Append(options, "CPU");
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options, int device_id) noexcept {
  OrtCUDAProviderOptions cuda;
  cuda.device_id = device_id;
  return Api().SessionOptionsAppendExecutionProvider_CUDA(options, &cuda);
}

// A program that was linked against a build with these must still load.
OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions* options, int /*device_id*/) noexcept {
  return Append(options, "TensorRT");
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_Dnnl(OrtSessionOptions* options, int /*use_arena*/) noexcept {
  return Append(options, "Dnnl");
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_ROCM(OrtSessionOptions* options, int /*device_id*/) noexcept {
  return Append(options, "ROCM");
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_MIGraphX(OrtSessionOptions* options, int /*device_id*/) noexcept {
  return Append(options, "MIGraphX");
}
}
// NOLINTEND(readability-identifier-naming)
