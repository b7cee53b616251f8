#include "providers/cpu/vision/deform_conv.h"

#include <algorithm>

#include "providers/cpu/product/product.h"
#include "providers/cpu/vision/pixel_blender.h"
#include "providers/cpu/vision/sampler.h"
#include "src/ops/window.h"

namespace frit::cpu {
namespace {

// For one image at a time, samples columns[channel][tap][position], and multiplies the weights by those.
template <class T>
class DeformConv {
 public:
  DeformConv(PrepareContext& context, Sampler sampler, Window window)
      : sampler_(std::move(sampler)),
        window_(std::move(window)),
        batch_(context.input(0).shape[0]),
        channels_(context.input(0).shape[1]),
        filters_(context.output(0).shape[1]),
        taps_(ElementCount(Spatial(context.input(1).shape))),
        positions_(ElementCount(Spatial(context.output(0).shape))),
        groups_(context.attributes().GetInt("group")),
        offset_groups_(context.attributes().GetInt("offset_group")),
        depth_(channels_ / groups_ * taps_),
        columns_at_(context.ReserveScratch(channels_ * taps_ * positions_ * sizeof(T))),
        panels_at_(context.ReserveScratch(ProductScratchBytes(depth_, context.threads()))) {
    if (channels_ == 0) return;
    blender_.emplace(context, typename PixelBlender<T>::Sizes{.images = offset_groups_,
                                                              .channels = channels_ / offset_groups_,
                                                              .pixels = ElementCount(sampler_.extents),
                                                              .groups = offset_groups_,
                                                              .points = taps_ * positions_,
                                                              .most_samples = sampler_.capacity()});
  }

  Status operator()(const RunContext& run) const {
    for (int64_t item = 0; item < batch_; ++item) {
      T* result = run.output<T>(0) + item * filters_ * positions_;
      if (blender_) {
        blender_->Run(run, run.input<T>(0) + item * channels_ * ElementCount(sampler_.extents),
                      run.scratch<T>(columns_at_),
                      [&](SampleList<T>& list, int /*worker*/) { Locate(run, item, list); });
        MultiplyColumns(run, result);
      } else {
        std::fill_n(result, filters_ * positions_, T{0});
      }
      if (run.input(3) != nullptr) AddBias(run, result);
    }
    return OkStatus();
  }

 private:
  void Locate(const RunContext& run, int64_t item, SampleList<T>& list) const {
    const int64_t axes = std::ssize(window_);
    const int64_t width = window_.back().output;
    const bool is_plane = sampler_.is_plane();
    const T* masks = run.input<T>(4);
    list.image = list.group;
    // Along a line of the output, the tap moves in the last axis alone.
    while (list.has_room()) {
      const int64_t tap = (list.first + list.points) / positions_;
      const int64_t first = (list.first + list.points) % positions_;
      const int64_t field = (item * offset_groups_ + list.group) * taps_ + tap;
      Sampler::Point rigid;
      for (int64_t axis = axes - 1, position = first, rest = tap; axis >= 0; --axis) {
        const WindowAxis& along = window_[axis];
        rigid[axis] = static_cast<double>(along.start(position % along.output) + rest % along.kernel * along.dilation);
        position /= along.output;
        rest /= along.kernel;
      }
      const T* offsets = run.input<T>(2) + field * axes * positions_;
      for (int64_t position = first, end = first - first % width + width; position < end && list.has_room();
           ++position) {
        Sampler::Point point;
        for (int64_t axis = 0; axis < axes; ++axis) point[axis] = rigid[axis] + offsets[axis * positions_ + position];
        rigid[axes - 1] += static_cast<double>(window_.back().stride);
        const auto is_inside = [&](int axis) {
          return point[axis] >= 0 && point[axis] < static_cast<double>(sampler_.extents[axis] - 1);
        };
        Sample<T>* samples = list.next();
        const int64_t count = is_plane && is_inside(0) && is_inside(1)
                                  ? LocateInsidePlane(point[0], point[1], sampler_.extents[1], samples)
                                  : sampler_.Locate(point, samples);
        for (int64_t i = 0; i < count && masks != nullptr; ++i)
          samples[i].weight *= masks[field * positions_ + position];
        list.EndPoint(count);
      }
    }
  }

  void MultiplyColumns(const RunContext& run, T* result) const {
    const T* columns = run.scratch<T>(columns_at_);
    const int64_t rows = filters_ / groups_;
    if constexpr (std::is_same_v<T, float>) {
      const auto describe = [&](int64_t group, Product& product, MatrixView& right) {
        product = {.rows = rows,
                   .left = run.input<T>(1) + group * rows * depth_,
                   .left_stride = depth_,
                   .result = result + group * rows * positions_,
                   .result_stride = positions_};
        right = {.data = columns + group * depth_ * positions_,
                 .depth = depth_,
                 .columns = positions_,
                 .stride = positions_};
      };
      MultiplyEach(groups_, describe, run.scratch<float>(panels_at_), run.pool());
    } else {
      run.pool().ForEach(filters_, [&](int64_t filter, int /*worker*/) {
        T* sums = result + filter * positions_;
        std::fill_n(sums, positions_, T{0});
        for (int64_t k = 0; k < depth_; ++k) {
          const T weight = run.input<T>(1)[filter * depth_ + k];
          const T* column = columns + (filter / rows * depth_ + k) * positions_;
          for (int64_t i = 0; i < positions_; ++i) sums[i] += weight * column[i];
        }
      });
    }
  }

  void AddBias(const RunContext& run, T* result) const {
    run.pool().ForRanges(filters_, 4 * positions_, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t filter = begin; filter < end; ++filter) {
        const T bias = run.input<T>(3)[filter];
        for (T& value : Span<T>(result + filter * positions_, positions_)) value += bias;
      }
    });
  }

  Sampler sampler_;
  Window window_;
  int64_t batch_, channels_, filters_, taps_, positions_, groups_, offset_groups_, depth_;
  size_t columns_at_, panels_at_;
  std::optional<PixelBlender<T>> blender_;  // Unless there are no channels.
};

}  // namespace

StatusOr<Step> PrepareDeformConv(PrepareContext& context) {
  const Shape& x = context.input(0).shape;
  const Span<const int64_t> kernel = Spatial(context.input(1).shape);
  const Span<const int64_t> positions = Spatial(context.output(0).shape);
  FRIT_ASSIGN(const Sampler sampler, LinearSampler(x));
  const int64_t offset_groups = context.attributes().GetInt("offset_group");
  // The shape rule cannot compare a product that overflows.
  FRIT_REQUIRE(context.input(2).shape[1] / ElementCount(kernel) / std::ssize(kernel) == offset_groups,
               "offset_group is ", offset_groups, ", but the offsets have shape ", ToString(context.input(2).shape));
  FRIT_TRY(CheckedByteSize({x[1], ElementCount(kernel), ElementCount(positions)}, sizeof(double)).status());
  const Window window = ResolveWindow(context.attributes(), Spatial(x), kernel, positions);
  if (context.input(0).dtype == kFloat32) return DeformConv<float>(context, sampler, window);
  return DeformConv<double>(context, sampler, window);
}

}  // namespace frit::cpu
