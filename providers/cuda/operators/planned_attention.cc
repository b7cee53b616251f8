#include "providers/cuda/operators/planned_attention.h"

#include <algorithm>
#include <optional>

#include "providers/cuda/kernels/flash_shapes.h"

namespace frit::cuda {
namespace {

// The kernels count positions in int, and add up to three of them.
constexpr int64_t kMaxLength = 1 << 29;
// As many as the smallest block of the flash kernel takes.
constexpr int64_t kFewQueries = 64;

AttentionArgs ArgsOf(const AttentionProblem& problem) {
  const auto within_reach = [](int64_t side) { return static_cast<int>(std::clamp(side, -kMaxLength, kMaxLength)); };
  return {
      .q = HeadsOf<const void*>(problem.q),
      .k = HeadsOf<const void*>(problem.k),
      .v = HeadsOf<const void*>(problem.v),
      .bias = HeadsOf<const void*>(problem.bias),
      .mask = HeadsOf<const void*>(problem.mask),
      .output = HeadsOf<void*>(problem.output),
      .heads = static_cast<int>(problem.heads),
      .heads_per_kv = static_cast<int>(problem.heads / problem.kv_heads),
      .queries = static_cast<int>(problem.queries),
      .keys = static_cast<int>(problem.keys),
      .head_size = static_cast<int>(problem.head_size),
      .value_size = static_cast<int>(problem.value_size),
      .band_low = within_reach(problem.band_low),
      .band_high = within_reach(problem.band_high),
      .scale = problem.scale,
      .softcap = problem.softcap,
      .inverse_softcap = problem.softcap > 0 ? 1 / problem.softcap : 0,
      .mask_value = problem.mask_value,
      .ordinary_score_floor = problem.OrdinaryScoreFloor(),
      .mask_replaces = problem.mask_replaces,
      // A sum over no keys is zero.
      .nan_to_zero = problem.nan_to_zero || problem.keys == 0,
      .can_skip_hidden_keys = problem.CanSkipHiddenKeys(),
  };
}

int64_t CountSplits(const AttentionProblem& problem, PlannedAttention::Splits splits) {
  using enum PlannedAttention::Splits;
  constexpr int64_t kEnoughBlocks = 256, kMostForDecoding = 32;
  // However many sequences there are, one of them may have nearly all the keys.
  if (splits == kForDecoding) return std::min(kMostForDecoding, CeilDiv(problem.keys, kSplitKeys));
  if (splits == kNone || problem.queries > kFewQueries) return 1;
  // Few queries would leave most of the GPU idle.
  return std::min(kEnoughBlocks / (problem.batch * problem.heads), problem.keys / kSplitKeys);
}

// The narrowest shape that holds the heads. Its blocks are large if there is still one for each multiprocessor.
std::optional<int> ChooseFlashShape(Span<const FlashShape> shapes, const AttentionArgs& args) {
  constexpr int64_t kMultiprocessors = 128;  // An A100 has 108, an RTX 4090 128 and an H100 132.
  // Runs of rows share their tokens, so all of them together have about the queries of the longest.
  const int64_t heads = args.spans.row_tokens == 1 ? args.heads : args.items;
  const bool is_large =
      args.queries > kFewQueries && heads * CeilDiv(args.queries, 2 * kFewQueries) >= kMultiprocessors;
  const auto fits = [&](const FlashShape& shape) { return std::max(args.head_size, args.value_size) <= shape.size; };
  auto found = std::ranges::find_if(
      shapes, [&](const FlashShape& shape) { return fits(shape) && (shape.queries > kFewQueries) == is_large; });
  if (found == shapes.end()) found = std::ranges::find_if(shapes, fits);
  return found != shapes.end() ? std::optional<int>(found - shapes.begin()) : std::nullopt;
}

}  // namespace

StatusOr<PlannedAttention> PlannedAttention::Plan(PrepareContext& context, const AttentionProblem& problem,
                                                  Splits splits) {
  if (std::max(problem.queries, problem.keys) > kMaxLength) {
    return Unsupported("attention over more than ", kMaxLength, " positions does not run on CUDA");
  }
  PlannedAttention attention;
  attention.problem_ = problem;
  attention.dtype_ = context.input(kQuery).dtype;
  attention.tf32_ = UsesTf32(context.node());
  AttentionArgs& args = attention.planned_ = ArgsOf(problem);
  args.splits = static_cast<int>(std::max<int64_t>(1, CountSplits(problem, splits)));
  args.items = problem.batch * problem.heads * args.splits;
  const int64_t partial_floats = args.splits > 1 ? args.items * problem.queries * (problem.value_size + 2) : 0;
  attention.partial_ = context.ReserveScratch(partial_floats * sizeof(float));
  if (context.has_input(kBias)) args.bias_type = ElementOf(context.input(kBias).dtype);
  if (context.has_input(kSink)) args.sink_type = ElementOf(context.input(kSink).dtype);
  return attention;
}

AttentionArgs PlannedAttention::Bind(const RunContext& run, int key_input, int value_input) const {
  const size_t size = ElementSize(dtype_);
  AttentionArgs args = planned_;
  args.q.data = run.input<std::byte>(kQuery) + problem_.q.offset * size;
  args.k.data = run.input<std::byte>(key_input) + problem_.k.offset * size;
  args.v.data = run.input<std::byte>(value_input) + problem_.v.offset * size;
  args.bias.data = run.input(kBias);
  args.mask.data = run.input(kMask);
  args.sink = run.input(kSink);
  args.output.data = run.output(0);
  args.partial = run.scratch<float>(partial_);
  return args;
}

bool PlannedAttention::HasVectors(const AttentionArgs& args) const {
  const int64_t sizes = (args.head_size | args.value_size) * ElementSize(dtype_);
  return AlignmentOf(sizes) == kVectorBytes && IsInVectors(args.q, dtype_) && IsInVectors(args.k, dtype_) &&
         IsInVectors(args.v, dtype_);
}

void PlannedAttention::Attend(Commands& commands, AttentionArgs args) const {
  const auto shapes = dtype_ == kFloat32 ? Span<const FlashShape>(kFloatFlashShapes) : kHalfFlashShapes;
  const std::optional<int> shape = ChooseFlashShape(shapes, args);
  if (shape && HasVectors(args) && AddressAlignment(args.output.data) == kVectorBytes) {
    args.items *= CeilDiv(args.queries, shapes[*shape].queries);
    commands.Launch(FlashAttentionKernel(ElementOf(dtype_), tf32_, *shape), args.items, args);
  } else {
    args.items *= CeilDiv(args.queries, kGeneralQueries) * CeilDiv(args.value_size, kGeneralValues);
    commands.Launch(GeneralAttentionKernel(ElementOf(dtype_)), args.items, args);
  }
}

Status PlannedAttention::Run(const RunContext& run, AttentionArgs args) const {
  Attend(CommandsOf(run), args);
  return Merge(run, args);
}

Status PlannedAttention::Merge(const RunContext& run, AttentionArgs args) const {
  args.items = problem_.batch * problem_.heads * problem_.queries;
  return args.splits > 1 ? Launch(run, MergeSplitsKernel(ElementOf(dtype_)), args.items, args) : OkStatus();
}

}  // namespace frit::cuda
