#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "ort_api/status.h"
#include "ort_api/system/system.h"

// How the entries of ONNX Runtime's function table are written: as lambdas that take references, and throw.
//
//   Serve(api.IsTensor, [](const OrtValue& value, int& out) { out = value.kind == ONNX_TYPE_TENSOR; });
namespace frit::ort {

// A pointer from the caller. It may be null if the entry takes it as a pointer, but not as a reference or a string.
template <class T>
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor)
  operator T*() const { return pointer; }
  operator std::add_lvalue_reference_t<std::conditional_t<std::is_void_v<T>, Argument, T>>() const
    requires(!std::is_void_v<T> && !std::is_same_v<T, const char> && !std::is_same_v<T, const wchar_t>)
  {
    return *Required(pointer);
  }
  operator std::string() const
    requires std::is_same_v<T, const char>
  {
    return Required(pointer);
  }
  operator std::string() const
    requires std::is_same_v<T, const wchar_t>
  {
    return PathText(Required(pointer));
  }
  // NOLINTEND(google-explicit-constructor)

  T* pointer;
};

template <class T>
auto Receive(T argument) {
  if constexpr (std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>) {
    return Argument<std::remove_pointer_t<T>>{argument};
  } else {
    return argument;
  }
}

template <class Body, class... Arguments>
void Serve(OrtStatus* (*&entry)(Arguments...) noexcept, Body /*body*/) {
  entry = [](Arguments... arguments) noexcept -> OrtStatus* {
    try {
      Body()(Receive(arguments)...);
      return nullptr;
    } catch (...) {
      return StatusOfException();
    }
  };
}

// For settings that tune ONNX Runtime's allocators, threads or telemetry, and change no result.
template <class... Entries>
void Accept(Entries&... entries) {
  ((entries = [](auto...) noexcept -> OrtStatus* { return nullptr; }), ...);
}

template <class T>
void ServeRelease(void (*&entry)(T*)) {
  entry = [](T* object) { delete object; };
}

// An array from the caller.
template <class T>
std::span<T> Items(T* first, size_t count) {
  return {count > 0 ? Required(first) : first, count};
}

// Gives text as the entries do that take a buffer and its size: a null buffer asks for the size alone.
inline void FillText(const std::string& text, char* buffer, size_t& size) {
  const size_t room = std::exchange(size, text.size() + 1);
  if (buffer == nullptr) return;
  Require(room >= size, "the buffer is too small for the text");
  std::copy_n(text.c_str(), size, buffer);
}

// Each fills in the entries of its file.
void AddAllocators(OrtApi& api);
void AddContainers(OrtApi& api);
void AddDevices(OrtApi& api);
void AddEnvironment(OrtApi& api);
void AddIoBinding(OrtApi& api);
void AddKeyValuePairs(OrtApi& api);
void AddLoraAdapters(OrtApi& api);
void AddMemoryInfo(OrtApi& api);
void AddMetadata(OrtApi& api);
void AddOperators(OrtApi& api);
void AddPlugins(OrtApi& api);
void AddProviders(OrtApi& api);
void AddRuns(OrtApi& api);
void AddSessionOptions(OrtApi& api);
void AddSessions(OrtApi& api);
void AddStatus(OrtApi& api);
void AddStrings(OrtApi& api);
void AddTensors(OrtApi& api);
void AddTypeInfo(OrtApi& api);

}  // namespace frit::ort
