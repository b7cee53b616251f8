#pragma once

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <string>
#include <vector>

#include "test/support/scratch.h"

// What the tests share. They reach a runtime only through ONNX Runtime's official C++ header.
namespace frit::test {

using Floats = std::vector<float>;
using Extents = std::vector<int64_t>;
using Names = std::vector<const char*>;
using Path = std::filesystem::path;  // Its characters are ORTCHAR_T.
using Texts = std::vector<std::string>;

inline constexpr const char* kAddAndNegate =
    "g (float[N, 2] x) => (float[N, 2] sum, float[N, 2] negated) <float[2] w = {10, 20}> {"
    "  sum = Add(x, w) negated = Neg(x) }";

// The bytes of a model in ONNX's text syntax. `header` has more of its fields, each after a comma.
std::string ModelBytes(const std::string& graph, const std::string& header = "");

template <class T>
Ort::Value Filled(const std::vector<T>& elements, const Extents& shape) {
  Ort::Value tensor = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::ranges::copy(elements, tensor.GetTensorMutableData<T>());
  return tensor;
}

inline Ort::Value Row(const Floats& elements) { return Filled(elements, {1, std::ssize(elements)}); }
Ort::Value Over(Floats& elements, const Extents& shape);

template <class T = float>
std::vector<T> Elements(const Ort::Value& tensor) {
  const T* data = tensor.GetTensorData<T>();
  return std::vector<T>(data, data + tensor.GetTensorTypeAndShapeInfo().GetElementCount());
}

// One output from one input.
Ort::Value Fetch(Ort::Session& session, const char* output, const Ort::Value& x, const Ort::RunOptions& options = {});

// The system's loader, from posix.cc or windows.cc. The first shows the library's functions to all.
bool LoadGlobally(const Path& library);
bool HasFunction(void* library, const char* name);
Path SystemLibrary();

// Matches a function that throws.
inline auto Fails(OrtErrorCode code, const char* words = "") {
  using Ort::Exception;
  return testing::Throws<Exception>(testing::AllOf(testing::Property(&Exception::GetOrtErrorCode, code),
                                                   testing::Property(&Exception::what, testing::HasSubstr(words))));
}

// An environment, and a folder of its own.
class Client : public InScratch {
 protected:
  Ort::Session Load(const std::string& graph, const std::string& header = "");

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "client"};
  Ort::SessionOptions options;
  Ort::AllocatorWithDefaultOptions allocator;
};

}  // namespace frit::test
