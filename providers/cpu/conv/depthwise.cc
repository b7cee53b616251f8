#include <algorithm>
#include <array>

#include "providers/cpu/conv/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/depthwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Pixels that share each load of weights, and keep as many sums in flight.
constexpr int64_t kPixels = 8;

int64_t PackedSize(const FilterView& view) {
  return RoundUp(view.groups * std::ssize(view.taps), kAlignment / sizeof(float));
}

void Pack(const FilterView& view, float* packed) {
  for (int64_t tap = 0; tap < std::ssize(view.taps); ++tap) {
    for (int64_t group = 0; group < view.groups; ++group) *packed++ = view.At(group, 0, 0, tap);
  }
}

// For any window.
class Depthwise {
 public:
  Depthwise(const ConvProblem& problem, PrepareContext& context)
      : problem_(problem),
        patches_(problem.window, problem.batch, problem.groups, false),
        tables_(context, kPixels * patches_.segments()) {}

  void operator()(const ConvOperands& operands, const RunContext& run) const {
    const int64_t cost = 2 * kPixels * RoundUp(problem_.groups, kLanes) * (patches_.segments() + 2);
    run.pool().ForRanges(CeilDiv(patches_.count(), kPixels), cost, [&](int64_t begin, int64_t end, int worker) {
      Convolve(operands, begin * kPixels, std::min(end * kPixels, patches_.count()), tables_.Get(run, worker));
    });
  }

 private:
  void Convolve(const ConvOperands& operands, int64_t begin, int64_t end, const float** table) const {
    const int64_t channels = problem_.groups;
    const int64_t taps = patches_.segments();
    const bool consecutive = FillsResult(problem_);
    const float* bias = operands.epilogue.bias;
    const float* weights = operands.packed;
    Patches::Cursor cursor = patches_.Seek(begin);
    for (int64_t first = begin; first < end; first += kPixels) {
      const int64_t rows = std::min(kPixels, end - first);
      std::array<float*, kPixels> targets;
      Patches::Cursor place = cursor;
      for (int64_t r = 0; r < rows; ++r) {
        targets[r] = operands.result + (consecutive ? first + r : PixelAt(problem_, place)) * channels;
        if (!consecutive) patches_.Advance(place);
      }
      float* no_border = nullptr;
      patches_.Locate(operands.image, cursor, rows, table, kPixels, no_border);
      // A short last group computes its first pixel again.
      for (int64_t r = rows; r < kPixels; ++r) {
        targets[r] = targets[0];
        for (int64_t tap = 0; tap < taps; ++tap) table[tap * kPixels + r] = table[tap * kPixels];
      }

      ForEachVector(channels, [&](auto at) HWY_ATTR {
        Floats sums[kPixels];
#pragma GCC unroll 8
        for (Floats& sum : sums) sum = bias != nullptr ? at.Load(bias) : Splat(0);
        for (int64_t tap = 0; tap < taps; ++tap) {
          const Floats weight = at.Load(weights + tap * channels);
#pragma GCC unroll 8
          for (int64_t r = 0; r < kPixels; ++r)
            sums[r] = hn::MulAdd(at.Load(table[tap * kPixels + r]), weight, sums[r]);
        }
#pragma GCC unroll 8
        for (int64_t r = 0; r < kPixels; ++r) at.Store(sums[r], targets[r]);
      });
      for (int64_t r = 0; r < (consecutive ? 1 : rows); ++r) {
        FinishRow(operands.epilogue, targets[r] - operands.result, targets[r], (consecutive ? rows : 1) * channels);
      }
    }
  }

  ConvProblem problem_;
  Patches patches_;
  WorkerScratch<const float*> tables_;
};

// Consecutive results of one row. `table` points at the pixels under all their windows, for each of `lines` rows of
// taps.
struct Stretch {
  const float* const* table;
  int64_t lines, channels, count;
  float* target;
};

// Fetches `Count` floats from `offset` on. They may lie past the end of the array.
template <int Count>
HWY_INLINE void Prefetch(const float* array, int64_t offset) {
  constexpr int kLineBytes = 64;
  const uintptr_t address = reinterpret_cast<uintptr_t>(array) + offset * sizeof(float);
#pragma GCC unroll 16
  for (size_t byte = 0; byte < Count * sizeof(float); byte += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + byte));  // NOLINT(performance-no-int-to-ptr)
  }
}

// Keeps a row of taps in registers and loads each pixel once for all the windows that cover it. That walks across the
// pixels, one vector of channels at a time, which the processor does not see as a stream. So each turn also fetches its
// share of what is new to the next stretch: the results, and the pixels in the lowest rows of the windows.
template <int Taps, int Stride, int Pixels>
void Slide(const Stretch& stretch, const ConvOperands& operands) {
  constexpr int kSpan = (Pixels - 1) * Stride + Taps;
  const auto [table, lines, channels, count, target] = stretch;
  const float* bias = operands.epilogue.bias;
  for (int64_t next = 0; next < channels; next += kLanes) {
    // The last vector overlaps its neighbour.
    const WholeVector at{std::min(next, channels - kLanes)};
    Prefetch<Pixels * kLanes>(target, Pixels * (channels + next));
    for (int64_t line = std::max<int64_t>(lines - Stride, 0); line < lines; ++line) {
      Prefetch<Pixels * Stride * kLanes>(table[(line + 1) * kSpan - 1], channels + Pixels * Stride * next);
    }
    Floats sums[Pixels];
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = bias != nullptr ? at.Load(bias) : Splat(0);
    for (int64_t line = 0; line < lines; ++line) {
      Floats weights[Taps];
#pragma GCC unroll 8
      for (int tap = 0; tap < Taps; ++tap) weights[tap] = at.Load(operands.packed + (line * Taps + tap) * channels);
#pragma GCC unroll 32
      for (int i = 0; i < kSpan; ++i) {
        const Floats pixel = at.Load(table[line * kSpan + i]);
#pragma GCC unroll 8
        for (int r = 0; r < Pixels; ++r) {
          if (const int tap = i - r * Stride; tap >= 0 && tap < Taps)
            sums[r] = hn::MulAdd(pixel, weights[tap], sums[r]);
        }
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Pixels; ++r) {
      if (r < count) at.Store(sums[r], target + r * channels);
    }
  }
}

struct Slider {
  int64_t taps, stride, pixels;
  void (*slide)(const Stretch&, const ConvOperands&);
};

template <int Taps, int Stride, int Pixels>
constexpr Slider kSlider = {Taps, Stride, Pixels, Slide<Taps, Stride, Pixels>};

// Null unless the window is a common one. The widths of images tend to be multiples of seven or of eight.
const Slider* FindSlider(const ConvProblem& problem) {
  static constexpr Slider kSliders[] = {kSlider<3, 1, 7>, kSlider<3, 1, 8>, kSlider<3, 2, 7>, kSlider<3, 2, 8>,
                                        kSlider<5, 1, 7>, kSlider<5, 1, 8>, kSlider<5, 2, 7>, kSlider<5, 2, 8>,
                                        kSlider<7, 1, 7>, kSlider<7, 1, 8>};
  const WindowAxis& width = problem.window[2];
  if (width.dilation != 1 || problem.groups < kLanes || !FillsResult(problem)) return nullptr;
  const int64_t pixels = RoundUp(width.output, 7) < RoundUp(width.output, 8) ? 7 : 8;
  for (const Slider& slider : kSliders) {
    if (slider.taps == width.kernel && slider.stride == width.stride && slider.pixels == pixels) return &slider;
  }
  return nullptr;
}

ConvStep SlidingStep(const ConvProblem& problem, const Slider& slider, PrepareContext& context) {
  // One patch is all that a stretch reads.
  ConvWindow window = problem.window;
  window[2].output = CeilDiv(window[2].output, slider.pixels);
  window[2].kernel += (slider.pixels - 1) * slider.stride;
  window[2].stride *= slider.pixels;
  const Patches patches(window, problem.batch, problem.groups, false);
  const WorkerScratch<const float*> tables(context, patches.segments());
  const int64_t lines = window[0].kernel * window[1].kernel;
  const int64_t channels = problem.groups;
  const int64_t width = problem.window[2].output;

  return [=](const ConvOperands& operands, const RunContext& run) {
    const int64_t cost = 2 * slider.pixels * channels * (lines * slider.taps + 8);
    run.pool().ForRanges(patches.count(), cost, [&](int64_t begin, int64_t end, int worker) {
      const float** table = tables.Get(run, worker);
      Patches::Cursor cursor = patches.Seek(begin);
      int64_t offset = (begin / window[2].output * width + cursor.index[2] * slider.pixels) * channels;
      for (int64_t patch = begin; patch < end; ++patch) {
        const int64_t count = std::min(slider.pixels, width - cursor.index[2] * slider.pixels);
        patches.LocateOne(operands.image, cursor, table);
        slider.slide({table, lines, channels, count, operands.result + offset}, operands);
        FinishRow(operands.epilogue, offset, operands.result + offset, count * channels);
        offset += count * channels;
      }
    });
  };
}

ConvMethod DescribeDepthwise() {
  return {PackedSize, Pack, [](const ConvProblem& problem, PrepareContext& context) -> ConvStep {
            if (const Slider* slider = FindSlider(problem)) return SlidingStep(problem, *slider, context);
            return Depthwise(problem, context);
          }};
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DescribeDepthwise);

ConvMethod DepthwiseMethod() { return HWY_DYNAMIC_DISPATCH(DescribeDepthwise)(); }

}  // namespace frit::cpu
#endif
