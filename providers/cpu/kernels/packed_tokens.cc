#include "src/provider/padding/packed_tokens.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "providers/cpu/kernels/attention.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"

namespace frit::cpu {
namespace {

StatusOr<std::vector<Datum>> FindTokens(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const Tensor& padding = inputs[0].tensor();
  const int64_t batch = padding.shape()[0], length = padding.shape()[3];
  FRIT_TRY(CheckTableFits(batch, sizeof(int64_t)));  // It may be vast if the length is zero.
  const auto bias = [&](int64_t i) {
    return padding.dtype() == kBool ? (padding.data<bool>()[i] ? 0 : -1e38F) : padding.data<float>()[i];
  };
  const Shape& rows = node.attributes.GetInts("rows");
  const bool* gate = inputs.size() > 1 ? inputs[1].tensor().data<bool>() : nullptr;
  std::vector<int64_t> sources, places(batch * length, -1), real_places = places, starts = {0};
  for (int64_t first = 0; starts.size() <= batch; first += length) {
    bool has_key = false;
    for (int64_t i = 0; i < length; ++i) has_key |= bias(first + i) > -1e20F;
    for (int64_t i = 0; i < length; ++i) {
      const bool is_read = std::ranges::count(rows, i) + std::ranges::count(rows, i - length) > 0 ||
                           (gate != nullptr && gate[first + i]);
      const bool is_padding = bias(first + i) <= -1e30F;
      if (has_key && !is_read && is_padding) continue;
      places[first + i] = static_cast<int64_t>(sources.size());
      if (!is_padding) real_places[first + i] = places[first + i];
      sources.push_back(first + i);
    }
    starts.push_back(static_cast<int64_t>(sources.size()));
  }
  if (node.attributes.GetBool("coarse")) {
    const auto step = static_cast<int64_t>(std::max<size_t>(std::bit_floor(sources.size()) / 16, 16));
    sources.resize(std::min(RoundUp(std::ssize(sources), step), batch * length));
  }
  return std::vector<Datum>{Tensor::Vector<int64_t>(sources), Tensor::Of<int64_t>({batch, length}, places),
                            Tensor::Of<int64_t>({batch, length}, real_places), Tensor::Vector<int64_t>(starts)};
}

StatusOr<Step> PrepareUnpackTokens(PrepareContext& context) {
  const int64_t row_bytes = context.output(0).shape[2] * ElementSize(context.output(0).dtype);
  return [row_bytes, rows = context.input(1).count()](const RunContext& run) {
    run.pool().ForRanges(rows, row_bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        std::byte* target = run.output<std::byte>(0) + row * row_bytes;
        if (const int64_t place = run.input<int64_t>(1)[row]; place < 0) {
          std::memset(target, 0, row_bytes);
        } else {
          std::memcpy(target, run.input<std::byte>(0) + place * row_bytes, row_bytes);
        }
      }
    });
    return OkStatus();
  };
}

// A task is one key head of one sequence.
StatusOr<Step> PreparePackedAttention(PrepareContext& context) {
  const AttentionProblem whole = DescribeAttention(context.attributes(), context.shapes(kMask + 1), {});
  const int64_t group = whole.heads / whole.kv_heads;
  const Shape starts = context.ints(padding::kSequenceStarts);
  const auto width = static_cast<int64_t>(ElementSize(context.input(kQuery).dtype));
  std::vector<Step> sequences;
  size_t worker_bytes = 0;
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    AttentionProblem part = whole;
    part.heads = group;
    part.kv_heads = 1;
    part.queries = part.keys = starts[i + 1] - starts[i];
    PrepareContext alone(context.node(), {}, {}, 1);
    sequences.push_back(PrepareAttention(part, alone));
    worker_bytes = std::max(worker_bytes, alone.scratch_bytes());
  }
  const size_t scratch = context.ReserveScratch(worker_bytes * context.threads());

  return [=, serial = std::make_shared<ThreadPool>(1)](const RunContext& run) {
    const auto count = static_cast<int64_t>(sequences.size());
    // Heads vary slowest, so that each thread's share has sequences of every length.
    run.pool().ForEach(count * whole.kv_heads, [&](int64_t task, int worker) {
      const int64_t first = starts[task % count], kv_head = task / count;
      const auto rows_of = [&](const std::byte* data, const HeadStrides& strides, int64_t head) {
        return const_cast<std::byte*>(data) + (first * strides.row + head * strides.head) * width;
      };
      const auto keys_of = [&]<class T>(const T* data) {
        return data == nullptr ? nullptr : const_cast<T*>(data) + first;
      };
      const std::array<void*, kMask + 1> inputs = {rows_of(run.input<std::byte>(kQuery), whole.q, kv_head * group),
                                                   rows_of(run.input<std::byte>(kKey), whole.k, kv_head),
                                                   rows_of(run.input<std::byte>(kValue), whole.v, kv_head),
                                                   keys_of(run.input<float>(kBias)), keys_of(run.input<bool>(kMask))};
      void* output = rows_of(run.output<std::byte>(0), whole.output, kv_head * group);
      // The attention step cannot fail.
      sequences[task % count](
          RunContext(inputs, {&output, 1}, run.scratch(scratch + worker * worker_bytes), *serial, nullptr))
          .IgnoreError();
    });
    return OkStatus();
  };
}

}  // namespace

void AddPackedTokens(KernelTable& table) {
  table.AddSelfSized("frit.FindTokens", kBool | kFloat32, FindTokens);
  table.Add("frit.UnpackTokens", kAllTypes - kString, PrepareUnpackTokens);
  table.Add("frit.PackedAttention", kFloat32 | kBFloat16, PreparePackedAttention);
}

}  // namespace frit::cpu
