#pragma once

#include "src/passes/rewrite.h"

// The rules that pass.cc sweeps over a graph, one sweep each.
namespace frit::passes {

// fusions/activations.cc
void FuseGelu(Rewrite& at);
void FuseSilu(Rewrite& at);
void FuseHardSwish(Rewrite& at);

// fusions/normalizations.cc
void FuseLayerNorm(Rewrite& at);
void FuseRmsNorm(Rewrite& at);
void FuseGroupNorm(Rewrite& at);
void FuseSoftmax(Rewrite& at);

// fusions/around_norms.cc
void DropNormCasts(Rewrite& at);
void FoldNormAffine(Rewrite& at);
void UnflattenGroupNorm(Rewrite& at);
void FuseGroupNormSilu(Rewrite& at);
void FuseEmbedLayerNorm(Rewrite& at);
void FuseSkipNorm(Rewrite& at);

// fusions/rotary.cc
void FuseRotary(Rewrite& at);
void FusePartialRotary(Rewrite& at);
void RotateBeforeTranspose(Rewrite& at);

// fusions/causal_conv.cc
void GateChannelsLast(Rewrite& at);

// fusions/one_hot.cc
void FuseOneHot(Rewrite& at);

// fusions/products.cc
void FuseLinear(Rewrite& at);
void SplitGatedLinear(Rewrite& at);
void FuseResidual(Rewrite& at);
void FuseTransposedProduct(Rewrite& at);

// skip_unread_rows.cc
void SkipUnreadRows(Rewrite& at);

// fusions/quantized.cc
void FuseQuantizedProduct(Rewrite& at);
void FuseQuantizedConv(Rewrite& at);
void AbsorbQuantize(Rewrite& at);

// fusions/block_quantized.cc
void FuseBlockQuantized(Rewrite& at);

// fusions/keep_quantized.cc
void KeepQuantized(Rewrite& at);

// fusions/level_chains.cc
void FuseLevelChain(Rewrite& at);

// attention/
void RecoverMaskSelect(Rewrite& at);
void FuseAttention(Rewrite& at);
void UnderstandMask(Rewrite& at);
void ReadHeadsInPlace(Rewrite& at);
void WriteHeadsInPlace(Rewrite& at);
void PackProjections(Rewrite& at);

}  // namespace frit::passes
