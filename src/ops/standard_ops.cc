#include "src/ops/families.h"
#include "src/ops/transformer/mixture_of_experts.h"

namespace frit {

const OpRegistry& StandardOps() {
  static const OpRegistry registry = [] {
    OpRegistry all;
    ops::DefineViews(all);
    ops::DefineShapeOps(all);
    ops::DefineUnaryOps(all);
    ops::DefineBinaryOps(all);
    ops::DefineCasts(all);
    ops::DefineChain(all);
    ops::DefineQuantization(all);
    ops::DefineLinearAlgebra(all);
    ops::DefineReductions(all);
    ops::DefineGather(all);
    ops::DefineSlicing(all);
    ops::DefineControlFlow(all);
    ops::DefineContainers(all);
    ops::DefineDeferred(all);
    ops::DefineRearrangements(all);
    ops::DefineGenerators(all);
    ops::DefineConv(all);
    ops::DefineQuantizedConv(all);
    ops::DefinePool(all);
    ops::DefineBatchNormalization(all);
    ops::DefineResize(all);
    ops::DefineSampling(all);
    ops::DefineFourier(all);
    ops::DefineRecurrent(all);
    ops::DefineSelection(all);
    ops::DefineEinsum(all);
    ops::DefineAttention(all);
    ops::DefineProducts(all);
    ops::DefineBlockQuantizedLinear(all);
    ops::experts::DefineMixtureOfExperts(all);
    ops::DefineSoftmax(all);
    ops::DefineLayerNorms(all);
    ops::DefineGroupNorms(all);
    ops::DefineLosses(all);
    ops::DefineStateSpace(all);
    ops::DefineStandardAttention(all);
    ops::DefineRotary(all);
    ops::DefinePredictors(all);
    ops::DefinePreprocessing(all);
    ops::DefineEncoders(all);
    ops::DefineStringOps(all);
    return all;
  }();
  return registry;
}

}  // namespace frit
