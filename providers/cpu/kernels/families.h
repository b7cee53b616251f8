#pragma once

#include "src/provider/kernel_table.h"

// One function per file of kernels. Kernels() calls them all.
namespace frit::cpu {

const KernelTable& Kernels();

void AddElementwise(KernelTable& table);
void AddCheckOverflow(KernelTable& table);
void AddReductions(KernelTable& table);
void AddScans(KernelTable& table);
void AddDeterminant(KernelTable& table);
void AddInverse(KernelTable& table);
void AddDynamicQuantize(KernelTable& table);
void AddIntegerProduct(KernelTable& table);
void AddIntegerConv(KernelTable& table);
void AddBlockQuantizedProduct(KernelTable& table);
void AddPackedTokens(KernelTable& table);
void AddGather(KernelTable& table);
void AddLinearAttention(KernelTable& table);
void AddConv(KernelTable& table);
void AddPlainConv(KernelTable& table);
void AddImageNormalization(KernelTable& table);
void AddPool(KernelTable& table);
void AddResize(KernelTable& table);
void AddUnpool(KernelTable& table);
void AddSampling(KernelTable& table);
void AddRegions(KernelTable& table);
void AddFourier(KernelTable& table);
void AddRecurrent(KernelTable& table);
void AddDynamicLstm(KernelTable& table);
void AddMovement(KernelTable& table);
void AddGenerators(KernelTable& table);
void AddScatter(KernelTable& table);
void AddSelection(KernelTable& table);
void AddRotary(KernelTable& table);
void AddTreeEnsembles(KernelTable& table);
void AddVectorModels(KernelTable& table);
void AddEncoders(KernelTable& table);
void AddTfIdf(KernelTable& table);
void AddTokenizer(KernelTable& table);
void AddMurmurHash(KernelTable& table);
void AddAlignments(KernelTable& table);
void AddStringOps(KernelTable& table);
void AddProducts(KernelTable& table);
void AddSoftmax(KernelTable& table);
void AddNormalizations(KernelTable& table);
void AddAttention(KernelTable& table);

}  // namespace frit::cpu
