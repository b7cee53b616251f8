#include <algorithm>
#include <cmath>

#include "hwy/highway.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

struct Problem {
  int64_t batch, length, kv_heads, group, key_size, value_size;
  int64_t decay_width, beta_width;  // Zero for an input that is left out.
  float scale;
};

// y = keep * y + weight * x
void Blend(float keep, float* y, float weight, const float* x, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto kept = hn::Mul(hn::Set(d, keep), hn::LoadU(d, y + i));
    hn::StoreU(hn::MulAdd(hn::Set(d, weight), hn::LoadU(d, x + i), kept), d, y + i);
  }
  for (; i < count; ++i) y[i] = keep * y[i] + weight * x[i];
}

// Advances the [key_size, value_size] state of one head by one token. The decay is applied as the state is read and
// rewritten, not in a pass of its own. `scratch` holds key_size + value_size floats.
void Advance(const Problem& p, const RunContext& run, int64_t token, int64_t head, float* state, float* scratch) {
  const int64_t slot = token * p.kv_heads + head;
  const float* key = run.input<float>(kKey) + slot * p.key_size;
  float* keep = scratch;
  float* update = scratch + p.key_size;

  const float* decay = run.input<float>(kDecay);
  if (p.decay_width > p.kv_heads) {
    for (int64_t c = 0; c < p.key_size; ++c) keep[c] = std::exp(decay[slot * p.key_size + c]);
  } else {
    std::fill_n(keep, p.key_size, p.decay_width > 0 ? std::exp(decay[slot]) : 1.0F);
  }

  std::copy_n(run.input<float>(kValue) + slot * p.value_size, p.value_size, update);
  float rate = 1;
  if (p.beta_width > 0) {
    rate = run.input<float>(kBeta)[p.beta_width == 1 ? token : slot];
    for (int64_t c = 0; c < p.key_size; ++c)
      Blend(1, update, -key[c] * keep[c], state + c * p.value_size, p.value_size);
  }

  const float* queries = run.input<float>(kQuery) + slot * p.group * p.key_size;
  float* outputs = run.output<float>(0) + slot * p.group * p.value_size;
  std::fill_n(outputs, p.group * p.value_size, 0.0F);
  for (int64_t c = 0; c < p.key_size; ++c) {
    float* row = state + c * p.value_size;
    Blend(keep[c], row, rate * key[c], update, p.value_size);
    for (int64_t g = 0; g < p.group; ++g) {
      Blend(1, outputs + g * p.value_size, p.scale * queries[g * p.key_size + c], row, p.value_size);
    }
  }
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
  const int64_t state_size = p.key_size * p.value_size;
  // Each worker has room for a state too, in case nothing reads the present one.
  const WorkerScratch<float> scratch(context, state_size + p.key_size + p.value_size);

  return [=](const RunContext& run) {
    const auto* past = run.input<float>(kPastState);
    auto* present = run.output<float>(1);
    const int64_t cost = state_size * (4 + p.length * (4 + 2 * p.group));
    run.pool().ForRanges(p.batch * p.kv_heads, cost, [&](int64_t begin, int64_t end, int worker) {
      float* own = scratch.Get(run, worker);
      for (int64_t task = begin; task < end; ++task) {
        float* state = present != nullptr ? present + task * state_size : own;
        if (past != nullptr) {
          std::copy_n(past + task * state_size, state_size, state);
        } else {
          std::fill_n(state, state_size, 0.0F);
        }
        const int64_t first = task / p.kv_heads * p.length;
        for (int64_t t = 0; t < p.length; ++t) Advance(p, run, first + t, task % p.kv_heads, state, own + state_size);
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddLinearAttention(KernelTable& table) {
  table.Add("LinearAttention", kFloat32, PrepareLinearAttention).accepts = [](const Node& node) {
    return node.input(kPastState) == nullptr || node.input(kPastState)->dtype() == node.input(kQuery)->dtype() ||
           node.input(kPastState)->dtype() == kFloat32;
  };
}

}  // namespace frit::cpu
