// com.microsoft.DynamicQuantizeLSTM. As on the CPU, each left operand is quantised to uint8 as a whole: the input once,
// and each direction's state at every step.

#include "providers/cuda/operators/quantized.h"
#include "providers/cuda/operators/sweep.h"

namespace frit::cuda {
namespace {

using namespace ops::recurrent;

// The GEMMs with W, or those with R.
class DynamicProduct {
 public:
  // The result's rows are `row_stride` apart.
  static StatusOr<DynamicProduct> Plan(PrepareContext& context, Operand weights, IntegerProductArgs::Factor factor,
                                       int64_t rows, int64_t row_stride) {
    const int64_t depth = context.input(weights).shape[1], columns = context.input(weights).shape[2];
    const size_t scales = kPeepholes + 2 * (weights - kW) + 1;
    factor.zero_stride = context.input(scales + 1).rank() == 2 ? 1 : 0;
    const IntegerProductArgs args{.left = {.line_stride = depth},
                                  .right = factor,
                                  .result = BoundedResult(kFloat32, {}),
                                  .has_scale_per_filter = context.input(scales).rank() == 2,
                                  .result_row_stride = row_stride,
                                  .batch = {.count = 1}};
    FRIT_ASSIGN(const auto product, PlannedIntegerProduct::Of(args, rows, columns, depth));
    return DynamicProduct(context, product, scales, rows * depth);
  }

  void Quantize(const RunContext& run, const float* left, const int64_t* measured_count = nullptr) const {
    quantization_.Run(run, {.input = left,
                            .measured_count = measured_count,
                            .output = run.scratch<uint8_t>(levels_),
                            .scale = run.scratch<float>(scale_),
                            .zero_point = run.scratch<uint8_t>(zero_point_)});
  }

  // Of what was last quantised.
  void Multiply(const RunContext& run, const uint8_t* weights, int64_t direction, float* result) const {
    IntegerProductArgs args = product_.args;
    const int64_t column = direction * args.columns;
    args.left.levels = {run.scratch<uint8_t>(levels_), run.scratch<float>(scale_), run.scratch<uint8_t>(zero_point_)};
    Levels& right = args.right.levels;
    right.data = weights + column * args.channels;
    right.scale = run.input<float>(scales_input_) + (args.has_scale_per_filter ? column : direction);
    right.zero_point = run.input<uint8_t>(scales_input_ + 1) + (args.right.zero_stride > 0 ? column : direction);
    args.result.data = result;
    CommandsOf(run).Launch(product_.kernel, args.items, args);
  }

 private:
  DynamicProduct(PrepareContext& context, const PlannedIntegerProduct& product, size_t scales_input, int64_t count)
      : product_(product),
        quantization_(context, count),
        scales_input_(scales_input),
        levels_(context.ReserveScratch(count)),
        scale_(context.ReserveScratch(sizeof(float))),
        zero_point_(context.ReserveScratch(1)) {}

  PlannedIntegerProduct product_;
  PlannedQuantization quantization_;
  size_t scales_input_;  // The zero points are the next.
  size_t levels_, scale_, zero_point_;
};

class DynamicLstmKernel final : public IntegerKernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Device& device) {
    auto kernel = std::make_unique<DynamicLstmKernel>();
    FRIT_ASSIGN(kernel->layer_, Layer::Read(Cell::kLstm, node.attributes));
    for (const Operand input : {kW, kR}) FRIT_TRY(kernel->Pack(device, node, input, 1));
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    FRIT_ASSIGN(const Sweep sweep, Sweep::Plan(context, layer_, context.input(kR).shape[1]));
    const RecurrentArgs& sizes = sweep.planned();
    const int64_t width = sizes.gates() * sizes.hidden;
    FRIT_ASSIGN(const auto of_input, DynamicProduct::Plan(context, kW, MatrixFactor(context, kW),
                                                          sizes.steps * sizes.batch, sizes.directions * width));
    FRIT_ASSIGN(const auto of_state, DynamicProduct::Plan(context, kR, MatrixFactor(context, kR), sizes.batch, width));
    const size_t used_count = context.ReserveScratch(sizeof(int64_t));
    return [=, this](const RunContext& run) {
      const auto multiply = [&](Matrix matrix, const RecurrentArgs& args) {
        if (matrix == kInputWeights) of_input.Quantize(run, run.input<float>(kX), args.used_count);
        for (int64_t direction = 0; direction < args.directions; ++direction) {
          if (matrix == kInputWeights) {
            of_input.Multiply(run, Weights(run, kW), direction, args.of_input + direction * width);
          } else {
            of_state.Quantize(run, args.h + direction * args.batch * args.hidden);
            of_state.Multiply(run, Weights(run, kR), direction, args.of_state + direction * args.batch * width);
          }
        }
      };
      // With time first, the steps after the longest sequence have no say in the input's range.
      return sweep.Run(run, multiply, layer_.batch_first ? nullptr : run.scratch<int64_t>(used_count));
    };
  }

 private:
  Layer layer_;
};

}  // namespace

void AddDynamicLstm(KernelTable& table, const Device& device) {
  table.AddFactory("com.microsoft.DynamicQuantizeLSTM", kAllTypes,
                   [&device](const Node& node) { return DynamicLstmKernel::Create(node, device); });
}

}  // namespace frit::cuda
