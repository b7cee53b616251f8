#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/signal/interleave.h"

namespace frit::cpu {
namespace {

// Signals in a tensor: sample k of signal (i, j) starts at element i * outer + j * inner + k * sample.
struct Signals {
  int64_t outer, inner, sample;
  int64_t samples;
  bool complex;
};

// DFT and STFT differ only in where their signals lie.
struct Transforms {
  int64_t outer_count, inner_count, length;
  Signals input, output;
  bool inverse = false;
  bool windowed = false;
};

template <class T>
GroupSignals<T> SignalsAt(const Transforms& t, const Signals& signals, T* data, int64_t first, int64_t width) {
  GroupSignals<T> starts = {};
  for (int64_t s = 0; s < width; ++s) {
    starts[s] = data + (first + s) / t.inner_count * signals.outer + (first + s) % t.inner_count * signals.inner;
  }
  return starts;
}

// Pads with zeros. A one-sided spectrum, which is the input where the output is real, gets its other side.
template <class T>
void LoadSignals(const Transforms& t, const Fft& fft, const GroupSignals<const T>& x, const T* window,
                 const SignalGroup& group) {
  const bool mirrored = !t.output.complex, folds = fft.folds();
  const int64_t samples = std::min(t.input.samples, mirrored ? t.length / 2 + 1 : t.length), width = group.width;
  const int64_t reals = folds ? CeilDiv(samples, 2) : samples;
  const int64_t imaginaries = folds ? samples / 2 : t.input.complex ? samples : 0;
  const int64_t step = (folds ? 2 : 1) * t.input.sample, odd = folds ? t.input.sample : 1;
  int64_t first = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (width == SignalGroup::kMostSignals && step == 2 && (folds || window == nullptr))
      first = InterleaveSignals(x, window, imaginaries, group);
  }
  const auto load = [&](double* part, int64_t count, int64_t offset, int64_t parity) {
    for (int64_t k = first; k < count; ++k) {
      const double weight = window != nullptr ? window[folds ? 2 * k + parity : k] : 1;
      for (int64_t s = 0; s < width; ++s) part[k * width + s] = weight * x[s][k * step + offset];
    }
    std::fill(part + count * width, part + fft.input_size() * width, 0.0);
  };
  load(group.real, reals, 0, 0);
  load(group.imaginary, imaginaries, odd, 1);
  for (int64_t k = 1; mirrored && k < samples && 2 * k < t.length; ++k) {
    for (int64_t s = 0; s < width; ++s) {
      group.real[(t.length - k) * width + s] = group.real[k * width + s];
      group.imaginary[(t.length - k) * width + s] = -group.imaginary[k * width + s];
    }
  }
}

// The inverse transform of a real signal is the conjugate of its forward one.
template <class T>
void StoreSignals(const Transforms& t, const SignalGroup& group, const GroupSignals<T>& y) {
  const int64_t width = group.width;
  // These two bins of a real signal are real. What rounding leaves there would decide between a phase of pi and -pi.
  if (!t.input.complex) {
    std::fill_n(group.imaginary, width, 0.0);
    if (t.length % 2 == 0 && t.length / 2 < t.output.samples)
      std::fill_n(group.imaginary + t.length / 2 * width, width, 0.0);
  }
  const double scale = t.inverse ? 1 / static_cast<double>(t.length) : 1;
  const Complex scales = {scale, t.inverse && !t.input.complex ? -scale : scale};
  int64_t k = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (width == SignalGroup::kMostSignals && t.output.complex && t.output.sample == 2)
      k = SeparateSignals(group, scales, t.output.samples, y);
  }
  for (; k < t.output.samples; ++k) {
    for (int64_t s = 0; s < width; ++s) {
      T* value = y[s] + k * t.output.sample;
      value[0] = static_cast<T>(group.real[k * width + s] * scales.real);
      if (t.output.complex) value[1] = static_cast<T>(group.imaginary[k * width + s] * scales.imaginary);
    }
  }
}

template <class T>
void TransformGroup(const Transforms& t, const Fft& fft, const RunContext& run, int64_t first, SignalGroup group) {
  LoadSignals(t, fft, SignalsAt(t, t.input, run.input<T>(0), first, group.width),
              t.windowed ? run.input<T>(2) : nullptr, group);
  group = t.inverse && t.input.complex ? fft.TransformBack(group) : fft.Transform(group);
  StoreSignals(t, group, SignalsAt(t, t.output, run.output<T>(0), first, group.width));
}

StatusOr<Step> TransformStep(PrepareContext& context, const Transforms& t) {
  // Bluestein's algorithm needs up to four roots for each sample, as many for its chirp, and a buffer to find those.
  FRIT_TRY(CheckTableFits(18 * t.length, sizeof(Complex)));
  const auto fft = std::make_shared<const Fft>(t.length, !t.input.complex && t.output.complex, t.output.samples);
  const int64_t signals = t.outer_count * t.inner_count;
  // Long signals fill the vectors alone, in all but their first stage, and several would not fit the cache.
  constexpr int64_t kLongestInGroups = 1 << 13;
  const int64_t width = fft->input_size() > kLongestInGroups ? 1 : std::min(signals, SignalGroup::kMostSignals);
  const int64_t groups = CeilDiv(signals, width), buffer_size = fft->BufferSize(width);
  // With few groups, there is a buffer for each of them and not for each worker.
  const bool are_few = groups <= context.threads();
  const size_t buffers = context.ReserveScratch((are_few ? groups : context.threads()) * buffer_size * sizeof(double));
  const auto transform = context.input(0).dtype == kFloat32 ? TransformGroup<float> : TransformGroup<double>;
  return [=](const RunContext& run) {
    run.pool().ForRanges(groups, 32 * width * t.length, [&](int64_t begin, int64_t end, int worker) {
      double* buffer = run.scratch<double>(buffers) + (are_few ? begin : worker) * buffer_size;
      for (int64_t first = begin * width; first < end * width; first += width) {
        transform(t, *fft, run, first, fft->Input(buffer, std::min(width, signals - first)));
      }
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareDft(PrepareContext& context) {
  const Shape& x = context.input(0).shape;
  const Shape& y = context.output(0).shape;
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.has_input(2) ? context.ints(2)[0] : -2, x.size()));
  const int64_t inner = Strides(y)[axis] / y.back();
  const auto signals = [&](const Shape& shape) {
    const int64_t sample = inner * shape.back();
    return Signals{sample * shape[axis], shape.back(), sample, shape[axis], shape.back() == 2};
  };
  const bool inverse = context.attributes().GetBool("inverse");
  return TransformStep(context, {.outer_count = ElementCount(Span<const int64_t>(x).first(axis)),
                                 .inner_count = inner,
                                 .length = inverse                ? y[axis]
                                           : context.has_input(1) ? context.ints(1)[0]
                                                                  : x[axis],
                                 .input = signals(x),
                                 .output = signals(y),
                                 .inverse = inverse});
}

StatusOr<Step> PrepareStft(PrepareContext& context) {
  const Shape& x = context.input(0).shape;
  const Shape& y = context.output(0).shape;
  const int64_t parts = x.size() == 3 ? x[2] : 1;
  const int64_t length = context.has_input(3)   ? context.ints(3)[0]
                         : context.has_input(2) ? context.input(2).count()
                                                : x[1];
  return TransformStep(context,
                       {.outer_count = y[0],
                        .inner_count = y[1],
                        .length = length,
                        .input = {x[1] * parts, std::min(context.ints(1)[0], x[1]) * parts, parts, length, parts == 2},
                        .output = {y[1] * y[2] * 2, y[2] * 2, 2, y[2], true},
                        .windowed = context.has_input(2)});
}

// a[0] - a[1] cos(x) + a[2] cos(2x), with x going once round the circle.
KernelTable::PrepareFunction CosineWindow(std::array<double, 3> a) {
  return [a](PrepareContext& context) -> StatusOr<Step> {
    const int64_t size = context.output(0).count();
    const int64_t period = context.attributes().GetBool("periodic") ? size : size - 1;
    return [=, output = Converted<double>(context, context.output(0))](const RunContext& run) {
      for (int64_t i = 0; i < size; ++i) {
        const double x =
            std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(i) / static_cast<double>(period));
        output.Target(run)[i] = a[0] - a[1] * std::cos(x) + a[2] * std::cos(2 * x);
      }
      output.Finish(run);
      return OkStatus();
    };
  };
}

StatusOr<Step> PrepareMelWeightMatrix(PrepareContext& context) {
  const int64_t bins = context.output(0).shape[0];
  const int64_t bands = context.output(0).shape[1];
  const auto scalar = [&](size_t input) { return context.input(input).contents.ToDoubles()[0]; };
  const double dft_length = scalar(1), sample_rate = scalar(2), lower = scalar(3), upper = scalar(4);
  FRIT_REQUIRE(lower >= 0 && lower <= upper, "the band edges are ", lower, " and ", upper,
               " Hz, but must be in order and not negative");
  // Evenly spaced on the mel scale, which is the logarithm of 700 Hz plus the frequency.
  Shape edges;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double progress = static_cast<double>(i) / static_cast<double>(bands + 2);
    const double hertz = (700 + lower) * std::pow((700 + upper) / (700 + lower), progress) - 700;
    const double bin = std::floor((dft_length + 1) * hertz / sample_rate);
    FRIT_REQUIRE(bin < static_cast<double>(bins), "upper_edge_hertz is ", upper, ", beyond half the sample rate");
    edges.push_back(static_cast<int64_t>(std::max(bin, 0.0)));
  }
  return [=, output = Converted<double>(context, context.output(0))](const RunContext& run) {
    double* weights = output.Target(run);
    std::fill_n(weights, bins * bands, 0);
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t peak = edges[band + 1];
      for (int64_t bin = edges[band]; bin <= edges[band + 2]; ++bin) {
        const int64_t foot = edges[bin < peak ? band : band + 2];
        weights[bin * bands + band] =
            bin == peak ? 1 : static_cast<double>(std::abs(bin - foot)) / static_cast<double>(std::abs(peak - foot));
      }
    }
    output.Finish(run);
    return OkStatus();
  };
}

}  // namespace

void AddFourier(KernelTable& table) {
  table.Add("DFT", kFloat32 | kFloat64, PrepareDft);
  table.Add("STFT", kFloat32 | kFloat64, PrepareStft);
  table.Add("HannWindow", kIndexTypes, CosineWindow({0.5, 0.5, 0}));
  table.Add("HammingWindow", kIndexTypes, CosineWindow({25.0 / 46, 21.0 / 46, 0}));
  table.Add("BlackmanWindow", kIndexTypes, CosineWindow({0.42, 0.5, 0.08}));
  table.Add("MelWeightMatrix", kIndexTypes, PrepareMelWeightMatrix);
}

}  // namespace frit::cpu
