#include <algorithm>
#include <bit>
#include <cstring>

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

}  // namespace

void AddPackedTokens(KernelTable& table) {
  table.AddSelfSized("frit.FindTokens", kBool | kFloat32, FindTokens);
  table.Add("frit.UnpackTokens", kAllTypes - kString, PrepareUnpackTokens);
}

}  // namespace frit::cpu
