#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "providers/cpu/kernels/families.h"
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

template <class T>
Step RoiAlignStep(PrepareContext& context) {
  return [rule = RoiRuleOf(context.attributes()), e = Extents(context)](const RunContext& run) {
    const Span<const int64_t> items(run.input<int64_t>(2), e.regions);
    for (const int64_t item : items) {
      FRIT_REQUIRE(item >= 0 && item < e.batch, "batch index ", item, " is out of range for a batch of ", e.batch);
    }
    run.pool().ForEach(e.regions, [&](int64_t region, int /*worker*/) {
      const T* box = run.input<T>(1) + region * 4;
      const T* image = run.input<T>(0) + items[region] * e.channels * e.height * e.width;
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

struct Box {
  Box(const float* values, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = centred ? values[axis] - values[axis + 2] / 2 : values[axis];
      const float b = centred ? values[axis] + values[axis + 2] / 2 : values[axis + 2];
      low[axis] = std::min(a, b);
      high[axis] = std::max(a, b);
    }
  }

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float IntersectionOverUnion(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (Area() + other.Area() - shared) : 0;
  }

  std::array<float, 2> low, high;
};

struct Suppression {
  std::vector<int64_t> Select(const float* boxes, const float* scores, int64_t count) const {
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (score_threshold ? scores[i] > *score_threshold : !std::isnan(scores[i])) candidates.push_back(i);
    }
    // A heap, because few of the candidates are usually looked at.
    const auto worse = [=](int64_t a, int64_t b) { return scores[a] < scores[b] || (scores[a] == scores[b] && a > b); };
    std::make_heap(candidates.begin(), candidates.end(), worse);
    std::vector<int64_t> selected;
    std::vector<Box> kept;
    for (; !candidates.empty() && std::ssize(selected) < limit; candidates.pop_back()) {
      std::pop_heap(candidates.begin(), candidates.end(), worse);
      const Box box(boxes + candidates.back() * 4, centred);
      if (std::ranges::any_of(kept, [&](const Box& other) { return box.IntersectionOverUnion(other) > overlap; }))
        continue;
      kept.push_back(box);
      selected.push_back(candidates.back());
    }
    return selected;
  }

  bool centred;
  int64_t limit = 0;
  float overlap = 0;
  std::optional<float> score_threshold;
};

StatusOr<std::vector<Datum>> SuppressNonMaxima(const Node& node, Span<const Datum> inputs, ThreadPool& pool) {
  const auto given = [&](size_t i) {
    return i < inputs.size() && inputs[i].kind() == Kind::kTensor && inputs[i].tensor().count() > 0;
  };
  Suppression suppression = {.centred = node.attributes.GetBool("center_point_box")};
  if (given(2)) suppression.limit = *inputs[2].tensor().data<int64_t>();
  if (given(3)) suppression.overlap = *inputs[3].tensor().data<float>();
  if (given(4)) suppression.score_threshold = *inputs[4].tensor().data<float>();
  FRIT_REQUIRE(suppression.overlap >= 0 && suppression.overlap <= 1, "iou_threshold is ", suppression.overlap,
               ", but must be between 0 and 1");

  const Tensor& scores = inputs[1].tensor();
  const int64_t classes = scores.shape()[1];
  const int64_t boxes = scores.shape()[2];
  std::vector<std::vector<int64_t>> selected(boxes > 0 ? scores.shape()[0] * classes : 0);
  pool.ForEach(std::ssize(selected), [&](int64_t task, int /*worker*/) {
    selected[task] = suppression.Select(inputs[0].tensor().data<float>() + task / classes * boxes * 4,
                                        scores.data<float>() + task * boxes, boxes);
  });
  std::vector<int64_t> rows;
  for (int64_t task = 0; task < std::ssize(selected); ++task) {
    for (const int64_t box : selected[task]) rows.insert(rows.end(), {task / classes, task % classes, box});
  }
  return std::vector<Datum>{Tensor::Of<int64_t>({std::ssize(rows) / 3, 3}, rows)};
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
