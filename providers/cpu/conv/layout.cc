#include <algorithm>
#include <numeric>
#include <vector>

#include "providers/cpu/conv/kernel.h"
#include "providers/cpu/conv/overlap_add.h"
#include "providers/cpu/conv/patches.h"
#include "providers/cpu/conv/planar.h"

// Which convolutions run with their channels last. That fills the vectors with filters, and so needs several in a
// group. The planar kernel fills them with pixels and spares the Transposes round a convolution that stands alone, but
// it has no epilogue and does not use Winograd's method.
namespace frit::cpu {
namespace {

// Extents that a run binds are taken to be large.
double Pixels(const Value* image) {
  double pixels = 1;
  for (const Dim& extent : Spatial(image->shape())) pixels *= extent.is_constant() ? extent.value() : 1 << 16;
  return pixels;
}

// Whether a Transpose has just moved the channels to the front, as one does after each channels-last node.
bool ComesFromChannelsLast(const Value* image) {
  const Node* view = image->producer();
  if (view != nullptr && view->def().is(Trait::kView)) image = view->input(0);
  return image->ProducedBy("Transpose") != nullptr;
}

// Whether a convolution or a Transpose follows within a few nodes.
bool GoesToChannelsLast(const Value* image) {
  constexpr size_t kMostValues = 16;
  std::vector<const Value*> values = {image};
  for (size_t i = 0; i < values.size() && i < kMostValues; ++i) {
    for (const Use& use : values[i]->uses()) {
      if (use.node->is("Transpose") || use.node->is("Conv") || use.node->is("ConvTranspose")) return true;
      const Value* result = use.node->output();
      if (result != nullptr && result->has_shape() && result->rank() >= 3) values.push_back(result);
    }
  }
  return false;
}

bool PrefersPlanes(const Node& node) {
  const Value* x = node.input(0);
  const Value* y = node.output();
  const Dims& dims = node.input(1)->shape();
  const auto is_known = [](const Dim& extent) { return extent.is_constant() && extent.value() > 0; };
  if (!x->has_shape() || !y->has_shape() || !std::ranges::all_of(dims, is_known)) return false;
  Shape weights;
  for (const Dim& extent : dims) weights.push_back(extent.value());

  const bool transposed = node.is("ConvTranspose");
  const int64_t groups = node.attributes.GetInt("group");
  const int64_t channels = transposed ? weights[0] / groups : weights[1];
  const int64_t filters = transposed ? weights[1] * RunOfPixels(node.attributes, weights) : weights[0] / groups;
  const double taps = std::accumulate(weights.begin() + 2, weights.end(), 1.0, std::multiplies());
  const double positions = Pixels(transposed ? x : y);
  const double products =
      (x->shape()[0].is_constant() ? x->shape()[0].value() : 1) * positions * taps * weights[0] * weights[1];
  if (positions < 32 || products < 1 << 16) return false;

  const bool follows = ComesFromChannelsLast(x);
  if (transposed && SuitsOverlapAdd(node.attributes, weights))
    return !follows && IntsOr(node.attributes, "strides", 1, 1).back() <= 8;
  const bool is_depthwise = groups > 1 && channels == 1 && filters == 1;
  if (is_depthwise ? groups < 8 : groups > 1 && (channels < 4 || (filters < 16 && filters != 8))) return true;
  // To transpose many channels costs about as much as to multiply them by one vector of filters.
  if (groups == 1 && filters < 8) return channels < 16 || !follows || (filters <= 2 && taps >= 3);

  // With so little to compute, the Transposes would take a large part of the time. But the planar kernel also computes
  // the padding between rows.
  const bool is_pointwise =
      transposed ? std::ranges::equal(Spatial(weights), IntsOr(node.attributes, "strides", 0, 1)) : taps == 1;
  const bool is_light = is_depthwise || channels * taps <= (groups > 1 ? 160 : 64) ||
                        (is_pointwise && (transposed ? weights[1] : filters) <= 32);
  const bool has_long_rows = !x->shape().back().is_constant() || x->shape().back().value() >= 4 * (weights.back() - 1);
  return is_light && has_long_rows && positions >= 256 && products >= 1 << 21 && !follows && !GoesToChannelsLast(y);
}

}  // namespace

bool HasChannelsLastKernel(const Node& convolution) {
  const Value* weights = convolution.input(1);
  if (weights->dtype() != kFloat32 || !weights->has_shape() || weights->rank() > kConvAxes + 2) return false;
  return HasFewPhases(convolution) && !PrefersPlanes(convolution);
}

}  // namespace frit::cpu
