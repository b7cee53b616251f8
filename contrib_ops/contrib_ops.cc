#include "contrib_ops/contrib_ops.h"

#include "contrib_ops/append_cache.h"
#include "contrib_ops/families.h"
#include "contrib_ops/ordered_int8.h"

namespace frit::contrib {

const OpRegistry& AllOps() {
  static const OpRegistry registry = [] {
    OpRegistry all(&StandardOps());
    DefineActivations(all);
    DefineAlignments(all);
    DefineAppendCache(all);
    DefineBlockQuantized(all);
    DefineEmbeddings(all);
    DefineExperimental(all);
    DefineExperts(all);
    DefineFloatQuantized(all);
    DefineGates(all);
    DefineGroupQueryAttention(all);
    DefineImages(all);
    DefineLinearAlgebra(all);
    DefineLongformerAttention(all);
    DefineMultiHeadAttention(all);
    DefineNormalizations(all);
    DefineOrderedInt8(all);
    DefinePaddingFree(all);
    DefinePositions(all);
    DefineProducts(all);
    DefineQuantizedLayers(all);
    DefineRecurrent(all);
    DefineSearches(all);
    DefineSelfAttention(all);
    DefineSparseAttention(all);
    DefineStateLayers(all);
    DefineTensors(all);
    DefineText(all);
    return all;
  }();
  return registry;
}

}  // namespace frit::contrib
