#include "src/quantize/forms.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace frit::quantize {
namespace {

// Null for an undefined tensor.
Value* Named(Builder& b, const Site& site, const Tensor& tensor, std::string_view part) {
  if (!tensor.defined()) return nullptr;
  const std::string& weight = site.node->input(site.weight_index())->name;
  return b.graph().AddConstant(tensor, StrCat(weight.empty() ? site.node->name : weight, "_", part));
}

Tensor First(const Tensor& vector) { return Tensor::Scalar(vector.ToDoubles()[0], vector.dtype()); }

Value* Scaled(Builder& b, Value* x, float factor) { return factor == 1 ? x : b.Op("Mul", {x, b.Scalar(factor, x)}); }

// Runtimes add the bias to their integer sums. One that int32 cannot hold stays as it is.
Value* IntegerBias(Builder& b, const Site& site, float input_scale, Span<const float> weight_scales, bool per_channel) {
  Value* bias = site.node->input(2);
  if (bias->constant() == nullptr || bias->constant()->shape() != Shape{std::ssize(weight_scales)}) return bias;
  const std::vector<double> shifts = bias->constant()->ToDoubles();
  std::vector<float> scales;
  std::vector<int32_t> levels;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const double level = std::round(shifts[i] / scales.emplace_back(input_scale * weight_scales[i]));
    if (!(std::abs(level) < 0x1p30)) return bias;
    levels.push_back(static_cast<int32_t>(level));
  }
  const Tensor steps = Tensor::Vector<float>(scales);
  return b.Op("DequantizeLinear",
              {Named(b, site, Tensor::Vector<int32_t>(levels), "bias"),
               Named(b, site, per_channel ? steps : First(steps), "bias_scale")},
              {{"axis", 0}});
}

}  // namespace

Status Forms::RoundActivation(Graph& graph, Value* value, Range range, bool for_all_readers) {
  const double largest = std::max(-range.low, range.high);
  const double step = settings_.symmetric_activations ? largest / 127 : range.step();
  // A value that was zero in every sample has no scale of its own.
  const float scale = step > 0x1p-100 ? static_cast<float>(step) : 1;
  const double zero_point = settings_.symmetric_activations ? 128 : std::round(-range.low / scale);

  const std::vector<Use> readers = value->uses();
  Builder b(graph, value->producer() != nullptr ? value->producer()->next() : graph.return_node()->next());
  Value* step_size = graph.AddConstant(Tensor::Scalar(scale, kFloat32), StrCat(value->name, "_scale"));
  Value* zero = graph.AddConstant(
      settings_.signed_activations ? Tensor::Scalar(zero_point - 128, kInt8) : Tensor::Scalar(zero_point, kUint8),
      StrCat(value->name, "_zero_point"));
  b.set_name(StrCat(value->name, "_QuantizeLinear"));
  Value* levels = b.Op("QuantizeLinear", {value, step_size, zero});
  b.set_name(StrCat(value->name, "_DequantizeLinear"));
  Value* rounded = b.Op("DequantizeLinear", {levels, step_size, zero});
  FRIT_TRY(b.status());
  for (const Use& use : readers) {
    if (for_all_readers && !use.node->is_return()) graph.SetInput(use.node, use.index, rounded);
  }
  dequantized_[for_all_readers ? rounded : value] = {rounded, scale};
  return OkStatus();
}

Status Forms::Rewrite(const Site& site, const QuantizedWeight& weight) {
  Builder b(*site.graph, site.node);
  if (site.method == Method::kStatic) {
    DequantizeOperands(b, site, weight);
    return b.status();
  }
  Value* result = site.is_lookup()        ? Lookup(b, site, weight)
                  : site.node->is("Conv") ? Convolution(b, site, weight)
                                          : Product(b, site, weight);
  FRIT_TRY(b.status());
  Replace(*site.graph, site.node, {result});
  return OkStatus();
}

void Forms::DequantizeOperands(Builder& b, const Site& site, const QuantizedWeight& weight) {
  b.set_name(StrCat(site.node->name, "_DequantizeLinear"));
  const Dequantized x = dequantized_.at(site.node->input(0));
  const auto parameter = [&](const Tensor& vector, std::string_view part) {
    return Named(b, site, settings_.per_channel ? vector : First(vector), part);
  };
  Value* real = b.Op("DequantizeLinear",
                     {Named(b, site, weight.levels, "quantized"), parameter(weight.scales, "scale"),
                      parameter(weight.zero_points, "zero_point")},
                     {{"axis", weight.channel_axis}});
  if (site.node->is("Conv") && site.node->input(2) != nullptr) {
    site.graph->SetInput(site.node, 2,
                         IntegerBias(b, site, x.scale, weight.scales.values<float>(), settings_.per_channel));
  }
  site.graph->SetInput(site.node, 0, x.value);
  site.graph->SetInput(site.node, 1, real);
}

const Values& Forms::QuantizeDynamically(Builder& b, Value* x) {
  Values& parts = dynamic_[x];
  if (parts.empty()) parts = b.MultiOp("DynamicQuantizeLinear", {b.Cast(x, kFloat32)}, 3);
  return parts;
}

Value* Forms::Product(Builder& b, const Site& site, const QuantizedWeight& weight) {
  const Node& node = *site.node;
  const bool is_gemm = node.is("Gemm");
  Value* x = node.input(0);
  // ONNX Runtime's Gemm takes a vector for one row.
  if (is_gemm && (!x->has_shape() || x->rank() != 2)) x = b.Op("Flatten", {x}, {{"axis", -1}});
  if (is_gemm && node.attributes.GetBool("transA")) x = b.Transpose(x, {1, 0});
  Value* levels = Named(b, site, weight.levels, "quantized");
  Value* scales = Named(b, site, weight.scales, "scale");
  Value* zero_points = Named(b, site, weight.zero_points, "zero_point");

  Value* y = nullptr;
  if (site.method == Method::kBlocks) {
    Values inputs = {x, levels, scales};
    if (zero_points != nullptr) inputs.push_back(zero_points);
    y = b.Op("com.microsoft.MatMulNBits", inputs,
             {{"K", site.weight.shape()[1 - site.channel_axis]},
              {"N", site.weight.shape()[site.channel_axis]},
              {"bits", weight.bits},
              {"block_size", settings_.block_size},
              {"accuracy_level", settings_.accuracy_level}});
  } else {
    const Values& parts = QuantizeDynamically(b, x);
    // Runtimes fold the Transpose at load, and the file can share the levels with a lookup.
    if (weight.channel_axis == 0) levels = b.Transpose(levels, {1, 0});
    Value* sums = b.Op("MatMulInteger", {parts[0], levels, parts[2], zero_points});
    y = b.Cast(b.Op("Mul", {b.Cast(sums, kFloat32), b.Op("Mul", {parts[1], scales})}), x->dtype());
  }
  if (!is_gemm) return y;
  y = Scaled(b, y, node.attributes.GetFloat("alpha"));
  const float beta = node.attributes.GetFloat("beta");
  return node.input(2) != nullptr && beta != 0 ? b.Op("Add", {y, Scaled(b, node.input(2), beta)}) : y;
}

Value* Forms::Convolution(Builder& b, const Site& site, const QuantizedWeight& weight) {
  const Node& node = *site.node;
  Shape by_filter(site.weight.rank() - 1, 1);
  by_filter[0] = site.weight.shape()[0];
  const Values& parts = QuantizeDynamically(b, node.input(0));
  Value* sums = b.Op("ConvInteger",
                     {parts[0], Named(b, site, weight.levels, "quantized"), parts[2],
                      Named(b, site, First(weight.zero_points), "zero_point")},
                     node.attributes);
  Value* scales = b.Op("Mul", {parts[1], Named(b, site, weight.scales.Reshaped(by_filter), "scale")});
  Value* y = b.Cast(b.Op("Mul", {b.Cast(sums, kFloat32), scales}), site.weight.dtype());
  return node.input(2) != nullptr ? b.Op("Add", {y, b.Reshape(node.input(2), by_filter)}) : y;
}

// Only the entries that a run looks up are dequantised.
Value* Forms::Lookup(Builder& b, const Site& site, const QuantizedWeight& weight) const {
  Value* ids = site.node->input(1);
  Value* levels = Named(b, site, weight.levels, "quantized");
  const int64_t entries = site.weight.shape()[0];
  if (site.method == Method::kBlocks) {
    Values inputs = {b.Reshape(levels, {entries, -1}), ids, Named(b, site, weight.scales, "scale")};
    if (weight.zero_points.defined()) inputs.push_back(Named(b, site, weight.zero_points, "zero_point"));
    return b.Op("com.microsoft.GatherBlockQuantized", inputs,
                {{"bits", weight.bits}, {"block_size", settings_.block_size}});
  }
  Value* rows = b.Cast(b.Op("Gather", {levels, ids}), kFloat32);
  if (!settings_.signed_weights) rows = b.Op("Sub", {rows, b.Scalar(First(weight.zero_points).ToDoubles()[0], rows)});
  Value* scales = b.Op("Gather", {Named(b, site, weight.scales.Reshaped({entries, 1}), "scale"), ids});
  return b.Cast(b.Op("Mul", {rows, scales}), site.weight.dtype());
}

}  // namespace frit::quantize
