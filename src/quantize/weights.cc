#include "src/quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/digest.h"
#include "src/quantize/ranges.h"

namespace frit::quantize {
namespace {

// A copy, as a weight that is read in place stays in memory.
StatusOr<Tensor> Read(const Site& site) {
  FRIT_ASSIGN(const Tensor copy, site.weight.borrowed() ? site.weight.Clone() : site.weight);
  return copy.To(kFloat32);
}

std::string Digest(Span<const float> values) {
  return DigestOf({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

StatusOr<std::string> Identify(const Site& site) {
  std::string contents(site.weight.origin());
  if (contents.empty()) {
    FRIT_ASSIGN(const Tensor weight, Read(site));
    contents = Digest(weight.values<float>());
  }
  return StrCat(site.channel_axis, " ", site.weight.dtype(), ToString(site.weight.shape()), contents);
}

// A static convolution's bias is counted in steps of the input's scale times its filter's. A nearly dead filter gets a
// scale large enough for that count to fit int32.
std::vector<float> LeastScales(const Site& site) {
  const Value* bias = site.method == Method::kStatic && site.node->is("Conv") ? site.node->input(2) : nullptr;
  std::vector<float> scales;
  if (bias == nullptr || bias->constant() == nullptr || bias->constant()->count() != site.weight.shape()[0]) return {};
  for (const double shift : bias->constant()->ToDoubles())
    scales.push_back(std::isfinite(shift) ? static_cast<float>(std::abs(shift) * 0x1p-18) : 0);
  return scales;
}

// An error in a weight reaches the result times its input, and a normalised input is about as large as its gain.
std::vector<float> Importance(const Site& site) {
  const std::vector<double> gains = InputGains(site);
  const double total = std::inner_product(gains.begin(), gains.end(), gains.begin(), 0.0);
  if (!std::isnormal(total)) return {};
  constexpr double kLeast = 0.05;  // Of the mean, so that no feature is given up.
  std::vector<float> importance;
  importance.reserve(gains.size());
  for (const double gain : gains)
    importance.push_back(static_cast<float>(kLeast + gain * gain / total * static_cast<double>(gains.size())));
  return importance;
}

double Coarseness(const Tensor& weight, const Tensor& scales) {
  const double squares = SumOfSquares(weight.values<float>()) / static_cast<double>(weight.count());
  return squares > 0 ? SumOfSquares(scales.values<float>()) / static_cast<double>(scales.count()) / squares : 0;
}

}  // namespace

StatusOr<QuantizedWeight> Weights::Of(const Site& site, Span<const Site> sites, double activation_coarseness) {
  const bool in_blocks = site.method == Method::kBlocks;
  const int64_t byte_bits = settings_.reduce_range && !in_blocks ? 7 : 8;
  for (const Site& other : sites) {
    if (other.is_lookup() == site.is_lookup()) continue;
    const Site& lookup = site.is_lookup() ? site : other;
    FRIT_ASSIGN(const bool is_tied, AreTied(lookup, site.is_lookup() ? other : site));
    // Errors in the last projection go straight into the logits, and one copy of 8 bits is smaller than two of 4.
    if (is_tied) return Round(lookup, byte_bits, /*symmetric=*/true);
  }
  if (in_blocks) return Round(site, settings_.bits, settings_.symmetric_blocks);

  // Without VNNI, x86 multiplies smaller levels faster. Each operand adds noise by its coarseness, and seven bits make
  // a weight four times as coarse. They do where that is lost in the activations' noise.
  constexpr double kMostAddedNoise = 0.25;
  FRIT_ASSIGN(QuantizedWeight full, Round(site, byte_bits, /*symmetric=*/true));
  const bool has_a_bit_to_spare =
      site.method == Method::kStatic && 3 * full.coarseness < kMostAddedNoise * activation_coarseness;
  return has_a_bit_to_spare ? Round(site, 7, /*symmetric=*/true) : full;
}

StatusOr<bool> Weights::AreTied(const Site& lookup, const Site& product) {
  const int64_t entries = lookup.weight.shape()[0], width = lookup.weight.shape()[1];
  const bool is_transposed = product.channel_axis == 1;
  if (product.method != lookup.method || product.weight.dtype() != lookup.weight.dtype() ||
      product.weight.shape() != (is_transposed ? Shape{width, entries} : Shape{entries, width})) {
    return false;
  }
  FRIT_ASSIGN(const std::string table_name, Identify(lookup));
  FRIT_ASSIGN(const std::string weight_name, Identify(product));
  const std::string key = table_name + weight_name;
  if (const auto known = ties_.find(key); known != ties_.end()) return known->second;
  FRIT_ASSIGN(const Tensor table, Read(lookup));
  FRIT_ASSIGN(const Tensor weight, Read(product));
  const float *rows = table.data<float>(), *columns = weight.data<float>();
  bool is_same = true;
  for (int64_t entry = 0; entry < entries && is_same; ++entry) {
    for (int64_t i = 0; i < width; ++i)
      is_same &= rows[entry * width + i] == columns[is_transposed ? i * entries + entry : entry * width + i];
  }
  return ties_[key] = is_same;
}

StatusOr<QuantizedWeight> Weights::Round(const Site& site, int64_t bits, bool symmetric) {
  const bool in_blocks = site.method == Method::kBlocks;
  const std::vector<float> least_scales = LeastScales(site);
  FRIT_ASSIGN(const std::string name, Identify(site));
  const std::string key = StrCat(in_blocks, symmetric, bits, " ", name, Digest(least_scales));
  if (const auto known = rounded_.find(key); known != rounded_.end()) return known->second;

  FRIT_ASSIGN(const Tensor weight, Read(site));
  FRIT_REQUIRE(std::ranges::all_of(weight.values<float>(), [](float x) { return std::isfinite(x); }),
               "its weight holds NaN or infinity; exclude the node");
  const int axis = site.channel_axis;
  const BlockRounding blocks = {bits, settings_.block_size, symmetric, site.weight.dtype()};
  const ChannelRounding channels = {bits, settings_.per_channel, settings_.signed_weights};
  FRIT_ASSIGN(Rounded rounded, in_blocks ? RoundBlocks(weight, axis, Importance(site), blocks, pool_)
                                         : RoundChannels(weight, axis, least_scales, channels));
  const double coarseness = site.method == Method::kStatic ? Coarseness(weight, rounded.scales) : 0;
  return rounded_[key] = {std::move(rounded), axis, bits, coarseness};
}

}  // namespace frit::quantize
