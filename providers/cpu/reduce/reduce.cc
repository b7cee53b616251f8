#include <cstring>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/reduce/arg_extrema.h"
#include "providers/cpu/reduce/pass.h"
#include "src/ops/reduce/reduced_axes.h"

namespace frit::cpu {
namespace {

// The type in which elements of `dtype` are folded.
DataType AccumulatorType(DataType dtype, Fold fold, bool is_mean) {
  if (kFloatTypes.contains(dtype)) return dtype == kFloat64 ? kFloat64 : kFloat32;
  if (ElementSize(dtype) == 1 && (fold == Fold::kMax || fold == Fold::kMin)) return dtype;
  // A mean is right even where the sum would overflow.
  if (dtype == kInt32 && !is_mean) return kInt32;
  return kSignedTypes.contains(dtype) ? kInt64 : kUint64;
}

// One pass per run of neighbouring axes, and more where that leaves pieces.
std::vector<FoldPass> PlanPasses(Fold fold, DataType type, Shape shape, const Shape& axes) {
  std::vector<FoldPass> passes;
  const auto joins = [&](int axis) { return shape[axis] == 1 || std::ranges::binary_search(axes, axis); };
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1 || !joins(axis)) continue;
    for (; axis > 0 && joins(axis - 1); --axis) shape[axis - 1] *= std::exchange(shape[axis], 1);
    for (Lines lines = Lines::Along(shape, axis); lines.size > 1; lines = passes.back().results()) {
      passes.emplace_back(std::exchange(fold, Joining(fold)), type, lines);
    }
    shape[axis] = 1;
  }
  if (passes.empty()) passes.emplace_back(fold, type, Lines{1, 1, ElementCount(shape)});
  return passes;
}

// Every result is the fold's identity, or the mean of nothing.
Step PrepareEmpty(const PrepareContext& context, Fold fold, bool is_mean) {
  const DataType dtype = context.output(0).dtype;
  const DataType type = AccumulatorType(dtype, fold, is_mean);
  alignas(double) std::array<std::byte, sizeof(double)> identity{}, element{};
  FindFoldKernels(fold, type).columns(nullptr, 0, 0, 1, identity.data());
  if (is_mean && kFloatTypes.contains(type)) DivideSums(type, identity.data(), 1, 0);
  ConvertElements(type == kBool ? kUint8 : type, identity.data(), dtype, element.data(), 1);
  return [element, width = ElementSize(dtype), count = context.output(0).count()](const RunContext& run) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(run.output<std::byte>(0) + i * width, element.data(), width);
    return OkStatus();
  };
}

StatusOr<Step> PrepareReduce(PrepareContext& context, Fold fold) {
  const TensorSpec& input = context.input(0);
  FRIT_ASSIGN(const Shape axes, ReducedAxes(context.attributes(), context.ints(1), input.rank()));
  const int64_t terms = input.count() / context.output(0).count();
  const bool is_mean = context.node().is("ReduceMean");
  if (terms == 0) return PrepareEmpty(context, fold, is_mean);

  const DataType type = AccumulatorType(input.dtype, fold, is_mean);
  const ElementFunction root = context.node().is("ReduceL2") ? FindFunction("Sqrt", type) : nullptr;
  const std::vector<FoldPass> passes = PlanPasses(fold, type, input.shape, axes);
  std::vector<size_t> scratch;
  for (size_t i = 0; i + 1 < passes.size(); ++i) scratch.push_back(context.ReserveScratch(passes[i].result_bytes()));
  const ConvertedElements source(context, input, type);
  const ConvertedElements target(context, context.output(0), type);

  return [=](const RunContext& run) {
    const std::byte* x = source.Read(run, 0);
    for (size_t i = 0; i < scratch.size(); ++i) {
      passes[i].Run(x, run.scratch<std::byte>(scratch[i]), run.pool(), [](std::byte*, int64_t) {});
      x = run.scratch<std::byte>(scratch[i]);
    }
    passes.back().Run(x, target.Target(run), run.pool(), [&](std::byte* results, int64_t count) {
      if (is_mean) DivideSums(type, results, count, terms);
      if (root != nullptr) root({{results}, results, count}, {});
    });
    target.Finish(run);
    return OkStatus();
  };
}

}  // namespace

void AddReductions(KernelTable& table) {
  const auto add = [&](std::string_view op, TypeSet types, Fold fold) {
    table.Add(op, types, [fold](PrepareContext& context) { return PrepareReduce(context, fold); });
  };
  add("ReduceSum", kConvertibleTypes, Fold::kSum);
  add("ReduceMean", kConvertibleTypes, Fold::kSum);
  add("ReduceProd", kConvertibleTypes, Fold::kProduct);
  add("ReduceMax", kConvertibleTypes, Fold::kMax);
  add("ReduceMin", kConvertibleTypes, Fold::kMin);
  // On integers these are decomposed.
  add("ReduceL1", kFloatTypes, Fold::kSumOfMagnitudes);
  add("ReduceL2", kFloatTypes, Fold::kSumOfSquares);
  add("ReduceSumSquare", kFloatTypes, Fold::kSumOfSquares);
  AddArgExtrema(table);
}

}  // namespace frit::cpu
