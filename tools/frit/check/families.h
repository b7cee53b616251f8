#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tools/frit/check/sketch.h"

namespace frit::cli {

// How a family's model comes to run in a precision.
enum class Storage : uint8_t {
  kNative,     // Its tensors have that type.
  kConverted,  // It is in float32, and the session converts it.
  kFloat32,    // It does not.
};

// Of the decoders.
inline constexpr int64_t kVocabulary = 128;

// A model that reaches one family of kernels.
struct Family {
  std::string_view name;
  void (*sketch)(Sketch& model);
  Storage storage = Storage::kNative;
  // A generator's, as JSON, if the model is a decoder.
  std::string_view settings;
  int prompt_tokens = 12;
};

std::span<const Family> Families();

}  // namespace frit::cli
