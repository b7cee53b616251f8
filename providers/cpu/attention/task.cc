// Attention in blocks of keys: memory grows with the length of the sequence, never with its square.
//
// A task packs a block of keys and values at a time, and passes its rows over them in strips whose scores stay in the
// first-level cache. A strip computes only the keys that some row of it can see. A task of few rows packs nothing.
//
// Blocks start at fixed positions. Each gets a softmax of its own, and they are merged in order, so a row's bits do not
// depend on the other rows, or on which task computed which block.
//
// With bfloat16 operands, both products multiply pairs. The scores and the totals are float32 all the same.

#include "providers/cpu/attention/task.h"

#include <atomic>
#include <cmath>
#include <cstring>

#include "providers/cpu/attention/key_store.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/attention/task.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/attention/direct-inl.h"
#include "providers/cpu/attention/softmax-inl.h"
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using attention::KeyRange;
using attention::KeyStore;
using attention::kStripRows;
using attention::Operands;
using attention::Partial;
using attention::Row;
using attention::Stretch;
using attention::Task;
using attention::Tiling;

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
  AttentionTask(const Tiling& tiling, const Operands& operands, const Task& task, std::byte* scratch)
      : problem_(tiling.problem),
        tiling_(tiling),
        task_(task),
        sequence_(task.sequence),
        kernels_(*tiling.kernels),
        per_word_(kernels_.depth_per_word),
        element_bytes_(static_cast<int64_t>(sizeof(float)) / per_word_),
        query_words_(problem_.head_size / per_word_),
        keys_(tiling, operands.keys, problem_.k, problem_.head_size, sequence_, task.kv_head),
        values_(tiling, operands.values, problem_.v, problem_.value_size, sequence_, task.kv_head),
        rows_(reinterpret_cast<Row*>(scratch + tiling.rows), task.rows.size),
        partial_(tiling.PartialAt(scratch + tiling.partial, kStripRows)) {
    const auto floats = [&](size_t offset) { return reinterpret_cast<float*>(scratch + offset); };
    queries_ = floats(tiling.queries);
    totals_ = floats(tiling.totals);
    gathered_ = floats(tiling.gathered);
    packed_keys_ = floats(tiling.keys);
    packed_values_ = floats(tiling.values);
    scores_ = floats(tiling.scores);
    LoadRows(operands);
  }

  void Run() {
    const bool skip_hidden = problem_.CanSkipHiddenKeys();
    if (task_.partials == nullptr) {
      Attend(rows_, skip_hidden);
    } else if (!AttendToOwnBlocks(skip_hidden)) {
      return;
    }
    if (!skip_hidden || problem_.mask_value == kMinusInfinity) return;
    // In a row with no ordinary score, the hidden keys do have weight.
    const auto unusual = [&](size_t r) {
      return r < rows_.size() && rows_[r].weights.largest <= problem_.OrdinaryScoreFloor() &&
             rows_[r].visible.size() < sequence_.keys;
    };
    for (size_t begin = 0, end = 0; begin < rows_.size(); begin = ++end) {
      while (unusual(end)) ++end;
      if (begin < end) Attend(rows_.subspan(begin, end - begin), /*skip_hidden=*/false);
    }
  }

 private:
  bool paired() const { return per_word_ > 1; }
  // The words that a sum over this many keys takes, with zeros up to a whole step of the tile.
  int64_t KeyWords(int64_t keys) const { return paired() ? RoundUp(CeilDiv(keys, 2), kernels_.depth_step) : keys; }
  KeyRange Block(int64_t index) const { return {index * tiling_.block_keys, (index + 1) * tiling_.block_keys}; }
  float* QueryOf(const Row& row) const { return queries_ + (&row - rows_.data()) * query_words_; }
  float* TotalsOf(const Row& row) const { return totals_ + (&row - rows_.data()) * tiling_.value_stride; }

  bool ReadsDirectly(Span<const Row> rows) const {
    return !paired() && rows.size() <= attention::kMaxDirectRows && problem_.head_size % direct::kSide == 0 &&
           problem_.value_size % kLanes == 0;
  }

  void LoadRows(const Operands& operands) {
    const bool* mask = nullptr;
    KeyRange unmasked = {0, sequence_.keys};
    bool has_holes = false;
    int64_t query = task_.rows.first / tiling_.group, member = task_.rows.first % tiling_.group;
    for (Row& row : rows_) {
      const int64_t head = task_.kv_head * tiling_.group + member, position = sequence_.past + query;
      const auto offset = [&](const HeadStrides& s) {
        return s.offset + sequence_.batch * s.batch + head * s.head + (sequence_.start + query) * s.row;
      };
      const auto per_key = [&]<class T>(const T* operand, const HeadStrides& s) {
        return operand == nullptr ? nullptr : operand + offset(s) + sequence_.start * s.column;
      };
      if (const bool* own = per_key(operands.mask, problem_.mask); own != mask) {
        mask = own;
        unmasked = Unmasked(mask);
        has_holes = problem_.mask.column != 0 && std::memchr(mask + unmasked.begin, 0, unmasked.size()) != nullptr;
      }
      row.visible = KeyRange{position + problem_.band_low, position + problem_.band_high + 1}.Within(unmasked);
      row.holes = has_holes ? mask : nullptr;
      row.bias = per_key(operands.bias, problem_.bias);
      row.output = static_cast<std::byte*>(operands.output) + offset(problem_.output) * element_bytes_;
      row.sink = operands.sinks != nullptr ? operands.sinks[head] : kMinusInfinity;
      std::memcpy(QueryOf(row), static_cast<const std::byte*>(operands.queries) + offset(problem_.q) * element_bytes_,
                  query_words_ * sizeof(float));
      if (++member == tiling_.group) member = 0, ++query;
    }
  }

  // From the first key that a row of the mask shows to the last. Most of a roomy cache lies outside the band.
  KeyRange Unmasked(const bool* mask) const {
    KeyRange range = sequence_.InBand(problem_);
    if (problem_.mask.column == 0) return sequence_.keys > 0 && *mask ? range : KeyRange{};
    while (range.size() > 0 && !mask[range.end - 1]) --range.end;
    while (range.size() > 0 && !mask[range.begin]) ++range.begin;
    return range;
  }

  // The keys that the rows need between them.
  KeyRange Needed(Span<const Row> rows, bool skip_hidden) const {
    if (!skip_hidden) return {0, sequence_.keys};
    KeyRange range = {sequence_.keys, 0};
    for (const Row& row : rows) {
      if (row.visible.size() > 0)
        range = {std::min(range.begin, row.visible.begin), std::max(range.end, row.visible.end)};
    }
    return range.size() > 0 ? range : KeyRange{};
  }

  void Attend(Span<Row> rows, bool skip_hidden) {
    Start(rows);
    const KeyRange needed = Needed(rows, skip_hidden);
    const bool directly = ReadsDirectly(rows);
    if (directly) FetchFirstPage(needed);
    for (int64_t index = needed.begin / tiling_.block_keys; Block(index).begin < needed.end; ++index) {
      const KeyRange block = needed.Within(Block(index));
      if (directly) {
        ComputeDirectly(rows, block, {block.end, needed.end}, partial_);
        Merge(partial_, rows);
        FetchOutputs(rows);
        continue;
      }
      Pack(block);
      for (size_t first = 0; first < rows.size(); first += kStripRows) {
        const Span<Row> strip = rows.subspan(first, kStripRows);
        const KeyRange keys = Needed(strip, skip_hidden).Within(block);
        if (keys.size() == 0) continue;
        ComputePacked(strip, block, keys, partial_);
        Merge(partial_, strip);
        if (keys.end < Block(index).end || block.end == needed.end) FetchOutputs(strip);
      }
    }
    Finish(rows);
  }

  // For a task that shares its rows, which are one strip. Returns whether it was the last, and has finished them.
  bool AttendToOwnBlocks(bool skip_hidden) {
    const int64_t count = std::ssize(rows_);
    const auto partial = [&](int64_t index) {
      return tiling_.PartialAt(task_.partials + (index - task_.all_blocks.begin) * tiling_.PartialBytes(count), count);
    };
    const KeyRange own = task_.own_blocks;
    const KeyRange needed = Needed(rows_, skip_hidden).Within({Block(own.begin).begin, Block(own.end).begin});
    const bool directly = ReadsDirectly(rows_);
    if (directly) FetchFirstPage(needed);
    for (int64_t index = own.begin; index < own.end; ++index) {
      const KeyRange block = needed.Within(Block(index));
      if (block.size() == 0) {
        std::fill_n(partial(index).weights, count, attention::Weights{kMinusInfinity, 0});
      } else if (directly) {
        ComputeDirectly(rows_, block, {block.end, needed.end}, partial(index));
      } else {
        Pack(block);
        ComputePacked(rows_, block, block, partial(index));
      }
    }
    if (std::atomic_ref(*task_.unfinished).fetch_sub(1, std::memory_order_acq_rel) > 1) return false;
    Start(rows_);
    FetchOutputs(rows_);
    for (int64_t index = task_.all_blocks.begin; index < task_.all_blocks.end; ++index) Merge(partial(index), rows_);
    Finish(rows_);
    return true;
  }

  // A sink is a key whose value is zero.
  void Start(Span<Row> rows) const {
    for (Row& row : rows) {
      row.weights = {row.sink, row.sink == kMinusInfinity ? 0.0F : 1.0F};
      if (row.weights.sum != 0) std::fill_n(TotalsOf(row), tiling_.value_stride, 0.0F);
    }
  }

  void FetchFirstPage(KeyRange keys) const {
    if (keys.size() > 0) direct::Prefetcher(keys_.Stored(KeyStore::FirstPage(keys)), 1).Finish();
  }

  // Reads the pages of the keys and then those of the values, each while it fetches the next. `later` keys follow.
  void ComputeDirectly(Span<const Row> rows, KeyRange keys, KeyRange later, const Partial& partial) {
    const int64_t count = std::ssize(rows);
    const auto scores = [&](KeyRange page) { return ScoresFrom(keys) + (page.begin - keys.begin); };
    for (KeyRange rest = keys; rest.size() > 0;) {
      const KeyRange page = KeyStore::TakePage(rest);
      const Stretch next =
          rest.size() > 0 ? keys_.Stored(KeyStore::FirstPage(rest)) : values_.Stored(KeyStore::FirstPage(keys));
      direct::Score(count, {QueryOf(rows[0]), query_words_}, keys_.Read(page, gathered_), problem_.scale,
                    {scores(page), tiling_.score_stride}, next, packed_keys_);
    }
    Weigh(rows, keys, partial);
    std::fill_n(partial.totals, count * tiling_.value_stride, 0.0F);
    for (KeyRange rest = keys; rest.size() > 0;) {
      const KeyRange page = KeyStore::TakePage(rest);
      const Stretch next = rest.size() > 0    ? values_.Stored(KeyStore::FirstPage(rest))
                           : later.size() > 0 ? keys_.Stored(KeyStore::FirstPage(later))
                                              : Stretch{reinterpret_cast<const std::byte*>(scores_)};
      direct::Accumulate(count, {scores(page), tiling_.score_stride}, values_.Read(page, gathered_),
                         {partial.totals, tiling_.value_stride}, next);
    }
  }

  void Pack(KeyRange block) {
    const auto view = [&](const Stretch& stretch, int64_t size, bool transposed) {
      return MatrixView{.data = stretch.data,
                        .depth = transposed ? size : stretch.tokens,
                        .columns = transposed ? stretch.tokens : size,
                        .stride = stretch.stride / element_bytes_,
                        .transposed = transposed,
                        .dtype = tiling_.dtype};
    };
    for (int64_t key = block.begin; key < block.end; key += kTileColumns) {
      const Stretch keys = keys_.Read({key, std::min(block.end, key + kTileColumns)}, gathered_);
      kernels_.pack(view(keys, problem_.head_size, true), 0, problem_.head_size, 0,
                    packed_keys_ + (key - block.begin) * query_words_);
    }
    const int64_t words = KeyWords(block.size());
    for (KeyRange rest = block; rest.size() > 0;) {
      const KeyRange part = values_.is_paged() ? KeyStore::FirstPage(rest) : rest;
      rest.begin = part.end;
      const MatrixView values = view(values_.Read(part, gathered_), problem_.value_size, false);
      for (int64_t column = 0; column < values.columns; column += kTileColumns) {
        const int64_t before = (part.begin - block.begin) * PanelWidth(values.columns - column);
        kernels_.pack(values, 0, KeyWords(part.size()) * per_word_, column, packed_values_ + column * words + before);
      }
    }
  }

  // For those `keys` of the packed block that the strip needs.
  void ComputePacked(Span<const Row> strip, KeyRange block, KeyRange keys, const Partial& partial) {
    keys.begin -= (keys.begin - block.begin) % kTileColumns;
    const int64_t rows = std::ssize(strip), depth = query_words_;
    float* scores = ScoresFrom(keys);
    for (int64_t key = keys.begin; key < keys.end; key += kTileColumns) {
      kernels_.multiply(rows, QueryOf(strip[0]), depth,
                        {.columns = PanelWidth(keys.end - key),
                         .depth = depth,
                         .panel = packed_keys_ + (key - block.begin) * depth,
                         .panel_stride = PanelWidth(block.end - key),
                         .scale = problem_.scale,
                         .result = scores + (key - keys.begin),
                         .result_stride = tiling_.score_stride});
    }
    Weigh(strip, keys, partial);

    const int64_t words = KeyWords(keys.size()), skipped = (keys.begin - block.begin) / per_word_;
    for (int64_t r = 0; paired() && r < rows; ++r) {
      float* weights = scores + r * tiling_.score_stride;
      std::fill(weights + keys.size(), weights + 2 * words, 0.0F);
      StoreBFloat16(weights, 2 * words, Splat(1), weights);
    }
    for (int64_t column = 0; column < problem_.value_size; column += kTileColumns) {
      const int64_t width = PanelWidth(problem_.value_size - column);
      kernels_.multiply(rows, scores, tiling_.score_stride,
                        {.columns = width,
                         .depth = words,
                         .panel = packed_values_ + column * KeyWords(block.size()) + skipped * width,
                         .panel_stride = width,
                         .result = partial.totals + column,
                         .result_stride = tiling_.value_stride});
    }
  }

  // Each key's score lies in the lane that its position gives it, since the order of a sum shows in its bits.
  float* ScoresFrom(KeyRange keys) const { return scores_ + keys.begin % kLanes; }

  void Weigh(Span<const Row> strip, KeyRange keys, const Partial& partial) const {
    float* scores = ScoresFrom(keys);
    for (size_t r = 0; r < strip.size(); ++r) {
      softmax::Adjust(problem_, strip[r], keys, scores + r * tiling_.score_stride);
    }
    const int64_t first = scores - scores_;
    softmax::Weigh(scores_, tiling_.score_stride, std::ssize(strip), {first, first + keys.size()}, partial.weights);
  }

  void Merge(const Partial& partial, Span<Row> strip) const {
    softmax::Merge(partial, strip, TotalsOf(strip[0]), tiling_.value_stride);
  }

  // Ahead of Finish, as another core has often read them last.
  void FetchOutputs(Span<const Row> rows) const {
    for (const Row& row : rows) {
      for (int64_t at = 0; at < problem_.value_size * element_bytes_; at += kAlignment) {
        __builtin_prefetch(row.output + at, 1, 2);
      }
    }
  }

  void Finish(Span<const Row> rows) const {
    for (const Row& row : rows) {
      float* totals = TotalsOf(row);
      const bool has_weight = row.weights.sum > 0;
      if (!has_weight) std::fill_n(totals, problem_.value_size, problem_.nan_to_zero || sequence_.keys == 0 ? 0 : NAN);
      const Floats factor = Splat(has_weight ? 1 / row.weights.sum : 1);
      if (paired()) {
        StoreBFloat16(totals, problem_.value_size, factor, row.output);
        continue;
      }
      auto* output = reinterpret_cast<float*>(row.output);
      ForEachVector(problem_.value_size, [&](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(totals), factor), output); });
    }
  }

  const AttentionProblem& problem_;
  const Tiling& tiling_;
  const Task& task_;
  const attention::Sequence& sequence_;
  const FloatMicrokernels& kernels_;
  int64_t per_word_, element_bytes_, query_words_;
  KeyStore keys_, values_;
  Span<Row> rows_;
  Partial partial_;
  float* queries_;
  float* totals_;  // Each row's sum of weighted values.
  float* gathered_;
  float* packed_keys_;
  float* packed_values_;
  float* scores_;
};

void RunAttentionTask(const Tiling& tiling, const Operands& operands, const Task& task, std::byte* scratch) {
  AttentionTask(tiling, operands, task, scratch).Run();
}

}  // namespace

attention::TaskFunction AttentionTaskFunction() { return RunAttentionTask; }

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(AttentionTaskFunction);

attention::TaskFunction attention::ChooseTaskFunction() { return HWY_DYNAMIC_DISPATCH(AttentionTaskFunction)(); }

}  // namespace frit::cpu
#endif
