#include "src/passes/pass.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/ops/op_def.h"
#include "src/passes/passes.h"
#include "src/passes/rules.h"
#include "src/passes/simplify.h"

namespace frit {
namespace {

using namespace passes;

struct Pass {
  std::string_view name;
  std::function<Status(Graph&, const PassContext&)> run;
  bool (*is_wanted)(const PassOptions&) = [](const PassOptions& options) { return options.fuse; };
};

Pass Sweeping(std::string_view name, Rule rule, Sweep sweep = Sweep::kForwards) {
  return {name, [=](Graph& graph, const PassContext& context) {
            ApplyRule(graph, context, name, rule, sweep);
            return OkStatus();
          }};
}

// In order. Simplify runs after each group, to fold and merge what the group has built.
const std::vector<std::vector<Pass>>& PassGroups() {
  static const std::vector<std::vector<Pass>> groups = {
      // These need the operators as the file has them, before any is lowered or folded.
      {
          Sweeping("keep_quantized", KeepQuantized),
          {"capture_invariants", CaptureInvariants},
          Sweeping("fuse_quantized_product", FuseQuantizedProduct),
          Sweeping("fuse_block_quantized", FuseBlockQuantized),
          Sweeping("fuse_quantized_conv", FuseQuantizedConv),
          Sweeping("absorb_quantize", AbsorbQuantize),
      },
      {
          Sweeping("fuse_gelu", FuseGelu, Sweep::kBackwards),
          Sweeping("fuse_silu", FuseSilu, Sweep::kBackwards),
          Sweeping("fuse_hard_swish", FuseHardSwish, Sweep::kBackwards),
          Sweeping("fuse_softmax", FuseSoftmax, Sweep::kBackwards),
          Sweeping("fuse_layer_norm", FuseLayerNorm),
          Sweeping("fuse_rms_norm", FuseRmsNorm),
          Sweeping("fuse_group_norm", FuseGroupNorm),
          Sweeping("drop_norm_casts", DropNormCasts),
          Sweeping("fold_norm_affine", FoldNormAffine),
          Sweeping("unflatten_group_norm", UnflattenGroupNorm),
          Sweeping("fuse_group_norm_silu", FuseGroupNormSilu),
          Sweeping("fuse_one_hot", FuseOneHot),
          Sweeping("fuse_linear", FuseLinear),
          {"drop_unread_weights", DropUnreadWeights},
          {"hoist_projections", HoistProjections},
          {"stack_pieces", StackPieces},
          Sweeping("fuse_rotary", FuseRotary, Sweep::kBackwards),
          Sweeping("fuse_partial_rotary", FusePartialRotary),
          Sweeping("rotate_before_transpose", RotateBeforeTranspose),
          Sweeping("recover_mask_select", RecoverMaskSelect),
          Sweeping("fuse_attention", FuseAttention),
      },
      {
          Sweeping("understand_mask", UnderstandMask),
          Sweeping("read_heads_in_place", ReadHeadsInPlace),
          Sweeping("write_heads_in_place", WriteHeadsInPlace),
          Sweeping("gate_channels_last", GateChannelsLast),
          Sweeping("split_gated_linear", SplitGatedLinear),
      },
      {
          Sweeping("skip_unread_rows", SkipUnreadRows, Sweep::kBackwards),
          Sweeping("pack_projections", PackProjections),
          {"fold_conv", FoldConv},
          Sweeping("fuse_embed_layer_norm", FuseEmbedLayerNorm),
          Sweeping("fuse_skip_norm", FuseSkipNorm),
          Sweeping("fuse_residual", FuseResidual),
          Sweeping("fuse_transposed_product", FuseTransposedProduct),
      },
      {{"choose_precision", ChoosePrecision, [](const PassOptions& options) { return options.precision != kFloat32; }}},
      {
          Sweeping("fuse_level_chain", FuseLevelChain, Sweep::kBackwards),
          {"fuse_elementwise", FuseElementwise},
          {"delay_updates", DelayUpdates},
      },
  };
  return groups;
}

bool HasBodies(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return node->def().is(Trait::kSelfSized) && !Subgraphs(*node).empty(); });
}

Status RunEverywhere(const Pass& pass, Graph& graph, const PassContext& context) {
  for (const Node* node : graph.nodes()) {
    if (!node->def().is(Trait::kSelfSized)) continue;
    for (Graph* body : Subgraphs(*node)) FRIT_TRY(RunEverywhere(pass, *body, context));
  }
  return pass.run(graph, context);
}

}  // namespace

Status RunPasses(Graph& graph, const PassContext& context) {
  const std::vector<std::string_view> names = PassNames();
  for (const std::string& name : context.options.disabled) {
    FRIT_REQUIRE(std::ranges::count(names, name) > 0, "no pass is called '", name, "'; the passes are ",
                 absl::StrJoin(names, ", "));
  }
  for (const std::vector<Pass>& group : PassGroups()) {
    const bool has_bodies = HasBodies(graph);
    bool has_run = false;
    for (const Pass& pass : group) {
      if (context.options.disabled.contains(pass.name) || !pass.is_wanted(context.options)) continue;
      FRIT_TRY(Annotate(has_bodies ? RunEverywhere(pass, graph, context) : pass.run(graph, context), pass.name));
      has_run = true;
    }
    const bool is_first = &group == &PassGroups().front();
    if (has_run || is_first) FRIT_TRY(Simplify(graph, context));
    if (is_first) FRIT_TRY(RunEverywhere({"spectrum_phase", CorrectSpectrumPhase}, graph, context));
  }
  return OkStatus();
}

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names = SimplificationNames();
  for (const std::vector<Pass>& group : PassGroups()) {
    for (const Pass& pass : group) names.push_back(pass.name);
  }
  return names;
}

}  // namespace frit
