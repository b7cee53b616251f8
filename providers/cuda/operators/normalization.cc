#include <algorithm>
#include <numeric>
#include <optional>

#include "providers/cuda/operators/families.h"
#include "src/provider/channels_last.h"

namespace frit::cuda {
namespace {

constexpr int kMaxAddends = NormalizeArgs::kMaxAddends;
// An index past the end of any node's inputs.
constexpr size_t kAbsent = SIZE_MAX;
constexpr size_t kGroupSkip = 3;

// Which of a node's inputs play which part.
struct Roles {
  size_t scale = kAbsent, bias = kAbsent;
  size_t data[kMaxAddends] = {kAbsent, kAbsent, kAbsent};
  size_t ids[kMaxAddends] = {kAbsent, kAbsent, kAbsent};
  bool rms = false;
};

// The scale spans the axes that are normalised; the others count rows.
StatusOr<Step> PrepareNormalize(const PrepareContext& context, const Roles& roles) {
  const TensorSpec& result = context.output(0);
  const TensorSpec& scale = context.input(roles.scale);
  const auto rows_of = [&](const Shape& shape) { return Shape(shape.begin(), shape.end() - scale.rank()); };
  const Shape rows = rows_of(result.shape);

  NormalizeArgs planned{.columns = scale.count(),
                        .epsilon = context.attributes().GetFloat("epsilon"),
                        .output_type = ElementOf(result.dtype),
                        .rms = roles.rms};
  std::array<Shape, kMaxAddends> strides;
  for (int n = 0; n < kMaxAddends; ++n) {
    Shape walked;
    if (context.has_input(roles.ids[n])) {
      const TensorSpec& ids = context.input(roles.ids[n]);
      planned.addends[n] = {.id_type = ElementOf(ids.dtype), .table_rows = context.input(roles.data[n]).shape[0]};
      FRIT_REQUIRE(planned.addends[n].table_rows > 0, "every index is out of range for a table of size 0");
      walked = ids.shape;
    } else if (context.has_input(roles.data[n])) {
      walked = rows_of(context.input(roles.data[n]).shape);
    }
    strides[n] = BroadcastStrides(walked, rows.size());
  }
  planned.rows = MakeWalk<kMaxAddends>(rows, strides);
  const int row_alignment = AlignmentOf(planned.columns * ElementSize(scale.dtype));

  return [planned, roles, row_alignment, type = ElementOf(scale.dtype)](const RunContext& run) {
    NormalizeArgs args = planned;
    args.scale = run.input(roles.scale);
    args.bias = run.input(roles.bias);
    args.output = run.output(0);
    args.sum = run.output(1);
    args.fault = DeviceStream::Of(run).fault();
    int alignment = std::min(row_alignment, AddressAlignment(args.scale, args.bias, args.output, args.sum));
    for (int n = 0; n < kMaxAddends; ++n) {
      args.addends[n].data = run.input(roles.data[n]);
      args.addends[n].ids = run.input(roles.ids[n]);
      alignment = std::min(alignment, AddressAlignment(args.addends[n].data));
    }
    return Launch(run, NormalizeKernel(type, alignment == kVectorBytes, args.columns), args.rows.count, args);
  };
}

StatusOr<Step> PrepareLayerNormalization(PrepareContext& context) {
  return PrepareNormalize(
      context, {.scale = 1, .bias = 2, .data = {0, kAbsent, kAbsent}, .rms = context.node().is("RMSNormalization")});
}

// The standard also lets the scale and the bias broadcast or differ in type, and has the statistics as results.
bool IsPlainNormalization(const Node& node) {
  const Value& x = *node.input(0);
  const StatusOr<int> axis = NormalizeAxis(node.attributes.GetInt("axis"), x.rank());
  if (!axis.ok() || node.output(1) != nullptr || node.output(2) != nullptr) return false;
  const Dims row(x.shape().begin() + *axis, x.shape().end());
  const auto covers_row = [&](const Value* value) {
    return value == nullptr || (value->dtype() == x.dtype() && value->shape() == row);
  };
  return covers_row(node.input(1)) && covers_row(node.input(2));
}

StatusOr<Step> PrepareSkipLayerNormalization(PrepareContext& context) {
  return PrepareNormalize(context,
                          {.scale = 2, .bias = 3, .data = {0, 1, kAbsent}, .rms = context.attributes().GetBool("rms")});
}

StatusOr<Step> PrepareEmbedLayerNormalization(PrepareContext& context) {
  return PrepareNormalize(context, {.scale = 0, .bias = 1, .data = {2, 4, 6}, .ids = {3, 5, 7}});
}

// Nothing, unless the channels are last and a block can cover whole groups with whole vectors.
std::optional<NormalizePixelsArgs> PlanPixels(const NormalizeGroupsArgs& groups, const TensorSpec& x) {
  // A narrower slab wastes sectors. Every block merges all the chunks of its groups, so those are bounded.
  constexpr int64_t kSlabVectors = 8, kMaxChunks = 128;
  const int64_t width = kVectorBytes / ElementSize(x.dtype);
  if (!groups.channels_last || groups.channels % width != 0 || x.count() > INT32_MAX) return std::nullopt;
  const int64_t group_channels = groups.group_size / groups.plane_size;
  const int64_t unit = std::lcm(group_channels, width);
  int64_t slab = unit;
  while (slab < groups.channels && (slab < kSlabVectors * width || groups.channels % slab != 0)) slab += unit;
  const int64_t step = kBlockThreads / (slab / width);
  if (step == 0) return std::nullopt;

  NormalizePixelsArgs args{groups};
  args.group_channels = static_cast<int>(group_channels);
  args.slab_channels = static_cast<int>(slab);
  args.slabs = static_cast<int>(groups.channels / slab);
  args.step_pixels = static_cast<int>(step);
  args.chunk_pixels = static_cast<int>(RoundUp(CeilDiv(groups.plane_size, kMaxChunks), kPixelsInFlight * step));
  args.chunks = CeilDiv(groups.plane_size, args.chunk_pixels);
  args.items = x.shape[0] * args.chunks * args.slabs;
  return args;
}

template <class Args>
Status MeasureAndNormalize(const RunContext& run, const KernelFor<Args>& kernel, Args args, size_t measures) {
  args.input = run.input(0);
  args.scale = run.input(1);
  args.bias = run.input(2);
  args.skip = run.input(kGroupSkip);
  args.output = run.output(0);
  args.sum = run.output(1);
  args.measures = run.scratch<NormalizeGroupsArgs::Measure>(measures);
  CommandsOf(run).Launch(kernel, args.items, args);
  args.is_measured = true;
  return Launch(run, kernel, args.items, args);
}

StatusOr<Step> PrepareGroupNormalization(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const int64_t groups = x.shape[0] * context.attributes().GetInt("groups");
  const int64_t chunks = CeilDiv(x.count() / groups, kGroupChunk);
  const Image image(context.node(), x.shape);
  const bool has_silu = context.attributes().GetBool("silu");
  NormalizeGroupsArgs planned{
      .type = ElementOf(x.dtype),
      .channels_last = image.channels_last,
      .activation = has_silu ? Function{Operation::kSilu} : FunctionOf(ActivationOf(context.attributes())),
      .epsilon = context.attributes().GetFloat("epsilon"),
      .items = groups * chunks,
      .chunks = chunks,
      .group_size = x.count() / groups,
      .plane_size = ElementCount(image.extents),
      .channels = image.channels};
  if (context.has_input(kGroupSkip)) {
    planned.skip_count = context.input(kGroupSkip).count();
    planned.skip_repeats = planned.skip_count == context.input(kGroupSkip).shape[0] * planned.channels;
  }
  const std::optional<NormalizePixelsArgs> pixels = PlanPixels(planned, x);
  const size_t measures = context.ReserveScratch(groups * std::max(chunks, pixels ? pixels->chunks : 0) *
                                                 sizeof(NormalizeGroupsArgs::Measure));
  const int64_t run_length = planned.channels_last ? planned.group_size / planned.plane_size : planned.plane_size;
  return [=](const RunContext& run) {
    const bool is_aligned = AddressAlignment(run.input(0), run.input(1), run.input(2), run.input(kGroupSkip),
                                             run.output(0), run.output(1)) == kVectorBytes;
    if (pixels && is_aligned) return MeasureAndNormalize(run, NormalizePixelsKernel(planned.type), *pixels, measures);
    return MeasureAndNormalize(run, NormalizeGroupsKernel(is_aligned && run_length % kPack == 0), planned, measures);
  };
}

StatusOr<Step> PrepareSoftmax(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), x.rank()));
  const SoftmaxArgs planned{.rows = x.count() / x.shape[axis],
                            .size = x.shape[axis],
                            .inner = Strides(x.shape)[axis],
                            .log = context.node().is("LogSoftmax")};
  return [planned,
          kernel = SoftmaxKernel(ElementOf(x.dtype), TeamFor(planned.rows, planned.size))](const RunContext& run) {
    SoftmaxArgs args = planned;
    args.input = run.input(0);
    args.output = run.output(0);
    return Launch(run, kernel, args.rows, args);
  };
}

}  // namespace

void AddNormalizations(KernelTable& table) {
  table.Add("LayerNormalization", kAllTypes, PrepareLayerNormalization).accepts = IsPlainNormalization;
  table.Add("RMSNormalization", kAllTypes, PrepareLayerNormalization).accepts = IsPlainNormalization;
  table.Add("frit.SkipLayerNormalization", kAllTypes, PrepareSkipLayerNormalization);
  table.Add("frit.EmbedLayerNormalization", kAllTypes, PrepareEmbedLayerNormalization);
  table.Add("frit.GroupNormalization", kAllTypes, PrepareGroupNormalization);
  table.Add("last.GroupNormalization", kAllTypes, PrepareGroupNormalization);
  table.Add("Softmax", kAllTypes, PrepareSoftmax);
  table.Add("LogSoftmax", kAllTypes, PrepareSoftmax);
}

}  // namespace frit::cuda
