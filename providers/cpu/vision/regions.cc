#include <algorithm>
#include <cmath>
#include <limits>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/vision/pixel_blender.h"
#include "providers/cpu/vision/suppression.h"
#include "src/ops/vision/sampling.h"

// The operators of object detectors, which work on boxes.
namespace frit::cpu {
namespace {

struct Extents {
  explicit Extents(const PrepareContext& context)
      : batch(context.input(0).shape[0]),
        channels(context.input(0).shape[1]),
        // If one of these two is zero, the other may be vast.
        height(context.input(0).count() > 0 ? context.input(0).shape[2] : 0),
        width(height > 0 ? context.input(0).shape[3] : 0),
        regions(context.output(0).shape[0]),
        rows(context.output(0).shape[2]),
        columns(context.output(0).shape[3]) {}

  int64_t batch, channels, height, width, regions, rows, columns;
};

// Pools one bin of every channel.
template <class T>
void AlignBin(const Extents& e, const RoiRule& rule, const T* image, const BinSamples<T>& ys, const BinSamples<T>& xs,
              T* bin) {
  const int64_t bins = e.rows * e.columns;
  const BinPool<T> pool(rule, ys, xs);
  for (int64_t channel = 0; channel < e.channels; ++channel) bin[channel * bins] = pool.initial;
  for (int64_t i = ys.first; i < ys.end; ++i) {
    const auto y = ys.Locate(i);
    for (int64_t j = xs.first; j < xs.end; ++j) {
      const auto x = xs.Locate(j);
      for (int64_t channel = 0; channel < e.channels; ++channel) {
        const T* plane = image + channel * e.height * e.width;
        T& result = bin[channel * bins];
        result = pool.Add(result, y, x, [&](int64_t row, int64_t column) { return plane[row * e.width + column]; });
      }
    }
  }
}

Status CheckBatchIndices(const RunContext& run, const Extents& e) {
  for (const int64_t item : Span<const int64_t>(run.input<int64_t>(2), e.regions)) {
    FRIT_REQUIRE(item >= 0 && item < e.batch, "batch index ", item, " is out of range for a batch of ", e.batch);
  }
  return OkStatus();
}

template <class T>
Step MaximumAlignStep(PrepareContext& context, const RoiRule& rule) {
  return [rule, e = Extents(context)](const RunContext& run) {
    FRIT_TRY(CheckBatchIndices(run, e));
    run.pool().ForEach(e.regions, [&](int64_t region, int /*worker*/) {
      const T* box = run.input<T>(1) + region * 4;
      const T* image = run.input<T>(0) + run.input<int64_t>(2)[region] * e.channels * e.height * e.width;
      T* result = run.output<T>(0) + region * e.channels * e.rows * e.columns;
      for (int64_t bin = 0; bin < e.rows * e.columns; ++bin) {
        const BinSamples<T> ys(rule, box[1], box[3], bin / e.columns, e.rows, e.height);
        const BinSamples<T> xs(rule, box[0], box[2], bin % e.columns, e.columns, e.width);
        AlignBin(e, rule, image, ys, xs, result + bin);
      }
    });
    return OkStatus();
  };
}

// A bin's share of each pixel along one axis. Neighbouring samples read the same pixels, which are listed once.
template <class T>
Span<const Sample<T>> MergeSamples(const BinSamples<T>& bin, Sample<T>* taps) {
  size_t count = 0;
  const auto add = [&](int64_t index, T weight) {
    // The samples rise, so a pixel that is listed already is one of the last two.
    const size_t at = count > 0 && taps[count - 1].index == index   ? count - 1
                      : count > 1 && taps[count - 2].index == index ? count - 2
                                                                    : count;
    if (at == count) taps[count++] = {index, 0};
    taps[at].weight += weight / static_cast<T>(bin.count);
  };
  for (int64_t i = bin.first; i < bin.end; ++i) {
    const auto pair = bin.Locate(bin.size < 0 ? bin.first + bin.end - 1 - i : i);
    add(pair.low, 1 - pair.fraction);
    add(pair.high, pair.fraction);
  }
  return {taps, count};
}

template <class T>
Step AverageAlignStep(PrepareContext& context, const RoiRule& rule) {
  const Extents e(context);
  const auto most_taps = [&](int64_t extent) {
    return rule.ratio > 0 ? std::min<int64_t>(2 * rule.ratio, extent) : extent;
  };
  const int64_t most_rows = most_taps(e.height), most_columns = most_taps(e.width);
  const PixelBlender<T> blender(context, {.images = e.batch,
                                          .channels = e.channels,
                                          .pixels = e.height * e.width,
                                          .groups = e.regions,
                                          .points = e.rows * e.columns,
                                          .most_samples = most_rows * most_columns});
  const WorkerScratch<Sample<T>> axis_taps(context, most_rows + most_columns);
  return [=](const RunContext& run) {
    FRIT_TRY(CheckBatchIndices(run, e));
    blender.Run(run, run.input<T>(0), run.output<T>(0), [&](SampleList<T>& list, int worker) {
      const T* box = run.input<T>(1) + list.group * 4;
      Sample<T>* taps = axis_taps.Get(run, worker);
      list.image = run.input<int64_t>(2)[list.group];
      Span<const Sample<T>> ys;
      for (int64_t bin = list.first; list.has_room(); ++bin) {
        if (bin == list.first || bin % e.columns == 0) {
          ys = MergeSamples(BinSamples<T>(rule, box[1], box[3], bin / e.columns, e.rows, e.height), taps);
        }
        const Span<const Sample<T>> xs =
            MergeSamples(BinSamples<T>(rule, box[0], box[2], bin % e.columns, e.columns, e.width), taps + most_rows);
        Sample<T>* sample = list.next();
        for (const Sample<T>& y : ys) {
          for (const Sample<T>& x : xs) *sample++ = {y.index * e.width + x.index, y.weight * x.weight};
        }
        list.EndPoint(std::ssize(ys) * std::ssize(xs));
      }
    });
    return OkStatus();
  };
}

template <class T>
Step RoiAlignStep(PrepareContext& context) {
  const RoiRule rule = RoiRuleOf(context.attributes());
  return rule.maximum ? MaximumAlignStep<T>(context, rule) : AverageAlignStep<T>(context, rule);
}

// The pixels [first, second) under one bin, for a box whose ends are included.
std::pair<int64_t, int64_t> BinPixels(double low, double high, int64_t bin, int64_t bins, int64_t extent) {
  const double start = std::round(low);
  const double length = std::max(std::round(high) - start + 1, 1.0);
  const auto edge = [&](int64_t index) { return static_cast<double>(index) * length / static_cast<double>(bins); };
  const auto inside = [&](double x) { return x > 0 ? static_cast<int64_t>(std::min<double>(x, extent)) : 0; };
  return {inside(start + std::floor(edge(bin))), inside(start + std::ceil(edge(bin + 1)))};
}

template <class T>
Step MaxRoiPoolStep(PrepareContext& context) {
  return [e = Extents(context), scale = context.attributes().GetFloat("spatial_scale")](const RunContext& run) {
    for (int64_t region = 0; region < e.regions; ++region) {
      const double item = run.input<T>(1)[region * 5];
      FRIT_REQUIRE(item >= 0 && item < e.batch, "batch index ", item, " is out of range for a batch of ", e.batch);
    }
    run.pool().ForEach(e.regions * e.channels, [&](int64_t plane, int /*worker*/) {
      const T* box = run.input<T>(1) + plane / e.channels * 5;
      const T* image =
          run.input<T>(0) + (static_cast<int64_t>(box[0]) * e.channels + plane % e.channels) * e.height * e.width;
      for (int64_t bin = 0; bin < e.rows * e.columns; ++bin) {
        const auto [top, bottom] = BinPixels(box[2] * scale, box[4] * scale, bin / e.columns, e.rows, e.height);
        const auto [left, right] = BinPixels(box[1] * scale, box[3] * scale, bin % e.columns, e.columns, e.width);
        T largest = top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0;
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x) largest = std::max(largest, image[y * e.width + x]);
        }
        run.output<T>(0)[plane * e.rows * e.columns + bin] = largest;
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddRegions(KernelTable& table) {
  table.Add("RoiAlign", kFloat32 | kFloat64, [](PrepareContext& context) {
    return context.input(0).dtype == kFloat32 ? RoiAlignStep<float>(context) : RoiAlignStep<double>(context);
  });
  table.Add("MaxRoiPool", kFloat32 | kFloat64, [](PrepareContext& context) {
    return context.input(0).dtype == kFloat32 ? MaxRoiPoolStep<float>(context) : MaxRoiPoolStep<double>(context);
  });
  table.AddSelfSized("NonMaxSuppression", kFloat32, SuppressNonMaxima);
}

}  // namespace frit::cpu
