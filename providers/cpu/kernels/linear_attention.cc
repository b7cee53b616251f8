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

// Unrolled, so that a row's vectors can be registers.
template <class Body>
HWY_INLINE HWY_FLATTEN void ForEachPart(const Body& body) {
#pragma GCC unroll 4
  for (int64_t v = 0; v < kStripVectors; ++v) body(v);
}

struct Row {
  HWY_INLINE Row() {
    ForEachPart([&](int64_t v) HWY_ATTR { parts[v] = hn::Zero(kFloats); });
  }
  HWY_INLINE void Add(float weight, const Row& row) {
    ForEachPart([&](int64_t v) HWY_ATTR { parts[v] = hn::MulAdd(Splat(weight), row.parts[v], parts[v]); });
  }
  HWY_INLINE void Scale(float factor) {
    ForEachPart([&](int64_t v) HWY_ATTR { parts[v] = hn::Mul(Splat(factor), parts[v]); });
  }
  // The columns past `columns` load as zero and are not stored.
  static HWY_INLINE Row Load(const float* data, int64_t columns = kStripColumns) {
    Row row;
    ForEachPart([&](int64_t v) HWY_ATTR {
      const int64_t lanes = columns - v * kLanes;
      if (lanes >= kLanes)
        row.parts[v] = hn::LoadU(kFloats, data + v * kLanes);
      else if (lanes > 0)
        row.parts[v] = hn::LoadN(kFloats, data + v * kLanes, lanes);
    });
    return row;
  }
  HWY_INLINE void Store(float* data, int64_t columns = kStripColumns) const {
    ForEachPart([&](int64_t v) HWY_ATTR {
      const int64_t lanes = columns - v * kLanes;
      if (lanes >= kLanes)
        hn::StoreU(parts[v], kFloats, data + v * kLanes);
      else if (lanes > 0)
        hn::StoreN(parts[v], kFloats, data + v * kLanes, lanes);
    });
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
  Row sum;
  for (int64_t r = 0; r < rows; ++r) sum.Add(weights[r], Row::Load(strip.data + r * strip.stride));
  return sum;
}

// A number for each row. The probe is the next token's key times its decay.
struct Factors {
  const float* keep;
  const float* key;
  const float* query;
  const float* probe;
};

// The rows that pass between a token's pass and the work round it.
struct alignas(kAlignment) Exchange {
  float change[kStripColumns];
  float output[kStripColumns];    // What the query reads of the new state.
  float recalled[kStripColumns];  // What the probe does.
};

// `from` and `to` may be the same.
template <bool kRecalls>
HWY_NOINLINE HWY_FLATTEN void Update(Strip<const float> from, Strip<float> to, int64_t rows, Factors factors,
                                     Exchange& exchange) {
  Row output, recalled;
  for (int64_t r = 0; r < rows; ++r) {
    Row row = Row::Load(from.data + r * from.stride);
    row.Scale(factors.keep[r]);
    row.Add(factors.key[r], Row::Load(exchange.change));
    output.Add(factors.query[r], row);
    if constexpr (kRecalls) recalled.Add(factors.probe[r], row);
    row.Store(to.data + r * to.stride);
  }
  output.Store(exchange.output);
  recalled.Store(exchange.recalled);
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

// Takes one strip of one state through its sequence. `scratch` holds key_size * (kStripColumns + 3) floats.
HWY_FLATTEN void Advance(const Problem& p, const RunContext& run, int64_t state, int64_t first_column, float* scratch) {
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
  Exchange exchange = {};
  if (p.length > 0) Decay(p, run, slot, keep, probe);
  if (p.length > 0 && is_delta) Read(from, probe, rows).Store(exchange.recalled);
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

    Row change = Row::Load(value, columns);
    if (is_delta) {
      change.Add(-1, Row::Load(exchange.recalled));
      change.Scale(run.input<float>(kBeta)[p.beta_width == 1 ? token : slot]);
    }
    change.Store(exchange.change);
    const Strip<float> to =
        left == 0 && is_whole && present != nullptr ? Strip<float>{present + offset, p.value_size} : own;
    const auto update = is_delta && left > 0 ? Update<true> : Update<false>;
    update(from, to, rows, {keep, key, queries, probe}, exchange);
    from = {to.data, to.stride};
    std::swap(keep, next_keep);

    for (int64_t g = 0; g < p.group; ++g) {
      Row output = g == 0 ? Row::Load(exchange.output) : Read(from, queries + g * rows, rows);
      output.Scale(p.scale);
      output.Store(outputs + g * p.value_size, columns);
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
