#include "contrib_ops/families.h"
#include "src/ops/shape_context.h"

// Operators that match one sequence against another. They walk step by step, so the CPU has kernels for them.
namespace frit::contrib {
namespace {

Status DynamicTimeWarpingShapes(ShapeContext& context) {
  const Dims& costs = context.shape(0);
  FRIT_REQUIRE(costs.size() == 2 || (costs.size() == 3 && !ProvablyDifferent(costs[0], 1)), "the input has shape ",
               ToString(costs), ", but must be one matrix");
  context.SetShape(0, {2, Dim::Unknown()});
  return OkStatus();
}

Status BifurcationDetectorShapes(ShapeContext& context) {
  const int64_t shortest = context.attributes().GetInt("min_ngram_size");
  const int64_t longest = context.attributes().GetInt("max_ngram_size");
  FRIT_REQUIRE(shortest > 0 && shortest <= longest, "min_ngram_size is ", shortest,
               ", but must be from 1 to max_ngram_size, ", longest);
  for (const size_t tokens : {0, 1, 3}) FRIT_TRY(context.RequireRank(tokens, 1));
  FRIT_TRY(context.RequireOneElement(2));
  context.SetRank(0, 1);
  context.SetShape(1, context.shape(2));
  return OkStatus();
}

}  // namespace

void DefineAlignments(OpRegistry& ops) {
  // Whisper's word timestamps are exported with this.
  ops.Define("com.microsoft.DynamicTimeWarping")
      .Input("input", kFloat32)
      .Output("output", kInt32)
      .Is(Trait::kSelfSized)
      .Shapes(DynamicTimeWarpingShapes);
  // A step of decoding that takes the source text for its draft.
  ops.Define("com.microsoft.BifurcationDetector")
      .Input("src_tokens", kInt64)
      .Input("cur_tokens", kInt64)
      .Input("prev_suffix_match_idx", kInt64)
      .Input("pred_tokens?", kInt64)
      .Output("tokens")
      .Output("suffix_match_idx")
      .Attr("min_ngram_size", 1)
      .Attr("max_ngram_size", 3)
      .Is(Trait::kSelfSized)
      .Shapes(BifurcationDetectorShapes);
}

}  // namespace frit::contrib
