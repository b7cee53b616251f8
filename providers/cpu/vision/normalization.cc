#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/provider/channels_last.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/vision/normalization.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

// BatchNormalization, and channels-last GroupNormalization. Both end in (x - mean) * factor + bias, per channel.
HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

void NormalizePlane(const float* x, int64_t count, float mean, float factor, float bias, float* y) {
  ForEachVector(count, [&](auto at) HWY_ATTR {
    at.Store(hn::MulAdd(hn::Sub(at.Load(x), Splat(mean)), Splat(factor), Splat(bias)), y);
  });
}

void NormalizePixels(const float* x, int64_t pixels, int64_t channels, const float* mean, const float* factor,
                     const float* bias, const Activation& activation, float* y) {
  for (int64_t i = 0; i < pixels; ++i, x += channels, y += channels) {
    ForEachVector(channels, [&](auto at) HWY_ATTR {
      at.Store(hn::MulAdd(hn::Sub(at.Load(x), at.Load(mean)), at.Load(factor), at.Load(bias)), y);
    });
    FinishRow({.activation = activation}, 0, y, channels);
  }
}

void AddPixels(const float* x, const float* skip, int64_t skip_stride, int64_t pixels, int64_t channels, float* sum) {
  for (int64_t i = 0; i < pixels; ++i, x += channels, sum += channels, skip += skip_stride) {
    ForEachVector(channels, [&](auto at) HWY_ATTR { at.Store(hn::Add(at.Load(x), at.Load(skip)), sum); });
  }
}

// Each channel's sum and sum of squares, less its first pixel so that a large mean costs no precision.
void MeasurePixels(const float* x, int64_t pixels, int64_t channels, float* sums, float* squares) {
  ForEachVector(channels, [&](auto at) HWY_ATTR {
    const Floats origin = at.Load(x);
    Floats sum = Splat(0);
    Floats square = Splat(0);
    for (int64_t i = 1; i < pixels; ++i) {
      const Floats value = hn::Sub(at.Load(x + i * channels), origin);
      sum = hn::Add(sum, value);
      square = hn::MulAdd(value, value, square);
    }
    at.Store(sum, sums);
    at.Store(square, squares);
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(NormalizePlane);
HWY_EXPORT(NormalizePixels);
HWY_EXPORT(AddPixels);
HWY_EXPORT(MeasurePixels);

StatusOr<Step> PrepareBatchNormalization(PrepareContext& context) {
  Shape shape = context.input(0).shape;
  if (shape.size() == 1) shape.push_back(1);
  const Image x(context.node(), shape);
  const int64_t plane = x.channels_last ? 1 : ElementCount(x.extents);
  const int64_t channels = x.channels;
  std::vector<Converted<float>> parameters;
  for (size_t input = 1; input < 5; ++input) parameters.emplace_back(context, context.input(input));
  // Pixels of few channels are taken several at a time, which fill whole vectors.
  const int64_t span = plane == 1 && channels < 64 ? 16 * channels : channels;
  const size_t coefficients = context.ReserveScratch(3 * span * sizeof(float));
  const float epsilon = context.attributes().GetFloat("epsilon");
  const Activation activation = ActivationOf(context.attributes());

  return [=, count = ElementCount(shape)](const RunContext& run) {
    const auto parameter = [&](size_t input) { return parameters[input - 1].Read(run, input); };
    const float* scale = parameter(1);
    auto* mean = run.scratch<float>(coefficients);
    float* factor = mean + span;
    float* bias = factor + span;
    std::copy_n(parameter(2), channels, bias);
    std::copy_n(parameter(3), channels, mean);
    std::transform(scale, scale + channels, parameter(4), factor,
                   [=](float s, float variance) { return s / std::sqrt(variance + epsilon); });
    for (float* array : {mean, factor, bias}) {
      for (int64_t i = channels; i < span; i += channels) std::copy_n(array, channels, array + i);
    }
    const int64_t row = plane == 1 ? span : plane;
    if (const int64_t rest = count % row; rest > 0) {
      HWY_DYNAMIC_DISPATCH(NormalizePixels)(run.input<float>(0) + count - rest, 1, rest, mean, factor, bias, activation,
                                            run.output<float>(0) + count - rest);
    }
    run.pool().ForRanges(count / row, 8 * row, [&](int64_t begin, int64_t end, int /*worker*/) {
      const float* source = run.input<float>(0) + begin * row;
      float* target = run.output<float>(0) + begin * row;
      if (plane == 1) {
        return HWY_DYNAMIC_DISPATCH(NormalizePixels)(source, end - begin, span, mean, factor, bias, activation, target);
      }
      for (int64_t i = begin; i < end; ++i, source += row, target += row) {
        const int64_t c = i % channels;
        HWY_DYNAMIC_DISPATCH(NormalizePlane)(source, row, mean[c], factor[c], bias[c], target);
      }
    });
    return OkStatus();
  };
}

// Measures fixed chunks of pixels, so that the result does not depend on the threads, then merges them per group.
class GroupNormalization {
 public:
  explicit GroupNormalization(PrepareContext& context)
      : x_(context.node(), context.input(0).shape),
        pixels_(ElementCount(x_.extents)),
        chunks_(CeilDiv(pixels_, kChunk)),
        groups_(context.attributes().GetInt("groups")),
        epsilon_(context.attributes().GetFloat("epsilon")),
        activation_(ActivationOf(context.attributes())),
        sums_(context, 2 * x_.channels),
        moments_(context.ReserveScratch(x_.batch * chunks_ * groups_ * sizeof(Moments))),
        coefficients_(context.ReserveScratch(2 * x_.batch * x_.channels * sizeof(float))) {
    if (context.attributes().GetBool("silu")) activation_ = {Activation::Kind::kSilu};
    if (!context.has_input(3)) return;
    const Image skip(context.node(), context.input(3).shape);
    skip_pixel_stride_ = ElementCount(skip.extents) == 1 ? 0 : x_.channels;
    skip_item_stride_ = skip.batch == 1 ? 0 : ElementCount(skip.extents) * x_.channels;
  }

  Status operator()(const RunContext& run) const {
    const int64_t channels = x_.channels;
    const auto* skip = run.input<float>(3);
    auto* sum = run.output<float>(run.output(1) != nullptr ? 1 : 0);
    if (skip == nullptr && run.output(1) != nullptr)
      std::copy_n(run.input<float>(0), x_.batch * pixels_ * channels, sum);
    const float* source = skip != nullptr ? sum : run.input<float>(0);
    ForEachChunk(run, [&](int64_t item, int64_t first, int64_t count, int worker) {
      const int64_t offset = (item * pixels_ + first) * channels;
      if (skip != nullptr) {
        HWY_DYNAMIC_DISPATCH(AddPixels)(run.input<float>(0) + offset,
                                        skip + item * skip_item_stride_ + first * skip_pixel_stride_,
                                        skip_pixel_stride_, count, channels, sum + offset);
      }
      Measure(source + offset, count, sums_.Get(run, worker),
              run.scratch<Moments>(moments_) + (item * chunks_ + first / kChunk) * groups_);
    });
    for (int64_t item = 0; item < x_.batch; ++item) Summarize(run, item);
    ForEachChunk(run, [&](int64_t item, int64_t first, int64_t count, int /*worker*/) {
      const int64_t offset = (item * pixels_ + first) * channels;
      const float* mean = run.scratch<float>(coefficients_) + 2 * item * channels;
      HWY_DYNAMIC_DISPATCH(NormalizePixels)(source + offset, count, channels, mean, mean + channels,
                                            run.input<float>(2), activation_, run.output<float>(0) + offset);
    });
    return OkStatus();
  }

 private:
  static constexpr int64_t kChunk = 64;

  // The sum of the values and of their squares. Double precision leaves room for the cancellation between them.
  struct Moments {
    double sum = 0, squares = 0;
  };

  void ForEachChunk(const RunContext& run, absl::FunctionRef<void(int64_t, int64_t, int64_t, int)> body) const {
    run.pool().ForRanges(x_.batch * chunks_, 8 * kChunk * x_.channels, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t first = chunk % chunks_ * kChunk;
        body(chunk / chunks_, first, std::min(kChunk, pixels_ - first), worker);
      }
    });
  }

  void Measure(const float* x, int64_t count, float* sums, Moments* moments) const {
    float* squares = sums + x_.channels;
    HWY_DYNAMIC_DISPATCH(MeasurePixels)(x, count, x_.channels, sums, squares);
    const int64_t width = x_.channels / groups_;
    for (int64_t group = 0; group < groups_; ++group) {
      Moments total;
      for (int64_t c = group * width; c < (group + 1) * width; ++c) {
        const double sum = sums[c] + static_cast<double>(count) * x[c];
        total.sum += sum;
        total.squares += squares[c] + x[c] * (sum + sums[c]);
      }
      moments[group] = total;
    }
  }

  void Summarize(const RunContext& run, int64_t item) const {
    const int64_t width = x_.channels / groups_;
    const auto count = static_cast<double>(pixels_ * width);
    float* means = run.scratch<float>(coefficients_) + 2 * item * x_.channels;
    for (int64_t group = 0; group < groups_; ++group) {
      Moments total;
      for (int64_t chunk = item * chunks_; chunk < (item + 1) * chunks_; ++chunk) {
        const Moments& part = run.scratch<Moments>(moments_)[chunk * groups_ + group];
        total = {total.sum + part.sum, total.squares + part.squares};
      }
      const double mean = total.sum / count;
      const double factor = 1 / std::sqrt(std::max(total.squares / count - mean * mean, 0.0) + epsilon_);
      for (int64_t c = group * width; c < (group + 1) * width; ++c) {
        means[c] = static_cast<float>(mean);
        means[x_.channels + c] = static_cast<float>(factor * run.input<float>(1)[c]);
      }
    }
  }

  Image x_;
  int64_t pixels_, chunks_, groups_;
  float epsilon_;
  Activation activation_;
  WorkerScratch<float> sums_;
  size_t moments_, coefficients_;
  int64_t skip_item_stride_ = 0, skip_pixel_stride_ = 0;
};

}  // namespace

void AddImageNormalization(KernelTable& table) {
  table.Add("BatchNormalization", kFloat32, PrepareBatchNormalization).accepts = [](const Node& node) {
    return !node.attributes.GetBool("training_mode");
  };
  table.Add("last.BatchNormalization", kFloat32, PrepareBatchNormalization);
  table.Add("last.GroupNormalization", kFloat32,
            [](PrepareContext& context) -> StatusOr<Step> { return GroupNormalization(context); });
}

}  // namespace frit::cpu
#endif
