// Each head has a state S of [key_size, value_size], and each token does this to it:
//
//   S = keep * S                      the decay, for each row or for all
//   change = beta * (value - key S)   or just the value, without the delta rule
//   S += key' change
//   output = scale * query S
//
// The columns of S never meet. So a task takes a strip of them through all the tokens, which gives work to many more
// threads than there are heads, and the strip stays in the first-level cache. A token is one pass over the strip: as
// each row is rewritten, it is added to this token's output and to what the next token's key recalls.

#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/linear_attention.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/cache_control.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

struct Problem {
  int64_t batch, length, kv_heads, group, key_size, value_size;
  int64_t decay_width, beta_width;  // Zero for an input that is left out.
  float scale;
};

// Three rows of a strip are in registers, and 128 rows of it take at most 16 kB.
constexpr int64_t kStripVectors = std::min<int64_t>(4, 32 / kLanes);
constexpr int64_t kStripColumns = kStripVectors * kLanes;
constexpr int64_t kLineFloats = 16;

struct Row {
  static HWY_INLINE Row Zeros() {
    Row row;
    for (Floats& part : row.parts) part = hn::Zero(kFloats);
    return row;
  }

  Floats parts[kStripVectors];
};

template <class T>
struct Strip {
  T* data;
  int64_t stride;
};

// The sum of the rows, each times its weight.
HWY_INLINE Row Read(Strip<const float> strip, const float* weights, int64_t rows) {
  Row sum = Row::Zeros();
  for (int64_t r = 0; r < rows; ++r, strip.data += strip.stride) {
    for (int64_t v = 0; v < kStripVectors; ++v) {
      sum.parts[v] = hn::MulAdd(Splat(weights[r]), hn::LoadU(kFloats, strip.data + v * kLanes), sum.parts[v]);
    }
  }
  return sum;
}

// A number for each row. The probe is the next token's key times its decay.
struct Factors {
  const float* keep;
  const float* key;
  const float* query;
  const float* probe;
};

// `from` and `to` may be the same. Gives what the query reads of the new state and, if wanted, what the probe recalls.
template <bool kRecalls>
HWY_NOINLINE void Update(Strip<const float> from, Strip<float> to, int64_t rows, const Factors& given,
                         const Row& HWY_RESTRICT change, Row& output, Row& recalled) {
  const Factors factors = given;
  Row read = Row::Zeros(), probed = Row::Zeros();
  for (int64_t r = 0; r < rows; ++r, from.data += from.stride, to.data += to.stride) {
    const Floats keep = Splat(factors.keep[r]), key = Splat(factors.key[r]);
    Row row;
    for (int64_t v = 0; v < kStripVectors; ++v) {
      row.parts[v] = hn::MulAdd(key, change.parts[v], hn::Mul(keep, hn::LoadU(kFloats, from.data + v * kLanes)));
    }
    for (int64_t v = 0; v < kStripVectors; ++v) hn::StoreU(row.parts[v], kFloats, to.data + v * kLanes);
    const Floats query = Splat(factors.query[r]);
    for (int64_t v = 0; v < kStripVectors; ++v) read.parts[v] = hn::MulAdd(query, row.parts[v], read.parts[v]);
    if constexpr (kRecalls) {
      const Floats probe = Splat(factors.probe[r]);
      for (int64_t v = 0; v < kStripVectors; ++v) probed.parts[v] = hn::MulAdd(probe, row.parts[v], probed.parts[v]);
    }
  }
  for (int64_t v = 0; v < kStripVectors; ++v) {
    output.parts[v] = read.parts[v];
    recalled.parts[v] = probed.parts[v];
  }
}

// Fills in a token's decay of each row, and its key times that. `slot` counts the heads of all tokens.
HWY_INLINE void Decay(const Problem& p, const RunContext& run, int64_t slot, float* keep, float* probe) {
  const float* key = run.input<float>(kKey) + slot * p.key_size;
  const float* decay = run.input<float>(kDecay);
  const bool is_per_row = p.decay_width > p.kv_heads;
  const Floats shared = Splat(p.decay_width == p.kv_heads ? std::exp(decay[slot]) : 1);
  ForEachVector(p.key_size, [&](auto at) HWY_ATTR {
    const Floats share = is_per_row ? Exp(at.Load(decay + slot * p.key_size)) : shared;
    at.Store(share, keep);
    at.Store(hn::Mul(share, at.Load(key)), probe);
  });
}

// A head's tokens lie too far apart for the processor to foresee them.
HWY_INLINE void Prefetch(const float* data, int64_t count) {
  for (int64_t i = 0; i < count; i += kLineFloats) hwy::Prefetch(data + i);
}

// The lanes of vector `v` that lie within a row of `columns`.
HWY_INLINE PartialVector PartOfRow(int64_t v, int64_t columns) {
  return {std::min(v * kLanes, columns), std::clamp<int64_t>(columns - v * kLanes, 0, kLanes)};
}

// Takes one strip of one state through its sequence. `scratch` holds key_size * (kStripColumns + 3) floats.
void Advance(const Problem& p, const RunContext& run, int64_t state, int64_t first_column, float* scratch) {
  const int64_t rows = p.key_size, columns = std::min(kStripColumns, p.value_size - first_column);
  const int64_t offset = state * rows * p.value_size + first_column;
  const auto* past = run.input<float>(kPastState);
  auto* present = run.output<float>(1);
  const Strip<float> own = {scratch, kStripColumns};
  float* keep = scratch + rows * kStripColumns;
  float* next_keep = keep + rows;
  float* probe = next_keep + rows;

  // The first token reads a whole strip where it is, and the last writes it where it belongs.
  const bool is_whole = columns == kStripColumns;
  Strip<const float> from = {own.data, own.stride};
  if (past != nullptr && is_whole) {
    from = {past + offset, p.value_size};
  } else {
    std::fill_n(own.data, rows * own.stride, 0.0F);
    for (int64_t r = 0; past != nullptr && r < rows; ++r)
      std::copy_n(past + offset + r * p.value_size, columns, own.data + r * own.stride);
  }

  const bool is_delta = p.beta_width > 0;
  int64_t token = state / p.kv_heads * p.length, slot = token * p.kv_heads + state % p.kv_heads;
  Row recalled = Row::Zeros();
  if (p.length > 0) Decay(p, run, slot, keep, probe);
  if (p.length > 0 && is_delta) recalled = Read(from, probe, rows);
  for (int64_t left = p.length - 1; left >= 0; --left, ++token, slot += p.kv_heads) {
    const float* key = run.input<float>(kKey) + slot * rows;
    const float* queries = run.input<float>(kQuery) + slot * p.group * rows;
    const float* value = run.input<float>(kValue) + slot * p.value_size + first_column;
    float* outputs = run.output<float>(0) + slot * p.group * p.value_size + first_column;
    if (left > 0) Decay(p, run, slot + p.kv_heads, next_keep, probe);
    if (left > 1) {
      Prefetch(key + 2 * p.kv_heads * rows, rows);
      Prefetch(queries + p.kv_heads * p.group * rows, rows);
      Prefetch(value + p.kv_heads * p.value_size, columns);
      Prefetch(outputs + p.kv_heads * p.group * p.value_size, columns);
    }

    const Floats rate = Splat(is_delta ? run.input<float>(kBeta)[p.beta_width == 1 ? token : slot] : 1);
    Row change, output;
    for (int64_t v = 0; v < kStripVectors; ++v) {
      change.parts[v] = hn::Mul(rate, hn::Sub(PartOfRow(v, columns).Load(value), recalled.parts[v]));
    }
    const Strip<float> to =
        left == 0 && is_whole && present != nullptr ? Strip<float>{present + offset, p.value_size} : own;
    const auto update = is_delta && left > 0 ? Update<true> : Update<false>;
    update(from, to, rows, {keep, key, queries, probe}, change, output, recalled);
    from = {to.data, to.stride};
    std::swap(keep, next_keep);

    for (int64_t g = 0; g < p.group; ++g) {
      if (g > 0) output = Read(from, queries + g * rows, rows);
      for (int64_t v = 0; v < kStripVectors; ++v) {
        PartOfRow(v, columns).Store(hn::Mul(output.parts[v], Splat(p.scale)), outputs + g * p.value_size);
      }
    }
  }
  if (present == nullptr || from.data == present + offset) return;
  for (int64_t r = 0; r < rows; ++r)
    std::copy_n(from.data + r * from.stride, columns, present + offset + r * p.value_size);
}

Problem Describe(const PrepareContext& context) {
  const Shape& query = context.input(kQuery).shape;
  const int64_t heads = context.attributes().GetInt("q_num_heads");
  const int64_t kv_heads = context.attributes().GetInt("kv_num_heads");
  const int64_t key_size = query[2] / heads;
  const float scale = context.attributes().GetFloat("scale");
  const auto width = [&](Input input) { return context.has_input(input) ? context.input(input).shape[2] : 0; };
  return {.batch = query[0],
          .length = query[1],
          .kv_heads = kv_heads,
          .group = heads / kv_heads,
          .key_size = key_size,
          .value_size = width(kValue) / kv_heads,
          .decay_width = width(kDecay),
          .beta_width = width(kBeta),
          .scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(key_size))};
}

StatusOr<Step> PrepareLinearAttention(PrepareContext& context) {
  const Problem p = Describe(context);
  const int64_t strips = CeilDiv(p.value_size, kStripColumns);
  const int64_t cost = p.key_size * kStripColumns * (8 + p.length * (5 + 2 * p.group));
  const WorkerScratch<float> scratch(context, p.key_size * (kStripColumns + 3));
  return [=](const RunContext& run) {
    run.pool().ForRanges(p.batch * p.kv_heads * strips, cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        Advance(p, run, task / strips, task % strips * kStripColumns, scratch.Get(run, worker));
      }
    });
    return OkStatus();
  };
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(PrepareLinearAttention);

}  // namespace

void AddLinearAttention(KernelTable& table) {
  const auto prepare = [](PrepareContext& context) { return HWY_DYNAMIC_DISPATCH(PrepareLinearAttention)(context); };
  table.Add("LinearAttention", kFloat32, prepare).accepts = [](const Node& node) {
    const Value* past = node.input(HWY_NAMESPACE::kPastState);
    return past == nullptr || past->dtype() == node.input(0)->dtype() || past->dtype() == kFloat32;
  };
}

}  // namespace frit::cpu
#endif
