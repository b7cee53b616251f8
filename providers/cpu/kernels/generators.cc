#include "providers/cpu/kernels/generators.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"
#include "src/base/convert.h"

namespace frit::cpu {
namespace {

// Writes `element(i)` to every position i of the result, converted to its type. Computing one costs about `cost`.
template <class T, class Element>
void Generate(const RunContext& run, DataType dtype, int64_t count, int64_t cost, const Element& element) {
  run.pool().ForRanges(count, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
    if (dtype == kDataTypeOf<T>) {
      T* result = run.output<T>(0);
      const Element local = element;  // Which the result cannot alias.
#pragma GCC unroll 4
      for (int64_t i = begin; i < end; ++i) result[i] = local(i);
      return;
    }
    std::array<T, 256> chunk;
    for (int64_t first = begin; first < end; first += std::ssize(chunk)) {
      const int64_t length = std::min<int64_t>(std::ssize(chunk), end - first);
      for (int64_t i = 0; i < length; ++i) chunk[i] = element(first + i);
      ConvertElements(kDataTypeOf<T>, chunk.data(), dtype, run.output<std::byte>(0) + first * ElementSize(dtype),
                      length);
    }
  });
}

// Computes in T, and rounds to Result.
template <class Result, class T>
Step RangeStep(const TensorSpec& result, T start, T delta) {
  return [=, dtype = result.dtype, count = result.count()](const RunContext& run) {
    Generate<Result>(run, dtype, count, sizeof(T),
                     [=](int64_t i) { return static_cast<Result>(start + static_cast<T>(i) * delta); });
    return OkStatus();
  };
}

StatusOr<Step> PrepareRange(PrepareContext& context) {
  const TensorSpec& result = context.output(0);
  if (!kFloatTypes.contains(result.dtype)) {
    const auto step = result.dtype == kInt32 ? RangeStep<int32_t, int64_t> : RangeStep<int64_t, int64_t>;
    return step(result, context.ints(0)[0], context.ints(2)[0]);
  }
  const auto step = result.dtype == kFloat32 ? RangeStep<float, double> : RangeStep<double, double>;
  return step(result, context.input(0).contents.ToDoubles()[0], context.input(2).contents.ToDoubles()[0]);
}

StatusOr<Step> PrepareConstantOfShape(PrepareContext& context) {
  const TensorSpec& result = context.output(0);
  const Attributes& attributes = context.attributes();
  return [value = attributes.Has("value") ? attributes.GetTensor("value").data() : ZeroElement(result.dtype),
          fill = StridedCopy::Fill(result.dtype, StridedView::Dense(result.shape))](const RunContext& run) {
    fill.Run(value, run.output(0), run.pool());
    return OkStatus();
  };
}

// An index that is out of range sets nothing.
StatusOr<Step> PrepareOneHot(PrepareContext& context) {
  const TensorSpec& result = context.output(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), result.rank()));
  const int64_t depth = result.shape[axis];
  const int64_t inner = Strides(result.shape)[axis];
  const Converted<int64_t> indices(context, context.input(0));
  return [=, dtype = result.dtype, width = static_cast<int64_t>(ElementSize(result.dtype)),
          count = context.input(0).count(),
          fill = StridedCopy::Fill(result.dtype, StridedView::Dense(result.shape))](const RunContext& run) {
    fill.Run(run.input(2), run.output(0), run.pool());
    const int64_t* classes = indices.Read(run, 0);
    run.pool().ForRanges(count, 64, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t hot = classes[i] < 0 ? classes[i] + depth : classes[i];
        if (hot < 0 || hot >= depth) continue;
        const int64_t at = (i / inner * depth + hot) * inner + i % inner;
        CopyElements(dtype, run.input<std::byte>(2) + width, run.output<std::byte>(0) + at * width, 1);
      }
    });
    return OkStatus();
  };
}

// Random numbers that are a function of their position (SplitMix64), so that threads do not change them.
class Noise {
 public:
  explicit Noise(uint64_t stream) : key_(Mix(stream)) {}

  // In [0, 1), with this many random bits.
  double Uniform(uint64_t position, int bits = 53) const {
    const uint64_t random = Mix(key_ + (position + 1) * 0x9E3779B97F4A7C15);
    return static_cast<double>(random >> (64 - bits) << (53 - bits)) * 0x1p-53;
  }
  // By the Box-Muller transform.
  double Normal(uint64_t position) const {
    return std::sqrt(-2 * std::log(1 - Uniform(2 * position))) *
           std::cos(2 * std::numbers::pi * Uniform(2 * position + 1));
  }

 private:
  static uint64_t Mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  uint64_t key_;
};

using Counter = std::shared_ptr<std::atomic<uint64_t>>;

// Gives each run of a node its noise. A seeded node repeats its own, unless it is in a body: iterations must differ.
class NoiseSource {
 public:
  NoiseSource(const Node& node, Counter unseeded) : unseeded_(std::move(unseeded)) {
    if (!node.attributes.Has("seed")) return;
    seed_ = std::bit_cast<uint32_t>(node.attributes.GetFloat("seed"));
    if (node.graph().is_body) runs_ = std::make_shared<std::atomic<uint64_t>>();
  }

  Noise Next() const {
    if (!seed_) return Noise((*unseeded_)++);
    return Noise(runs_ == nullptr ? *seed_ : *seed_ + ((*runs_)++ << 32));
  }

 private:
  std::optional<uint64_t> seed_;
  Counter runs_;
  Counter unseeded_;
};

StatusOr<Step> PrepareNormal(PrepareContext& context, const NoiseSource& source) {
  const Attributes& attributes = context.attributes();
  return [dtype = context.output(0).dtype, count = context.output(0).count(), source,
          mean = attributes.GetFloat("mean"), scale = attributes.GetFloat("scale")](const RunContext& run) {
    const Noise noise = source.Next();
    Generate<double>(run, dtype, count, 200, [&](int64_t i) { return mean + scale * noise.Normal(i); });
    return OkStatus();
  };
}

StatusOr<Step> PrepareUniform(PrepareContext& context, const NoiseSource& source) {
  const Attributes& attributes = context.attributes();
  const DataType dtype = context.output(0).dtype;
  // With more bits than the type holds, a draw from [0, 1) could round up to 1.
  const int bits = dtype == kFloat64 ? 53 : dtype == kFloat32 ? 24 : dtype == kFloat16 ? 11 : 8;
  const double low = attributes.GetFloat("low");
  return [=, count = context.output(0).count(), width = attributes.GetFloat("high") - low](const RunContext& run) {
    const Noise noise = source.Next();
    Generate<double>(run, dtype, count, 20, [&](int64_t i) { return low + width * noise.Uniform(i, bits); });
    return OkStatus();
  };
}

StatusOr<Step> PrepareMultinomial(PrepareContext& context, const NoiseSource& source) {
  const TensorSpec& logits = context.input(0);
  const int64_t rows = logits.shape[0];
  const int64_t classes = logits.shape[1];
  const int64_t samples = context.output(0).shape[1];
  const size_t sums_at = context.ReserveScratch(logits.count() * sizeof(double));
  return [=, from = logits.dtype, to = context.output(0).dtype](const RunContext& run) {
    auto* sums = run.scratch<double>(sums_at);
    ConvertElements(from, run.input(0), kFloat64, sums, rows * classes);
    run.pool().ForRanges(rows, classes * 50, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (double* row = sums + begin * classes; row < sums + end * classes; row += classes) {
        const double peak = *std::max_element(row, row + classes);
        double sum = 0;
        for (int64_t c = 0; c < classes; ++c) row[c] = sum += row[c] == peak ? 1 : std::exp(row[c] - peak);
      }
    });
    const Noise noise = source.Next();
    Generate<int64_t>(run, to, rows * samples, 100, [&](int64_t i) {
      const double* row = sums + i / samples * classes;
      return std::upper_bound(row, row + classes - 1, noise.Uniform(i) * row[classes - 1]) - row;
    });
    return OkStatus();
  };
}

}  // namespace

void AddRandomKernels(KernelTable& table, uint64_t seed) {
  // The odd factor puts the sequences of neighbouring seeds far apart.
  const auto drawing = [unseeded = std::make_shared<std::atomic<uint64_t>>(seed * 0x9E3779B97F4A7C15)](auto* prepare) {
    return [=](PrepareContext& context) { return prepare(context, NoiseSource(context.node(), unseeded)); };
  };
  table.Add("RandomNormal", kFloatTypes, drawing(PrepareNormal));
  table.Add("RandomNormalLike", kAllTypes, drawing(PrepareNormal));
  table.Add("RandomUniform", kFloatTypes, drawing(PrepareUniform));
  table.Add("RandomUniformLike", kAllTypes, drawing(PrepareUniform));
  table.Add("Multinomial", kFloatTypes, drawing(PrepareMultinomial));
}

void AddGenerators(KernelTable& table) {
  table.Add("Range", kFloatTypes | kInt16 | kIndexTypes, PrepareRange);
  table.Add("ConstantOfShape", kInt64, PrepareConstantOfShape);
  table.Add("OneHot", kNumberTypes - kHalfTypes, PrepareOneHot);
  AddRandomKernels(table, std::random_device()());
}

}  // namespace frit::cpu
