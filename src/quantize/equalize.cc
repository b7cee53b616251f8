#include "src/quantize/equalize.h"

#include <algorithm>
#include <cmath>

#include "src/base/hash_map.h"
#include "src/ops/builder.h"

namespace frit::quantize {
namespace {

// A channel that is silent in the samples may not be in other inputs.
constexpr float kLargestFactor = 8;

// An activation, with the indices of the sites on either side of it.
struct Link {
  size_t maker;
  Value* value;
  std::vector<size_t> readers;
};

bool CommutesWithScaling(const Node* node) {
  return node != nullptr && node->output(1) == nullptr &&
         (node->is("Relu") || node->is("LeakyRelu") || node->is("MaxPool"));
}

std::vector<Link> FindLinks(Span<const Site> sites) {
  HashMap<const Node*, size_t> convs;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].method == Method::kStatic && sites[i].node->is("Conv")) convs[sites[i].node] = i;
  }
  std::vector<Link> links;
  for (size_t i = 0; i < sites.size(); ++i) {
    const Node* maker = sites[i].node;
    if (!convs.contains(maker) || (maker->input(2) != nullptr && maker->input(2)->constant() == nullptr)) continue;
    Link link = {i, maker->output()};
    while (CommutesWithScaling(link.value->only_user())) link.value = link.value->only_user()->output();
    for (const Use& use : link.value->uses()) {
      if (use.index == 0 && convs.contains(use.node)) link.readers.push_back(convs[use.node]);
    }
    if (link.readers.size() == link.value->uses().size()) links.push_back(std::move(link));
  }
  return links;
}

// Multiplies each of an operand's runs of `length` elements by its own factor.
Status Scale(Site& site, size_t operand, int64_t length, absl::FunctionRef<float(int64_t run)> factor) {
  const Value* old = site.node->input(operand);
  if (old == nullptr) return OkStatus();
  FRIT_ASSIGN(Tensor scaled, old->constant()->Clone());
  float* x = scaled.mutable_data<float>();
  for (int64_t run = 0, runs = scaled.count() / length; run < runs; ++run) {
    const float by = factor(run);
    for (int64_t i = 0; i < length; ++i) *x++ *= by;
  }
  if (operand == site.weight_index()) site.weight = scaled;
  site.graph->SetInput(site.node, operand, site.graph->AddConstant(std::move(scaled), old->name));
  return OkStatus();
}

}  // namespace

StatusOr<Equalization> FindEqualization(Model model, std::vector<Site> sites, const SessionOptions& options,
                                        Span<const Sample> samples, const Progress& progress) {
  Graph& graph = *model.graph;
  const size_t first = graph.outputs().size();
  Equalization peaks;
  for (const Link& link : FindLinks(sites)) {
    const Tensor& filters = sites[link.maker].weight;
    Shape axes = {0};
    for (size_t axis = 2; axis < filters.rank(); ++axis) axes.push_back(static_cast<int64_t>(axis));
    Builder b(graph, link.value->producer()->next());
    graph.AddOutput(StrCat("frit.peaks.", peaks.size()), b.Op("ReduceMax", {b.Op("Abs", {link.value}), b.Ints(axes)}));
    FRIT_TRY(b.status());
    peaks.emplace_back(filters.shape()[0]);
  }
  if (peaks.empty()) return peaks;

  sites.clear();  // They would keep each weight in memory beside its packed form.
  FRIT_ASSIGN(const std::unique_ptr<Session> session, Session::Create(std::move(model), options));
  for (size_t i = 0; i < samples.size(); ++i) {
    FRIT_TRY(progress("Equalising channels", i, samples.size()));
    FRIT_ASSIGN(const std::vector<Datum> results, session->Run(samples[i]));
    for (size_t link = 0; link < peaks.size(); ++link) {
      std::ranges::transform(peaks[link], results[first + link].tensor().values<float>(), peaks[link].begin(),
                             [](float peak, float x) { return std::isfinite(x) ? std::max(peak, x) : peak; });
    }
  }
  // The square root shares the unevenness between the activation and the weights that read it.
  for (std::vector<float>& channels : peaks) {
    const float highest = std::ranges::max(channels);
    for (float& peak : channels) peak = peak > 0 ? std::min(std::sqrt(highest / peak), kLargestFactor) : 1;
  }
  return peaks;
}

Status Equalize(const Equalization& factors, Span<Site> sites) {
  if (factors.empty()) return OkStatus();
  const std::vector<Link> links = FindLinks(sites);
  for (size_t i = 0; i < links.size(); ++i) {
    const std::vector<float>& channels = factors.at(i);
    Site& maker = sites[links[i].maker];
    const auto of_filter = [&](int64_t filter) { return channels.at(filter); };
    FRIT_TRY(Scale(maker, 1, maker.weight.count() / std::ssize(channels), of_filter));
    FRIT_TRY(Scale(maker, 2, 1, of_filter));
    for (const size_t index : links[i].readers) {
      Site& reader = sites[index];
      const int64_t filters = reader.weight.shape()[0], width = reader.weight.shape()[1];
      const int64_t group_filters = filters / reader.node->attributes.GetInt("group");
      FRIT_TRY(Scale(reader, 1, reader.weight.count() / filters / width, [&](int64_t kernel) {
        return 1 / channels.at(kernel / width / group_filters * width + kernel % width);
      }));
    }
  }
  sites[links.at(0).maker].graph->ReleaseUnusedConstants();
  return OkStatus();
}

}  // namespace frit::quantize
