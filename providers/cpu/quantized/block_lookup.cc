#include "providers/cpu/quantized/block_matrix.h"
#include "providers/cpu/quantized/block_ops.h"

namespace frit::cpu {
namespace {

class BlockLookupKernel final : public Kernel {
 public:
  explicit BlockLookupKernel(BlockMatrix matrix) : matrix_(std::move(matrix)) {}

  bool HasPacked(size_t input) const override { return IsBlockWeight(input); }
  size_t packed_bytes() const override { return matrix_.bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const int64_t count = context.input(0).count(), row = context.output(0).count() / count;
    const bool wide_ids = context.input(0).dtype == kInt64;
    const bool reads_levels = context.attributes().GetInt("table") == ops::kLevels;
    return [=, this](const RunContext& run) -> Status {
      const int64_t entries = matrix_.columns();
      for (int64_t i = 0; i < count; ++i) {
        const int64_t id = wide_ids ? run.input<int64_t>(0)[i] : run.input<int32_t>(0)[i];
        FRIT_REQUIRE(id >= -entries && id < entries, "index ", id, " is outside a table of ", entries, " rows");
        const int64_t column = id < 0 ? id + entries : id;
        if (reads_levels) {
          matrix_.ReadLevels(column, run.output<std::byte>(0) + i * row);
        } else {
          matrix_.ReadScales(column, run.output<float>(0) + i * row);
        }
      }
      return OkStatus();
    };
  }

 private:
  BlockMatrix matrix_;
};

}  // namespace

StatusOr<std::unique_ptr<Kernel>> CreateBlockLookup(const Node& node, WeightStore& weights) {
  FRIT_ASSIGN(BlockMatrix matrix, BlockMatrix::Pack(node, ops::kLevels, weights));
  return std::make_unique<BlockLookupKernel>(std::move(matrix));
}

}  // namespace frit::cpu
