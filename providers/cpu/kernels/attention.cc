// Attention in tiles, with a running softmax: memory grows with the length of the sequence, never with its square.
//
// A task is a block of rows that read the same keys: the queries of all the heads that share one key head. It packs
// a block of keys and values at a time, and passes its rows over them in strips whose scores stay in the first-level
// cache. A strip computes only the keys that some row of it can see.
//
// With bfloat16 operands, both products multiply pairs. The scores and the totals are float32 all the same.

#include "providers/cpu/kernels/attention.h"

#include <cmath>
#include <cstring>

#include "providers/cpu/kernels/attention_tiling.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/microkernels/table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/attention.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/math-inl.h"
#include "providers/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using attention::KeyRange;
using attention::kStripRows;
using attention::Row;
using attention::Tiling;

// Up to this many rows, as in a decoding step, keys are read where they lie rather than packed.
constexpr int64_t kMaxDirectRows = 3;

template <class T>
T* RowOf(T* operand, const HeadStrides& strides, int64_t batch, int64_t head, int64_t row, int64_t width = 1) {
  if (operand == nullptr) return nullptr;
  return operand + (strides.offset + batch * strides.batch + head * strides.head + row * strides.row) * width;
}

// Writes the first `count` of `floats` times `factor`. The target may be the source.
HWY_INLINE void StoreBFloat16(const float* floats, int64_t count, Floats factor, void* target) {
  const hn::Rebind<hwy::bfloat16_t, FloatTag> halves;
  const hn::Repartition<uint8_t, decltype(halves)> bytes;
  ForEachVector(count, [&](auto at) HWY_ATTR {
    const auto rounded = hn::BitCast(bytes, hn::DemoteTo(halves, hn::Mul(at.Load(floats), factor)));
    hn::StoreN(rounded, bytes, static_cast<uint8_t*>(target) + 2 * at.index, 2 * (count - at.index));
  });
}

class AttentionTask {
 public:
  AttentionTask(const AttentionProblem& problem, const Tiling& tiling, const RunContext& run, int64_t task, int worker)
      : problem_(problem),
        tiling_(tiling),
        kernels_(*tiling.kernels),
        per_word_(kernels_.depth_per_word),
        element_bytes_(static_cast<int64_t>(sizeof(float)) / per_word_),
        query_words_(problem.head_size / per_word_) {
    const size_t base = tiling.scratch + worker * tiling.worker_bytes;
    rows_ = run.scratch<Row>(base + tiling.states);
    queries_ = run.scratch<float>(base + tiling.queries);
    totals_ = run.scratch<float>(base + tiling.totals);
    packed_keys_ = run.scratch<float>(base + tiling.keys);
    packed_values_ = run.scratch<float>(base + tiling.values);
    scores_ = run.scratch<float>(base + tiling.scores);

    const int64_t batch = task / tiling.blocks / problem.kv_heads;
    const int64_t kv_head = task / tiling.blocks % problem.kv_heads;
    const int64_t first = task % tiling.blocks * tiling.block_rows;
    count_ = std::min(tiling.block_rows, tiling.rows - first);
    keys_ = RowOf(run.input<std::byte>(kKey), problem.k, batch, kv_head, 0, element_bytes_);
    values_ = RowOf(run.input<std::byte>(kValue), problem.v, batch, kv_head, 0, element_bytes_);
    LoadRows(run, batch, kv_head, first);
  }

  void Run() {
    Attend(0, count_, problem_.CanSkipHiddenKeys());
    if (!problem_.CanSkipHiddenKeys() || problem_.mask_value == kMinusInfinity) return;
    // In a row with no ordinary score, the hidden keys do have weight.
    const auto unusual = [&](int64_t r) {
      return r < count_ && rows_[r].largest <= problem_.OrdinaryScoreFloor() && rows_[r].visible.size() < problem_.keys;
    };
    for (int64_t begin = 0, end = 0; begin < count_; begin = ++end) {
      while (unusual(end)) ++end;
      if (begin < end) Attend(begin, end, /*skip_hidden=*/false);
    }
  }

 private:
  bool paired() const { return per_word_ > 1; }
  // The words that a sum over this many keys takes, with zeros up to a whole step of the tile.
  int64_t KeyWords(int64_t keys) const { return paired() ? RoundUp(CeilDiv(keys, 2), kernels_.depth_step) : keys; }

  void LoadRows(const RunContext& run, int64_t batch, int64_t kv_head, int64_t first) {
    const auto* sinks = run.input<float>(kSink);
    const bool* mask = nullptr;
    KeyRange unmasked = {0, problem_.keys};
    bool has_holes = false;
    for (int64_t r = 0, query = first / tiling_.group, member = first % tiling_.group; r < count_; ++r) {
      const int64_t head = kv_head * tiling_.group + member;
      if (const bool* own = RowOf(run.input<bool>(kMask), problem_.mask, batch, head, query); own != mask) {
        mask = own;
        unmasked = Unmasked(mask);
        has_holes = problem_.mask.column != 0 && std::memchr(mask + unmasked.begin, 0, unmasked.size()) != nullptr;
      }
      Row& row = rows_[r];
      row.visible = KeyRange{query + problem_.band_low, query + problem_.band_high + 1}.Within(unmasked);
      row.holes = has_holes ? mask : nullptr;
      row.bias = RowOf(run.input<float>(kBias), problem_.bias, batch, head, query);
      row.output = RowOf(run.output<std::byte>(0), problem_.output, batch, head, query, element_bytes_);
      row.sink = sinks != nullptr ? sinks[head] : kMinusInfinity;
      const std::byte* source = RowOf(run.input<std::byte>(kQuery), problem_.q, batch, head, query, element_bytes_);
      std::memcpy(queries_ + r * query_words_, source, query_words_ * sizeof(float));
      if (++member == tiling_.group) member = 0, ++query;
    }
  }

  // From the first key that a row of the mask shows to the last. Most of a roomy cache lies outside the band.
  KeyRange Unmasked(const bool* mask) const {
    KeyRange range = KeyRange{problem_.band_low, problem_.queries + problem_.band_high}.Within({0, problem_.keys});
    if (problem_.mask.column == 0) return problem_.keys > 0 && *mask ? range : KeyRange{};
    while (range.size() > 0 && !mask[range.end - 1]) --range.end;
    while (range.size() > 0 && !mask[range.begin]) ++range.begin;
    return range;
  }

  // The keys that rows [begin, end) need between them.
  KeyRange Needed(int64_t begin, int64_t end, bool skip_hidden) const {
    if (!skip_hidden) return {0, problem_.keys};
    KeyRange range = {problem_.keys, 0};
    for (const Row& row : Span<const Row>(rows_ + begin, end - begin)) {
      if (row.visible.size() > 0)
        range = {std::min(range.begin, row.visible.begin), std::max(range.end, row.visible.end)};
    }
    return range;
  }

  void Attend(int64_t begin, int64_t end, bool skip_hidden) {
    std::fill(totals_ + begin * tiling_.value_stride, totals_ + end * tiling_.value_stride, 0.0F);
    for (Row& row : Span<Row>(rows_ + begin, end - begin)) {
      row.largest = row.sink;
      row.sum = row.sink == kMinusInfinity ? 0 : 1;
    }
    const bool pack_keys = paired() || end - begin > kMaxDirectRows || problem_.head_size % kLanes != 0;
    // Values that few tiles read are not worth copying.
    const bool pack_values = paired() || end - begin > 2 * kTileRows || problem_.value_size % kLanes != 0;
    const KeyRange needed = Needed(begin, end, skip_hidden);
    for (int64_t first = needed.begin; first < needed.end; first += tiling_.block_keys) {
      const KeyRange block = {first, std::min(needed.end, first + tiling_.block_keys)};
      Pack(block, pack_keys, pack_values);
      for (int64_t row = begin; row < end; row += kStripRows) {
        const int64_t rows = std::min(kStripRows, end - row);
        KeyRange keys = Needed(row, row + rows, skip_hidden).Within(block);
        if (keys.size() == 0) continue;
        keys.begin -= (keys.begin - block.begin) % kTileColumns;
        pack_keys ? Score(row, rows, block, keys) : ScoreDirectly(row, rows, keys);
        for (int64_t r = 0; r < rows; ++r) Adjust(rows_[row + r], keys, scores_ + r * tiling_.block_keys);
        Weigh(row, rows, keys.size());
        Accumulate(row, rows, block, keys, pack_values);
      }
    }
    for (int64_t r = begin; r < end; ++r) Finish(rows_[r], totals_ + r * tiling_.value_stride);
  }

  void Pack(KeyRange block, bool pack_keys, bool pack_values) {
    const MatrixView keys = {keys_, problem_.head_size, block.end, problem_.k.row, /*transposed=*/true, tiling_.dtype};
    for (int64_t key = block.begin; pack_keys && key < block.end; key += kTileColumns) {
      kernels_.pack(keys, 0, keys.depth, key, packed_keys_ + (key - block.begin) * query_words_);
    }
    const MatrixView values = {values_, block.end, problem_.value_size, problem_.v.row, false, tiling_.dtype};
    const int64_t words = KeyWords(block.size());
    for (int64_t column = 0; pack_values && column < values.columns; column += kTileColumns) {
      kernels_.pack(values, block.begin, words * per_word_, column, packed_values_ + column * words);
    }
  }

  void Score(int64_t row, int64_t rows, KeyRange block, KeyRange keys) {
    const int64_t depth = query_words_;
    for (int64_t key = keys.begin; key < keys.end; key += kTileColumns) {
      kernels_.multiply(rows, queries_ + row * depth, depth,
                        {.columns = PanelWidth(keys.end - key),
                         .depth = depth,
                         .panel = packed_keys_ + (key - block.begin) * depth,
                         .panel_stride = PanelWidth(block.end - key),
                         .scale = problem_.scale,
                         .result = scores_ + (key - keys.begin),
                         .result_stride = tiling_.block_keys});
    }
  }

  // Bound by memory, so each key's value is fetched alongside it.
  void ScoreDirectly(int64_t row, int64_t rows, KeyRange keys) {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    constexpr int64_t kKeysAhead = 8;
    const int64_t depth = problem_.head_size;
    const auto *all_keys = static_cast<const float*>(keys_), *values = static_cast<const float*>(values_);
    for (int64_t j = keys.begin; j < keys.end; ++j) {
      const float* key = all_keys + j * problem_.k.row;
      const float* later = all_keys + std::min(j + kKeysAhead, problem_.keys - 1) * problem_.k.row;
      for (int64_t c = 0; c < depth; c += kLine) __builtin_prefetch(later + c);
      for (int64_t c = 0; c < problem_.value_size; c += kLine) __builtin_prefetch(values + j * problem_.v.row + c);
      for (int64_t r = 0; r < rows; ++r) {
        const float* query = queries_ + (row + r) * depth;
        Floats sum = Splat(0);
        for (int64_t c = 0; c < depth; c += kLanes) {
          sum = hn::MulAdd(hn::LoadU(kFloats, key + c), hn::LoadU(kFloats, query + c), sum);
        }
        scores_[r * tiling_.block_keys + j - keys.begin] = problem_.scale * hn::ReduceSum(kFloats, sum);
      }
    }
  }

  // Applies the soft cap, the bias and the mask to one row's scores for `keys`.
  void Adjust(const Row& row, KeyRange keys, float* scores) const {
    if (const Floats cap = Splat(problem_.softcap); problem_.softcap > 0) {
      ForEachVector(keys.size(),
                    [&](auto at) HWY_ATTR { at.Store(hn::Mul(Tanh(hn::Div(at.Load(scores), cap)), cap), scores); });
    }
    if (const float* bias = row.bias; bias != nullptr) {
      const bool per_key = problem_.bias.column != 0;
      ForEachVector(keys.size(), [&](auto at) HWY_ATTR {
        at.Store(hn::Add(at.Load(scores), per_key ? at.Load(bias + keys.begin) : Splat(*bias)), scores);
      });
    }
    const KeyRange visible = row.visible.Within(keys);
    if (visible.size() < keys.size()) {
      Hide(scores, visible.begin - keys.begin);
      Hide(scores + (visible.end - keys.begin), keys.end - visible.end);
    }
    if (row.holes != nullptr)
      HideWhereFalse(scores + (visible.begin - keys.begin), row.holes + visible.begin, visible.size());
  }

  HWY_INLINE Floats Hidden(Floats scores) const {
    return problem_.mask_replaces ? Splat(problem_.mask_value) : hn::Add(scores, Splat(problem_.mask_value));
  }

  void Hide(float* scores, int64_t count) const {
    ForEachVector(count, [&](auto at) HWY_ATTR { at.Store(Hidden(at.Load(scores)), scores); });
  }

  void HideWhereFalse(float* scores, const bool* mask, int64_t count) const {
    const hn::Rebind<uint8_t, FloatTag> bytes;
    const hn::RebindToSigned<FloatTag> integers;
    ForEachVector(count, [&](auto at) HWY_ATTR {
      const auto flags =
          hn::LoadN(bytes, reinterpret_cast<const uint8_t*>(mask) + at.index, std::min(kLanes, count - at.index));
      const auto hidden = hn::RebindMask(kFloats, hn::Eq(hn::PromoteTo(integers, flags), hn::Zero(integers)));
      at.Store(hn::IfThenElse(hidden, Hidden(at.Load(scores)), at.Load(scores)), scores);
    });
  }

  // Turns scores into weights relative to each row's largest score so far, and rescales what came before.
  HWY_NOINLINE void Weigh(int64_t first, int64_t rows, int64_t count) {
    // The rows go through each stage together, so that their chains of dependent steps overlap.
    float largest[kStripRows];
    for (int64_t r = 0; r < rows; ++r) largest[r] = Largest(scores_ + r * tiling_.block_keys, count);
    for (int64_t r = 0; r < rows; ++r) {
      Row& row = rows_[first + r];
      if (largest[r] <= row.largest) continue;
      if (row.sum != 0) {
        const Floats factor = ExpOfNonPositive(Splat(row.largest - largest[r]));
        float* totals = totals_ + (first + r) * tiling_.value_stride;
        ForEachVector(tiling_.value_stride,
                      [&](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(totals), factor), totals); });
        row.sum *= hn::GetLane(factor);
      }
      row.largest = largest[r];
    }
    for (int64_t r = 0; r < rows; ++r) {
      Row& row = rows_[first + r];
      float* scores = scores_ + r * tiling_.block_keys;
      // While all scores are -infinity, their weights must be zero rather than NaN.
      const Floats shift = Splat(row.largest == kMinusInfinity ? 0 : row.largest);
      Floats sum = Splat(0);
      ForEachVector(count, [&](auto at) HWY_ATTR {
        const Floats weights = ExpOfNonPositive(hn::Sub(at.Load(scores), shift));
        at.Store(weights, scores);
        sum = hn::Add(sum, at.Pad(weights, 0));
      });
      row.sum += hn::ReduceSum(kFloats, sum);
      // Another core has often read these last.
      for (int64_t at = 0; at < problem_.value_size * element_bytes_; at += kAlignment) {
        __builtin_prefetch(row.output + at, 1, 2);
      }
    }
  }

  void Accumulate(int64_t row, int64_t rows, KeyRange block, KeyRange keys, bool packed) {
    const int64_t words = KeyWords(keys.size()), skipped = (keys.begin - block.begin) / per_word_;
    for (int64_t r = 0; paired() && r < rows; ++r) {
      float* weights = scores_ + r * tiling_.block_keys;
      std::fill(weights + keys.size(), weights + 2 * words, 0.0F);
      StoreBFloat16(weights, 2 * words, Splat(1), weights);
    }
    for (int64_t column = 0; column < problem_.value_size; column += kTileColumns) {
      const int64_t width = PanelWidth(problem_.value_size - column);
      float* totals = totals_ + row * tiling_.value_stride + column;
      kernels_.multiply(rows, scores_, tiling_.block_keys,
                        {.columns = width,
                         .depth = words,
                         .panel = packed ? packed_values_ + column * KeyWords(block.size()) + skipped * width
                                         : static_cast<const float*>(values_) + keys.begin * problem_.v.row + column,
                         .panel_stride = packed ? width : problem_.v.row,
                         .addend = totals,
                         .addend_stride = tiling_.value_stride,
                         .result = totals,
                         .result_stride = tiling_.value_stride});
    }
  }

  void Finish(const Row& row, const float* totals) const {
    if (!(row.sum > 0) && (problem_.nan_to_zero || problem_.keys == 0)) {
      std::memset(row.output, 0, problem_.value_size * element_bytes_);
      return;
    }
    const Floats factor = Splat(1 / row.sum);
    if (paired()) return StoreBFloat16(totals, problem_.value_size, factor, row.output);
    auto* output = reinterpret_cast<float*>(row.output);
    ForEachVector(problem_.value_size, [&](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(totals), factor), output); });
  }

  const AttentionProblem& problem_;
  const Tiling& tiling_;
  const FloatMicrokernels& kernels_;
  int64_t per_word_, element_bytes_, query_words_;
  int64_t count_;  // Of rows.
  const void* keys_;
  const void* values_;
  Row* rows_;
  float* queries_;
  float* totals_;  // Each row's sum of weighted values.
  float* packed_keys_;
  float* packed_values_;
  float* scores_;
};

}  // namespace

Step AttentionStep(const AttentionProblem& problem, PrepareContext& context) {
  return [problem, tiling = Tiling(problem, context)](const RunContext& run) {
    run.pool().ForEach(tiling.tasks,
                       [&](int64_t task, int worker) { AttentionTask(problem, tiling, run, task, worker).Run(); });
    return OkStatus();
  };
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(AttentionStep);

Step PrepareAttention(const AttentionProblem& problem, PrepareContext& context) {
  return HWY_DYNAMIC_DISPATCH(AttentionStep)(problem, context);
}

bool AttendsInPairs(const Node& node) {
  return node.is("frit.Attention") && node.input(kQuery)->dtype() == kBFloat16 && node.graph().keeps_half_precision &&
         node.attributes.GetInt("head_size") % 2 == 0 && CurrentMicrokernels().bfloat16_pairs != nullptr;
}

void AddAttention(KernelTable& table) {
  table.Add("frit.CachedAttention", kFloat32, PrepareCachedAttention);
  table
      .Add("frit.Attention", kFloat32 | kBFloat16,
           [](PrepareContext& context) -> StatusOr<Step> {
             return PrepareAttention(
                 DescribeAttention(context.attributes(), context.shapes(kMask + 1), context.ints(kBand)), context);
           })
      .accepts = [](const Node& node) { return node.input(kQuery)->dtype() == kFloat32 || AttendsInPairs(node); };
}

}  // namespace frit::cpu
#endif
