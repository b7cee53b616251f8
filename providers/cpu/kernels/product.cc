#include "providers/cpu/product/product.h"

#include <algorithm>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/product/eigen_product.h"
#include "providers/cpu/product/shared_weights.h"
#include "src/base/broadcast_offset.h"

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

// The last two axes of a right operand, or a vector as one column.
MatrixView RightView(const Shape& shape, bool transposed, const void* data = nullptr) {
  if (shape.size() == 1) return {data, shape[0], 1, shape[0], /*transposed=*/true};
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  return {data, transposed ? width : height, transposed ? height : width, width, transposed};
}

Shape BatchAxes(const Shape& shape) { return {shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2)}; }

// A batch of products at one set of shapes.
class ProductBatch {
 public:
  ProductBatch(const PrepareContext& context, const ProductOptions& options)
      : right(RightView(context.input(kRight).shape, options.transpose_right)) {
    const Shape left_batch = BatchAxes(context.input(kLeft).shape);
    const Shape right_batch = BatchAxes(context.input(kRight).shape);
    // With a single right matrix, all the left ones are one tall matrix.
    if (ElementCount(right_batch) > 1) {
      const size_t rank = std::max(left_batch.size(), right_batch.size());
      extents_.assign(context.output(0).shape.begin(), context.output(0).shape.begin() + rank);
      left_strides_ = BroadcastStrides(left_batch, rank);
      right_strides_ = BroadcastStrides(right_batch, rank);
    }
    count = ElementCount(extents_);
    rows = context.output(0).count() / count / right.columns;
  }

  // Where the matrices of one product start, in elements.
  int64_t LeftOffset(int64_t index) const {
    return BroadcastOffset(index, extents_, left_strides_) * rows * right.depth;
  }
  int64_t RightOffset(int64_t index) const {
    return BroadcastOffset(index, extents_, right_strides_) * right.depth * right.columns;
  }
  int64_t ResultOffset(int64_t index) const { return index * rows * right.columns; }

  MatrixView right;
  int64_t count = 1;
  int64_t rows = 0;

 private:
  Shape extents_, left_strides_, right_strides_;
};

// Swaps the last two axes of a dense tensor.
void TransposeMatrices(const float* source, const Shape& shape, float* target, ThreadPool& pool) {
  constexpr int64_t kStrip = 16;
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  const int64_t strips = CeilDiv(width, kStrip);
  pool.ForRanges(ElementCount(BatchAxes(shape)) * strips, height * kStrip * 16, [&](int64_t begin, int64_t end, int) {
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

Step EigenStep(const ProductBatch& batch, DataType dtype) {
  return [=](const RunContext& run) {
    const auto width = static_cast<int64_t>(ElementSize(dtype));
    const int64_t depth = batch.right.depth;
    const int64_t columns = batch.right.columns;
    run.pool().ForRanges(batch.count * batch.rows, depth * columns, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t rows = 0; begin < end; begin += rows) {
        const int64_t index = begin / batch.rows;
        const int64_t row = begin % batch.rows;
        rows = std::min(end - begin, batch.rows - row);
        MultiplyWithEigen(dtype, run.input<std::byte>(kLeft) + (batch.LeftOffset(index) + row * depth) * width,
                          run.input<std::byte>(kRight) + batch.RightOffset(index) * width,
                          run.output<std::byte>(0) + begin * columns * width, rows, depth, columns);
      }
    });
    return OkStatus();
  };
}

// Packing would walk along an empty matrix's other extent, which may be vast.
bool IsPackable(const Tensor* weight, DataType dtype) {
  return weight != nullptr && weight->dtype() == dtype && weight->rank() == 2 && weight->count() > 0;
}

class ProductKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    auto kernel = std::make_unique<ProductKernel>();
    kernel->options_ = OptionsOf(node);
    const Tensor* weight = node.input(kRight)->constant();
    if (IsPackable(weight, kFloat32) || MultipliesPairs(node)) {
      const MatrixView view = RightView(weight->shape(), kernel->options_.transpose_right, weight->data());
      FRIT_ASSIGN(kernel->packed_, PackOnce(node.input(kRight), view));
      if (kernel->packed_.use_count() == 1) kernel->packed_bytes_ = kernel->packed_->bytes();
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == kRight && packed_ != nullptr; }
  size_t packed_bytes() const override { return packed_bytes_; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const ProductBatch batch(context, options_);
    const TensorSpec& left = context.input(kLeft);
    if (left.dtype != kFloat32 && !packed_) return EigenStep(batch, left.dtype);
    const size_t transposed = context.ReserveScratch(options_.transpose_left ? left.count() * sizeof(float) : 0);
    const size_t panels =
        context.ReserveScratch(packed_ ? 0 : ProductScratchBytes(batch.right.depth, context.threads()));

    return [=, this, left_shape = left.shape](const RunContext& run) {
      Product first = {.rows = batch.rows,
                       .left = run.input<float>(kLeft),
                       .left_stride = packed_ ? packed_->depth() : batch.right.depth,
                       .result = run.output<float>(0),
                       .result_stride = batch.right.columns,
                       .epilogue = options_.epilogue};
      first.epilogue.bias = run.input<float>(kBias);
      first.epilogue.residual = run.input<float>(kResidual);
      if (options_.transpose_left) {
        TransposeMatrices(first.left, left_shape, run.scratch<float>(transposed), run.pool());
        first.left = run.scratch<float>(transposed);
      }
      if (packed_) {
        Multiply(first, *packed_, run.pool());
        return OkStatus();
      }
      const auto describe = [&](int64_t index, Product& product, MatrixView& right) {
        product = first;
        product.left += batch.LeftOffset(index);
        product.result += batch.ResultOffset(index);
        right = batch.right;
        right.data = run.input<float>(kRight) + batch.RightOffset(index);
      };
      MultiplyEach(batch.count, describe, run.scratch<float>(panels), run.pool());
      return OkStatus();
    };
  }

 private:
  ProductOptions options_;
  std::shared_ptr<const PackedMatrix> packed_;
  size_t packed_bytes_ = 0;  // Zero if another kernel accounts for them.
};

class WeightLookupKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node) {
    auto kernel = std::make_unique<WeightLookupKernel>();
    const Tensor& weight = *node.input(0)->constant();
    const MatrixView view = RightView(weight.shape(), node.attributes.GetBool("transposed"), weight.data());
    FRIT_ASSIGN(kernel->packed_, PackOnce(node.input(0), view));
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == 0; }
  size_t packed_bytes() const override { return packed_.use_count() == 1 ? packed_->bytes() : 0; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return [this, count = context.input(1).count()](const RunContext& run) -> Status {
      const int64_t entries = packed_->columns();
      for (int64_t i = 0; i < count; ++i) {
        const int64_t id = run.input<int64_t>(1)[i];
        FRIT_REQUIRE(id >= -entries && id < entries, "index ", id, " is outside a table of ", entries, " rows");
        packed_->ReadColumn(id < 0 ? id + entries : id, run.output<float>(0) + i * packed_->depth());
      }
      return OkStatus();
    };
  }

 private:
  std::shared_ptr<const PackedMatrix> packed_;
};

}  // namespace

bool MultipliesPairs(const Node& node) {
  const Tensor* weight = node.is("frit.Linear") ? node.input(kRight)->constant() : nullptr;
  return IsPackable(weight, kBFloat16) && weight->shape()[node.attributes.GetBool("transposed") ? 1 : 0] % 2 == 0 &&
         PackedMatrix::CanPair();
}

void AddProducts(KernelTable& table) {
  table.AddFactory("frit.WeightLookup", kFloat32, WeightLookupKernel::Create);
  table.AddFactory("MatMul", kFloat32 | kEigenProductTypes, ProductKernel::Create);
  table.AddFactory("frit.TransposedMatMul", kFloat32, ProductKernel::Create);
  table.AddFactory("frit.Linear", kFloat32 | kBFloat16, ProductKernel::Create).accepts = [](const Node& node) {
    return node.output()->dtype() == kFloat32 && (node.input(kLeft)->dtype() == kFloat32 || MultipliesPairs(node));
  };
}

}  // namespace frit::cpu
