// DynamicQuantizeLinear and frit.QuantizedAdd. QuantizeLinear and DequantizeLinear are parts of elementwise chains.

#include "providers/cuda/operators/quantized.h"

#include <algorithm>
#include <cmath>

namespace frit::cuda {
namespace {

// One round of a block's loads.
constexpr int64_t kSmallestPart = 4 * kBlockThreads;

StatusOr<Step> PrepareDynamicQuantize(PrepareContext& context) {
  return [quantization = PlannedQuantization(context, context.input(0).count())](const RunContext& run) {
    quantization.Run(run, {.input = run.input<float>(0),
                           .output = run.output<uint8_t>(0),
                           .scale = run.output<float>(1),
                           .zero_point = run.output<uint8_t>(2)});
    return OkStatus();
  };
}

StatusOr<Step> PrepareAdd(PrepareContext& context) {
  // Each operand is three inputs: levels, scale and zero point. The result's scale and zero point follow.
  enum Input : uint8_t { kFirst = 0, kSecond = 3, kResultScale = 6, kResultZero = 7 };
  const AddLevelsArgs planned{
      .terms = {{.type = ElementOf(context.input(kFirst).dtype)}, {.type = ElementOf(context.input(kSecond).dtype)}},
      .result = BoundedResult(context.output(0).dtype, context.attributes()),
      .count = context.output(0).count()};
  return [planned](const RunContext& run) {
    AddLevelsArgs args = planned;
    for (const size_t input : {kFirst, kSecond}) {
      Levels& term = args.terms[input / kSecond];
      term = {run.input<uint8_t>(input), run.input<float>(input + 1), run.input<uint8_t>(input + 2), term.type};
    }
    args.result.data = run.output(0);
    args.result.scale = run.input<float>(kResultScale);
    args.result.zero_point = run.input<uint8_t>(kResultZero);
    const bool vectors = args.count % kVectorBytes == 0 &&
                         AddressAlignment(run.input(kFirst), run.input(kSecond), run.output(0)) == kVectorBytes;
    return Launch(run, AddLevelsKernel(vectors), vectors ? args.count / kVectorBytes : args.count, args);
  };
}

}  // namespace

QuantizedResult BoundedResult(DataType dtype, const Attributes& attributes) {
  return {.type = ElementOf(dtype),
          .low = attributes.Has("min") ? attributes.GetFloat("min") : -HUGE_VALF,
          .high = attributes.Has("max") ? attributes.GetFloat("max") : HUGE_VALF};
}

PlannedQuantization::PlannedQuantization(PrepareContext& context, int64_t count)
    : count_(count),
      parts_(std::clamp<int64_t>(CeilDiv(count, kSmallestPart), 1, DynamicQuantizeArgs::kMaxParts)),
      bounds_(context.ReserveScratch(parts_ * sizeof(DynamicQuantizeArgs::Bounds))) {}

void PlannedQuantization::Run(const RunContext& run, DynamicQuantizeArgs args) const {
  args.bounds = run.scratch<DynamicQuantizeArgs::Bounds>(bounds_);
  args.count = count_;
  args.parts = parts_;
  args.part_size = RoundUp(CeilDiv(count_, parts_), kSmallestPart);
  CommandsOf(run).Launch(MeasureRangeKernel(), parts_, args);
  CommandsOf(run).Launch(QuantizeToRangeKernel(), parts_, args);
}

void AddQuantized(KernelTable& table) {
  table.Add("DynamicQuantizeLinear", kAllTypes, PrepareDynamicQuantize);
  table.Add("frit.QuantizedAdd", kAllTypes, PrepareAdd);
}

}  // namespace frit::cuda
