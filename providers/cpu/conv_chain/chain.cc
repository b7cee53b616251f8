#include "providers/cpu/conv_chain/chain.h"

#include "src/ops/shape_context.h"
#include "src/ops/window.h"

namespace frit::cpu {
namespace {

using Kind = ConvChain::Stage::Kind;

// Each run is held to what the nodes that the chain replaced would have checked.
Status ChainShapes(ShapeContext& context) {
  const ConvChain chain = ConvChain::FromAttributes(context.attributes());
  Dims shape;
  for (size_t i = 0; i < chain.sources.size(); ++i) {
    Dims own = context.shape(i);
    own[1] = own[1] * chain.sources[i].height_scale;
    own[own.size() - 2] = own[own.size() - 2] * chain.sources[i].width_scale;
    if (i == 0) shape = own;
    for (size_t axis = 0; axis + 1 < own.size(); ++axis) {
      FRIT_ASSIGN(shape[axis], Unify(shape[axis], own[axis], "the operands' extents outside the joined axis"));
    }
  }
  for (const ConvChain::Stage& stage : chain.stages) {
    if (stage.kind == Kind::kGate) {
      FRIT_TRY(Unify(shape[0], context.shape(stage.operand)[0], "the batches of an image and its factors").status());
    } else if (stage.kind == Kind::kDepthwise) {
      FRIT_ASSIGN(const Dims extents, WindowExtents(context.attributes(), Span<const Dim>(&shape[1], shape.size() - 2),
                                                    Spatial(context.shape(stage.operand))));
      std::ranges::copy(extents, shape.begin() + 1);
    }
  }
  for (size_t i = 0; i < chain.results.size(); ++i) {
    shape.back() = chain.results[i].count;
    context.SetShape(i, shape);
  }
  if (chain.residual == ConvChain::Residual::kOperand) FRIT_TRY(context.RequireShape(context.input_count() - 1, shape));
  if (chain.pools) {
    std::fill(shape.begin() + 1, shape.end() - 1, 1);
    context.SetShape(1, shape);
  }
  return OkStatus();
}

OpRegistry DefineChain() {
  OpRegistry ops;
  WithWindowAttributes(ops.Define("last.ConvChain"))
      .Input("operands...", kFloat32)
      .Output("results...", kFloat32)
      .RequiredAttr("sources", AttributeType::kInts)
      .RequiredAttr("stages", AttributeType::kInts)
      .RequiredAttr("parameters", AttributeType::kFloats)
      .RequiredAttr("results", AttributeType::kInts)
      .Attr("residual", 0)
      .Attr("residual_first", 0)
      .Attr("pools", 0)
      .Shapes(ChainShapes);
  return ops;
}

}  // namespace

size_t ConvChain::Stage::operands() const {
  return kind == Kind::kActivation ? 0 : kind == Kind::kGate || kind == Kind::kPRelu ? 1 : 2;
}

ConvChain ConvChain::FromAttributes(const Attributes& attributes) {
  ConvChain chain;
  const Shape& sources = attributes.GetInts("sources");
  for (size_t i = 0; i < sources.size(); i += 4) {
    chain.sources.push_back({{sources[i], sources[i + 1]}, sources[i + 2], sources[i + 3]});
  }
  const Shape& stages = attributes.GetInts("stages");
  const std::vector<float>& parameters = attributes.GetFloats("parameters");
  for (size_t i = 0, operand = chain.sources.size(); i < stages.size(); i += 2) {
    const Activation activation = {static_cast<Activation::Kind>(stages[i + 1]), parameters[i], parameters[i + 1]};
    chain.stages.push_back({static_cast<Stage::Kind>(stages[i]), activation, operand});
    operand += chain.stages.back().operands();
  }
  const Shape& results = attributes.GetInts("results");
  for (size_t i = 0; i < results.size(); i += 2) chain.results.push_back({results[i], results[i + 1]});
  chain.residual = static_cast<Residual>(attributes.GetInt("residual"));
  chain.residual_first = attributes.GetBool("residual_first");
  chain.pools = attributes.GetBool("pools");
  return chain;
}

Attributes ConvChain::ToAttributes() const {
  Shape source_list, stage_list, result_list;
  std::vector<float> parameters;
  for (const auto& [channels, height_scale, width_scale] : sources) {
    source_list.insert(source_list.end(), {channels.first, channels.count, height_scale, width_scale});
  }
  for (const Stage& stage : stages) {
    stage_list.insert(stage_list.end(),
                      {static_cast<int64_t>(stage.kind), static_cast<int64_t>(stage.activation.kind)});
    parameters.insert(parameters.end(), {stage.activation.alpha, stage.activation.beta});
  }
  for (const auto& [first, count] : results) result_list.insert(result_list.end(), {first, count});
  return {{"sources", source_list},
          {"stages", stage_list},
          {"parameters", parameters},
          {"results", result_list},
          {"residual", static_cast<int>(residual)},
          {"residual_first", residual_first},
          {"pools", pools}};
}

double ConvChain::Multiplications(Span<const Shape> inputs, const Shape& result) const {
  const auto depthwise = std::ranges::find(stages, Kind::kDepthwise, &Stage::kind);
  double count = 0;
  for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
    if (stage->is_map()) continue;
    const Span<const int64_t> image = stage < depthwise && depthwise != stages.end() ? inputs[0] : result;
    count += static_cast<double>(ElementCount(image.first(image.size() - 1))) *
             static_cast<double>(ElementCount(inputs[stage->operand]));
  }
  return count;
}

const OpDef& ConvChainOp() {
  static const OpRegistry ops = DefineChain();
  return *ops.Find("last.ConvChain");
}

}  // namespace frit::cpu
