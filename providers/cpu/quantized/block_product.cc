// frit.BlockQuantizedLinear. Four-bit weights meet int8 activations where the model allows that: see int4_product.cc.

#include <algorithm>
#include <array>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/block_ops.h"
#include "providers/cpu/quantized/block_rows.h"

namespace frit::cpu {
namespace {

using enum ops::BlockQuantizedInput;

class BlockKernel final : public Kernel {
 public:
  static bool Accepts(const Node& node) {
    return std::ranges::all_of(std::array{kLevels, kBlockScales, kBlockZeroPoints}, [&](size_t input) {
      return node.input(input) == nullptr || node.input(input)->constant() != nullptr;
    });
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& weights) {
    if (TakesInt8Activations(node)) return CreateInt4Product(node, weights);
    auto kernel = std::make_unique<BlockKernel>();
    FRIT_ASSIGN(kernel->matrix_, BlockMatrix::Pack(node, kLevels, weights));
    kernel->depth_ = node.attributes.GetInt("depth");
    return kernel;
  }

  bool HasPacked(size_t input) const override { return matrix_.defined() && IsBlockWeight(input); }
  size_t packed_bytes() const override { return matrix_.bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const int64_t rows = context.output(0).count() / context.output(0).shape.back();
    const size_t scratch = context.ReserveScratch(FloatRowsScratchBytes(matrix_, rows, context.threads()));
    return [=, this](const RunContext& run) {
      const BlockRows product = {.x = run.input<float>(kActivations),
                                 .rows = rows,
                                 .depth = depth_,
                                 .bias = run.input<float>(kColumnBias),
                                 .result = run.output<float>(0)};
      MultiplyFloatRows(product, matrix_, run.pool(), run.scratch<std::byte>(scratch));
      return OkStatus();
    };
  }

 private:
  int64_t depth_ = 0;
  BlockMatrix matrix_;
};

}  // namespace

void AddBlockQuantizedProduct(KernelTable& table) {
  table.AddFactory("frit.BlockQuantizedLinear", kFloat32, BlockKernel::Create).accepts = BlockKernel::Accepts;
  table.AddFactory(Int4ProductsOp().name(), kFloat32, CreateInt4Product);
  table.AddFactory(BlockLookupOp().name(), kIndexTypes, CreateBlockLookup);
}

}  // namespace frit::cpu
