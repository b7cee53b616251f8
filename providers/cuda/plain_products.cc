#include "providers/cuda/plain_products.h"

#include "providers/cuda/activation.h"
#include "providers/cuda/operators/families.h"

namespace frit::cuda {
namespace {

template <class Call, Status (*kCompute)(Queue&, const Call&, const ProductOperands&)>
class PlainProduct final : public Product {
 public:
  explicit PlainProduct(Call call) : call_(std::move(call)) {}

  size_t workspace_bytes() const override { return 0; }
  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    return kCompute(queue, call_, operands);
  }

 private:
  Call call_;
};

// Between neighbours in the matrix as the product uses it.
int64_t RowStep(const MatrixLayout& matrix) { return matrix.transposed ? matrix.rows : 1; }
int64_t ColumnStep(const MatrixLayout& matrix) { return matrix.transposed ? 1 : matrix.rows; }

}  // namespace

Status MultiplyPlainly(Queue& queue, const ProductCall& call, const ProductOperands& operands) {
  const MultiplyArgs args{.a = operands.a,
                          .b = operands.b,
                          .c = call.has_c ? operands.c : nullptr,
                          .bias = call.has_bias ? operands.bias : nullptr,
                          .d = operands.d,
                          .type = ElementOf(call.dtype),
                          .result_type = ElementOf(call.result_dtype),
                          .alpha = call.alpha,
                          .activation = {call.activation},
                          .depth = call.depth(),
                          .a_step = ColumnStep(call.a),
                          .b_step = RowStep(call.b),
                          .walk = MakeWalk<3>({call.batch, call.d.columns, call.d.rows},
                                              {Shape{call.a.batch_stride, 0, RowStep(call.a)},
                                               Shape{call.b.batch_stride, ColumnStep(call.b), 0}, Shape{0, 0, 1}})};
  return queue.Launch(MultiplyKernel(), args.walk.count, &args);
}

Status ConvolvePlainly(Queue& queue, const ConvolutionCall& call, const ProductOperands& operands) {
  const Shape& operand = call.transposed ? call.features : call.image;
  const Shape& result = call.transposed ? call.image : call.features;
  ConvolveArgs args{.weights = operands.a,
                    .operand = operands.b,
                    .result = operands.d,
                    .type = ElementOf(call.dtype),
                    .transposed = call.transposed,
                    .channels_last = call.channels_last,
                    .count = ElementCount(result),
                    .operand_channels = operand[1],
                    .result_channels = result[1],
                    .groups = call.groups};
  for (size_t n = 0; n < call.pads.size(); ++n) {
    args.axes[n] = {operand[n + 2], result[n + 2],   call.weights[n + 2],
                    call.pads[n],   call.strides[n], call.dilations[n]};
  }
  FRIT_TRY(queue.Launch(ConvolveKernel(), args.count, &args));
  return FinishConvolution(queue, call, operands);
}

Status FinishConvolution(Queue& queue, const ConvolutionCall& call, const ProductOperands& operands) {
  if (!call.has_bias && call.activation == Operation::kNone) return OkStatus();
  const ActivateArgs args{.input = operands.d,
                          .bias = call.has_bias ? operands.bias : nullptr,
                          .residual = call.has_c ? operands.c : nullptr,
                          .output = operands.d,
                          .type = ElementOf(call.dtype),
                          .residual_first = true,
                          .count = ElementCount(call.features),
                          .columns = call.features[1],
                          .activation = {call.activation, call.alpha, call.beta}};
  const auto [kernel, items] = PlanActivate(args);
  return queue.Launch(kernel, items, &args);
}

std::shared_ptr<const Product> PlanPlainly(const ProductCall& call) {
  return std::make_shared<PlainProduct<ProductCall, MultiplyPlainly>>(call);
}

std::shared_ptr<const Product> PlanPlainly(const ConvolutionCall& call) {
  return std::make_shared<PlainProduct<ConvolutionCall, ConvolvePlainly>>(call);
}

}  // namespace frit::cuda
