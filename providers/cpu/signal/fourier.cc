#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/signal/fft.h"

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
void LoadSignal(const Transforms& transforms, const T* x, const T* window, Complex* values) {
  const Signals& input = transforms.input;
  const int64_t length = transforms.length;
  const bool mirrored = !transforms.output.complex;
  const int64_t samples = std::min(input.samples, mirrored ? length / 2 + 1 : length);
  std::fill(values + samples, values + length, Complex());
  for (int64_t k = 0; k < samples; ++k) {
    const double weight = transforms.windowed ? window[k] : 1;
    const Complex value = {weight * x[k * input.sample], input.complex ? weight * x[k * input.sample + 1] : 0};
    values[k] = transforms.inverse ? value.Conjugate() : value;
    if (mirrored && k > 0 && 2 * k < length) values[length - k] = value;
  }
}

template <class T>
void StoreSignal(const Transforms& transforms, Complex* values, T* y) {
  const Signals& output = transforms.output;
  // These two bins of a real signal are real. What rounding leaves there would decide between a phase of pi and -pi.
  if (!transforms.input.complex) {
    values[0].imaginary = 0;
    if (transforms.length % 2 == 0) values[transforms.length / 2].imaginary = 0;
  }
  const double scale = transforms.inverse ? 1 / static_cast<double>(transforms.length) : 1;
  for (int64_t k = 0; k < output.samples; ++k, y += output.sample) {
    y[0] = static_cast<T>(values[k].real * scale);
    if (output.complex) y[1] = static_cast<T>(values[k].imaginary * (transforms.inverse ? -scale : scale));
  }
}

StatusOr<Step> TransformStep(PrepareContext& context, const Transforms& t) {
  // Bluestein's algorithm needs up to four roots for each sample.
  FRIT_TRY(CheckTableFits(4 * t.length, sizeof(Complex)));
  const Fft fft(t.length);
  const WorkerScratch<Complex> buffers(context, fft.buffer_size());
  return Dispatch<float, double>(context.input(0).dtype, [&]<class T>() -> StatusOr<Step> {
    return [=](const RunContext& run) {
      run.pool().ForRanges(t.outer_count * t.inner_count, 256 * t.length, [&](int64_t begin, int64_t end, int worker) {
        Complex* buffer = buffers.Get(run, worker);
        for (int64_t signal = begin; signal < end; ++signal) {
          const int64_t i = signal / t.inner_count;
          const int64_t j = signal % t.inner_count;
          LoadSignal(t, run.input<T>(0) + i * t.input.outer + j * t.input.inner, run.input<T>(2), buffer);
          StoreSignal(t, fft.Transform(buffer), run.output<T>(0) + i * t.output.outer + j * t.output.inner);
        }
      });
      return OkStatus();
    };
  });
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
