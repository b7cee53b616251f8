#include <algorithm>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/simd/normalize.h"
#include "src/base/broadcast_offset.h"

namespace frit::cpu {
namespace {

constexpr int64_t kElementCost = 16;

// Calls `body(first, count)` for as many rows at a time as stay in the first-level cache.
template <class Body>
void ForEachBatch(const RunContext& run, int64_t rows, int64_t size, const Body& body) {
  const int64_t batch = std::clamp<int64_t>(2048 / std::max<int64_t>(size, 1), 1, kNormalizedRows);
  run.pool().ForRanges(rows, size * kElementCost, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t row = begin; row < end; row += batch) body(row, std::min(batch, end - row));
  });
}

// Where a fused operator builds the sum that it normalises: its second result if that is wanted, else its first.
float* SumBuffer(const RunContext& run) { return run.output<float>(run.output(1) != nullptr ? 1 : 0); }

// Whether the operand, if given, has one entry for each element of a row and is the same for all rows.
bool FitsRow(const PrepareContext& context, size_t index, int axis, int64_t size) {
  if (!context.has_input(index)) return true;
  const Shape strides = BroadcastStrides(context.input(index).shape, context.input(0).rank());
  return context.input(index).count() == size &&
         std::all_of(strides.begin(), strides.begin() + axis, std::logical_not());
}

// For LayerNormalization and RMSNormalization.
StatusOr<Step> PrepareLayerNorm(PrepareContext& context) {
  const Shape shape = context.input(0).shape;
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size()));
  const int64_t rows = ElementCount(Span<const int64_t>(shape).first(axis));
  const int64_t size = ElementCount(Span<const int64_t>(shape).subspan(axis));
  const float epsilon = context.attributes().GetFloat("epsilon");
  const bool rms = context.node().is("RMSNormalization");
  const bool has_statistics = context.has_output(1) || context.has_output(2);
  const bool per_element = FitsRow(context, 1, axis, size) && FitsRow(context, 2, axis, size);
  const Shape scale_strides = BroadcastStrides(context.input(1).shape, shape.size());
  const Shape bias_strides = BroadcastStrides(context.has_input(2) ? context.input(2).shape : Shape(), shape.size());

  return [=](const RunContext& run) {
    const auto* scale = run.input<float>(1);
    const auto* bias = run.input<float>(2);
    auto* y = run.output<float>(0);
    ForEachBatch(run, rows, size, [&](int64_t first, int64_t count) {
      const int64_t start = first * size;
      Statistics statistics[kNormalizedRows];
      NormalizeRows({run.input<float>(0) + start, y + start, size, epsilon, rms, per_element ? scale : nullptr,
                     per_element ? bias : nullptr},
                    count, statistics);
      for (int64_t i = 0; has_statistics && i < count; ++i) {
        if (auto* means = run.output<float>(1)) means[first + i] = statistics[i].mean;
        if (auto* inverses = run.output<float>(2)) inverses[first + i] = statistics[i].inverse_deviation;
      }
      if (per_element) return;
      for (int64_t i = start; i < start + count * size; ++i) {
        y[i] *= scale[BroadcastOffset(i, shape, scale_strides)];
        if (bias != nullptr) y[i] += bias[BroadcastOffset(i, shape, bias_strides)];
      }
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareSkipLayerNorm(PrepareContext& context) {
  Shape rows = context.input(0).shape;
  const Shape skip_strides = BroadcastStrides(context.input(1).shape, rows.size());
  const int64_t size = rows.back();
  rows.pop_back();
  const bool broadcasts = context.input(1).count() != context.input(0).count();
  const float epsilon = context.attributes().GetFloat("epsilon");
  const bool rms = context.attributes().GetBool("rms");

  return [=](const RunContext& run) {
    ForEachBatch(run, ElementCount(rows), size, [&](int64_t first, int64_t count) {
      const auto* x = run.input<float>(0);
      const auto* skip = run.input<float>(1);
      float* sum = SumBuffer(run);
      const int64_t start = first * size;
      if (!broadcasts) AddRows(x + start, skip + start, sum + start, count * size);
      for (int64_t row = first; broadcasts && row < first + count; ++row) {
        AddRows(x + row * size, skip + BroadcastOffset(row, rows, skip_strides), sum + row * size, size);
      }
      NormalizeRows(
          {sum + start, run.output<float>(0) + start, size, epsilon, rms, run.input<float>(2), run.input<float>(3)},
          count);
    });
    return OkStatus();
  };
}

// One table of frit.EmbedLayerNormalization, and its ids, which are the next input.
struct Lookup {
  int64_t Id(const RunContext& run, int64_t index) const {
    return wide_ids ? run.input<int64_t>(input + 1)[index] : run.input<int32_t>(input + 1)[index];
  }

  size_t input;
  int64_t table_rows;
  int64_t id_count;
  bool wide_ids;
  Shape id_strides;
};

StatusOr<Step> PrepareEmbedLayerNorm(PrepareContext& context) {
  Shape rows = context.output(0).shape;
  const int64_t size = rows.back();
  rows.pop_back();
  const float epsilon = context.attributes().GetFloat("epsilon");
  std::vector<Lookup> lookups;
  for (size_t input = 2; input < context.input_count(); input += 2) {
    const TensorSpec& ids = context.input(input + 1);
    lookups.push_back({input, context.input(input).shape[0], ids.count(), ids.dtype == kInt64,
                       BroadcastStrides(ids.shape, rows.size())});
  }

  return [=](const RunContext& run) {
    for (const Lookup& lookup : lookups) {
      for (int64_t i = 0; i < lookup.id_count; ++i) {
        const int64_t id = lookup.Id(run, i);
        FRIT_REQUIRE(id >= -lookup.table_rows && id < lookup.table_rows, "index ", id,
                     " is out of range for an embedding table of ", lookup.table_rows, " rows");
      }
    }
    ForEachBatch(run, ElementCount(rows), size, [&](int64_t first, int64_t count) {
      for (int64_t row = first; row < first + count; ++row) {
        const auto entry = [&](const Lookup& lookup) {
          const int64_t id = lookup.Id(run, BroadcastOffset(row, rows, lookup.id_strides));
          return run.input<float>(lookup.input) + (id < 0 ? id + lookup.table_rows : id) * size;
        };
        float* sum = SumBuffer(run) + row * size;
        for (size_t i = 1; i < lookups.size(); ++i)
          AddRows(i == 1 ? entry(lookups[0]) : sum, entry(lookups[i]), sum, size);
      }
      NormalizeRows({SumBuffer(run) + first * size, run.output<float>(0) + first * size, size, epsilon, /*rms=*/false,
                     run.input<float>(0), run.input<float>(1)},
                    count);
    });
    return OkStatus();
  };
}

// For frit.GroupNormalization, and for InstanceNormalization, where each channel is a group.
//
// A group is measured in pieces that fit the first-level cache, and their moments are joined in order. So the result is
// the same whether one task takes the whole group or, where groups are few, all threads share it.
class GroupNorm {
 public:
  explicit GroupNorm(PrepareContext& context) {
    const TensorSpec& input = context.input(0);
    const Attributes& attributes = context.attributes();
    groups_ = attributes.Has("groups") ? attributes.GetInt("groups") : input.shape[1];
    count_ = input.shape[0] * groups_;
    channels_ = input.shape[1] / groups_;
    plane_ = Strides(input.shape)[1];
    size_ = channels_ * plane_;
    pieces_ = CeilDiv(size_, kPiece);
    epsilon_ = attributes.GetFloat("epsilon");
    silu_ = attributes.Has("silu") && attributes.GetBool("silu");
    skip_count_ = context.has_input(3) ? context.input(3).count() : 0;
    shares_groups_ = pieces_ > 1 && count_ < 4 * context.threads() && count_ % context.threads() != 0;
    if (shares_groups_) moments_ = context.ReserveScratch(count_ * pieces_ * sizeof(Moments));
  }

  Status operator()(const RunContext& run) const {
    if (!shares_groups_) {
      run.pool().ForRanges(count_, size_ * kElementCost, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t group = begin; group < end; ++group) {
          Moments moments = MeasurePiece(run, group, 0);
          for (int64_t piece = 1; piece < pieces_; ++piece) moments.Include(MeasurePiece(run, group, piece));
          Normalize(run, group, moments, 0, size_);
        }
      });
      return OkStatus();
    }
    auto* moments = run.scratch<Moments>(moments_);
    run.pool().ForRanges(count_ * pieces_, kPiece * kElementCost / 2, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) moments[i] = MeasurePiece(run, i / pieces_, i % pieces_);
    });
    for (Moments* first = moments; first < moments + count_ * pieces_; first += pieces_) {
      for (int64_t piece = 1; piece < pieces_; ++piece) first->Include(first[piece]);
    }
    run.pool().ForRanges(count_ * pieces_, kPiece * kElementCost / 2, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t piece = i % pieces_;
        Normalize(run, i / pieces_, moments[i - piece], piece * kPiece, std::min(size_, (piece + 1) * kPiece));
      }
    });
    return OkStatus();
  }

 private:
  static constexpr int64_t kPiece = 4096;

  // Adds the skip first, if there is one.
  Moments MeasurePiece(const RunContext& run, int64_t group, int64_t piece) const {
    const int64_t begin = group * size_ + piece * kPiece;
    const int64_t end = std::min(begin + kPiece, (group + 1) * size_);
    const auto* x = run.input<float>(0);
    const auto* skip = run.input<float>(3);
    float* sum = SumBuffer(run);
    if (skip_count_ == count_ * size_) {
      AddRows(x + begin, skip + begin, sum + begin, end - begin);
    } else if (skip != nullptr) {
      for (int64_t i = begin, channel = begin / plane_; i < end; i = ++channel * plane_) {
        AddToRow(x + i, skip[channel % skip_count_], sum + i, std::min(end, (channel + 1) * plane_) - i);
      }
    } else if (run.output(1) != nullptr) {
      std::copy(x + begin, x + end, sum + begin);
    }
    return Measure(Source(run) + begin, end - begin);
  }

  const float* Source(const RunContext& run) const { return skip_count_ > 0 ? SumBuffer(run) : run.input<float>(0); }

  void Normalize(const RunContext& run, int64_t group, const Moments& moments, int64_t begin, int64_t end) const {
    const int64_t first = group % groups_ * channels_;
    NormalizeGroup({Source(run) + group * size_, run.output<float>(0) + group * size_, size_, epsilon_, /*rms=*/false,
                    run.input<float>(1) + first, run.input<float>(2) + first},
                   moments, plane_, begin, end, silu_);
  }

  int64_t groups_, count_;           // In one item, and in the batch.
  int64_t channels_, plane_, size_;  // Of one group.
  int64_t pieces_;
  float epsilon_;
  bool silu_;
  int64_t skip_count_;
  bool shares_groups_;
  size_t moments_ = 0;
};

StatusOr<Step> PrepareGroupNorm(PrepareContext& context) { return GroupNorm(context); }

}  // namespace

void AddNormalizations(KernelTable& table) {
  table.Add("LayerNormalization", kFloat32, PrepareLayerNorm).accepts = [](const Node& node) {
    const bool has_statistics = node.output(1) != nullptr || node.output(2) != nullptr;
    return !has_statistics || node.attributes.GetInt("stash_type") == static_cast<int64_t>(kFloat32);
  };
  table.Add("RMSNormalization", kFloat32, PrepareLayerNorm).accepts = [](const Node& node) {
    return node.input(0)->dtype() == node.input(1)->dtype();
  };
  table.Add("frit.SkipLayerNormalization", kFloat32, PrepareSkipLayerNorm);
  table.Add("frit.EmbedLayerNormalization", kFloat32, PrepareEmbedLayerNorm);
  table.Add("frit.GroupNormalization", kFloat32, PrepareGroupNorm);
  table.Add("InstanceNormalization", kFloat32, PrepareGroupNorm);
}

}  // namespace frit::cpu
