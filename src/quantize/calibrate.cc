#include "src/quantize/calibrate.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "src/ops/builder.h"

namespace frit::quantize {
namespace {

constexpr std::string_view kProbe = "frit.probe.";

// Fusions and layouts would hide the values, and as outputs they would all be held at once. So each gets a probe: a
// flat copy under a known name, which an output of one number keeps from being dead code. The copy is a product with
// an input that is always 1, as that can be neither folded nor simplified away.
Status AddProbes(Model& model, const Values& values) {
  Graph& graph = *model.graph;
  Value* one = graph.AddInput("frit.one", Fact::OfTensor(kFloat32, Dims{1}));
  model.defaults[one->name] = Tensor::Vector<float>({1});
  for (size_t i = 0; i < values.size(); ++i) {
    const Node* source = values[i]->producer();
    Builder b(graph, source != nullptr ? source->next() : graph.return_node()->next());
    Value* copy = b.Op("Mul", {b.Reshape(values[i], {-1}), one});
    copy->name = StrCat(kProbe, i);
    graph.AddOutput(StrCat("frit.probed.", i), b.Op("ReduceSum", {copy}));
    FRIT_TRY(b.status());
  }
  return OkStatus();
}

class ProbeReader final : public RunObserver {
 public:
  using Visit = absl::FunctionRef<void(size_t probe, Span<const float> elements)>;

  ProbeReader(size_t count, Visit visit) : seen_(count), visit_(visit) {}

  void BeforeNode(const Node& /*node*/) override {}
  Status AfterNode(const Node& node, Fetch fetch) override {
    std::string_view name = node.output() != nullptr ? std::string_view(node.output()->name) : "";
    size_t probe = 0;
    if (!absl::ConsumePrefix(&name, kProbe) || !absl::SimpleAtoi(name, &probe) || probe >= seen_.size())
      return OkStatus();
    FRIT_ASSIGN(const Tensor copy, fetch(0));
    if (copy.dtype() != kFloat32) return OkStatus();
    seen_[probe] = true;
    visit_(probe, copy.values<float>());
    return OkStatus();
  }

  bool has_seen_all() const { return std::ranges::count(seen_, false) == 0; }

 private:
  std::vector<bool> seen_;
  Visit visit_;
};

// The rarest values of a feature map are a few pixels, which can be clipped. Those that a transformer's products read
// carry meaning.
Calibration Suited(const Activations& activations, const Value* value) {
  const bool is_feature_map = activations.stored.contains(value) || activations.conv_operands.contains(value);
  return is_feature_map ? Calibration::kPercentile : Calibration::kMinMax;
}

}  // namespace

StatusOr<std::vector<Calibrated>> Calibrate(Model model, const Activations& activations, const SessionOptions& options,
                                            Span<const Sample> samples, const Settings& settings,
                                            const Progress& progress) {
  const Values& values = activations.values;
  std::vector<Calibration> ways;
  ways.reserve(values.size());
  for (const Value* value : values) ways.push_back(settings.calibration.value_or(Suited(activations, value)));
  FRIT_TRY(AddProbes(model, values));
  // Either could merge a probe with other nodes.
  SessionOptions probing = options;
  probing.passes.disabled.insert({"merge_duplicates", "fuse_elementwise"});
  FRIT_ASSIGN(const std::unique_ptr<Session> session, Session::Create(std::move(model), probing));
  const bool needs_histograms = std::ranges::count(ways, Calibration::kMinMax) < std::ssize(ways);
  size_t runs = 0;
  const auto sweep = [&](ProbeReader::Visit visit) -> Status {
    ProbeReader reader(values.size(), visit);
    for (size_t i = 0; i < samples.size(); ++i) {
      FRIT_TRY(progress("Calibrating", runs++, samples.size() * (needs_histograms ? 2 : 1)));
      FRIT_TRY(Annotate(session->Run(samples[i], {.observer = &reader}).status(), StrCat("sample ", i + 1)));
    }
    return reader.has_seen_all() ? OkStatus() : Unsupported("an activation cannot be observed; quantise dynamically");
  };

  std::vector<Range> ranges(values.size());
  std::vector<double> squares(values.size()), counts(values.size());
  FRIT_TRY(sweep([&](size_t probe, Span<const float> elements) {
    ranges[probe].Cover(elements);
    squares[probe] += SumOfSquares(elements);
    counts[probe] += static_cast<double>(elements.size());
  }));
  if (needs_histograms) {
    std::vector<Histogram> histograms(ranges.begin(), ranges.end());
    FRIT_TRY(sweep([&](size_t probe, Span<const float> elements) {
      if (ways[probe] != Calibration::kMinMax) histograms[probe].Add(elements);
    }));
    for (size_t i = 0; i < values.size(); ++i) {
      if (ways[i] == Calibration::kPercentile) ranges[i] = histograms[i].ByPercentile(settings.percentile);
      if (ways[i] == Calibration::kEntropy) ranges[i] = histograms[i].ByEntropy();
    }
  }
  std::vector<Calibrated> calibrated(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    calibrated[i].range = ranges[i];
    if (squares[i] > 0) calibrated[i].coarseness = ranges[i].step() * ranges[i].step() * counts[i] / squares[i];
  }
  return calibrated;
}

}  // namespace frit::quantize
