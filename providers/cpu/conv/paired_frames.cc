#include "providers/cpu/conv/paired_frames.h"

#include <algorithm>
#include <vector>

#include "providers/cpu/conv/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/paired_frames.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// A sum of neighbouring hops, of the signal or of the filters, from hop `first` on.
struct Blend {
  int64_t first;
  absl::InlinedVector<float, 3> factors;
};

// One matrix product, which is added to one of the two sums of a pair of frames.
struct Term {
  Blend signal, filters;
  int64_t sum, depth;
};

// With d for the signal's hops and g for the filters', the sums are
//   a = (d1 + d2) (g0 + g1 + g2) / 2,   b = (d2 - d1) (g0 - g1 + g2) / 2
// and the frames
//   a + b + (d0 - d2) g0,   a - b + (d3 - d1) g2.
// For two hops, a = d1 (g0 + g1), and the frames add (d0 - d1) g0 and (d2 - d1) g1. Anything less is summed directly.
struct Terms {
  Terms(int64_t window, int64_t hop) {
    int64_t h = 0;
    for (; (h + 3) * hop <= window; h += 3) {
      shared.push_back({{h + 1, {1, 1}}, {h, {0.5, 0.5, 0.5}}, 0, hop});
      shared.push_back({{h + 1, {-1, 1}}, {h, {0.5, -0.5, 0.5}}, 1, hop});
      own.push_back({{h, {1, 0, -1}}, {h, {1}}, 0, hop});
      own.push_back({{h + 1, {-1, 0, 1}}, {h + 2, {1}}, 1, hop});
    }
    if ((h + 2) * hop <= window) {
      shared.push_back({{h + 1, {1}}, {h, {1, 1}}, 0, hop});
      own.push_back({{h, {1, -1}}, {h, {1}}, 0, hop});
      own.push_back({{h + 1, {-1, 1}}, {h + 1, {1}}, 1, hop});
      h += 2;
    }
    for (int64_t frame = 0; frame < 2 && h * hop < window; ++frame)
      own.push_back({{h + frame, {1}}, {h, {1}}, frame, window - h * hop});
    for (const auto* terms : {&shared, &own}) {
      for (const Term& term : *terms) depth += term.depth;
    }
  }

  std::vector<Term> shared, own;
  int64_t depth = 0;
};

// Writes whole vectors.
void Mix(const Blend& blend, const float* hops, int64_t hop, int64_t count, float* target) {
  const float* source = hops + blend.first * hop;
  const size_t hops_mixed = blend.factors.size();
  const Floats first = Splat(blend.factors[0]);
  const Floats middle = Splat(blend.factors[hops_mixed / 2]);
  const Floats last = Splat(blend.factors.back());
  ForEachVector(count, [&](auto at) HWY_ATTR {
    Floats sum = hn::Mul(at.Load(source), first);
    if (hops_mixed > 1) sum = hn::MulAdd(at.Load(source + hop), middle, sum);
    if (hops_mixed > 2) sum = hn::MulAdd(at.Load(source + 2 * hop), last, sum);
    hn::StoreU(sum, kFloats, target + at.index);
  });
}

ConvWindow PairWindow(ConvWindow window) {
  window[2].output = CeilDiv(window[2].output, 2);
  window[2].kernel += window[2].stride;
  window[2].stride *= 2;
  return window;
}

class PairedFrames {
 public:
  PairedFrames(const ConvProblem& problem, PrepareContext& context)
      : problem_(problem),
        hop_(problem.window[2].stride * problem.channels),
        window_(problem.window[2].kernel * problem.channels),
        terms_(window_, hop_),
        pairs_(PairWindow(problem.window), problem.batch, problem.channels, true),
        row_stride_(terms_.depth + kLanes),
        // A block fits the second-level cache if it can, but must repay the mixing of each panel.
        schedule_(context, pairs_.count(), std::clamp<int64_t>((12 << 10) / row_stride_, 8, 16) * kTileRows,
                  CeilDiv(problem.filters, kTileColumns), terms_.depth * problem.filters),
        border_(context, pairs_.border_size()),
        rows_(context, schedule_.largest_block() * row_stride_),
        panel_(context, hop_ * kTileColumns),
        sums_(context, schedule_.largest_block() * kPairSize) {}

  void operator()(const ConvOperands& operands, const RunContext& run) const {
    schedule_.Run(
        run,
        [&](const Part& block, int worker) {
          MixSignal(operands.image, block, border_.Get(run, worker), rows_.Get(run, worker));
        },
        [&](const Part& block, int64_t panel, int worker) {
          const int64_t column = panel * kTileColumns;
          Multiply(operands, block.size, column, rows_.Get(run, worker), panel_.Get(run, worker),
                   sums_.Get(run, worker));
          Deliver(operands, block, column, sums_.Get(run, worker));
        });
  }

 private:
  static constexpr int64_t kPairSize = 2 * kTileColumns;

  void MixSignal(const float* signal, const Part& block, float* border, float* rows) const {
    Patches::Cursor cursor = pairs_.Seek(block.first);
    for (int64_t row = 0; row < block.size; ++row) {
      const float* hops = nullptr;
      float* free_border = border;
      pairs_.Locate(signal, cursor, 1, &hops, 1, free_border);
      float* target = rows + row * row_stride_;
      for (const auto* terms : {&terms_.shared, &terms_.own}) {
        for (const Term& term : *terms) {
          Mix(term.signal, hops, hop_, term.depth, target);
          target += term.depth;
        }
      }
    }
  }

  void Multiply(const ConvOperands& operands, int64_t pairs, int64_t column, const float* rows, float* mixed,
                float* sums) const {
    const int64_t width = PanelWidth(problem_.filters - column);
    const float* panel = operands.packed + column * window_;
    alignas(kAlignment) float bias[kTileColumns] = {};
    if (operands.epilogue.bias != nullptr)
      std::copy_n(operands.epilogue.bias + column, std::min(width, problem_.filters - column), bias);
    Tile tile{.columns = width, .panel_stride = width, .result_stride = kPairSize};
    const auto add = [&](const Term& term, const float* weights, bool starts) HWY_ATTR {
      tile.depth = term.depth;
      tile.panel = weights;
      tile.result = sums + term.sum * kTileColumns;
      tile.addend = !starts ? tile.result : term.sum == 0 ? bias : nullptr;
      tile.addend_stride = starts ? 0 : kPairSize;
      MultiplyRows(pairs, rows, row_stride_, tile);
      rows += term.depth;
    };
    bool started[2] = {};
    for (const Term& term : terms_.shared) {
      Mix(term.filters, panel, hop_ * width, hop_ * width, mixed);
      add(term, mixed, !std::exchange(started[term.sum], true));
    }
    for (float* pair = sums; pair < sums + pairs * kPairSize; pair += kPairSize) {
      for (int64_t c = 0; c < width; c += kLanes) {
        const Floats a = hn::Load(kFloats, pair + c);
        const Floats b = started[1] ? hn::Load(kFloats, pair + kTileColumns + c) : Splat(0);
        hn::Store(hn::Add(a, b), kFloats, pair + c);
        hn::Store(hn::Sub(a, b), kFloats, pair + kTileColumns + c);
      }
    }
    // Meanwhile the next panel arrives.
    const int64_t share = column + width < problem_.filters ? window_ * kLanes / std::ssize(terms_.own) : 0;
    const float* next = panel + window_ * width;
    const int64_t vectors = share > 0 ? PanelWidth(problem_.filters - column - width) / kLanes : 0;
    for (const Term& term : terms_.own) {
      tile.prefetch = std::exchange(next, next + share * vectors);
      tile.prefetch_bytes = share * vectors * static_cast<int64_t>(sizeof(float));
      add(term, panel + term.filters.first * hop_ * width, false);
    }
  }

  void Deliver(const ConvOperands& operands, const Part& block, int64_t column, const float* sums) const {
    const int64_t frames = problem_.window[2].output;
    const int64_t per_row = CeilDiv(frames, 2);
    const int64_t columns = std::min(kTileColumns, problem_.filters - column);
    const bool finishes =
        operands.epilogue.activation.kind != Activation::Kind::kNone || operands.epilogue.residual != nullptr;
    int64_t frame = block.first % per_row * 2;
    int64_t offset = (block.first / per_row * frames + frame) * problem_.filters + column;
    for (int64_t i = 0; i < 2 * block.size; ++i, sums += kTileColumns) {
      // The last pair of a row may have one frame.
      if (frame < frames) {
        float* result = operands.result + offset;
        ForEachVector(columns, [&](auto at) HWY_ATTR { at.Store(at.Load(sums), result); });
        if (finishes) FinishRow(operands.epilogue, offset, result, columns);
        // A later panel's part of the frame.
        if (column + 2 * kTileColumns < problem_.filters) __builtin_prefetch(result + 2 * kTileColumns);
        offset += problem_.filters;
      }
      if (++frame == 2 * per_row) frame = 0;
    }
  }

  ConvProblem problem_;
  int64_t hop_, window_;  // In floats.
  Terms terms_;
  Patches pairs_;
  int64_t row_stride_;
  BlockSchedule schedule_;
  WorkerScratch<float> border_, rows_, panel_, sums_;
};

ConvStep PreparePairedFrames(const ConvProblem& problem, PrepareContext& context) {
  return PairedFrames(problem, context);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(PreparePairedFrames);

ConvStep PairedFramesStep(const ConvProblem& problem, PrepareContext& context) {
  return HWY_DYNAMIC_DISPATCH(PreparePairedFrames)(problem, context);
}

bool SuitsPairedFrames(const ConvProblem& problem) {
  const auto& [depth, height, width] = problem.window;
  const bool overlaps =
      depth.kernel == 1 && height.kernel == 1 && width.dilation == 1 && width.kernel >= 2 * width.stride;
  // Shorter sums, fewer filters or fewer frames would not repay the mixing.
  return overlaps && problem.groups == 1 && FillsResult(problem) && width.stride > 1 &&
         width.stride * problem.channels >= 64 && problem.filters >= 64 && width.output >= 8 &&
         problem.batch * depth.output * height.output * width.output >= 64 && width.kernel * problem.channels <= 8192;
}

}  // namespace frit::cpu
#endif
