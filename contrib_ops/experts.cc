// MoE and QMoE, which both become frit.MixtureOfExperts.

#include <algorithm>

#include "contrib_ops/expert_layouts.h"
#include "contrib_ops/families.h"
#include "src/ops/deferred.h"
#include "src/ops/transformer/mixture_of_experts.h"

namespace frit::contrib {
namespace {

// After these two come the inputs of the layers: fc1 goes up, fc2 goes down, and fc3 may be a second way up.
enum Input : uint8_t { kRows, kRouter, kFirstLayer };
enum QuantizedInput : uint8_t { kFirstZeroPoints = 11, kRouterWeights = 14, kFirstGlobalScale, kFirstUnsupported = 17 };
enum LayerIndex : uint8_t { kFc1, kFc2, kFc3 };

constexpr int64_t kInt8Accuracy = 4;
constexpr int64_t kSmallestBlock = 16, kLargestBlock = 256;
constexpr std::string_view kExportAgain =
    "Export the model with: python -m onnxruntime_genai.models.builder -m MODEL -o FOLDER -p int4 -e cpu";

struct Extents {
  int64_t experts, columns, depth;
};

// A projection, as frit.MixtureOfExperts takes it.
struct Layer {
  Value* weight = nullptr;
  Value* scales = nullptr;
  Value* zero_points = nullptr;
  Value* bias = nullptr;
  int64_t bits = 0;
};

bool IsQuantized(const Node& node) { return node.is("com.microsoft.QMoE"); }
// Its scales follow it in QMoE, and then its bias.
size_t WeightInput(const Node& node, LayerIndex layer) { return kFirstLayer + layer * (IsQuantized(node) ? 3 : 2); }

StatusOr<Shape> FixedShape(const Node& node, size_t index, std::initializer_list<size_t> ranks) {
  const std::string& name = node.def().input(index)->name;
  FRIT_REQUIRE(node.input(index) != nullptr, "input '", name, "' is missing");
  FRIT_TRY(InputRank(node, index, ranks).status());
  const std::optional<Shape> shape = ToShape(node.input(index)->shape());
  if (!shape) return NeedsShapeOf(name);
  FRIT_REQUIRE(ElementCount(*shape) > 0, "input '", name, "' is empty");
  return *shape;
}

// Older files name the last two axes in the wrong order.
StatusOr<Layer> ReadFloatLayer(Builder& b, const Node& node, size_t input, const Extents& extents) {
  const auto [experts, columns, depth] = extents;
  FRIT_ASSIGN(const Shape shape, FixedShape(node, input, {3}));
  if (shape != Shape{experts, depth, columns}) FRIT_TRY(CheckInputShape(node, input, {experts, columns, depth}));
  return Layer{.weight = b.Reshape(node.input(input), {experts, columns, depth})};
}

// [experts, columns, blocks, bytes], from rows of bytes that may lack the padding of their last block.
Value* SplitIntoBlocks(Builder& b, Value* levels, const Extents& extents, const BlockFormat& format) {
  const int64_t blocks = format.blocks(extents.depth), bytes = blocks * format.block_bytes();
  if (KnownExtent(levels, 2) != bytes) levels = PadLastAxis(b, levels, b.Ints({bytes}), 0);
  return b.Reshape(levels, {extents.experts, extents.columns, blocks, format.block_bytes()});
}

// For CUDA the builder prepacks the weights, and by default shows that only by their shape, which is then [experts,
// depth, columns * bits / 8]. A square layer has the same shape either way, so it goes with the other.
bool IsPrepacked(const Node& node) {
  if (const int64_t declared = node.attributes.GetInt("weights_prepacked"); declared >= 0) return declared > 0;
  return std::ranges::any_of(std::array{kFc1, kFc2}, [&](LayerIndex layer) {
    const size_t input = WeightInput(node, layer);
    return KnownExtent(node.input(input), 1) != KnownExtent(node.input(input + 1), 1);
  });
}

// The plain levels of a layer, [experts, columns, bytes].
StatusOr<Value*> ReadLevels(Builder& b, const Node& node, size_t input, const Extents& extents,
                            const BlockFormat& format) {
  const auto [experts, columns, depth] = extents;
  FRIT_REQUIRE(node.input(input)->dtype() == kUint8, "integer weights must be uint8");
  FRIT_ASSIGN(const Shape shape, FixedShape(node, input, {3}));
  const bool is_prepacked = IsPrepacked(node);
  const Shape padded = {experts, columns, format.blocks(depth) * format.block_bytes()};
  if (shape == padded && !is_prepacked) return node.input(input);
  const Shape plain = {experts, columns, CeilDiv(depth, format.per_byte())};
  const bool is_swapped =
      shape == Shape{experts, depth, columns / format.per_byte()} && ElementCount(shape) == ElementCount(plain);
  if (!is_swapped) FRIT_TRY(CheckInputShape(node, input, ToDims(plain)));
  if (!is_prepacked) return b.Reshape(node.input(input), plain);

  const Tensor* stored = node.input(input)->constant();
  if (stored == nullptr) return Unsupported("prepacked weights must be stored in the model. ", kExportAgain);
  StatusOr<Tensor> levels = FromCutlassLayout(*stored, columns, depth, format.bits);
  if (!levels.ok()) return Unsupported(levels.status().message(), ". ", kExportAgain);
  return b.Constant(*std::move(levels));
}

StatusOr<Layer> ReadIntegerLayer(Builder& b, const Node& node, LayerIndex index, const Extents& extents) {
  const auto [experts, columns, depth] = extents;
  const Attributes& attributes = node.attributes;
  const size_t input = WeightInput(node, index), zero_input = kFirstZeroPoints + static_cast<size_t>(index);
  const std::string own_bits = StrCat("fc", index + 1, "_expert_weight_bits");
  const int64_t bits = attributes.GetInt(attributes.Has(own_bits) ? own_bits : "expert_weight_bits");
  // With one scale for each column, any blocks will do. The best need no padding.
  const bool has_blocks = attributes.GetInt("block_size") > 0;
  const int64_t block_size =
      has_blocks ? attributes.GetInt("block_size") : std::clamp(depth & -depth, kSmallestBlock, kLargestBlock);
  FRIT_ASSIGN(const BlockFormat format, BlockFormat::Read({{"bits", bits}, {"block_size", block_size}}));
  const int64_t blocks = has_blocks ? format.blocks(depth) : 1;

  FRIT_ASSIGN(const Shape scales, FixedShape(node, input + 1, {2, 3}));
  const bool is_flat = blocks == 1 && scales.size() == 2;
  FRIT_TRY(CheckInputShape(node, input + 1, is_flat ? Dims{experts, columns} : Dims{experts, columns, blocks}));
  FRIT_ASSIGN(Value * levels, ReadLevels(b, node, input, extents, format));
  Layer layer = {.weight = SplitIntoBlocks(b, levels, extents, format),
                 .scales = b.Reshape(node.input(input + 1), {experts, columns, blocks}),
                 .bits = bits};
  if (node.input(zero_input) == nullptr) return layer;
  // They are packed as levels are, along the last axis of the scales.
  Shape packed = scales;
  packed.back() = CeilDiv(scales.back(), format.per_byte());
  FRIT_TRY(CheckInputShape(node, zero_input, ToDims(packed)));
  Value* zero_points = b.Slice(UnpackLevels(b, node.input(zero_input), format), -1, 0, scales.back());
  layer.zero_points = b.Cast(b.Reshape(zero_points, {experts, columns, blocks}), node.input(kRows)->dtype());
  return layer;
}

// MXFP4 and NVFP4: a float8 scale for each block, and a float32 one for each expert.
StatusOr<Layer> ReadFloat4Layer(Builder& b, const Node& node, LayerIndex index, const Extents& extents) {
  const auto [experts, columns, depth] = extents;
  const bool is_mx = node.attributes.GetString("quant_type") == "fp4";
  const BlockFormat format = {.bits = 8, .block_size = is_mx ? 32 : 16};
  const size_t input = WeightInput(node, index), global_input = kFirstGlobalScale + static_cast<size_t>(index);
  const Tensor* stored = node.input(input)->constant();
  FRIT_REQUIRE(index != kFc3 && stored != nullptr && node.input(global_input) != nullptr && columns % 2 == 0,
               "float4 experts need stored weights with an even number of columns, global scales, and no fc3");
  FRIT_TRY(CheckInputShape(node, input, {experts, depth, columns / 2}));
  FRIT_TRY(CheckInputShape(node, input + 1, {experts, columns, format.blocks(depth)}));
  FRIT_TRY(CheckInputShape(node, global_input, {experts}));
  const bool follows_depth = !is_mx && node.attributes.GetInt("weights_prepacked") == 1;
  Value* levels = b.Constant(FromFloat4(*stored, columns, depth, follows_depth));
  Value* global = b.Reshape(node.input(global_input), {experts, 1, 1});
  Value* factor = b.Op("Mul", {global, b.Scalar(0.5, global)});
  return Layer{.weight = SplitIntoBlocks(b, levels, extents, format),
               .scales = b.Op("Mul", {b.Cast(node.input(input + 1), kFloat32), factor}),
               .bits = format.bits};
}

StatusOr<Layer> ReadLayer(Builder& b, const Node& node, LayerIndex index, const Extents& extents) {
  const auto read_quantized = [&] {
    const bool is_integer = node.attributes.GetString("quant_type") == "int";
    return (is_integer ? ReadIntegerLayer : ReadFloat4Layer)(b, node, index, extents);
  };
  const size_t input = WeightInput(node, index), bias = input + (IsQuantized(node) ? 2 : 1);
  FRIT_ASSIGN(Layer layer, IsQuantized(node) ? read_quantized() : ReadFloatLayer(b, node, input, extents));
  FRIT_TRY(CheckInputShape(node, bias, {extents.experts, extents.columns}));
  layer.bias = node.input(bias);
  return layer;
}

// The columns of both.
StatusOr<Layer> Join(Builder& b, const Layer& gate, const Layer& value) {
  FRIT_REQUIRE(gate.bits == value.bits && (gate.zero_points == nullptr) == (value.zero_points == nullptr),
               "fc1 and fc3 must have the same number of bits, and both or neither must have zero points");
  const auto join = [&](Value* first, Value* second) -> Value* {
    if (first == nullptr && second == nullptr) return nullptr;
    const auto or_zeros = [&](Value* x, Value* like) {
      return x != nullptr ? x : Zeros(b, {b.Op("Shape", {like})}, like);
    };
    return Concat(b, {or_zeros(first, second), or_zeros(second, first)}, 1);
  };
  return Layer{join(gate.weight, value.weight), join(gate.scales, value.scales),
               join(gate.zero_points, value.zero_points), join(gate.bias, value.bias), gate.bits};
}

Status RefuseOtherFeatures(const Node& node) {
  if (node.attributes.GetBool("swiglu_limit_after_activation")) {
    return Unsupported("swiglu_limit_after_activation is not supported");
  }
  if (!IsQuantized(node)) return OkStatus();
  const std::string& type = node.attributes.GetString("quant_type");
  if (type != "int" && type != "fp4" && type != "nvfp4") {
    return Unsupported("quant_type '", type, "' is not supported. ", kExportAgain);
  }
  for (size_t i = kFirstUnsupported; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr) return Unsupported("input '", node.def().input(i)->name, "' is not supported");
  }
  return OkStatus();
}

// The attributes that say what happens between the two projections.
StatusOr<Attributes> ReadActivation(const Attributes& given, bool has_fc3) {
  const std::string& type = given.GetString("activation_type");
  const bool is_glu = type == "swiglu" || type == "geglu";
  Attributes attributes;
  if (type == "gelu" || type == "geglu") {
    attributes.Set("activation", "gelu_tanh");
  } else if (type == "relu" || type == "silu" || type == "swiglu") {
    attributes.Set("activation", type == "relu" ? "relu" : "silu");
  } else if (type != "identity") {
    return Unsupported("activation_type is '", type, "', but must be relu, gelu, silu, identity, swiglu or geglu");
  }
  if (has_fc3 || is_glu) {
    attributes.Set("gating", has_fc3 || given.GetInt("swiglu_fusion") == 2 ? "halves" : "interleaved");
  }
  if (type != "swiglu") return attributes;
  attributes.Set("alpha", given.GetFloat("activation_alpha"));
  attributes.Set("beta", given.GetFloat("activation_beta"));
  if (given.Has("swiglu_limit")) attributes.Set("limit", given.GetFloat("swiglu_limit"));
  return attributes;
}

// Of fc1. Weights may be stored with their axes swapped, so only their size can be trusted.
StatusOr<Extents> ReadExtents(const Node& node) {
  const size_t fc1 = WeightInput(node, kFc1), fc2 = WeightInput(node, kFc2);
  if (IsQuantized(node)) {
    FRIT_ASSIGN(const Shape up, FixedShape(node, fc1 + 1, {2, 3}));
    FRIT_ASSIGN(const Shape down, FixedShape(node, fc2 + 1, {2, 3}));
    return Extents{up[0], up[1], down[1]};
  }
  FRIT_ASSIGN(const Shape up, FixedShape(node, fc1, {3}));
  const Dim hidden = KnownExtent(node.input(kRows), -1);
  if (!hidden.is_constant()) return NeedsShapeOf("the input");
  return Extents{up[0], up[2] == hidden.value() ? up[1] : up[2], hidden.value()};
}

StatusOr<Values> LowerExperts(Builder& b, const Node& node) {
  FRIT_TRY(RefuseOtherFeatures(node));
  const Attributes& given = node.attributes;
  const bool has_fc3 = node.input(WeightInput(node, kFc3)) != nullptr;
  FRIT_ASSIGN(Attributes attributes, ReadActivation(given, has_fc3));
  FRIT_ASSIGN(const Extents extents, ReadExtents(node));
  FRIT_ASSIGN(Layer up, ReadLayer(b, node, kFc1, extents));
  const bool is_fused = attributes.Has("gating") && !has_fc3;
  FRIT_REQUIRE(extents.depth > 0 && (!is_fused || extents.columns % 2 == 0), "fc1 is ", extents.columns, " by ",
               extents.depth, ", but must not be empty, and a fused gate needs an even number of columns");
  const int64_t inner = is_fused ? extents.columns / 2 : extents.columns;
  FRIT_ASSIGN(const Layer down, ReadLayer(b, node, kFc2, {extents.experts, extents.depth, inner}));
  if (has_fc3) {
    FRIT_ASSIGN(const Layer value, ReadLayer(b, node, kFc3, extents));
    FRIT_ASSIGN(up, Join(b, up, value));
  }

  Value* x = node.input(kRows);
  const auto per_row = [&](size_t input) -> StatusOr<Value*> {
    if (node.input(input) == nullptr) return nullptr;
    FRIT_TRY(CheckInputShape(node, input, {Dim::Unknown(), extents.experts}));
    return ReshapeTo(b, node.input(input), {b.Op("Shape", {x}, {{"end", -1}}), b.Ints({extents.experts})});
  };
  FRIT_ASSIGN(Value * logits, per_row(kRouter));
  FRIT_ASSIGN(Value * shares, per_row(kRouterWeights));
  const bool is_sparse = given.GetBool("use_sparse_mixer");
  // ONNX Runtime's QMoE takes its softmax over the chosen experts alone, whatever the attribute says.
  const bool always_normalizes = IsQuantized(node) && shares == nullptr;
  attributes.Set("normalize", !is_sparse && (given.GetBool("normalize_routing_weights") || always_normalizes));
  attributes.Set("sparse_mixer", is_sparse);
  attributes.Set("top_k", given.GetInt("k"));
  if (IsQuantized(node)) {
    attributes.Set("up_bits", up.bits);
    attributes.Set("down_bits", down.bits);
    attributes.Set("int8_activations", given.GetInt("accuracy_level") == kInt8Accuracy);
  }
  return Values{b.Op("frit.MixtureOfExperts",
                     {x, logits, shares, up.weight, up.scales, up.zero_points, up.bias, down.weight, down.scales,
                      down.zero_points, down.bias},
                     std::move(attributes))};
}

OpDef& DefineExpertsOp(OpRegistry& ops, std::string_view name) {
  return ops.Define(name)
      .Input("input", kFloat32 | kHalfTypes)
      .Input("router_probs", SameAs(kRows))
      .Output("output")
      .Attr("k", 1)
      .Attr("normalize_routing_weights", 0)
      .Attr("use_sparse_mixer", 0)
      .Attr("activation_type", "relu")
      .Attr("activation_alpha", 1.0)
      .Attr("activation_beta", 0.0)
      .Attr("swiglu_fusion", 0)
      .OptionalAttr("swiglu_limit", AttributeType::kFloat)
      .Attr("swiglu_limit_after_activation", 0)
      .Decompose(LowerExperts);
}

}  // namespace

void DefineExperts(OpRegistry& ops) {
  DefineExpertsOp(ops, "com.microsoft.MoE")
      .Input("fc1_experts_weights", SameAs(kRows))
      .Input("fc1_experts_bias?", SameAs(kRows))
      .Input("fc2_experts_weights", SameAs(kRows))
      .Input("fc2_experts_bias?", SameAs(kRows))
      .Input("fc3_experts_weights?", SameAs(kRows))
      .Input("fc3_experts_bias?", SameAs(kRows));

  constexpr TypeSet kWeightTypes = kUint8 | kFloat8E4M3FN;
  DefineExpertsOp(ops, "com.microsoft.QMoE")
      .Input("fc1_experts_weights", kWeightTypes)
      .Input("fc1_scales?")
      .Input("fc1_experts_bias?", SameAs(kRows))
      .Input("fc2_experts_weights", kWeightTypes)
      .Input("fc2_scales?")
      .Input("fc2_experts_bias?", SameAs(kRows))
      .Input("fc3_experts_weights?", kWeightTypes)
      .Input("fc3_scales?")
      .Input("fc3_experts_bias?", SameAs(kRows))
      .Input("fc1_zero_points?", kUint8)
      .Input("fc2_zero_points?", kUint8)
      .Input("fc3_zero_points?", kUint8)
      .Input("router_weights?", SameAs(kRows))
      .Input("fc1_global_scale?", kFloat32)
      .Input("fc2_global_scale?", kFloat32)
      .Input("fc1_act_scale?")
      .Input("fc2_act_scale?")
      .Input("fc1_act_block_scale?")
      .Input("fc2_act_block_scale?")
      .Attr("quant_type", "int")
      .Attr("expert_weight_bits", 4)
      .OptionalAttr("fc1_expert_weight_bits", AttributeType::kInt)
      .OptionalAttr("fc2_expert_weight_bits", AttributeType::kInt)
      .OptionalAttr("fc3_expert_weight_bits", AttributeType::kInt)
      .Attr("block_size", 0)
      .Attr("weights_prepacked", -1)
      .Attr("accuracy_level", 0);
}

}  // namespace frit::contrib
