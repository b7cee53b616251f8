#include "providers/cpu/kernels/top_k.h"

#include <algorithm>

#include "providers/cpu/kernels/block_copy.h"
#include "providers/cpu/kernels/float_ranking.h"
#include "providers/cpu/kernels/ranking.h"
#include "providers/cpu/kernels/strided_copy.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {
namespace {

// Where a line starts, in a tensor that has `extent` positions along the axis.
int64_t LineStart(const Search& search, int64_t line, int64_t extent) {
  return search.stride == 1 ? line * extent : line / search.stride * extent * search.stride + line % search.stride;
}

using LineWriter = void (*)(const RunContext& run, const Search& search, int64_t line, const Candidate* best);

template <class T>
void WriteLine(const RunContext& run, const Search& search, int64_t line, const Candidate* best) {
  const int64_t stride = search.stride, k = search.k;
  const int64_t first = LineStart(search, line, k);
  const T* x = run.input<T>(0) + LineStart(search, line, search.extent);
  T* values = run.output<T>(0);
  auto* indices = run.output<int64_t>(1);
  for (int64_t i = 0; i < k && values != nullptr; ++i) values[first + i * stride] = x[best[i].index * stride];
  for (int64_t i = 0; i < k && indices != nullptr; ++i) indices[first + i * stride] = best[i].index;
}

// Many short lines of float32 with a small k, as of a classifier or a router of experts. Ranked one at a time, they
// would be all mispredicted branches.
Step AbreastStep(PrepareContext& context, const Search& search, int64_t lines) {
  // The lines of a run are evenly spaced.
  const int64_t run_length = search.stride == 1 ? lines : search.stride;
  const int64_t groups = CeilDiv(run_length, kLinesAbreast);
  const WorkerScratch<int32_t> tiles(context, (search.extent + search.k) * kLinesAbreast);
  const int64_t cost = kLinesAbreast * (search.extent * (search.k + 8) + 16 * search.k);
  return [=, transpose = Transposer(sizeof(float)), copy = RowCopy()](const RunContext& run) {
    run.pool().ForRanges(lines / run_length * groups, cost, [&](int64_t begin, int64_t end, int worker) {
      const auto [extent, stride, k, largest] = search;
      int32_t* tile = tiles.Get(run, worker);
      int32_t* best = tile + extent * kLinesAbreast;
      const int64_t input_step = stride == 1 ? extent : 1, output_step = stride == 1 ? k : 1;
      auto* values = run.output<float>(0);
      auto* indices = run.output<int64_t>(1);
      for (int64_t group = begin; group < end; ++group) {
        const int64_t skipped = group % groups * kLinesAbreast;
        const int64_t line = group / groups * run_length + skipped;
        const int64_t count = std::min(kLinesAbreast, run_length - skipped);
        const float* x = run.input<float>(0) + LineStart(search, line, extent);
        if (count < kLinesAbreast) std::fill_n(tile, extent * kLinesAbreast, 0);
        if (stride == 1) {
          transpose(x, extent, count, extent, tile, kLinesAbreast);
        } else {
          constexpr int64_t kWidth = sizeof(float);
          copy(reinterpret_cast<const std::byte*>(x), reinterpret_cast<std::byte*>(tile),
               {extent, stride * kWidth, kLinesAbreast * kWidth}, {count, kWidth, kWidth});
        }
        RankAbreast(tile, extent, k, largest, best);
        for (int64_t rank = 0, first = LineStart(search, line, k); rank < k; ++rank, first += stride) {
          const int32_t* found = best + rank * kLinesAbreast;
          for (int64_t i = 0; i < count; ++i) {
            if (values != nullptr) values[first + i * output_step] = x[i * input_step + found[i] * stride];
            if (indices != nullptr) indices[first + i * output_step] = found[i];
          }
        }
      }
    });
    return OkStatus();
  };
}

// Fewer lines than threads. Each is cut into pieces, whose winners then meet.
Step PiecewiseStep(PrepareContext& context, const Search& search, int64_t lines, int64_t pieces, Ranker rank,
                   LineWriter write) {
  const WorkerScratch<Candidate> rooms(context, std::max(search.room(), pieces * search.k));
  const size_t winners_at = context.ReserveScratch(lines * pieces * search.k * sizeof(Candidate));
  return [=, width = static_cast<int64_t>(ElementSize(context.input(0).dtype))](const RunContext& run) {
    auto* winners = run.scratch<Candidate>(winners_at);
    run.pool().ForEach(lines * pieces, [&](int64_t task, int worker) {
      const int64_t first = task % pieces * (search.extent / pieces);
      Search piece = search;
      piece.extent = task % pieces + 1 < pieces ? search.extent / pieces : search.extent - first;
      const int64_t start = LineStart(search, task / pieces, search.extent) + first * search.stride;
      Candidate* best = rooms.Get(run, worker);
      rank(run.input<std::byte>(0) + start * width, piece, nullptr, best);
      for (int64_t i = 0; i < search.k; ++i) winners[task * search.k + i] = {best[i].key, first + best[i].index};
    });
    run.pool().ForEach(lines, [&](int64_t line, int worker) {
      const Span<Candidate> finalists(winners + line * pieces * search.k, pieces * search.k);
      SortCandidates(finalists, rooms.Get(run, worker));
      write(run, search, line, finalists.data());
    });
    return OkStatus();
  };
}

}  // namespace

StatusOr<Step> PrepareTopK(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), x.rank()));
  const Search search{x.shape[axis], Strides(x.shape)[axis], context.ints(1)[0],
                      context.attributes().GetBool("largest")};
  const int64_t lines = x.count() / search.extent;
  const int64_t abreast = search.stride == 1 ? lines : search.stride;
  if (x.dtype == kFloat32 && abreast >= kLinesAbreast / 2 && search.extent <= 2048 &&
      search.extent * search.k <= 16384) {
    return AbreastStep(context, search, lines);
  }

  FRIT_ASSIGN(const Ranker rank, ChooseRanker(x.dtype));
  const LineWriter write = DispatchWidth(ElementSize(x.dtype), []<class T>() -> LineWriter { return WriteLine<T>; });
  // A piece must be long enough to repay the candidates that it adds.
  const int64_t pieces = std::min(context.threads() / lines, search.extent / 256 / (search.k + 64));
  if (pieces > 1) return PiecewiseStep(context, search, lines, pieces, rank, write);
  const WorkerScratch<Candidate> rooms(context, search.room());
  return [=, width = static_cast<int64_t>(ElementSize(x.dtype))](const RunContext& run) {
    run.pool().ForRanges(lines, 8 * search.extent + 200 * search.k, [&](int64_t begin, int64_t end, int worker) {
      Candidate* best = rooms.Get(run, worker);
      for (int64_t line = begin; line < end; ++line) {
        rank(run.input<std::byte>(0) + LineStart(search, line, search.extent) * width, search, nullptr, best);
        write(run, search, line, best);
      }
    });
    return OkStatus();
  };
}

}  // namespace frit::cpu
