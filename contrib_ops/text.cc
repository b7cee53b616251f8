#include <limits>

#include "contrib_ops/families.h"
#include "contrib_ops/indices.h"
#include "src/ops/shape_context.h"

// Operators on strings, characters and tokens.
namespace frit::contrib {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Status TokenizerShapes(ShapeContext& context) {
  Dims shape = context.shape(0);
  shape.push_back(Dim::Unknown());
  context.SetShape(0, std::move(shape));
  return OkStatus();
}

Status MurmurHashTypes(ShapeContext& context) {
  context.output(0).dtype = context.attributes().GetBool("positive") ? kUint32 : kInt32;
  return OkStatus();
}

Value* CountLastAxis(Builder& b, Value* flags, int64_t keeps_axis) {
  return b.Op("ReduceSum", {b.Cast(flags, kInt64), b.Ints({-1})}, {{"keepdims", keeps_axis}});
}

// Bans the token that ends each earlier n-gram whose other tokens are also the last ones of the row.
StatusOr<Values> LowerNGramRepeatBlock(Builder& b, const Node& node) {
  const int64_t size = node.attributes.GetInt("ngram_size");
  FRIT_REQUIRE(size > 0, "ngram_size is ", size, ", but must be positive");
  FRIT_ASSIGN(Value * tokens, InputOfRank(b, node, 0, 2));
  FRIT_ASSIGN(Value * scores, InputOfRank(b, node, 1, 2));
  Value* length = b.Extent(tokens, 1);
  Value* stem = b.Op("Min", {b.Ints({size - 1}), length});
  Value* count = b.Op("Sub", {length, stem});
  const auto from = [&](Value* first) { return b.Op("Slice", {tokens, first, length, b.Ints({1})}); };

  Value* stems = Gather(b, tokens, WindowIndices(b, count, stem, 1), 1);
  Value* same = CountLastAxis(b, b.Op("Equal", {stems, b.Unsqueeze(from(count), {1})}), 0);
  Value* limits =
      b.Op("Where", {b.Op("Equal", {same, stem}), b.Scalar(-kInfinity, scores), b.Scalar(kInfinity, scores)});
  return Values{b.Op("ScatterElements", {scores, from(stem), limits}, {{"axis", 1}, {"reduction", "min"}})};
}

// A convolution over each word's characters, max-pooled over the windows that lie within the word. Character 0 is
// padding, a short word still has one window, and an empty one gives zeros.
StatusOr<Values> LowerWordConvEmbedding(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * words, InputOfRank(b, node, 0, 2));
  FRIT_ASSIGN(Value * filters, InputOfRank(b, node, 1, 4));
  FRIT_ASSIGN(Value * table, InputOfRank(b, node, 3, 2));
  FRIT_TRY(CheckInputShape(node, 1, {Dim::Unknown(), 1, Dim::Unknown(), KnownExtent(table, 1)}));
  Value* convolved = b.Op("Conv", {b.Unsqueeze(Gather(b, table, words), {1}), filters, node.input(2)});
  Value* windows = b.Op("Squeeze", {convolved, b.Ints({3})});  // [words, filters, windows]

  Value* is_character = b.Op("Greater", {words, b.Scalar(0, words)});
  Value* last = b.Op("Max", {b.Op("Sub", {CountLastAxis(b, is_character, 1), b.Extent(filters, 2)}), b.Int(0)});
  Value* within = b.Op("LessOrEqual", {Positions(b, b.Extent(windows, 2)), b.Unsqueeze(last, {1})});
  Value* largest = b.Op("ReduceMax", {b.Op("Where", {within, windows, b.Scalar(-kInfinity, windows)}), b.Ints({2})},
                        {{"keepdims", 0}});
  return Values{b.Op("Where", {b.Slice(is_character, 1, 0, 1), b.Op("Tanh", {largest}), b.Scalar(0, largest)})};
}

}  // namespace

void DefineText(OpRegistry& ops) {
  // scikit-learn's text vectorisers are exported with these two, which have no form in standard operators.
  ops.Define("com.microsoft.Tokenizer")
      .Input("X", kString)
      .Output("Y")
      .RequiredAttr("mark", AttributeType::kInt)
      .RequiredAttr("mincharnum", AttributeType::kInt)
      .RequiredAttr("pad_value", AttributeType::kString)
      .OptionalAttr("separators", AttributeType::kStrings)
      .OptionalAttr("tokenexp", AttributeType::kString)
      .Is(Trait::kSelfSized)
      .Shapes(TokenizerShapes);
  ops.Define("com.microsoft.MurmurHash3")
      .Input("X", kIndexTypes | kUint32 | kUint64 | kFloat32 | kFloat64 | kString)
      .Output("Y", kInt32 | kUint32)
      .Attr("positive", 1)
      .Attr("seed", 0)
      .Types(MurmurHashTypes)
      .Shapes(SameShapeAsInput);

  ops.Define("com.microsoft.NGramRepeatBlock")
      .Input("input_ids", kInt64)
      .Input("scores", kFloatTypes)
      .Output("scores_out", SameAs(1))
      .RequiredAttr("ngram_size", AttributeType::kInt)
      .Decompose(LowerNGramRepeatBlock);

  // The attributes repeat the weights' extents.
  ops.Define("com.microsoft.WordConvEmbedding")
      .Input("Sequence", kInt32)
      .Input("W", kFloatTypes)
      .Input("B", SameAs(1))
      .Input("C", SameAs(1))
      .Output("Y", SameAs(1))
      .OptionalAttr("char_embedding_size", AttributeType::kInt)
      .OptionalAttr("conv_window_size", AttributeType::kInt)
      .OptionalAttr("embedding_size", AttributeType::kInt)
      .Decompose(LowerWordConvEmbedding);
}

}  // namespace frit::contrib
