#include "providers/cpu/kernels/product.h"

#include <algorithm>
#include <optional>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/product/plain_product.h"
#include "providers/cpu/product/product.h"
#include "src/base/unkept.h"

namespace frit::cpu {
namespace {

enum ProductInput : uint8_t { kLeft, kRight, kBias, kResidual };

// What MatMul, frit.TransposedMatMul and frit.Linear ask of one kernel.
struct ProductOptions {
  bool transpose_left = false;
  bool transpose_right = false;
  Epilogue epilogue;
};

Activation::Kind ActivationKind(std::string_view name) {
  using enum Activation::Kind;
  if (name == "relu") return kRelu;
  if (name == "gelu") return kGelu;
  if (name == "gelu_tanh") return kGeluTanh;
  if (name == "silu") return kSilu;
  if (name == "tanh") return kTanh;
  return name == "sigmoid" ? kSigmoid : kNone;
}

ProductOptions OptionsOf(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.is("MatMul")) return {};
  if (node.is("frit.TransposedMatMul")) {
    return {
        attributes.GetBool("transpose_a"), attributes.GetBool("transpose_b"), {.scale = attributes.GetFloat("alpha")}};
  }
  const Activation activation = {ActivationKind(attributes.GetString("activation")), attributes.GetFloat("alpha")};
  return {.transpose_right = attributes.GetBool("transposed"), .epilogue = {.activation = activation}};
}

// Swaps the last two axes of a dense tensor.
void TransposeMatrices(const float* source, const Shape& shape, float* target, ThreadPool& pool) {
  constexpr int64_t kStrip = 16;
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  const int64_t strips = CeilDiv(width, kStrip);
  pool.ForRanges(ElementCount(Span<const int64_t>(shape).first(shape.size() - 2)) * strips, height * kStrip * 16,
                 [&](int64_t begin, int64_t end, int) {
                   for (int64_t strip = begin; strip < end; ++strip) {
                     const int64_t start = strip / strips * height * width;
                     const int64_t first = strip % strips * kStrip;
                     for (int64_t r = 0; r < height; ++r) {
                       for (int64_t c = first; c < std::min(width, first + kStrip); ++c) {
                         target[start + c * height + r] = source[start + r * width + c];
                       }
                     }
                   }
                 });
}

// Which input of a product or a lookup is its right matrix, and how that is stored.
struct WeightUse {
  size_t input;
  bool transposed;
};

std::optional<WeightUse> WeightUseOf(const Node& node) {
  if (node.is("frit.WeightLookup")) return WeightUse{0, node.attributes.GetBool("transposed")};
  if (!node.is("MatMul") && !node.is("frit.TransposedMatMul") && !node.is("frit.Linear")) return std::nullopt;
  return WeightUse{kRight, OptionsOf(node).transpose_right};
}

// The node's right matrix, if that is a constant. An empty one is left out, as packing would walk along its other
// extent, which may be vast.
std::optional<MatrixView> ConstantLayout(const Node& node) {
  const std::optional<WeightUse> use = WeightUseOf(node);
  const Tensor* weight = use ? node.input(use->input)->constant() : nullptr;
  if (weight == nullptr || weight->rank() != 2 || weight->count() == 0) return std::nullopt;
  return RightView(weight->shape(), use->transposed, weight->dtype());
}

bool CanPair(DataType dtype, int64_t depth) {
  return dtype == kBFloat16 && depth % 2 == 0 && CurrentMicrokernels().bfloat16_pairs != nullptr;
}

// Nodes that read one weight alike find one copy in the store.
StatusOr<PackedMatrix> PackWeight(const Node& node, WeightStore& store, bool paired) {
  const Tensor& weight = *node.input(WeightUseOf(node)->input)->constant();
  // A lookup comes first in its graph, and the product of the same weight last.
  return PackedMatrix::Pack(store, node.is("frit.WeightLookup") ? Unkept(weight) : weight, *ConstantLayout(node), 0,
                            paired ? Packing::kPairs : Packing::kNarrowest);
}

class ProductKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<ProductKernel>();
    kernel->options_ = OptionsOf(node);
    const std::optional<MatrixView> layout = ConstantLayout(node);
    if (layout && (layout->dtype == kFloat32 ? !MultipliesByVector(*layout) : kHalfTypes.contains(layout->dtype))) {
      FRIT_ASSIGN(kernel->packed_, PackWeight(node, store, node.input(kLeft)->dtype() == kBFloat16));
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == kRight && packed_; }
  size_t packed_bytes() const override { return packed_ ? packed_->bytes() : 0; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const TensorSpec &left = context.input(kLeft), &right = context.input(kRight);
    const ProductBatch batch(left.shape, right.shape, context.output(0).shape,
                             RightView(right.shape, options_.transpose_right, right.dtype));
    const DataType stored = packed_ ? packed_->dtype() : right.dtype;
    const bool is_plain = stored == kFloat32 ? IsPlain(batch) : !kHalfTypes.contains(stored);
    const bool is_paired = left.dtype == kBFloat16;
    const bool copies_panels = packed_ ? stored != kFloat32 && !is_paired : !is_plain;
    const size_t transposed = context.ReserveScratch(options_.transpose_left ? left.count() * sizeof(float) : 0);
    const size_t panels =
        context.ReserveScratch(copies_panels ? ProductScratchBytes(batch.right.depth, context.threads()) : 0);

    return [=, this, left_shape = left.shape](const RunContext& run) {
      const void* lefts = run.input(kLeft);
      if (options_.transpose_left) {
        TransposeMatrices(run.input<float>(kLeft), left_shape, run.scratch<float>(transposed), run.pool());
        lefts = run.scratch(transposed);
      }
      Epilogue epilogue = options_.epilogue;
      epilogue.bias = run.input<float>(kBias);
      epilogue.residual = run.input<float>(kResidual);
      if (is_plain) {
        MultiplyPlain(batch, lefts, FirstRight(batch, run), run.output(0), epilogue, run.pool());
        return OkStatus();
      }
      const int64_t per_word = is_paired ? 2 : 1;
      const Product first = {.rows = batch.rows,
                             .left = static_cast<const float*>(lefts),
                             .left_stride = batch.right.depth / per_word,
                             .result = run.output<float>(0),
                             .result_stride = batch.right.columns,
                             .epilogue = epilogue};
      if (packed_) {
        Multiply(first, *packed_, run.pool(), copies_panels ? run.scratch<float>(panels) : nullptr);
        return OkStatus();
      }
      const auto describe = [&](int64_t index, Product& product, MatrixView& operand) {
        product = first;
        product.left += batch.LeftOffset(index) / per_word;
        product.result += batch.ResultOffset(index);
        operand = batch.right;
        operand.data = run.input<float>(kRight) + batch.RightOffset(index) / per_word;
      };
      MultiplyEach(batch.count, describe, run.scratch<float>(panels), run.pool());
      return OkStatus();
    };
  }

 private:
  // A small weight is a single panel, which is a matrix like any other.
  MatrixView FirstRight(const ProductBatch& batch, const RunContext& run) const {
    MatrixView view = batch.right;
    view.data = run.input(kRight);
    if (!packed_) return view;
    return {packed_->panel(0), view.depth, view.columns, packed_->kernels().PanelWidth(view.columns)};
  }

  ProductOptions options_;
  std::optional<PackedMatrix> packed_;
};

class WeightLookupKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<WeightLookupKernel>();
    const MatrixView layout = *ConstantLayout(node);
    FRIT_ASSIGN(kernel->packed_, PackWeight(node, store, CanPair(layout.dtype, layout.depth)));
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == 0; }
  size_t packed_bytes() const override { return packed_.bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return [&table = packed_, count = context.input(1).count()](const RunContext& run) -> Status {
      const int64_t entries = table.columns();
      for (int64_t i = 0; i < count; ++i) {
        const int64_t id = run.input<int64_t>(1)[i];
        FRIT_REQUIRE(id >= -entries && id < entries, "index ", id, " is outside a table of ", entries, " rows");
        table.ReadColumn(id < 0 ? id + entries : id, run.output<float>(0) + i * table.depth());
      }
      return OkStatus();
    };
  }

 private:
  PackedMatrix packed_;
};

bool HasFloat32Result(const Node& node) {
  return node.output()->dtype() == kFloat32 && (node.input(kLeft)->dtype() == kFloat32 || MultipliesPairs(node));
}

}  // namespace

bool MultipliesPairs(const Node& node) {
  const std::optional<WeightUse> use = WeightUseOf(node);
  if (!use || use->input != kRight || node.input(kLeft)->dtype() != kBFloat16) return false;
  if (node.is("frit.Linear")) {
    const std::optional<MatrixView> layout = ConstantLayout(node);
    return layout && CanPair(layout->dtype, layout->depth);
  }
  // Smaller matrices are faster as plain products.
  constexpr int64_t kLeastDepth = 32, kLeastColumns = 16;
  const Value *left = node.input(kLeft), *right = node.input(kRight);
  const auto is_matrix = [](const Value* x) { return x->has_shape() && x->rank() >= 2; };
  if (!is_matrix(left) || !is_matrix(right) || OptionsOf(node).transpose_left) return false;
  const Dim& depth = left->shape().back();
  return depth.is_constant() && depth.value() >= kLeastDepth && CanPair(kBFloat16, depth.value()) &&
         right->shape()[right->rank() - (use->transposed ? 2 : 1)].upper_bound() >= kLeastColumns;
}

bool PacksHalfWeight(const Node& node, size_t input) {
  if (node.is("frit.WeightLookup")) return input == 0;
  const std::optional<MatrixView> layout = node.is("frit.Linear") ? ConstantLayout(node) : std::nullopt;
  return input == kRight && layout && kHalfTypes.contains(layout->dtype) && IsWorthNarrowing(*layout);
}

void AddProducts(KernelTable& table) {
  table.AddFactory("frit.WeightLookup", kFloat32 | kHalfTypes, WeightLookupKernel::Create);
  table.AddFactory("MatMul", kPlainProductTypes, ProductKernel::Create);
  table.AddFactory("frit.TransposedMatMul", kFloat32 | kBFloat16, ProductKernel::Create).accepts = HasFloat32Result;
  table.AddFactory("frit.Linear", kFloat32 | kBFloat16, ProductKernel::Create).accepts = [](const Node& node) {
    return HasFloat32Result(node) &&
           (node.input(kRight)->dtype() == node.input(kLeft)->dtype() || PacksHalfWeight(node, kRight));
  };
}

}  // namespace frit::cpu
