// RNN, GRU and LSTM, whose GEMMs are the library's. W and R are stored as it prefers them, with the depth last.

#include <algorithm>

#include "providers/cuda/operators/planned_product.h"
#include "providers/cuda/operators/sweep.h"

namespace frit::cuda {
namespace {

using namespace ops::recurrent;

// Of the state with some of the gates in R, in each direction.
ProductCall StateCall(const RecurrentArgs& args, DataType dtype, int64_t gates) {
  ProductCall call = PlanMatMul({{args.directions, args.batch, args.hidden}},
                                {{args.directions, gates * args.hidden, args.hidden}, true}, dtype, kFloat32)
                         .call;
  if (!args.resets_first) return call;
  const int64_t gate = args.hidden * args.hidden;
  if (call.batch > 1) call.a.batch_stride = args.gates() * gate;
  call.alignment = std::min(call.alignment, AlignmentOf(gate * ElementSize(dtype)));
  return call;
}

StatusOr<Step> PrepareLayer(PrepareContext& context, const Device& device, const Layer& layer) {
  const DataType dtype = context.input(kX).dtype;
  FRIT_ASSIGN(const Sweep sweep, Sweep::Plan(context, layer, context.input(kR).shape[2]));
  const RecurrentArgs& sizes = sweep.planned();

  std::array<std::optional<PlannedProduct>, kLateStateWeights + 1> products;
  const auto plan = [&](Matrix matrix, const ProductCall& call) -> Status {
    FRIT_ASSIGN(auto product, device.PlanProduct(call));
    products[matrix].emplace(context, std::move(product));
    return OkStatus();
  };
  if (sweep.input_count() > 0) {
    const Factor inputs = {{sizes.steps * sizes.batch, sizes.features}};
    const Factor weights = {{sizes.directions * sizes.gates() * sizes.hidden, sizes.features}, true};
    FRIT_TRY(plan(kInputWeights, PlanMatMul(inputs, weights, dtype, kFloat32).call));
  }
  FRIT_TRY(plan(kStateWeights, StateCall(sizes, dtype, sizes.early_gates())));
  if (layer.resets_first) FRIT_TRY(plan(kLateStateWeights, StateCall(sizes, dtype, 1)));

  const size_t late_offset = sizes.early_gates() * sizes.hidden * sizes.hidden * ElementSize(dtype);
  return [=](const RunContext& run) {
    return sweep.Run(run, [&](Matrix matrix, const RecurrentArgs& args) {
      const PlannedProduct& product = *products[matrix];
      if (matrix == kInputWeights)
        return product.Run(run, {.a = run.input(kW), .b = run.input(kX), .d = args.of_input});
      if (matrix == kStateWeights) return product.Run(run, {.a = run.input(kR), .b = args.factor, .d = args.of_state});
      product.Run(run, {.a = run.input<std::byte>(kR) + late_offset, .b = args.factor, .d = args.of_reset_state});
    });
  };
}

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Device& device, Layer layer) : device_(device), layer_(std::move(layer)) {}

  StatusOr<Step> Prepare(PrepareContext& context) const override { return PrepareLayer(context, device_, layer_); }

 private:
  const Device& device_;
  Layer layer_;
};

}  // namespace

void AddRecurrent(KernelTable& table, const Device& device) {
  for (const auto& [op, cell] : {std::pair{"RNN", Cell::kRnn}, {"GRU", Cell::kGru}, {"LSTM", Cell::kLstm}}) {
    table.AddFactory(op, kAllTypes, [&device, cell](const Node& node) -> StatusOr<std::unique_ptr<Kernel>> {
      FRIT_ASSIGN(Layer layer, Layer::Read(cell, node.attributes));
      return std::make_unique<RecurrentKernel>(device, std::move(layer));
    });
  }
}

}  // namespace frit::cuda
