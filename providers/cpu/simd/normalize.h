#pragma once

#include <cstdint>

namespace frit::cpu {

// y = (x - mean) / sqrt(variance + epsilon) * scale + bias, over `count` elements. `y` may be `x`.
struct Normalization {
  const float* x = nullptr;
  float* y = nullptr;
  int64_t count = 0;
  float epsilon = 0;
  bool rms = false;  // Takes the mean as zero.
  const float* scale = nullptr;
  const float* bias = nullptr;
};

struct Statistics {
  float mean = 0;
  float inverse_deviation = 0;
};

// Of some elements: how many they are, their mean, and the sum of their squared distances from that.
struct Moments {
  void Include(const Moments& other) {
    const double distance = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares += other.squares + distance * distance * count * share;
    mean += distance * share;
    count += other.count;
  }

  double count = 0;
  double mean = 0;
  double squares = 0;
};

// The most rows that NormalizeRows takes.
inline constexpr int64_t kNormalizedRows = 16;

// `row` describes the first of `rows` dense rows. The scale and the bias have one entry per element of a row, and
// either may be null. So may `statistics`.
void NormalizeRows(const Normalization& row, int64_t rows, Statistics* statistics = nullptr);

Moments Measure(const float* x, int64_t count);
// Normalises the elements [begin, end) of a group, whose scale and bias have one entry for each run of `plane`
// elements. Silu comes last.
void NormalizeGroup(const Normalization& group, const Moments& moments, int64_t plane, int64_t begin, int64_t end,
                    bool silu);

// `sum` may be `a`.
void AddRows(const float* a, const float* b, float* sum, int64_t count);
void AddToRow(const float* a, float b, float* sum, int64_t count);

}  // namespace frit::cpu
