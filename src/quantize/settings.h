#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "src/runtime/port.h"

namespace frit::quantize {

enum class Method : uint8_t {
  kDynamic,  // int8 weights, and activations that each run quantises.
  kStatic,   // int8 weights, and activations with calibrated ranges, in QDQ form.
  kBlocks,   // Weights alone, with a scale for each block.
};

enum class Calibration : uint8_t { kMinMax, kPercentile, kEntropy };

using Names = std::set<std::string, std::less<>>;

// docs/quantization.md describes each member.
struct Settings {
  Method method = Method::kDynamic;
  std::optional<double> tolerance;
  bool measure = true;
  bool external_data = false;
  Names operators, nodes, exclude;

  bool per_channel = true;
  bool reduce_range = false;
  // Without VNNI, ONNX Runtime lets sums of unsigned times signed bytes saturate. Two unsigned operands are exact.
  bool signed_weights = false;

  std::optional<Calibration> calibration;  // If empty, each activation gets the one that suits it.
  double percentile = 99.999;
  bool signed_activations = false;
  bool symmetric_activations = false;

  int64_t bits = 4;
  int64_t block_size = 32;
  bool symmetric_blocks = false;
  int64_t accuracy_level = 4;
};

using Sample = std::vector<Feed>;

// Hears that `done` of a stage's steps are finished. A failure ends the work.
using Progress = std::function<Status(const char* stage, size_t done, size_t total)>;

}  // namespace frit::quantize
