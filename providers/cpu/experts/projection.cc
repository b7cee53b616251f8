#include "providers/cpu/experts/projection.h"

#include <algorithm>
#include <cstring>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/product/product.h"
#include "providers/cpu/quantized/block_rows.h"
#include "src/ops/lazy_weight.h"

namespace frit::cpu {
namespace {

using namespace ops::experts;

// One expert's part of a weight.
Tensor PartOf(const Tensor& weight, int64_t expert) {
  const Shape shape(weight.shape().begin() + 1, weight.shape().end());
  const size_t bytes = weight.bytes() / weight.shape()[0];
  const auto fill = [=](const Tensor& source, std::byte* target) {
    std::memcpy(target, source.data<std::byte>() + expert * bytes, bytes);
    return OkStatus();
  };
  return ops::LazyWeight(weight, weight.dtype(), shape, StrCat("Expert", expert), fill);
}

// An expert's scales or zero points as float32 [columns, blocks].
Tensor PerBlock(const Tensor& parameters, int64_t blocks) {
  const int64_t columns = parameters.shape()[0], repeats = blocks / parameters.shape()[1];
  if (parameters.dtype() == kFloat32 && repeats == 1) return parameters;
  const auto fill = [=](const Tensor& source, std::byte* target) {
    auto* floats = reinterpret_cast<float*>(target);
    if (source.dtype() == kFloat32) {
      std::copy_n(source.data<float>(), source.count(), floats);
    } else {
      FindConversion(source.dtype(), kFloat32)({{source.data()}, floats, source.count()},
                                               {.from = source.dtype(), .to = kFloat32});
    }
    for (int64_t column = columns - 1; repeats > 1 && column >= 0; --column) {
      const float value = floats[column];
      std::fill_n(floats + column * repeats, repeats, value);
    }
    return OkStatus();
  };
  return ops::LazyWeight(parameters, kFloat32, {columns, blocks}, StrCat("PerBlock", blocks), fill);
}

// Adds to `graph` the frit.BlockQuantizedLinear that one expert's projection is.
StatusOr<const Node*> AddProduct(Graph& graph, const Node& node, Input projection, int64_t expert, int64_t depth) {
  FRIT_ASSIGN(const ops::BlockFormat format, FormatOf(node, projection));
  Builder b(graph);
  const auto per_block = [&](Part part) -> Value* {
    const Value* all = node.input(IndexOf(projection, part));
    return all != nullptr ? b.Constant(PerBlock(PartOf(*all->constant(), expert), format.blocks(depth))) : nullptr;
  };
  Value* levels = b.Constant(PartOf(*node.input(projection)->constant(), expert));
  Value* y = b.Op("frit.BlockQuantizedLinear",
                  {graph.AddInput("x", Fact::OfTensor(kFloat32)), levels, per_block(kScales), per_block(kZeroPoints)},
                  {{"depth", depth},
                   {"bits", format.bits},
                   {"block_size", format.block_size},
                   {"int8_activations", node.attributes.GetInt("int8_activations")}});
  FRIT_TRY(b.status());
  return y->producer();
}

}  // namespace

StatusOr<ExpertProjection> ExpertProjection::Pack(WeightStore& store, const Node& node, Input projection,
                                                  int64_t depth) {
  const Tensor& weight = *node.input(projection)->constant();
  ExpertProjection packed;
  packed.columns_ = weight.shape()[1];
  packed.depth_ = depth;
  for (int64_t expert = 0; expert < weight.shape()[0]; ++expert) {
    if (weight.dtype() == kUint8) {
      Graph graph(node.graph().ops());
      FRIT_ASSIGN(const Node* product, AddProduct(graph, node, projection, expert, depth));
      FRIT_ASSIGN(packed.blocks_.emplace_back(), BlockMatrix::Pack(*product, ops::kLevels, store));
      packed.takes_int8_ = TakesInt8Activations(*product);
      packed.bytes_ += packed.blocks_.back().bytes();
    } else {
      const MatrixView layout = {.depth = depth, .columns = packed.columns_, .stride = depth, .transposed = true};
      FRIT_ASSIGN(packed.floats_.emplace_back(),
                  PackedMatrix::Pack(store, PartOf(weight, expert), layout, 0, Packing::kNarrowest));
      packed.bytes_ += packed.floats_.back().bytes();
    }
  }
  return packed;
}

uint64_t ExpertProjection::ScratchBytes(int64_t rows, int threads) const {
  if (blocks_.empty()) return ProductScratchBytes(depth_, threads);
  return (takes_int8_ ? Int8RowsScratchBytes : FloatRowsScratchBytes)(blocks_[0], rows, threads);
}

void ExpertProjection::Multiply(int64_t expert, const float* x, int64_t rows, const float* biases, float* result,
                                ThreadPool& pool, std::byte* scratch) const {
  const float* bias = biases != nullptr ? biases + expert * columns_ : nullptr;
  if (blocks_.empty()) {
    return cpu::Multiply({rows, x, depth_, result, columns_, {.bias = bias}}, floats_[expert], pool,
                         reinterpret_cast<float*>(scratch));
  }
  (takes_int8_ ? MultiplyInt8Rows : MultiplyFloatRows)({x, rows, depth_, bias, result}, blocks_[expert], pool, scratch);
}

}  // namespace frit::cpu
