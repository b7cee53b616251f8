#include "providers/cpu/kernels/families.h"

#include "providers/cpu/conv_chain/kernel.h"
#include "providers/cpu/experts/kernel.h"
#include "providers/cpu/kernels/causal_conv.h"
#include "providers/cpu/quantized/level_ops.h"

namespace frit::cpu {

const KernelTable& Kernels() {
  static const KernelTable kernels = [] {
    KernelTable table;
    AddElementwise(table);
    AddCheckOverflow(table);
    AddReductions(table);
    AddScans(table);
    AddDeterminant(table);
    AddInverse(table);
    AddDynamicQuantize(table);
    AddIntegerProduct(table);
    AddIntegerConv(table);
    AddLevelKernels(table);
    AddQuantizedMean(table);
    AddPackedTokens(table);
    AddBlockQuantizedProduct(table);
    AddMixtureOfExperts(table);
    AddGather(table);
    AddLinearAttention(table);
    AddCausalConv(table);
    AddConv(table);
    AddPlainConv(table);
    AddConvChain(table);
    AddImageNormalization(table);
    AddPool(table);
    AddResize(table);
    AddUnpool(table);
    AddSampling(table);
    AddRegions(table);
    AddFourier(table);
    AddRecurrent(table);
    AddDynamicLstm(table);
    AddMovement(table);
    AddGenerators(table);
    AddScatter(table);
    AddSelection(table);
    AddRotary(table);
    AddTreeEnsembles(table);
    AddVectorModels(table);
    AddEncoders(table);
    AddTfIdf(table);
    AddTokenizer(table);
    AddMurmurHash(table);
    AddAlignments(table);
    AddStringOps(table);
    AddProducts(table);
    AddSoftmax(table);
    AddNormalizations(table);
    AddAttention(table);
    return table;
  }();
  return kernels;
}

}  // namespace frit::cpu
