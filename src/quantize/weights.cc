#include "src/quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/digest.h"
#include "src/quantize/ranges.h"

namespace frit::quantize {
namespace {

std::string Identify(const Tensor& tensor) {
  const std::string_view origin = tensor.origin();
  return StrCat(tensor.dtype(), ToString(tensor.shape()),
                origin.empty() ? DigestOf({tensor.data<char>(), tensor.bytes()}) : std::string(origin));
}

std::string Identify(const Site& site) { return StrCat(site.channel_axis, " ", Identify(site.weight)); }

// A copy, as a weight that is read in place stays in memory.
StatusOr<Tensor> Read(const Site& site) {
  FRIT_ASSIGN(const Tensor copy, site.weight.borrowed() ? site.weight.Clone() : site.weight);
  return copy.To(kFloat32);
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

// Without VNNI, x86 multiplies smaller levels faster. Each operand adds noise by its coarseness, and seven bits make a
// weight four times as coarse. They do where that is lost in the noise of the input.
bool SevenBitsSuffice(const Site& site, const Tensor& weight, const Tensor& scales) {
  constexpr double kMostAddedNoise = 0.25;
  const double steps = SumOfSquares(scales.values<float>()) * static_cast<double>(weight.count()) /
                       static_cast<double>(scales.count());
  return 3 * steps < kMostAddedNoise * site.input_coarseness * SumOfSquares(weight.values<float>());
}

StatusOr<Rounded> RoundToBytes(const Site& site, const Tensor& weight, Span<const float> least_scales,
                               const Settings& settings) {
  ChannelRounding format = {settings.reduce_range ? 7 : 8, settings.per_channel, settings.signed_weights};
  FRIT_ASSIGN(Rounded rounded, RoundChannels(weight, site.channel_axis, least_scales, format));
  if (site.method != Method::kStatic || format.bits == 7 || !SevenBitsSuffice(site, weight, rounded.scales))
    return rounded;
  format.bits = 7;
  return RoundChannels(weight, site.channel_axis, least_scales, format);
}

}  // namespace

StatusOr<QuantizedWeight> Weights::Of(const Site& site, Span<const Site> sites) {
  for (const Site& other : sites) {
    if (other.is_lookup() == site.is_lookup()) continue;
    const Site& lookup = site.is_lookup() ? site : other;
    FRIT_ASSIGN(const bool is_tied, AreTied(lookup, site.is_lookup() ? other : site));
    if (is_tied) return Round(lookup, true);
  }
  return Round(site, false);
}

StatusOr<bool> Weights::AreTied(const Site& lookup, const Site& product) {
  const int64_t entries = lookup.weight.shape()[0], width = lookup.weight.shape()[1];
  const bool is_transposed = product.channel_axis == 1;
  if (product.method != lookup.method || product.weight.dtype() != lookup.weight.dtype() ||
      product.weight.shape() != (is_transposed ? Shape{width, entries} : Shape{entries, width})) {
    return false;
  }
  const std::string key = StrCat(Identify(lookup), Identify(product));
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

StatusOr<QuantizedWeight> Weights::Round(const Site& site, bool is_tied) {
  const bool in_blocks = site.method == Method::kBlocks;
  // Errors in the last projection go straight into the logits. One copy of 8 bits is smaller than two of 4.
  const int64_t bits = in_blocks && !is_tied ? settings_.bits : 8;
  const std::vector<float> least_scales = LeastScales(site);
  const std::string key =
      StrCat(in_blocks, " ", bits, " ", site.input_coarseness, " ", Identify(site), Identify(Tensor::Vector<float>(least_scales)));
  if (const auto known = rounded_.find(key); known != rounded_.end()) return known->second;

  FRIT_ASSIGN(const Tensor weight, Read(site));
  FRIT_REQUIRE(std::ranges::all_of(weight.values<float>(), [](float x) { return std::isfinite(x); }),
               "its weight holds NaN or infinity; exclude the node");
  const BlockRounding format = {bits, settings_.block_size, settings_.symmetric_blocks || is_tied, site.weight.dtype()};
  FRIT_ASSIGN(Rounded rounded, in_blocks ? RoundBlocks(weight, site.channel_axis, Importance(site), format, pool_)
                                         : RoundToBytes(site, weight, least_scales, settings_));
  return rounded_[key] = {std::move(rounded), site.channel_axis, bits};
}

}  // namespace frit::quantize
