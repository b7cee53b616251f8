// Models a run on many cores with one. It plans for N threads, times every task alone, and adds up each loop's longest
// share, each serial part and a fixed cost for each loop. It cannot see what cores cost each other in memory and
// caches.
//
//   frit_scaling MODEL [DIMENSION=SIZE...] [THREADS...]

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "contrib_ops/contrib_ops.h"
#include "providers/cpu/provider.h"
#include "src/base/loop_timer.h"
#include "src/base/part.h"
#include "src/runtime/session.h"

namespace frit {
namespace {

constexpr double kLoopSeconds = 2e-6;
constexpr int kRuns = 15;
constexpr size_t kWorstSteps = 8;

using Sizes = std::map<std::string, int64_t>;

// The least that each part of a step took in any run, which leaves out the noise of a shared machine.
struct StepTimes {
  double work() const {
    double seconds = serial;
    for (const std::vector<double>& tasks : loops) seconds = std::accumulate(tasks.begin(), tasks.end(), seconds);
    return seconds;
  }

  double On(int threads) const {
    double seconds = serial;
    for (const std::vector<double>& tasks : loops) {
      const int64_t shares = std::min<int64_t>(threads, std::ssize(tasks));
      double longest = 0;
      for (int64_t share = 0; share < shares; ++share) {
        const Part part(std::ssize(tasks), shares, share);
        longest = std::max(longest, std::accumulate(&tasks[part.first], &tasks[part.first] + part.size, 0.0));
      }
      seconds += longest + kLoopSeconds;
    }
    return seconds;
  }

  void KeepLeast(const StepTimes& other) {
    serial = std::min(serial, other.serial);
    for (size_t i = 0; i < std::min(loops.size(), other.loops.size()); ++i) {
      for (size_t task = 0; task < std::min(loops[i].size(), other.loops[i].size()); ++task)
        loops[i][task] = std::min(loops[i][task], other.loops[i][task]);
    }
  }

  std::string name;
  double serial = 0;
  std::vector<std::vector<double>> loops;
};

// A node with a body counts as one step.
class StepTimer final : public RunObserver {
 public:
  void BeforeNode(const Node& /*node*/) override {
    if (depth_++ == 0) start_ = std::chrono::steady_clock::now();
  }

  Status AfterNode(const Node& node, Fetch /*fetch*/) override {
    if (--depth_ > 0) return OkStatus();
    const std::chrono::duration<double> whole = std::chrono::steady_clock::now() - start_;
    StepTimes step = {.name = StrCat(node.op(), " ", node.output()->fact.ToString()),
                      .loops = std::exchange(timer_.loops, {})};
    step.serial = whole.count() - step.work();
    steps.push_back(std::move(step));
    return OkStatus();
  }

  std::vector<StepTimes> steps;

 private:
  LoopTimer timer_;
  int depth_ = 0;
  std::chrono::steady_clock::time_point start_;
};

// Ones, which make valid tokens, masks and pixels. A dimension that is not given is 1 too.
StatusOr<Datum> MakeInput(const Port& port, const Sizes& sizes) {
  FRIT_REQUIRE(port.fact.shape.has_value(), "input '", port.name, "' has no declared shape");
  Shape shape;
  for (const Dim& extent : *port.fact.shape) {
    const auto given = sizes.find(extent.ToString());
    shape.push_back(extent.is_constant() ? extent.value() : given != sizes.end() ? given->second : 1);
  }
  FRIT_ASSIGN(Tensor ones, Tensor::Allocate(kFloat32, shape));
  std::fill_n(ones.mutable_data<float>(), ones.count(), 1);
  return ones.To(port.fact.dtype);
}

// A session for some number of threads, and the least times of its steps so far.
class Trial {
 public:
  static StatusOr<Trial> Load(const std::string& path, const Sizes& sizes, int threads) {
    Trial trial;
    FRIT_ASSIGN(trial.session_, Session::Load(ModelSource::OfFile(path, {.ops = &contrib::AllOps()}),
                                              {.providers = {cpu::CreateProvider()}, .threads = threads}));
    for (const Port& port : trial.session_->inputs()) {
      FRIT_ASSIGN(trial.inputs_.emplace_back(), MakeInput(port, sizes));
    }
    return trial;
  }

  Status Run() {
    std::vector<Feed> feeds;
    for (const Port& port : session_->inputs()) feeds.push_back({port.name, &inputs_[feeds.size()]});
    StepTimer timer;
    FRIT_TRY(session_->Run(feeds, {.observer = &timer}).status());
    if (steps_.empty()) steps_ = timer.steps;
    for (size_t i = 0; i < std::min(steps_.size(), timer.steps.size()); ++i) steps_[i].KeepLeast(timer.steps[i]);
    return OkStatus();
  }

  int threads() const { return session_->options().threads; }
  const std::vector<StepTimes>& steps() const { return steps_; }

 private:
  std::unique_ptr<Session> session_;
  std::vector<Datum> inputs_;
  std::vector<StepTimes> steps_;
};

// Steps of one operator and shape go together, and those that lose the most time come first.
void Report(const std::vector<StepTimes>& alone, const std::vector<StepTimes>& steps, int threads) {
  struct Sum {
    double lost = 0, seconds = 0;
    size_t tasks = 0;
  };
  std::map<std::string, Sum> sums;
  double one_thread = 0, seconds = 0;
  for (size_t i = 0; i < std::min(alone.size(), steps.size()); ++i) {
    one_thread += alone[i].work();
    seconds += steps[i].On(threads);
    Sum& sum = sums[steps[i].name];
    sum.seconds += steps[i].On(threads);
    sum.lost += steps[i].On(threads) - alone[i].work() / threads;
    for (const std::vector<double>& tasks : steps[i].loops) sum.tasks = std::max(sum.tasks, tasks.size());
  }
  std::cout << absl::StrFormat("%d threads: %.3f ms modelled, %.3f ms on one; efficiency %.0f%%\n", threads,
                               seconds * 1e3, one_thread * 1e3, 100 * one_thread / threads / seconds);
  std::vector<std::pair<std::string, Sum>> worst(sums.begin(), sums.end());
  std::ranges::sort(worst, std::greater(), [](const auto& entry) { return entry.second.lost; });
  worst.resize(std::min(worst.size(), kWorstSteps));
  for (const auto& [name, sum] : worst) {
    std::cout << absl::StrFormat("  loses %6.0f of %6.0f us, up to %5d tasks  %s\n", sum.lost * 1e6, sum.seconds * 1e6,
                                 sum.tasks, name);
  }
}

Status Main(Span<char* const> arguments) {
  FRIT_REQUIRE(!arguments.empty(), "expected MODEL [DIMENSION=SIZE...] [THREADS...]");
  Sizes sizes;
  std::vector<int> counts;
  for (const std::string_view argument : arguments.subspan(1)) {
    const std::vector<std::string> parts = absl::StrSplit(argument, '=');
    int number = 0;
    FRIT_REQUIRE(absl::SimpleAtoi(parts.back(), &number) && number > 0, "expected a positive number in ", argument);
    parts.size() > 1 ? void(sizes[parts[0]] = number) : counts.push_back(number);
  }
  if (counts.empty()) counts = {16, 64};
  counts.insert(counts.begin(), 1);
  std::vector<Trial> trials;
  for (const int threads : counts) {
    FRIT_ASSIGN(Trial trial, Trial::Load(arguments[0], sizes, threads));
    trials.push_back(std::move(trial));
  }
  // In turn, as a shared machine's speed drifts.
  for (int run = 0; run < kRuns; ++run) {
    for (Trial& trial : trials) FRIT_TRY(trial.Run());
  }
  for (const Trial& trial : Span<const Trial>(trials).subspan(1))
    Report(trials[0].steps(), trial.steps(), trial.threads());
  return OkStatus();
}

}  // namespace
}  // namespace frit

int main(int argc, char** argv) {
  const frit::Status status = frit::Main({argv + 1, static_cast<size_t>(argc - 1)});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
