#include "src/ops/vision/sampling.h"

#include <algorithm>

#include "providers/cuda/kernels/sampling_catalog.h"
#include "providers/cuda/operators/families.h"
#include "providers/cuda/supported.h"

namespace frit::cuda {
namespace {

// Of a result that is [entries, channels, positions...].
int64_t ItemsOf(const TensorSpec& result) {
  return result.count() / result.shape[1] * CeilDiv(result.shape[1], kSampledChannels);
}

StatusOr<Step> PrepareGridSample(PrepareContext& context) {
  const TensorSpec& image = context.input(0);
  GridSampleArgs planned{.type = ElementOf(image.dtype),
                         .grid_type = ElementOf(context.input(1).dtype),
                         .rule = GridRuleOf(context.attributes()),
                         .items = ItemsOf(context.output(0)),
                         .channels = image.shape[1],
                         .positions = Strides(context.output(0).shape)[1]};
  // If one extent is zero, the others may be vast.
  if (image.count() > 0) std::reverse_copy(image.shape.begin() + 2, image.shape.end(), planned.extents);
  return [planned, kernel = GridSampleKernel(image.rank() - 2, planned.rule.taps == 4)](const RunContext& run) {
    GridSampleArgs args = planned;
    args.image = run.input(0);
    args.grid = run.input(1);
    args.output = run.output(0);
    return Launch(run, kernel, args.items, args);
  };
}

bool CanSample(const Node& node) {
  const size_t axes = node.input(0)->rank() - 2;
  return kRealTypes.contains(node.input(1)->dtype()) &&
         (axes == 2 || (axes == 3 && node.attributes.GetString("mode") != "cubic"));
}

StatusOr<Step> PrepareRoiAlign(PrepareContext& context) {
  const TensorSpec& image = context.input(0);
  const TensorSpec& result = context.output(0);
  const RoiAlignArgs planned{.type = ElementOf(image.dtype),
                             .rule = RoiRuleOf(context.attributes()),
                             .items = ItemsOf(result),
                             .batch = image.shape[0],
                             .channels = image.shape[1],
                             .height = image.count() > 0 ? image.shape[2] : 0,
                             .width = image.count() > 0 ? image.shape[3] : 0,
                             .rows = result.shape[2],
                             .columns = result.shape[3]};
  return [planned](const RunContext& run) {
    RoiAlignArgs args = planned;
    args.image = run.input(0);
    args.boxes = run.input(1);
    args.batch_indices = run.input<int64_t>(2);
    args.output = run.output(0);
    args.fault = DeviceStream::Of(run).fault();
    return Launch(run, RoiAlignKernel(), args.items, args);
  };
}

StatusOr<Step> PrepareAffineGrid(PrepareContext& context) {
  const TensorSpec& grid = context.output(0);
  AffineGridArgs planned{.type = ElementOf(grid.dtype),
                         .align_corners = context.attributes().GetBool("align_corners"),
                         .axes = static_cast<int>(grid.shape.back()),
                         .items = grid.count()};
  std::reverse_copy(grid.shape.begin() + 1, grid.shape.end() - 1, planned.extents);
  return [planned](const RunContext& run) {
    AffineGridArgs args = planned;
    args.theta = run.input(0);
    args.output = run.output(0);
    return Launch(run, AffineGridKernel(), args.items, args);
  };
}

}  // namespace

void AddSampling(KernelTable& table) {
  table.Add("AffineGrid", kAllTypes, PrepareAffineGrid);
  table.Add("GridSample", kAllTypes, PrepareGridSample).accepts = CanSample;
  table.Add("RoiAlign", kAllTypes, PrepareRoiAlign);
}

}  // namespace frit::cuda
