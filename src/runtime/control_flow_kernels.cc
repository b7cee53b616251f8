#include <algorithm>
#include <limits>

#include "src/graph/constants.h"
#include "src/ops/control/bodies.h"
#include "src/runtime/executor.h"
#include "src/runtime/pieces.h"
#include "src/runtime/program.h"
#include "src/runtime/residence.h"
#include "src/runtime/runtime_kernels.h"

// Each body is a program of its own, with its own placement, plans and arenas.
// What changes from one iteration to the next is moved, never copied, so that the body can update it in place.
namespace frit {
namespace {

using Data = std::vector<Datum>;
using Operands = Span<const Datum>;

// The runs of a body that one run of its node makes. They share an executor, and reuse each other's small tensors.
class Runs {
 public:
  Runs(Executor& executor, Span<const Destination> destinations, ThreadPool& pool)
      : executor_(executor), options_{.destinations = destinations, .observer = BodyObserver::Current()}, pool_(pool) {}

  // The first `count` inputs are given up. The others serve the next run too.
  StatusOr<Data> Consume(Span<Datum> inputs, size_t count) const {
    return executor_.Run(inputs, pool_, options_, inputs.first(count));
  }
  StatusOr<Data> Iterate(Data& inputs, size_t count, int64_t iteration) const {
    StatusOr<Data> outputs = Consume(absl::MakeSpan(inputs), count);
    if (!outputs.ok()) return Annotate(outputs.status(), StrCat("iteration ", iteration));
    return outputs;
  }

  SpareTensors& spares() const { return executor_.spares(); }

 private:
  Executor& executor_;
  RunOptions options_;
  ThreadPool& pool_;
};

struct Body {
  Status Run(ThreadPool& pool, absl::FunctionRef<Status(const Runs&)> use) const {
    return program->WithExecutor([&](Executor& executor) { return use(Runs(executor, destinations, pool)); });
  }

  std::unique_ptr<Program> program;
  std::vector<Destination> destinations;  // Empty if every output is wanted on the host.
};

// A node with its compiled bodies.
class Bodies {
 public:
  explicit Bodies(const Node& node) : node_(node) {}

  Status Compile(const CompileContext& context) {
    for (const auto& [name, attribute] : node_.attributes.entries()) {
      if (attribute.type() != AttributeType::kGraph) continue;
      Graph& graph = node_.attributes.GetGraph(name);
      StatusOr<std::unique_ptr<Program>> program = Program::CompileBody(graph, context);
      FRIT_TRY(Annotate(program.status(), name));
      Body& body = bodies_[std::string(name)] = {*std::move(program)};
      const std::vector<const Provider*> devices = OutputDevices(node_, graph);
      if (std::ranges::count(devices, nullptr) == std::ssize(devices)) continue;
      for (const Provider* device : devices) body.destinations.push_back({device});
    }
    return OkStatus();
  }

  const Node& node() const { return node_; }
  const Body& operator[](std::string_view name) const { return bodies_.find(name)->second; }

  size_t weight_bytes() const {
    size_t bytes = 0;
    for (const auto& [name, body] : bodies_) bytes += body.program->weight_bytes();
    return bytes;
  }

 private:
  const Node& node_;
  std::map<std::string, Body, std::less<>> bodies_;
};

using RunFunction = StatusOr<Data> (*)(const Bodies&, Data, ThreadPool&);

class ControlFlowKernel final : public ConsumingKernel {
 public:
  ControlFlowKernel(Bodies bodies, RunFunction run) : bodies_(std::move(bodies)), run_(run) {}

  StatusOr<Data> Consume(Data operands, ThreadPool& pool) const override {
    return run_(bodies_, std::move(operands), pool);
  }
  size_t packed_bytes() const override { return bodies_.weight_bytes(); }

 private:
  Bodies bodies_;
  RunFunction run_;
};

// The scan output of a loop that never ran: empty, but with every other extent that the operands determine.
StatusOr<Tensor> EmptyStack(const Node& node, Operands operands, size_t output, int64_t axis) {
  const Fact& fact = node.output(output)->fact;
  if (!fact.shape) return Tensor::Allocate(fact.dtype, {0});
  Bindings bindings;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* input = node.input(i);
    if (input == nullptr || !input->has_shape() || input->rank() != operands[i].tensor().rank()) continue;
    for (size_t a = 0; a < input->rank(); ++a) {
      if (input->shape()[a].is_symbol()) bindings.emplace_back(input->shape()[a], operands[i].tensor().shape()[a]);
    }
  }
  Shape shape;
  for (const Dim& extent : *fact.shape) shape.push_back(extent.Evaluate(bindings).value_or(0));
  FRIT_ASSIGN(const int position, NormalizeAxis(axis, shape.size()));
  shape[position] = 0;
  return Tensor::Allocate(fact.dtype, std::move(shape));
}

// `outputs` are an iteration's, from its first scan output on. The node's results before those are `carried`.
Status AddToStacks(Span<Datum> outputs, size_t carried, std::vector<Stacker>& stacks, SpareTensors& spares) {
  for (size_t i = 0; i < stacks.size(); ++i) {
    if (const Status status = stacks[i].Add(outputs[i]); !status.ok())
      return Annotate(status, StrCat("output ", carried + i));
    spares.Recycle(outputs[i]);
  }
  return OkStatus();
}

// Appends the scan outputs to `results`, which holds the carried values.
Status AppendStacks(const Node& node, Operands operands, std::vector<Stacker> stacks, Data& results) {
  for (Stacker& stacker : stacks) {
    const size_t output = results.size();
    StatusOr<Tensor> stack =
        stacker.empty() ? EmptyStack(node, operands, output, stacker.axis()) : std::move(stacker).Take();
    FRIT_TRY(Annotate(stack.status(), StrCat("output ", output)));
    results.emplace_back(*std::move(stack));
  }
  return OkStatus();
}

// The carried values of a loop that never ran are its operands, and one that is a constant is still on the host.
Status MoveToResidence(const Node& node, const Body& body, Data& carried) {
  for (size_t i = 0; i < carried.size(); ++i) {
    const Value* result = node.output(i);
    if (result == nullptr || result->device == carried[i].tensor().device()) continue;
    FRIT_TRY(body.program->WithDevices([&](DeviceSet& devices) -> Status {
      FRIT_ASSIGN(carried[i], devices.CopyTo(result->device, carried[i].tensor()));
      return OkStatus();
    }));
  }
  return OkStatus();
}

size_t ScanOutputCount(const Node& node, size_t carried) { return std::max(node.outputs().size(), carried) - carried; }

StatusOr<Data> RunIf(const Bodies& bodies, Data operands, ThreadPool& pool) {
  FRIT_ASSIGN(const int64_t condition, OnlyElement(operands[0], "the condition"));
  const std::string_view branch = condition != 0 ? "then_branch" : "else_branch";
  Data results;
  const Status status = bodies[branch].Run(pool, [&](const Runs& runs) -> Status {
    FRIT_ASSIGN(results, runs.Consume(absl::MakeSpan(operands).subspan(1), operands.size() - 1));
    return OkStatus();
  });
  if (!status.ok()) return Annotate(status, branch);
  return results;
}

// A scalar, or a vector of one element if the body declares that.
template <class T>
Tensor Argument(const Value* parameter, T value, SpareTensors& spares) {
  const Shape shape(parameter->rank(), 1);
  Tensor tensor = spares.Take(kDataTypeOf<T>, shape);
  if (!tensor.defined()) return Tensor::Of<T>(shape, {value});
  *tensor.mutable_data<T>() = value;
  return tensor;
}

StatusOr<Data> RunLoop(const Bodies& bodies, Data operands, ThreadPool& pool) {
  const Node& node = bodies.node();
  const bool has_count = node.input(0) != nullptr;
  const bool has_condition = node.input(1) != nullptr;
  FRIT_ASSIGN(const int64_t count,
              has_count ? OnlyElement(operands[0], "the trip count") : std::numeric_limits<int64_t>::max());
  FRIT_ASSIGN(int64_t condition, has_condition ? OnlyElement(operands[1], "the condition") : 1);
  // A loop with only a trip count ignores the body's condition. One with neither could not end without it.
  const bool may_break = has_condition || !has_count;

  const Graph& graph = node.attributes.GetGraph("body");
  const Values& parameters = graph.inputs();
  const bool stays_true = graph.outputs()[0] == parameters[1] || ScalarOf(graph.outputs()[0]) == 1;
  const Body& body = bodies["body"];
  const size_t carried = ops::OperandCount(node) - 2;
  std::vector<Stacker> stacks(ScanOutputCount(node, carried),
                              Stacker(0, false, count, /*is_exact=*/has_count && (stays_true || !may_break)));
  FRIT_TRY(body.Run(pool, [&](const Runs& runs) -> Status {
    for (int64_t iteration = 0; iteration < count && (condition != 0 || !may_break); ++iteration) {
      operands[0] = Argument(parameters[0], iteration, runs.spares());
      operands[1] = Argument(parameters[1], condition != 0, runs.spares());
      FRIT_ASSIGN(Data outputs, runs.Iterate(operands, 2 + carried, iteration));
      FRIT_ASSIGN(condition, OnlyElement(outputs[0], "the body's condition"));
      runs.spares().Recycle(outputs[0]);
      for (size_t i = 0; i < carried; ++i) operands[2 + i] = std::move(outputs[1 + i]);
      FRIT_TRY(AddToStacks(absl::MakeSpan(outputs).subspan(1 + carried), carried, stacks, runs.spares()));
    }
    return OkStatus();
  }));
  Data results(operands.begin() + 2, operands.begin() + 2 + static_cast<ptrdiff_t>(carried));
  FRIT_TRY(MoveToResidence(node, body, results));
  FRIT_TRY(AppendStacks(node, operands, std::move(stacks), results));
  return results;
}

StatusOr<Data> RunScan(const Bodies& bodies, Data operands, ThreadPool& pool) {
  const Node& node = bodies.node();
  FRIT_ASSIGN(ops::ScanLayout layout, ops::ScanLayout::Of(node));
  const Operands scanned = Operands(operands).subspan(layout.states, layout.inputs.size());
  int64_t length = 0;
  for (size_t i = 0; i < scanned.size(); ++i) {
    FRIT_ASSIGN(layout.inputs[i].axis, NormalizeAxis(layout.inputs[i].axis, scanned[i].tensor().rank()));
    const int64_t extent = scanned[i].tensor().shape()[layout.inputs[i].axis];
    FRIT_REQUIRE(i == 0 || extent == length, "scan input ", i, " has length ", extent, ", but the first has ", length);
    length = extent;
  }

  const Body& body = bodies["body"];
  Data inputs = operands;
  if (length > 0) std::fill_n(operands.begin(), layout.states, Datum());
  std::vector<Stacker> stacks;
  stacks.reserve(ScanOutputCount(node, layout.states));
  for (size_t i = 0; i < ScanOutputCount(node, layout.states); ++i)
    stacks.emplace_back(layout.outputs[i].axis, layout.outputs[i].reversed, length, /*is_exact=*/true);
  FRIT_TRY(body.Run(pool, [&](const Runs& runs) -> Status {
    for (int64_t iteration = 0; iteration < length; ++iteration) {
      for (size_t i = 0; i < scanned.size(); ++i) {
        const auto [axis, reversed] = layout.inputs[i];
        FRIT_ASSIGN(inputs[layout.states + i], PieceAt(scanned[i].tensor(), static_cast<int>(axis),
                                                       reversed ? length - 1 - iteration : iteration));
      }
      FRIT_ASSIGN(Data outputs, runs.Iterate(inputs, layout.states, iteration));
      for (size_t i = 0; i < layout.states; ++i) inputs[i] = std::move(outputs[i]);
      FRIT_TRY(AddToStacks(absl::MakeSpan(outputs).subspan(layout.states), layout.states, stacks, runs.spares()));
    }
    return OkStatus();
  }));
  inputs.resize(layout.states);
  FRIT_TRY(MoveToResidence(node, body, inputs));
  FRIT_TRY(AppendStacks(node, operands, std::move(stacks), inputs));
  return inputs;
}

StatusOr<Data> RunSequenceMap(const Bodies& bodies, Data operands, ThreadPool& pool) {
  const Node& node = bodies.node();
  FRIT_REQUIRE(operands[0].kind() == Kind::kSequence, "input 0 is none, expected a sequence");
  const int64_t length = std::ssize(operands[0].items());
  std::vector<size_t> mapped;
  for (size_t i = 0; i < ops::OperandCount(node); ++i) {
    if (operands[i].kind() != Kind::kSequence) continue;
    FRIT_REQUIRE(operands[i].items().size() == length, "input ", i, " holds ", operands[i].items().size(),
                 " tensors, but the first holds ", length);
    mapped.push_back(i);
  }

  const Body& body = bodies["body"];
  Data inputs = operands;
  std::vector<Data> rows(node.outputs().size());
  FRIT_TRY(body.Run(pool, [&](const Runs& runs) -> Status {
    for (int64_t iteration = 0; iteration < length; ++iteration) {
      for (const size_t i : mapped) inputs[i] = operands[i].items()[iteration];
      FRIT_ASSIGN(Data outputs, runs.Iterate(inputs, 0, iteration));
      for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(outputs[i]));
    }
    return OkStatus();
  }));
  Data results;
  for (Data& items : rows) results.push_back(Datum::Sequence(std::move(items)));
  return results;
}

}  // namespace

void AddControlFlowKernels(KernelTable& table, const CompileContext& context) {
  const auto add = [&](std::string_view op, RunFunction run) {
    table.AddFactory(op, kAllTypes, [&context, run](const Node& node) -> StatusOr<std::unique_ptr<Kernel>> {
      Bodies bodies(node);
      FRIT_TRY(bodies.Compile(context));
      return std::make_unique<ControlFlowKernel>(std::move(bodies), run);
    });
  };
  add("If", RunIf);
  add("Loop", RunLoop);
  add("Scan", RunScan);
  add("SequenceMap", RunSequenceMap);
}

}  // namespace frit
