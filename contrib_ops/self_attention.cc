#include <cmath>

#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"
#include "contrib_ops/products.h"
#include "src/ops/transformer/rotary.h"

// Attention and QAttention, which project their own queries, keys and values.
namespace frit::contrib {
namespace {

// Their frequencies are tabulated at load, when the weights may be only a declared shape.
constexpr int64_t kMaxRotatedChannels = 1 << 16;

// Where an operator keeps the inputs that both have.
struct Slots {
  size_t mask;
  size_t past;
};

// Turns pair k of `width` channels by position / 10000^(2k / width).
void RotateByPosition(Builder& b, int64_t width, Value* first_position, AttentionCall& call) {
  std::vector<float> frequencies;
  for (int64_t c = 0; c < width; c += 2) frequencies.push_back(std::pow(10000.0, -static_cast<double>(c) / width));
  Value* positions = b.Op("Add", {Positions(b, TokenCount(b, call.query)), first_position});
  Value* angles =
      b.Op("Mul", {b.Unsqueeze(b.Cast(positions, kFloat32), {0, 2}), b.Constant(Tensor::Vector<float>(frequencies))});
  const DataType dtype = call.query->dtype();
  const Angles turn = {b.Cast(b.Op("Cos", {angles}), dtype), b.Cast(b.Op("Sin", {angles}), dtype)};
  call.query = RotateHeads(b, call.query, turn);
  call.key = RotateHeads(b, call.key, turn);
}

StatusOr<Past> ReadPast(Builder& b, const Node& node, size_t index, Value* length, const AttentionCall& call) {
  const bool shared = node.attributes.GetBool("past_present_share_buffer");
  FRIT_REQUIRE(!shared || (node.input(index) != nullptr && length != nullptr),
               "past_present_share_buffer needs the inputs past and past_sequence_length");
  if (node.input(index) == nullptr) return Past();
  FRIT_TRY(CheckInputShape(node, index, {2, KnownExtent(call.query, 0), call.heads, Dim::Unknown(), call.head_size}));
  FRIT_ASSIGN(Value * past, InputOfRank(b, node, index, 5));
  return Past{Gather(b, past, b.Int(0)), Gather(b, past, b.Int(1)), shared ? length : nullptr};
}

StatusOr<Values> AttendToProjection(Builder& b, const Node& node, Value* packed, Slots slots, Value* bias,
                                    Value* past_length) {
  FRIT_ASSIGN(AttentionCall call, StartCall(node));
  const Dim width = FirstConstant({KnownExtent(node.input(1), 1), KnownExtent(node.input(2), 0)});
  FRIT_TRY(UsePackedProjection(node, packed, width, call));
  FRIT_ASSIGN(const Past past, ReadPast(b, node, slots.past, past_length, call));
  const bool rotary = node.attributes.GetBool("do_rotary");

  Value* present = nullptr;
  if (past.key != nullptr || node.output(1) != nullptr || rotary) SeparateHeads(b, call);
  if (rotary) {
    const int64_t declared = node.attributes.GetInt("rotary_embedding_dim");
    const int64_t size = call.head_size.value();
    FRIT_REQUIRE(declared >= 0 && declared <= size, "rotary_embedding_dim is ", declared, ", but a head has ", size);
    const int64_t turned = declared != 0 ? declared : size;
    FRIT_REQUIRE(turned <= kMaxRotatedChannels, "do_rotary would turn ", turned, " channels of a head; the limit is ",
                 kMaxRotatedChannels);
    Value* first = past.key != nullptr ? TokenCount(b, past.key) : b.Ints({0});
    if (past.length != nullptr) first = AsInt64(b, past.length, {1});
    RotateByPosition(b, turned, first, call);
  }
  if (past.key != nullptr || node.output(1) != nullptr) {
    FRIT_REQUIRE(call.head_size == call.value_size, "past and present need keys and values of the same size");
    const Values halves = PrependPast(b, past, call);
    present = Concat(b, {b.Unsqueeze(halves[0], {0}), b.Unsqueeze(halves[1], {0})});
  }
  call.bias = bias;
  FRIT_TRY(ApplyMasks(b, node, slots.mask, call));
  return ResultsFor(node, {Attend(b, call), present});
}

StatusOr<Values> LowerAttention(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, 3));
  Value* packed = AddIfGiven(b, b.Op("MatMul", {x, node.input(1)}), node.input(2));
  return AttendToProjection(b, node, packed, {.mask = 3, .past = 4}, node.input(5), node.input(6));
}

StatusOr<Values> LowerQuantizedAttention(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, 3));
  Value* product =
      QuantizedProduct(b, {x, node.input(3), node.input(6)}, {node.input(1), node.input(4), node.input(7)});
  Value* packed = b.Op("Add", {b.Cast(product, node.input(2)->dtype()), node.input(2)});
  return AttendToProjection(b, node, packed, {.mask = 5, .past = 8}, nullptr, nullptr);
}

OpDef& DefineProjectingOp(OpRegistry& ops, std::string_view name) {
  return DefineAttentionOp(ops, name)
      .Attr("unidirectional", 0)
      .Attr("mask_filter_value", -10000.0)
      .Attr("past_present_share_buffer", 0)
      .Attr("do_rotary", 0)
      .Attr("rotary_embedding_dim", 0);
}

}  // namespace

void DefineSelfAttention(OpRegistry& ops) {
  DefineProjectingOp(ops, "com.microsoft.Attention")
      .Input("input", kFloatTypes)
      .Input("weights", SameAs(0))
      .Input("bias?", SameAs(0))
      .Input("mask_index?", kInt32)
      .Input("past?", SameAs(0))
      .Input("attention_bias?", SameAs(0))
      .Input("past_sequence_length?", kInt32)
      .Output("output")
      .Output("present?")
      .OptionalAttr("qkv_hidden_sizes", AttributeType::kInts)
      .Decompose(LowerAttention);

  DefineProjectingOp(ops, "com.microsoft.QAttention")
      .Input("input", kByteTypes)
      .Input("weight", kByteTypes)
      .Input("bias", kFloatTypes)
      .Input("input_scale", SameAs(2))
      .Input("weight_scale", SameAs(2))
      .Input("mask_index?", kInt32)
      .Input("input_zero_point?", SameAs(0))
      .Input("weight_zero_point?", SameAs(1))
      .Input("past?", SameAs(2))
      .Output("output", SameAs(2))
      .Output("present?", SameAs(2))
      .Decompose(LowerQuantizedAttention);
}

}  // namespace frit::contrib
