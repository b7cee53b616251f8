#pragma once

#include "src/ops/op_def.h"

// One function per file of definitions. StandardOps() calls them all.
namespace frit::ops {

void DefineViews(OpRegistry& ops);
void DefineShapeOps(OpRegistry& ops);
void DefineUnaryOps(OpRegistry& ops);
void DefineBinaryOps(OpRegistry& ops);
void DefineCasts(OpRegistry& ops);
void DefineChain(OpRegistry& ops);
void DefineQuantization(OpRegistry& ops);
void DefineLinearAlgebra(OpRegistry& ops);
void DefineReductions(OpRegistry& ops);
void DefineGather(OpRegistry& ops);
void DefineSlicing(OpRegistry& ops);
void DefineControlFlow(OpRegistry& ops);
void DefineContainers(OpRegistry& ops);
void DefineDeferred(OpRegistry& ops);
void DefineRearrangements(OpRegistry& ops);
void DefineGenerators(OpRegistry& ops);
void DefineConv(OpRegistry& ops);
void DefineQuantizedConv(OpRegistry& ops);
void DefinePool(OpRegistry& ops);
void DefineBatchNormalization(OpRegistry& ops);
void DefineResize(OpRegistry& ops);
void DefineSampling(OpRegistry& ops);
void DefineFourier(OpRegistry& ops);
void DefineRecurrent(OpRegistry& ops);
void DefineSelection(OpRegistry& ops);
void DefineEinsum(OpRegistry& ops);
void DefineAttention(OpRegistry& ops);
void DefineProducts(OpRegistry& ops);
void DefineBlockQuantizedLinear(OpRegistry& ops);
void DefineSoftmax(OpRegistry& ops);
void DefineLayerNorms(OpRegistry& ops);
void DefineGroupNorms(OpRegistry& ops);
void DefineLosses(OpRegistry& ops);
void DefineStateSpace(OpRegistry& ops);
void DefineStandardAttention(OpRegistry& ops);
void DefineRotary(OpRegistry& ops);
void DefinePredictors(OpRegistry& ops);
void DefinePreprocessing(OpRegistry& ops);
void DefineEncoders(OpRegistry& ops);
void DefineStringOps(OpRegistry& ops);

}  // namespace frit::ops
