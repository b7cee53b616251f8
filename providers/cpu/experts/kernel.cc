// frit.MixtureOfExperts. Each pair of a row and an expert that it chose gets a slot, and the slots are sorted by
// expert. An expert so reads its weights once, for all of its rows, and one that has none is never touched:
//
//   x -gather-> [slots, hidden] -up-> [slots, columns] -gate-> [slots, inner] -down-> [slots, hidden] -mix-> y
//
// The routing decides only where each expert's slots begin. There are always rows * top_k of them, so one plan serves
// every routing.

#include "providers/cpu/experts/kernel.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/experts/projection.h"
#include "providers/cpu/experts/router.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {
namespace {

using namespace ops::experts;

// More rows than this go in rounds, which bounds the scratch memory.
constexpr int64_t kRoundRows = 1024;
// Fetching an expert's weights takes as long as multiplying about this many rows by them.
constexpr int64_t kFetchCost = 4;

// What happens to one row between the two projections.
class Gate {
 public:
  explicit Gate(const Attributes& attributes)
      : gating_(attributes.GetString("gating")),
        alpha_(attributes.GetFloat("alpha")),
        beta_(attributes.GetFloat("beta")),
        limit_(attributes.Has("limit") ? attributes.GetFloat("limit") : std::numeric_limits<float>::infinity()) {
    const std::string& name = attributes.GetString("activation");
    if (!name.empty())
      activate_ = FindFunction(name == "relu" ? "Relu" : name == "silu" ? "Silu" : "GeluTanh", kFloat32);
  }

  void Apply(const float* projected, float* result, int64_t inner) const {
    if (gating_.empty()) {
      std::copy_n(projected, inner, result);
      Activate(result, inner);
    } else if (gating_ == "halves") {
      Multiply<1>(projected, projected + inner, result, inner);
    } else {
      Multiply<2>(projected, projected + 1, result, inner);
    }
  }

 private:
  void Activate(float* values, int64_t count) const {
    if (activate_ != nullptr) activate_({{values}, values, count}, {.alpha = alpha_});
  }

  template <int kStride>
  void Multiply(const float* gates, const float* values, float* result, int64_t count) const {
    const float limit = limit_, beta = beta_;
    for (int64_t i = 0; i < count; ++i) result[i] = std::min(gates[i * kStride], limit);
    Activate(result, count);
    for (int64_t i = 0; i < count; ++i) result[i] *= std::min(std::max(values[i * kStride], -limit), limit) + beta;
  }

  std::string gating_;
  float alpha_, beta_, limit_;
  ElementFunction activate_ = nullptr;
};

// The scratch memory of one round.
struct Slots {
  Choice* choices;     // [rows, top_k]
  int32_t* of_choice;  // [rows, top_k]: the slot of each.
  int32_t* rows;       // [slots]: the row in each.
  int32_t* starts;     // [experts + 1]: each expert's first slot.
  int32_t* light;      // [experts]: those that one thread runs alone.
  float* hidden;       // [slots, hidden]: the rows, and then their results.
  float* projected;    // [slots, columns]
  float* inner;        // [slots, inner]

  int64_t count(int64_t expert) const { return starts[expert + 1] - starts[expert]; }
};

class ExpertsKernel final : public Kernel {
 public:
  ExpertsKernel(const Node& node, ExpertProjection up, ExpertProjection down)
      : router_(node.attributes, up.experts()), gate_(node.attributes), up_(std::move(up)), down_(std::move(down)) {}

  static bool Accepts(const Node& node) {
    for (size_t input = 0; input < node.inputs().size(); ++input) {
      if (IsExpertWeight(node, input) && node.input(input)->constant() == nullptr) return false;
    }
    // Only then has the shape rule checked the weights.
    return node.output()->has_shape();
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    const int64_t hidden = node.input(kDown)->constant()->shape()[1];
    FRIT_ASSIGN(ExpertProjection up, ExpertProjection::Pack(store, node, kUp, hidden));
    const int64_t inner = up.columns() / (node.attributes.GetString("gating").empty() ? 1 : 2);
    FRIT_ASSIGN(ExpertProjection down, ExpertProjection::Pack(store, node, kDown, inner));
    return std::make_unique<ExpertsKernel>(node, std::move(up), std::move(down));
  }

  bool HasPacked(size_t input) const override { return IsWeight(input); }
  size_t packed_bytes() const override { return up_.bytes() + down_.bytes(); }
  static bool IsWeight(size_t input) {
    return input >= kUp && input != IndexOf(kUp, kBias) && input != IndexOf(kDown, kBias);
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const int64_t rows = context.input(kRows).count() / up_.depth();
    const int64_t round_rows = CeilDiv(rows, CeilDiv(rows, kRoundRows));
    const int64_t count = round_rows * router_.top_k();
    const size_t choices = context.ReserveScratch(count * sizeof(Choice));
    const auto reserve = [&](int64_t words) { return context.ReserveScratch(words * sizeof(float)); };
    const size_t of_choice = reserve(count), slot_rows = reserve(count);
    const size_t starts = reserve(router_.experts() + 1), light = reserve(router_.experts());
    const size_t hidden = reserve(count * up_.depth()), projected = reserve(count * up_.columns());
    const size_t inner = reserve(count * down_.depth());
    const size_t shared = context.ReserveScratch(ProductBytes(round_rows, context.threads()));
    const int64_t light_rows = MostLightRows(count, std::min(count, router_.experts()), context.threads());
    const WorkerScratch<std::byte> own(context, ProductBytes(std::clamp<int64_t>(light_rows, 1, round_rows), 1));

    return [=, this](const RunContext& run) {
      const Slots slots = {run.scratch<Choice>(choices),    run.scratch<int32_t>(of_choice),
                           run.scratch<int32_t>(slot_rows), run.scratch<int32_t>(starts),
                           run.scratch<int32_t>(light),     run.scratch<float>(hidden),
                           run.scratch<float>(projected),   run.scratch<float>(inner)};
      for (int64_t first = 0; first < rows; first += round_rows) {
        const int64_t round = std::min(round_rows, rows - first);
        Route(run, first, round, slots);
        RunExperts(run, run.input<float>(kRows) + first * up_.depth(), slots, run.scratch<std::byte>(shared), own);
        Mix(slots, round, run.output<float>(0) + first * up_.depth(), run.pool());
      }
      return OkStatus();
    };
  }

 private:
  // An expert is light if it is at most half of a thread's work.
  static int64_t MostLightRows(int64_t slots, int64_t busy_experts, int threads) {
    return (slots + busy_experts * kFetchCost) / (2 * threads) - kFetchCost;
  }

  uint64_t ProductBytes(int64_t rows, int threads) const {
    return std::max(up_.ScratchBytes(rows, threads), down_.ScratchBytes(rows, threads));
  }

  // Makes the choices, and gives them their slots by a counting sort.
  void Route(const RunContext& run, int64_t first_row, int64_t rows, const Slots& slots) const {
    const int64_t experts = router_.experts(), top_k = router_.top_k();
    const auto *logits = run.input<float>(kLogits), *shares = run.input<float>(kShares);
    run.pool().ForRanges(rows, 32 * experts, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t offset = (first_row + row) * experts;
        router_.Choose(logits + offset, shares != nullptr ? shares + offset : nullptr, slots.choices + row * top_k);
      }
    });
    std::fill_n(slots.starts, experts + 1, 0);
    for (int64_t i = 0; i < rows * top_k; ++i) ++slots.starts[slots.choices[i].expert];
    std::partial_sum(slots.starts, slots.starts + experts + 1, slots.starts);
    for (int64_t i = rows * top_k - 1; i >= 0; --i) {
      slots.of_choice[i] = --slots.starts[slots.choices[i].expert];
      slots.rows[slots.of_choice[i]] = static_cast<int32_t>(i / top_k);
    }
  }

  // All threads work on a heavy expert together. The light ones are dealt out whole, which saves their products the
  // cost of a parallel loop each. The bits are the same either way.
  void RunExperts(const RunContext& run, const float* x, const Slots& slots, std::byte* shared,
                  const WorkerScratch<std::byte>& own) const {
    const int64_t experts = router_.experts();
    int64_t busy = 0, light = 0;
    for (int64_t expert = 0; expert < experts; ++expert) busy += slots.count(expert) > 0 ? 1 : 0;
    const int64_t light_rows = MostLightRows(slots.starts[experts], busy, run.pool().threads());
    for (int32_t expert = 0; expert < experts; ++expert) {
      if (slots.count(expert) == 0) continue;
      if (slots.count(expert) > light_rows) {
        RunExpert(run, expert, x, slots, run.pool(), shared);
      } else {
        slots.light[light++] = expert;
      }
    }
    run.pool().ForEach(light, [&](int64_t task, int worker) {
      ThreadPool alone(1);
      RunExpert(run, slots.light[task], x, slots, alone, own.Get(run, worker));
    });
  }

  void RunExpert(const RunContext& run, int64_t expert, const float* x, const Slots& slots, ThreadPool& pool,
                 std::byte* scratch) const {
    const int64_t first = slots.starts[expert], rows = slots.count(expert);
    const int64_t width = up_.depth(), columns = up_.columns(), depth = down_.depth();
    float* hidden = slots.hidden + first * width;
    float* projected = slots.projected + first * columns;
    float* inner = slots.inner + first * depth;
    pool.ForRanges(rows, 4 * width, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) std::copy_n(x + slots.rows[first + i] * width, width, hidden + i * width);
    });
    up_.Multiply(expert, hidden, rows, run.input<float>(IndexOf(kUp, kBias)), projected, pool, scratch);
    pool.ForRanges(rows, 32 * depth, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) gate_.Apply(projected + i * columns, inner + i * depth, depth);
    });
    down_.Multiply(expert, inner, rows, run.input<float>(IndexOf(kDown, kBias)), hidden, pool, scratch);
  }

  void Mix(const Slots& slots, int64_t rows, float* y, ThreadPool& pool) const {
    const int64_t width = up_.depth(), top_k = router_.top_k();
    pool.ForRanges(rows, 4 * top_k * width, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin * top_k; i < end * top_k; ++i) {
        float* sum = y + i / top_k * width;
        if (i % top_k == 0) std::fill_n(sum, width, 0.0F);
        const float* result = slots.hidden + slots.of_choice[i] * width;
        const float share = slots.choices[i].share;
        for (int64_t c = 0; c < width; ++c) sum[c] += share * result[c];
      }
    });
  }

  Router router_;
  Gate gate_;
  ExpertProjection up_, down_;
};

}  // namespace

bool IsExpertWeight(const Node& node, size_t input) {
  return node.is("frit.MixtureOfExperts") && node.input(input) != nullptr && ExpertsKernel::IsWeight(input);
}

void AddMixtureOfExperts(KernelTable& table) {
  table.AddFactory("frit.MixtureOfExperts", kFloat32, ExpertsKernel::Create).accepts = ExpertsKernel::Accepts;
}

}  // namespace frit::cpu
