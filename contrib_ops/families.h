#pragma once

#include "src/ops/op_def.h"
#include "src/ops/transformer/lowering.h"

// One function per file of lowerings. AllOps() calls them all.
namespace frit::contrib {

// Every lowering is written in the vocabulary of the standard operators' decompositions.
using namespace ops;

inline constexpr TypeSet kByteTypes = kInt8 | kUint8;

void DefineActivations(OpRegistry& ops);
void DefineAlignments(OpRegistry& ops);
void DefineBlockQuantized(OpRegistry& ops);
void DefineEmbeddings(OpRegistry& ops);
void DefineExperimental(OpRegistry& ops);
void DefineExperts(OpRegistry& ops);
void DefineFloatQuantized(OpRegistry& ops);
void DefineGates(OpRegistry& ops);
void DefineGroupQueryAttention(OpRegistry& ops);
void DefineImages(OpRegistry& ops);
void DefineLinearAlgebra(OpRegistry& ops);
void DefineLongformerAttention(OpRegistry& ops);
void DefineMultiHeadAttention(OpRegistry& ops);
void DefineNormalizations(OpRegistry& ops);
void DefinePaddingFree(OpRegistry& ops);
void DefinePositions(OpRegistry& ops);
void DefineProducts(OpRegistry& ops);
void DefineQuantizedLayers(OpRegistry& ops);
void DefineRecurrent(OpRegistry& ops);
void DefineSearches(OpRegistry& ops);
void DefineSelfAttention(OpRegistry& ops);
void DefineSparseAttention(OpRegistry& ops);
void DefineStateLayers(OpRegistry& ops);
void DefineTensors(OpRegistry& ops);
void DefineText(OpRegistry& ops);

}  // namespace frit::contrib
