#include "src/api/node_work.h"

#include <algorithm>

#include "providers/cpu/conv_chain/chain.h"
#include "src/ops/attention.h"
#include "src/ops/op_def.h"
#include "src/ops/signal/recurrent_layer.h"
#include "src/ops/vision/quantized_conv.h"

namespace frit::api {
namespace {

double Count(Span<const int64_t> shape) { return static_cast<double>(ElementCount(shape)); }

// The elements behind one index of the first axis.
double PerRow(Span<const int64_t> shape) { return shape.empty() ? 0 : Count(shape.subspan(1)); }

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.def().short_name()) > 0;
}

double MultiplicationsOf(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs) {
  // An application's operator may have the same name, and any operands.
  if (inputs.size() < 2 || outputs.empty() || inputs[0].empty()) return 0;
  const Shape& x = inputs[0];
  const double results = Count(outputs[0]);
  if (IsOneOf(node, {"MatMul", "MatMulInteger", "Linear", "BlockQuantizedLinear", "TransposedMatMul"})) {
    const bool is_transposed = node.is("frit.TransposedMatMul") && node.attributes.GetBool("transpose_a");
    return results * static_cast<double>(x[x.size() - (is_transposed ? 2 : 1)]);
  }
  if (node.is("cpu.Int4Products")) {
    double sums = node.attributes.GetBool("gate") ? results : 0;
    for (const Shape& output : outputs) sums += Count(output);
    return sums * static_cast<double>(x.back());
  }
  if (IsOneOf(node, {"Conv", "ConvInteger", "DeformConv"})) return results * PerRow(inputs[1]);
  if (IsOneOf(node, {"QLinearConv", "QuantizedConv"}) && inputs.size() > ops::quantized_conv::kWeights)
    return results * PerRow(inputs[ops::quantized_conv::kWeights]);
  if (node.is("last.ConvChain"))
    return cpu::ConvChain::FromAttributes(node.attributes).Multiplications(inputs, outputs[0]);
  if (IsOneOf(node, {"ConvTranspose"})) return Count(x) * PerRow(inputs[1]);
  if (IsOneOf(node, {"RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"}) && inputs.size() > ops::recurrent::kR) {
    const double tokens = Count(absl::MakeSpan(x).first(x.size() - 1));
    return tokens * (Count(inputs[ops::recurrent::kW]) + Count(inputs[ops::recurrent::kR]));
  }
  if (!node.is("frit.Attention")) return 0;
  const AttentionProblem problem =
      DescribeAttention(node.attributes, {&inputs[kQuery], &inputs[kKey], &inputs[kValue]}, {});
  return Count({problem.batch, problem.heads, problem.queries}) *
         Count({problem.keys, problem.head_size + problem.value_size});
}

double SizeOf(const Value* value, const Shape& shape) {
  return value == nullptr || value->fact.kind != Kind::kTensor || value->dtype() == kUndefined
             ? 0
             : Count(shape) * static_cast<double>(ElementSize(value->dtype()));
}

}  // namespace

double FlopsOf(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs) {
  return 2 * MultiplicationsOf(node, inputs, outputs);
}

double BytesOf(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs) {
  double written = 0;
  for (size_t i = 0; i < outputs.size(); ++i) written += SizeOf(node.output(i), outputs[i]);
  const std::string_view name = node.def().short_name();
  const bool reads_a_part =
      name.starts_with("Gather") || IsOneOf(node, {"Slice", "WeightLookup", "BlockLookup", "EmbedLayerNormalization"});
  double read = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double size = SizeOf(node.input(i), inputs[i]);
    read += reads_a_part ? std::min(size, written) : size;
  }
  return read + written;
}

}  // namespace frit::api
