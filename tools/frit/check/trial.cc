#include "tools/frit/check/trial.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "tools/frit/elements.h"
#include "tools/frit/system/system.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;

// The CUDA provider records the fourth, so the last is a replay on inputs that the recording has not seen.
constexpr int kRuns = 5;
constexpr double kDiffers = HUGE_VAL;

using Runner = std::function<std::vector<Value>(uint32_t seed)>;

// A generator loads only from a file.
Generator LoadGenerator(const Sketch& model, const Options& options) {
  const fs::path folder = CreateScratchFolder();
  const std::unique_ptr<const fs::path, void (*)(const fs::path*)> remover(&folder, [](const fs::path* path) {
    std::error_code ignored;
    fs::remove_all(*path, ignored);
  });
  std::ofstream(folder / "model.onnx", std::ios::binary) << model.Serialize();
  return Generator(folder.string(), options);
}

std::vector<Value> Continue(const Generator& generator, const Family& family, uint32_t seed) {
  Ints prompt(family.prompt_tokens);
  std::ranges::generate(prompt, [token = int64_t{seed}]() mutable { return (token += 3) % kVocabulary; });
  const auto [sequences, scores] = generator.Run({{"input_ids", Value::Borrow(prompt.data(), {1, std::ssize(prompt)})}},
                                                 std::string(family.settings));
  std::vector<Value> results = {Value::Copy(sequences.at(0).data(), {std::ssize(sequences[0])})};
  if (!scores.empty()) results.push_back(Value::Copy(scores.data(), {std::ssize(scores)}));
  return results;
}

Runner Load(const Family& family, Sketch model, const Options& options) {
  family.sketch(model);
  if (!family.settings.empty()) {
    return std::bind_front(Continue, LoadGenerator(model, options), family);
  }
  return [session = Session::FromBytes(model.Serialize(), options), model](uint32_t seed) {
    return session.Run(model.Feeds(seed));
  };
}

double RelativeError(const Value& actual, const Value& expected) {
  if (expected.dtype() != FRIT_FLOAT32) return FindMismatch(actual, expected, {}) ? kDiffers : 0;
  if (actual.shape() != expected.shape()) return kDiffers;
  const Value wide = actual.To(FRIT_FLOAT32);
  const auto *a = wide.data<float>(), *b = expected.data<float>();
  float error = 0, largest = 0;
  for (size_t i = 0, count = expected.count(); i < count; ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) return kDiffers;
    error = std::max(error, std::abs(a[i] - b[i]));
    largest = std::max(largest, std::abs(b[i]));
  }
  return largest > 0 ? error / largest : kDiffers;
}

}  // namespace

double MeasureError(const Family& family, const Precision& precision, const Arguments& arguments) {
  const frit_dtype stored = family.storage == Storage::kNative ? precision.dtype : FRIT_FLOAT32;
  Options options = MakeOptions(arguments);
  options.SetStrict(true).SetPrecision(precision.dtype).SetTf32(precision.tf32);
  const Runner tested = Load(family, Sketch(stored, precision.dtype), options);
  const Runner reference = Load(family, Sketch(FRIT_FLOAT32, precision.dtype), PlainOptions(arguments));
  double error = 0;
  for (uint32_t run = 1; run <= kRuns; ++run) {
    const std::vector<Value> actual = tested(run), expected = reference(run);
    for (size_t i = 0; i < expected.size(); ++i) error = std::max(error, RelativeError(actual.at(i), expected[i]));
  }
  return error;
}

}  // namespace frit::cli
