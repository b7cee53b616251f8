#include "contrib_ops/families.h"
#include "contrib_ops/indices.h"

namespace frit::contrib {
namespace {

enum Input : uint8_t { kIds, kSegmentIds, kWords, kPlaces, kSegments, kGamma, kBeta, kPadding };

// `inputs` holds the node's first eight inputs, with its tables as floats.
StatusOr<Values> Embed(Builder& b, const Node& node, const Values& inputs, Value* position_ids) {
  FRIT_REQUIRE((inputs[kSegmentIds] == nullptr) == (inputs[kSegments] == nullptr),
               "segment_ids and segment_embedding must be given together");
  FRIT_ASSIGN(Value * ids, InputOfRank(b, node, kIds, 2));
  Value* places = position_ids != nullptr ? WithoutWrapping(b, position_ids) : Positions(b, b.Extent(ids, 1));
  Values operands = {inputs[kGamma], inputs[kBeta], inputs[kWords], WithoutWrapping(b, ids), inputs[kPlaces], places};
  if (inputs[kSegments] != nullptr) {
    operands.insert(operands.end(), {inputs[kSegments], WithoutWrapping(b, inputs[kSegmentIds])});
  }
  Values results = b.MultiOp("frit.EmbedLayerNormalization", operands, node.output(2) != nullptr ? 2 : 1,
                             {{"epsilon", node.attributes.GetFloat("epsilon")}});

  Value* lengths = Zeros(b, {b.Extent(ids, 0)}, ids);
  if (Value* mask = inputs[kPadding]) {
    lengths =
        b.Op("ReduceSum", {b.Cast(b.Op("Equal", {mask, b.Scalar(1, mask)}), kInt32), b.Ints({1})}, {{"keepdims", 0}});
  }
  results.insert(results.begin() + 1, lengths);
  return ResultsFor(node, results);
}

StatusOr<Values> LowerEmbedding(Builder& b, const Node& node) {
  Values inputs = node.inputs();
  inputs.resize(kPadding + 1);
  return Embed(b, node, inputs, node.input(8));
}

StatusOr<Values> LowerQuantizedEmbedding(Builder& b, const Node& node) {
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  Values inputs = node.inputs();
  for (const Input table : {kWords, kPlaces, kSegments, kGamma, kBeta}) {
    if (inputs[table] == nullptr) continue;
    FRIT_REQUIRE(node.input(table + kToScale) != nullptr, "segment_embedding is given without its scale");
    inputs[table] =
        b.Op("DequantizeLinear", {inputs[table], node.input(table + kToScale), node.input(table + kToZeroPoint)});
  }
  return Embed(b, node, inputs, nullptr);
}

OpDef& DefineEmbedding(OpRegistry& ops, std::string_view name, TypeSet table_types) {
  return ops.Define(name)
      .Input("input_ids", kInt32)
      .Input("segment_ids?", kInt32)
      .Input("word_embedding", table_types)
      .Input("position_embedding", SameAs(kWords))
      .Input("segment_embedding?", SameAs(kWords))
      .Input("gamma", SameAs(kWords))
      .Input("beta", SameAs(kWords))
      .Input("mask?", kInt32)
      .Attr("epsilon", 1e-12);
}

}  // namespace

void DefineEmbeddings(OpRegistry& ops) {
  DefineEmbedding(ops, "com.microsoft.EmbedLayerNormalization", kFloatTypes)
      .Input("position_ids?", kInt32)
      .Output("output", SameAs(kWords))
      .Output("mask_index?", kInt32)
      .Output("embedding_sum?", SameAs(kWords))
      .OptionalAttr("mask_index_type", AttributeType::kInt)
      .Decompose(LowerEmbedding);

  DefineEmbedding(ops, "com.microsoft.QEmbedLayerNormalization", kByteTypes)
      .Input("word_embedding_scale", kFloat32)
      .Input("position_embedding_scale", kFloat32)
      .Input("segment_embedding_scale?", kFloat32)
      .Input("gamma_scale", kFloat32)
      .Input("beta_scale", kFloat32)
      .Input("word_embedding_zero_point", SameAs(kWords))
      .Input("position_embedding_zero_point", SameAs(kWords))
      .Input("segment_embedding_zero_point?", SameAs(kWords))
      .Input("gamma_zero_point", SameAs(kWords))
      .Input("beta_zero_point", SameAs(kWords))
      .Output("layernorm_out", kFloat32)
      .Output("mask_index_out?", kInt32)
      .Decompose(LowerQuantizedEmbedding);
}

}  // namespace frit::contrib
