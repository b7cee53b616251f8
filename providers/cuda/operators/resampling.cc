#include "src/ops/resampling.h"

#include <algorithm>
#include <cmath>

#include "providers/cuda/operators/families.h"
#include "src/provider/channels_last.h"

namespace frit::cuda {
namespace {

constexpr size_t kAxes = ResampleArgs::kAxes;

// `filters` are those of the last axes.
StatusOr<Step> Resample(const PrepareContext& context, const Device& device, std::vector<AxisFilter> filters,
                        ResampleArgs planned) {
  if (filters.size() < kAxes) filters.insert(filters.begin(), kAxes - filters.size(), AxisFilter());
  std::vector<ResampleArgs::Taps> taps;
  std::vector<float> weights = {1};
  for (size_t axis = 0; axis + kAxes < filters.size(); ++axis) {
    if (!filters[axis].taps.empty()) return Unsupported("on CUDA only the last ", kAxes, " axes can be resampled");
  }
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const AxisFilter& filter = filters[filters.size() - kAxes + axis];
    planned.axes[axis] = {filter.input, filter.output, filter.step, std::ssize(taps)};
    for (int64_t position = 0; position < filter.output; ++position) {
      const bool passes = filter.taps.empty();
      const AxisFilter::Taps& at = passes ? AxisFilter::Taps{position, 1} : filter.taps[position];
      taps.push_back({at.first, passes ? 0 : std::ssize(weights) + at.weight, static_cast<int>(at.count),
                      static_cast<float>(at.scale)});
    }
    weights.insert(weights.end(), filter.weights.begin(), filter.weights.end());
  }
  FRIT_ASSIGN(const Buffer taps_table, Upload(device, taps.data(), taps.size() * sizeof(taps[0])));
  FRIT_ASSIGN(const Buffer weights_table, Upload(device, weights.data(), weights.size() * sizeof(float)));
  planned.type = ElementOf(context.output(0).dtype);
  planned.count = context.output(0).count();
  const bool has_runs = IsFloat(planned.type) && filters.back().taps.empty() && filters.back().input % kRunLength == 0;
  return [=](const RunContext& run) {
    ResampleArgs args = planned;
    args.input = run.input(0);
    args.output = run.output(0);
    args.taps = static_cast<const ResampleArgs::Taps*>(taps_table.get());
    args.weights = static_cast<const float*>(weights_table.get());
    const bool runs = has_runs && AddressAlignment(args.input, args.output) == kVectorBytes;
    if (runs) {
      ResampleArgs::Axis& last = args.axes[kAxes - 1];
      last.output = last.input /= kRunLength;
      args.count /= kRunLength;
    }
    return Launch(run, ResampleKernel(runs), args.count, args);
  };
}

StatusOr<Step> PreparePool(const PrepareContext& context, const Device& device) {
  const Attributes& attributes = context.attributes();
  const Image x(context.node(), context.input(0).shape), y(context.node(), context.output(0).shape);
  std::vector<AxisFilter> filters;
  for (const WindowAxis& axis : ResolveWindow(attributes, x.extents, attributes.GetInts("kernel_shape"), y.extents)) {
    filters.push_back(PoolFilter(attributes, axis));
  }
  if (x.channels_last) filters.push_back({.input = x.channels, .output = x.channels});
  const bool takes_maximum = context.node().def().short_name() == "MaxPool";
  const DataType dtype = context.input(0).dtype;
  const float lowest = dtype == kInt8 ? -128 : dtype == kUint8 ? 0 : -HUGE_VALF;
  return Resample(context, device, std::move(filters),
                  {.takes_maximum = takes_maximum, .fill = takes_maximum ? lowest : 0});
}

StatusOr<Step> PrepareResize(const PrepareContext& context, const Device& device) {
  const auto contents = [&](size_t input) {
    return context.has_input(input) ? context.input(input).contents : Tensor();
  };
  return Resample(context, device,
                  ResizeFilters(context.attributes(), context.input(0).shape, context.output(0).shape, contents(1),
                                contents(2), contents(3)),
                  {.fill = context.attributes().GetFloat("extrapolation_value")});
}

bool ResamplesLastAxes(const Node& node) {
  const Dims& x = node.input(0)->shape();
  if (!node.is("Resize")) return node.output(1) == nullptr && x.size() <= kAxes + 2;
  // The CPU interpolates levels in float64, so float32 would round some of them the other way.
  const bool copies = node.attributes.GetString("mode") == "nearest" &&
                      node.attributes.GetString("coordinate_transformation_mode") != "tf_crop_and_resize";
  if (kIntegerTypes.contains(node.input(0)->dtype()) && !copies) return false;
  return x.size() <= kAxes || std::equal(x.begin(), x.end() - kAxes, node.output()->shape().begin());
}

}  // namespace

void AddResampling(KernelTable& table, const Device& device) {
  for (const auto& [op, prepare] : {std::pair{"AveragePool", &PreparePool},
                                    {"MaxPool", &PreparePool},
                                    {"last.AveragePool", &PreparePool},
                                    {"last.MaxPool", &PreparePool},
                                    {"Resize", &PrepareResize}}) {
    table.Add(op, kAllTypes, [&device, prepare](PrepareContext& context) { return prepare(context, device); }).accepts =
        ResamplesLastAxes;
  }
}

}  // namespace frit::cuda
