#include "src/generate/network.h"

#include <algorithm>

#include "src/runtime/device_set.h"
#include "src/runtime/feeds.h"

namespace frit::generate {
namespace {

// A stand-in that agrees with the inputs that are given, and is empty along its other free axes.
StatusOr<Tensor> StandIn(const Fact& fact, Span<const Port> ports, Span<const Datum> given) {
  const auto extent_of = [&](const Dim& dim) -> int64_t {
    if (dim.is_constant()) return dim.value();
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].fact.shape) continue;
      const Dims& declared = *ports[i].fact.shape;
      const size_t axis = std::ranges::find(declared, dim) - declared.begin();
      if (axis < std::min(declared.size(), given[i].tensor().rank())) return given[i].tensor().shape()[axis];
    }
    return 0;
  };
  Shape shape;
  for (const Dim& dim : fact.shape.value_or(Dims())) shape.push_back(extent_of(dim));
  return Tensor::Allocate(fact.dtype, shape);
}

StatusOr<Tensor> Converted(const Tensor& tensor, DataType dtype) {
  return dtype == tensor.dtype() || dtype == kUndefined ? tensor : tensor.To(dtype);
}

}  // namespace

StatusOr<Network> Network::Compile(std::shared_ptr<Graph> graph, const CompileContext& context) {
  Network network;
  for (const Value* input : graph->inputs()) network.inputs_.push_back({input->name, input->fact});
  network.assumptions_ = Assumptions(network.inputs_);
  for (size_t i = 0; i < graph->outputs().size(); ++i) {
    const Tensor* constant = graph->outputs()[i]->constant();
    if (constant == nullptr || constant->rank() > 0) network.outputs_.push_back(i);
  }
  FRIT_ASSIGN(network.program_, Program::Compile(*graph, context));
  network.graph_ = std::move(graph);
  return network;
}

StatusOr<Tensors> Network::Run(const Tensors& tensors, ThreadPool& pool, const Network* reader) const {
  std::vector<Datum> given(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto found = tensors.find(inputs_[i].name);
    if (found == tensors.end()) continue;
    FRIT_ASSIGN(given[i], Converted(found->second, inputs_[i].fact.dtype));
  }
  std::vector<Feed> feeds;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (given[i].kind() == Kind::kNone) {
      FRIT_REQUIRE(graph_->inputs()[i]->uses().empty(), "input '", inputs_[i].name, "' is missing; the model expects ",
                   inputs_[i].fact.ToString());
      FRIT_ASSIGN(given[i], StandIn(inputs_[i].fact, inputs_, given));
    }
    feeds.push_back({inputs_[i].name, &given[i]});
  }
  FRIT_ASSIGN(const std::vector<Datum> inputs, BindFeeds(inputs_, feeds));
  FRIT_TRY(assumptions_.Check(inputs));
  std::vector<Destination> destinations;
  for (size_t i = 0; reader != nullptr && i < graph_->outputs().size(); ++i) {
    destinations.push_back({FindInput(reader->graph(), graph_->output_names()[i])->device});
  }
  const BlockCache::Scope blocks(&program_->host_blocks());
  FRIT_ASSIGN(const std::vector<Datum> results, program_->Run(inputs, pool, {destinations}));
  Tensors outputs;
  for (const size_t i : outputs_) outputs[graph_->output_names()[i]] = results[i].tensor();
  return outputs;
}

StatusOr<Tensors> Network::Upload(const Tensors& tensors) const {
  Tensors uploaded;
  FRIT_TRY(program_->WithDevices([&](DeviceSet& devices) -> Status {
    for (const auto& [name, tensor] : tensors) {
      const Value* input = FindInput(*graph_, name);
      if (input == nullptr || input->device == nullptr) continue;
      FRIT_ASSIGN(const Tensor converted, Converted(tensor, input->dtype()));
      FRIT_ASSIGN(uploaded[name], devices.CopyTo(input->device, converted));
    }
    return OkStatus();
  }));
  return uploaded;
}

Fact OfUnknownExtents(DataType dtype, size_t rank) {
  Dims shape(rank);
  std::ranges::generate(shape, Dim::Unknown);
  return Fact::OfTensor(dtype, shape);
}

std::shared_ptr<Graph> EmptyLike(const Graph& graph) {
  auto empty = std::make_shared<Graph>(graph.ops());
  empty->rounded_to_float16 = graph.rounded_to_float16;
  empty->keeps_half_precision = graph.keeps_half_precision;
  return empty;
}

void EraseDeadNodes(Graph& graph) {
  for (Node* node : graph.nodes()) graph.EraseIfDead(node);
}

StatusOr<Tensor> Find(const Tensors& outputs, std::string_view name) {
  const auto found = outputs.find(name);
  FRIT_REQUIRE(found != outputs.end() && found->second.defined(), "the model gives no tensor '", name, "'");
  return found->second;
}

Value* FindInput(const Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  return found != graph.inputs().end() ? *found : nullptr;
}

Value* FindOutput(const Graph& graph, std::string_view name) {
  const size_t index = std::ranges::find(graph.output_names(), name) - graph.output_names().begin();
  return index < graph.outputs().size() ? graph.outputs()[index] : nullptr;
}

// A graph cannot lose an output, so a scalar takes its place.
void CutOutputs(Graph& graph, absl::FunctionRef<bool(const std::string&)> is_unwanted) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (!is_unwanted(graph.output_names()[i])) continue;
    Node* producer = graph.outputs()[i]->producer();
    graph.SetInput(graph.return_node(), i, graph.AddConstant(Tensor::Scalar(0, kBool)));
    graph.EraseIfDead(producer);
  }
}

StatusOr<Tensor> TakeRows(const Tensor& tensor, size_t axis, Span<const int64_t> rows) {
  const Span<const int64_t> shape = tensor.shape();
  const int64_t last = *std::ranges::max_element(rows);
  FRIT_REQUIRE(axis < shape.size() && last < shape[axis], "a tensor of shape ", ToString(shape), " has no row ", last,
               " on axis ", axis);
  Shape taken = tensor.shape();
  taken[axis] = static_cast<int64_t>(rows.size());
  FRIT_ASSIGN(Tensor result, Tensor::Allocate(tensor.dtype(), taken));
  const int64_t count = ElementCount(shape.subspan(axis + 1));
  const size_t bytes = count * ElementSize(tensor.dtype());
  auto* target = result.mutable_data<std::byte>();
  for (int64_t outer = 0; count > 0 && outer < ElementCount(shape.first(axis)); ++outer) {
    for (const int64_t row : rows) {
      CopyElements(tensor.dtype(), tensor.data<std::byte>() + (outer * shape[axis] + row) * bytes, target, count);
      target += bytes;
    }
  }
  return result;
}

}  // namespace frit::generate
