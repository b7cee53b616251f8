#pragma once

#include "src/passes/pass.h"

// The passes, one per file. pass.cc gives their order, and runs each on bodies too.
namespace frit::passes {

// One sweep that lowers operators without a kernel and applies the rules of simplify.h. It visits bodies itself.
Status Simplify(Graph& graph, const PassContext& context);

Status CorrectSpectrumPhase(Graph& graph, const PassContext& context);

// loops.cc
Status CaptureInvariants(Graph& graph, const PassContext& context);
Status DropUnreadWeights(Graph& graph, const PassContext& context);
Status HoistProjections(Graph& graph, const PassContext& context);
Status StackPieces(Graph& graph, const PassContext& context);

Status FoldConv(Graph& graph, const PassContext& context);
Status DelayUpdates(Graph& graph, const PassContext& context);
Status FuseElementwise(Graph& graph, const PassContext& context);

Status ChoosePrecision(Graph& graph, const PassContext& context);

}  // namespace frit::passes
