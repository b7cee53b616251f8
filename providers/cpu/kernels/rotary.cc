#include <algorithm>

#include "hwy/highway.h"
#include "providers/cpu/kernels/families.h"
#include "src/base/broadcast_offset.h"

// Rotation is bound by memory, so the baseline instruction set serves and there is no run-time dispatch.
namespace frit::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

struct Row {
  const float* x;
  const float* cos;
  const float* sin;
  float* y;
};

void RotateHalves(const Row& row, int64_t width) {
  const int64_t half = width / 2;
  const auto rotate = [&](auto d, int64_t low) {
    const int64_t high = low + half;
    const auto a = hn::LoadU(d, row.x + low);
    const auto b = hn::LoadU(d, row.x + high);
    hn::StoreU(hn::NegMulAdd(b, hn::LoadU(d, row.sin + low), hn::Mul(a, hn::LoadU(d, row.cos + low))), d, row.y + low);
    hn::StoreU(hn::MulAdd(a, hn::LoadU(d, row.sin + high), hn::Mul(b, hn::LoadU(d, row.cos + high))), d, row.y + high);
  };
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t c = 0;
  for (; c + lanes <= half; c += lanes) rotate(d, c);
  for (; c < half; ++c) rotate(hn::CappedTag<float, 1>(), c);
}

void RotateNeighbours(const Row& row, int64_t width) {
  int64_t c = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; c + lanes <= width; c += lanes) {
    const auto x = hn::LoadU(d, row.x + c);
    const auto swapped = hn::Reverse2(d, x);
    const auto rotated = hn::OddEven(swapped, hn::Neg(swapped));
    hn::StoreU(hn::MulAdd(rotated, hn::LoadU(d, row.sin + c), hn::Mul(x, hn::LoadU(d, row.cos + c))), d, row.y + c);
  }
#endif
  for (; c < width; c += 2) {
    row.y[c] = row.x[c] * row.cos[c] - row.x[c + 1] * row.sin[c];
    row.y[c + 1] = row.x[c + 1] * row.cos[c + 1] + row.x[c] * row.sin[c + 1];
  }
}

StatusOr<Step> PrepareRotary(PrepareContext& context) {
  Shape rows = context.input(0).shape;
  const Shape cos_strides = BroadcastStrides(context.input(1).shape, rows.size());
  const Shape sin_strides = BroadcastStrides(context.input(2).shape, rows.size());
  const int64_t size = rows.back();
  rows.pop_back();
  while (!rows.empty() && rows.back() == 1) rows.pop_back();
  // Along the innermost axis of rows, the tables advance by a fixed step.
  const int64_t run_length = rows.empty() ? 1 : rows.back();
  const int64_t cos_step = rows.empty() ? 0 : cos_strides[rows.size() - 1];
  const int64_t sin_step = rows.empty() ? 0 : sin_strides[rows.size() - 1];
  const int64_t width = context.input(1).shape.back();
  const auto rotate = context.attributes().GetBool("interleaved") ? RotateNeighbours : RotateHalves;

  return [=](const RunContext& run) {
    run.pool().ForRanges(ElementCount(rows), size * 8, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end;) {
        const float* cos = run.input<float>(1) + BroadcastOffset(i, rows, cos_strides);
        const float* sin = run.input<float>(2) + BroadcastOffset(i, rows, sin_strides);
        const int64_t count = std::min(end - i, run_length - i % run_length);
        for (int64_t n = 0; n < count; ++n, ++i) {
          const Row row = {run.input<float>(0) + i * size, cos + n * cos_step, sin + n * sin_step,
                           run.output<float>(0) + i * size};
          rotate(row, width);
          std::copy(row.x + width, row.x + size, row.y + width);
        }
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddRotary(KernelTable& table) { table.Add("frit.RotaryEmbedding", kFloat32, PrepareRotary); }

}  // namespace frit::cpu
