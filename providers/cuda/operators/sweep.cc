#include "providers/cuda/operators/sweep.h"

#include <cmath>

#include "providers/cuda/operators/view_copy.h"

namespace frit::cuda {

using namespace ops::recurrent;

static_assert(static_cast<int>(RecurrentArgs::Gate::kSoftplus) == static_cast<int>(GateFunction::Kind::kSoftplus));

StatusOr<Sweep> Sweep::Plan(PrepareContext& context, const Layer& layer, int64_t hidden) {
  const TensorSpec& x = context.input(kX);
  Sweep sweep;
  RecurrentArgs& args = sweep.planned_;
  args = {.type = ElementOf(x.dtype),
          .cell = static_cast<RecurrentArgs::Cell>(layer.cell),
          .reversed = layer.reversed,
          .batch_first = layer.batch_first,
          .resets_first = layer.resets_first,
          .couples_gates = layer.couples_gates,
          .clip = layer.clip.value_or(HUGE_VALF),
          .directions = layer.directions,
          .steps = x.shape[layer.batch_first ? 1 : 0],
          .batch = x.shape[layer.batch_first ? 0 : 1],
          .features = x.shape[2],
          .hidden = hidden};
  const size_t functions = layer.functions.size() / layer.directions;
  for (size_t i = 0; i < layer.functions.size(); ++i) {
    const auto& [kind, alpha, beta] = layer.functions[i];
    args.functions[i / functions][i % functions] = {static_cast<RecurrentArgs::Gate>(kind), alpha, beta};
  }

  // An input without features may have any number of steps.
  FRIT_ASSIGN(sweep.of_input_bytes_, CheckedByteSize({args.steps, args.units(), args.gates()}, sizeof(float)));
  const size_t state_bytes = args.units() * sizeof(float);
  sweep.of_input_ = context.ReserveScratch(sweep.of_input_bytes_);
  sweep.of_state_ = context.ReserveScratch(args.early_gates() * state_bytes);
  sweep.of_reset_state_ = context.ReserveScratch(layer.resets_first ? state_bytes : 0);
  sweep.h_ = context.ReserveScratch(state_bytes);
  sweep.c_ = context.ReserveScratch(state_bytes);
  sweep.factor_ = context.ReserveScratch(args.units() * ElementSize(x.dtype));
  return sweep;
}

Status Sweep::Run(const RunContext& run, Multiply multiply, int64_t* used_count) const {
  RecurrentArgs args = planned_;
  args.bias = run.input(kB);
  args.lengths = run.input<int32_t>(kLengths);
  args.initial_h = run.input(kInitialH);
  args.initial_c = run.input(kInitialC);
  args.peepholes = run.input(kPeepholes);
  args.y = run.output(0);
  args.y_h = run.output(1);
  args.y_c = run.output(2);
  args.of_input = run.scratch<float>(of_input_);
  args.of_state = run.scratch<float>(of_state_);
  args.of_reset_state = run.scratch<float>(of_reset_state_);
  args.h = run.scratch<float>(h_);
  args.c = run.scratch<float>(c_);
  args.factor = run.scratch(factor_);
  args.used_count = used_count;
  args.fault = DeviceStream::Of(run).fault();

  Commands& commands = CommandsOf(run);
  commands.Launch(StartSequencesKernel(), args.units(), args);
  if (args.steps == 0) return OkStatus();
  args.features > 0 ? multiply(kInputWeights, args) : Zero(run, args.of_input, of_input_bytes_);
  for (; args.step < args.steps; ++args.step) {
    multiply(kStateWeights, args);
    if (args.resets_first) {
      commands.Launch(ResetStateKernel(), args.units(), args);
      multiply(kLateStateWeights, args);
    }
    commands.Launch(AdvanceStateKernel(), args.units(), args);
  }
  return OkStatus();
}

}  // namespace frit::cuda
