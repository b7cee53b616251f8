#include "src/quantize/quantizer.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "src/base/input_file.h"
#include "src/base/processors.h"
#include "src/onnx/export.h"
#include "src/quantize/activations.h"
#include "src/quantize/calibrate.h"
#include "src/quantize/equalize.h"
#include "src/quantize/forms.h"
#include "src/quantize/prepare.h"

namespace frit::quantize {
namespace {

// Enough to rank the nodes. Whether the tolerance is met is always decided on all.
constexpr size_t kRankingSamples = 4;

// For each site, whether it is quantised.
using Choice = std::vector<bool>;

// A session consumes its graph, so every trial starts from a new import. That is cheap, as weights stay in the file.
class Quantizer {
 public:
  Quantizer(const ModelSource& source, const SessionOptions& options, const Settings& settings,
            Span<const Sample> samples, const Progress& progress)
      : source_(source),
        options_(options),
        settings_(settings),
        samples_(samples),
        progress_(progress),
        weights_(settings, *options.pool) {}

  StatusOr<Report> Run(const std::string& output) {
    FRIT_TRY(Survey(output));
    const bool measures = !samples_.empty() && (settings_.measure || settings_.tolerance);
    if (!samples_.empty()) FRIT_TRY(RunOriginal(measures));
    if (settings_.method == Method::kStatic) FRIT_TRY(FindRanges());
    Choice choice(nodes_.size(), true);
    if (measures) {
      FRIT_TRY(Adopt(choice, progress_, /*if_tolerable=*/false).status());
      if (!IsTolerable(*report_.accuracy)) {
        FRIT_ASSIGN(choice, KeepHarmfulNodes());
      }
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (choice[i]) ++report_.quantized[nodes_[i].op];
    }
    FRIT_TRY(Save(choice, output));
    return report_;
  }

 private:
  // A site holds on to its float weight, so clear them before a session reads those.
  using Use = absl::FunctionRef<Status(Model model, std::vector<Site>& sites)>;

  // A saved file assumes nothing of its inputs.
  static Loosening Loosest() { return {.distinct_dims = true}; }

  Status Import(Loosening loosening, Use use) const {
    return source_.Import(loosening, [&](Model model) {
      FRIT_TRY(ExposeWeights(model, options_.providers, *options_.pool));
      std::vector<Site> sites = FindSites(*model.graph, settings_);
      if (sites.size() != nodes_.size()) return Unsupported("the model's weights depend on its inputs' shapes");
      FRIT_TRY(Equalize(equalization_, absl::MakeSpan(sites)));
      return use(std::move(model), sites);
    });
  }

  // Refuses what would otherwise fail only after the long work.
  Status Survey(const std::string& output) {
    Loosening loosening = Loosest();
    FRIT_TRY(source_.Import(loosening, [&](Model model) {
      FRIT_TRY(CheckExportPath(model, output));
      for (const std::string& file : model.source.files->paths()) {
        if (const std::optional<os::FileInfo> info = os::Describe(file)) report_.original_bytes += info->size;
      }
      report_.unmatched = UnmatchedNames(*model.graph, settings_);
      FRIT_TRY(ExposeWeights(model, options_.providers, *options_.pool));
      for (const Site& site : FindSites(*model.graph, settings_))
        nodes_.push_back({site.node->name, std::string(site.node->op()), 0});
      return OkStatus();
    }));
    FRIT_REQUIRE(!nodes_.empty(), "there is nothing to quantise: no chosen MatMul, Gemm, ",
                 settings_.method == Method::kBlocks ? "" : "Conv, ",
                 "or embedding has a constant float32 or float16 weight");
    return OkStatus();
  }

  Status RunOriginal(bool measures) {
    FRIT_TRY(progress_("Loading", 0, 1));
    FRIT_ASSIGN(const std::unique_ptr<Session> original, Session::Load(source_, options_));
    if (measures) {
      FRIT_ASSIGN(reference_, Reference::Of(*original, samples_, progress_));
      FRIT_ASSIGN(report_.original_milliseconds, Milliseconds(*original, samples_[0]));
    }
    for (size_t i = 0; i < samples_.size(); ++i) {
      const StatusOr<const Session*> serving = original->Serving(samples_[i]);
      FRIT_TRY(Annotate(serving.status(), StrCat("sample ", i + 1)));
      if (*serving != original.get()) loosening_ = {.distinct_dims = true, .any_ranks = true};
    }
    return OkStatus();
  }

  Status FindRanges() {
    FRIT_TRY(Import(loosening_, [&](Model model, std::vector<Site>& sites) -> Status {
      if (!settings_.per_channel) return OkStatus();  // A filter then has no scale of its own to take the factor.
      FRIT_ASSIGN(equalization_, FindEqualization(std::move(model), std::move(sites), options_, samples_, progress_));
      return OkStatus();
    }));
    return Import(loosening_, [&](Model model, std::vector<Site>& sites) -> Status {
      const Activations activations(*model.graph, sites);
      sites.clear();
      FRIT_ASSIGN(calibrated_, Calibrate(std::move(model), activations, options_, samples_, settings_, progress_));
      return OkStatus();
    });
  }

  Status Rewrite(Graph& graph, const std::vector<Site>& sites, const Choice& choice, const Progress& progress) {
    HashMap<const Value*, Calibrated> calibrated;
    const Values observed = Activations(graph, sites).values;
    for (size_t i = 0; i < observed.size(); ++i) calibrated[observed[i]] = calibrated_.at(i);
    std::vector<Site> chosen;
    double coarseness = 0;
    for (size_t i = 0; i < sites.size(); ++i) {
      if (!choice[i]) continue;
      chosen.push_back(sites[i]);
      if (sites[i].method == Method::kStatic) coarseness += calibrated[sites[i].node->input(0)].coarseness;
    }
    std::vector<QuantizedWeight> weights;
    for (const Site& site : chosen) {
      FRIT_TRY(progress("Quantising", weights.size(), chosen.size()));
      StatusOr<QuantizedWeight> weight = weights_.Of(site, chosen, coarseness / static_cast<double>(chosen.size()));
      FRIT_TRY(Annotate(weight.status(), site.node->Describe()));
      weights.push_back(*std::move(weight));
    }

    Forms forms(settings_);
    const Activations rounded(graph, chosen);
    for (Value* value : rounded.values)
      FRIT_TRY(forms.RoundActivation(graph, value, calibrated[value].range, rounded.stored.contains(value)));
    for (size_t i = 0; i < chosen.size(); ++i)
      FRIT_TRY(Annotate(forms.Rewrite(chosen[i], weights[i]), chosen[i].node->name));
    return OkStatus();
  }

  StatusOr<std::unique_ptr<Session>> Compile(const Choice& choice, const Progress& progress) {
    std::unique_ptr<Session> session;
    FRIT_TRY(Import(loosening_, [&](Model model, std::vector<Site>& sites) -> Status {
      FRIT_TRY(Rewrite(*model.graph, sites, choice, progress));
      sites.clear();
      model.graph->ReleaseUnusedConstants();
      FRIT_ASSIGN(session, Session::Create(std::move(model), options_));
      return OkStatus();
    }));
    return session;
  }

  bool IsTolerable(const Accuracy& accuracy) const {
    return !settings_.tolerance || accuracy.error() <= *settings_.tolerance;
  }

  // Measures a choice on all samples, and makes that the report's.
  StatusOr<Accuracy> Adopt(const Choice& choice, const Progress& progress, bool if_tolerable) {
    FRIT_ASSIGN(const std::unique_ptr<Session> session, Compile(choice, progress));
    FRIT_ASSIGN(Accuracy accuracy, reference_.Measure(*session, samples_.size(), progress));
    if (if_tolerable && !IsTolerable(accuracy)) return accuracy;
    FRIT_ASSIGN(report_.milliseconds, Milliseconds(*session, samples_[0]));
    return *(report_.accuracy = std::move(accuracy));
  }

  // Shows the steps of a trial as one step of a longer stage.
  Progress Step(const char* stage, size_t done, size_t total) const {
    return
        [=, this](const char* /*stage*/, size_t /*done*/, size_t /*total*/) { return progress_(stage, done, total); };
  }

  // The sites, from the one that does the most harm when it alone is quantised.
  StatusOr<std::vector<size_t>> RankByHarm() {
    std::vector<double> harm(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Choice alone(nodes_.size());
      alone[i] = true;
      const Progress step = Step("Ranking nodes", i, nodes_.size());
      FRIT_ASSIGN(const std::unique_ptr<Session> session, Compile(alone, step));
      FRIT_ASSIGN(const Accuracy accuracy, reference_.Measure(*session, kRankingSamples, step));
      harm[i] = accuracy.noise();
      nodes_[i].error = accuracy.error();
    }
    std::vector<size_t> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t site) { return harm[site]; });
    return order;
  }

  // Bisects for the fewest to keep. The error need not fall with each one, but the result has been measured.
  StatusOr<Choice> KeepHarmfulNodes() {
    FRIT_ASSIGN(const std::vector<size_t> order, RankByHarm());
    const auto keeping = [&](size_t count) {
      Choice choice(order.size(), true);
      for (size_t i = 0; i < count; ++i) choice[order[i]] = false;
      return choice;
    };
    double least_error = report_.accuracy->error();
    size_t too_few = 0, enough = order.size();
    for (size_t trial = 0; too_few + 1 < enough; ++trial) {
      const size_t count = std::midpoint(too_few, enough);
      const Progress step = Step("Choosing nodes", trial, std::bit_width(order.size()));
      FRIT_ASSIGN(const Accuracy accuracy, Adopt(keeping(count), step, /*if_tolerable=*/true));
      (IsTolerable(accuracy) ? enough : too_few) = count;
      least_error = std::min(least_error, accuracy.error());
    }
    FRIT_REQUIRE(enough < order.size(), "the tolerance of ", *settings_.tolerance,
                 " cannot be met with any node quantised: the least error was ", least_error, "; nothing was written");
    for (size_t i = 0; i < enough; ++i) report_.kept.push_back(nodes_[order[i]]);
    return keeping(enough);
  }

  Status Save(const Choice& choice, const std::string& output) {
    return Import(Loosest(), [&](Model model, const std::vector<Site>& sites) {
      FRIT_TRY(Rewrite(*model.graph, sites, choice, progress_));
      FRIT_TRY(progress_("Saving", 0, 1));
      ExportOptions options = {.guards_inputs = false, .keeps_contrib_ops = true, .bytes_written = &report_.bytes};
      if (settings_.external_data) options.max_embedded_bytes = 0;
      return ExportFile(model, output, options);
    });
  }

  const ModelSource& source_;
  const SessionOptions& options_;
  const Settings& settings_;
  Span<const Sample> samples_;
  const Progress& progress_;

  Loosening loosening_;                 // What the samples need.
  std::vector<Report::Kept> nodes_;     // One for each site.
  std::vector<Calibrated> calibrated_;  // One for each of the Activations of all sites.
  Equalization equalization_;
  Weights weights_;
  Reference reference_;
  Report report_;
};

}  // namespace

StatusOr<Report> Quantize(const ModelSource& source, SessionOptions options, const Settings& settings,
                          Span<const Sample> samples, const Progress& progress, const std::string& output) {
  FRIT_REQUIRE(!samples.empty() || settings.method != Method::kStatic,
               "static quantisation needs samples, but has none");
  FRIT_REQUIRE(!samples.empty() || !settings.tolerance, "a tolerance needs samples to be measured on, but has none");
  if (options.pool == nullptr)
    options.pool = std::make_shared<ThreadPool>(options.threads > 0 ? options.threads : DefaultThreads());
  const MemoryAccount::Scope scope(options.account.get());
  return Quantizer(source, options, settings, samples, progress).Run(output);
}

}  // namespace frit::quantize
