#include "src/runtime/borders.h"

#include "src/ops/op_def.h"

namespace frit {
namespace {

bool Overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); };
  return a.defined() && b.defined() && a.device() == b.device() &&
         std::max(start(a), start(b)) < std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

bool Overlap(const Tensor& tensor, Span<const Datum> data) {
  return std::ranges::any_of(data, [&](const Datum& datum) {
    const bool has_items = datum.kind() == Kind::kSequence || datum.kind() == Kind::kMap;
    return has_items ? Overlap(tensor, datum.items()) : Overlap(tensor, datum.tensor());
  });
}

// Whether nothing reads the elements of `input` but copies to `device`.
bool IsReadOnlyOn(const Provider* device, const Value* input) {
  absl::InlinedVector<const Value*, 4> pending = {input};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const auto& [reader, index] : value->uses()) {
      if (reader->is_return()) return false;
      if (reader->def().is(Trait::kView) && index == 0) {
        pending.push_back(reader->output());
      } else if (!reader->def().is(Trait::kShapeOnly) &&
                 !(reader->is("frit.CopyToDevice") && reader->provider == device)) {
        return false;
      }
    }
  }
  return true;
}

// Whether `output` is a copy from `device` that nothing else reads.
bool ComesStraightFrom(const Provider* device, const Value* output) {
  const Node* copy = output->producer();
  return copy != nullptr && copy->is("frit.CopyToHost") && copy->provider == device && output->uses().size() == 1;
}

bool Fits(const Tensor& buffer, DataType dtype, const Shape& shape) {
  return buffer.dtype() == dtype && buffer.shape() == shape;
}

}  // namespace

StatusOr<Datum> Borders::Admit(size_t input) {
  const Tensor& tensor = inputs_[input].tensor();
  const Value* port = graph_.inputs()[input];
  if (tensor.device() == port->device) return inputs_[input];
  if (port->device != nullptr || !IsReadOnlyOn(tensor.device(), port)) return devices_.CopyTo(port->device, tensor);
  on_device_.push_back(tensor.data());
  return inputs_[input];
}

StatusOr<Tensor> Borders::Place(size_t output, DataType dtype, const Shape& shape) {
  const auto& [device, buffer] = destinations_[output];
  if (device != nullptr && !ComesStraightFrom(device, graph_.outputs()[output])) return Tensor();
  Tensor place;
  if (buffer.defined() && Fits(buffer, dtype, shape) && !Overlap(buffer, inputs_)) {
    place = Tensor::Borrow(dtype, shape, buffer.data()).On(device);
  } else if (device != nullptr) {
    FRIT_ASSIGN(place, devices_.Allocate(device, dtype, shape));
  }
  if (device != nullptr) on_device_.push_back(place.data());
  return place;
}

Tensor Borders::PlaceOver(size_t output, const Tensor& old, const Shape& shape, Span<const Datum> live) const {
  const Tensor& buffer = destinations_[output].buffer;
  const bool is_same = buffer.defined() && buffer.data() == old.data() && buffer.device() == nullptr &&
                       old.device() == nullptr && Fits(buffer, old.dtype(), shape);
  const auto lies_in_buffer = [&](const Datum& datum) { return Overlap(buffer, {&datum, 1}); };
  if (!is_same || std::ranges::count_if(live, lies_in_buffer) != 1) return {};
  return Tensor::Borrow(old.dtype(), shape, buffer.data());
}

Status Borders::Deliver(std::vector<Datum>& outputs) {
  // An output may be an input that passed through, and another's buffer may be about to overwrite that.
  for (size_t i = 0; i < destinations_.size(); ++i) {
    const Tensor& result = outputs[i].tensor();
    if (result.device() != nullptr || (result.defined() && result.data() == destinations_[i].buffer.data())) continue;
    if (std::ranges::none_of(destinations_, [&](const Destination& to) { return Overlap(to.buffer, {outputs[i]}); }))
      continue;
    FRIT_ASSIGN(outputs[i], result.defined() ? StatusOr<Datum>(result.Clone()) : outputs[i].Owned());
  }
  for (size_t i = 0; i < destinations_.size(); ++i) {
    const auto& [device, buffer] = destinations_[i];
    const Tensor& result = outputs[i].tensor();
    if (!buffer.defined() && result.device() == device) continue;
    const std::string& name = graph_.output_names()[i];
    FRIT_REQUIRE(result.defined(), "output '", name, "' is not a tensor, so it can take neither a buffer nor a device");
    if (!buffer.defined()) {
      FRIT_ASSIGN(outputs[i], devices_.CopyTo(device, result));
      continue;
    }
    FRIT_REQUIRE(Fits(buffer, result.dtype(), result.shape()), "output '", name, "' is ", result.dtype(),
                 ToString(result.shape()), ", but its buffer is ", buffer.dtype(), ToString(buffer.shape()));
    FRIT_TRY(devices_.Copy(result, buffer));
    outputs[i] = buffer;
  }
  return OkStatus();
}

Status CheckDestinations(const Graph& graph, Span<const Destination> destinations) {
  for (size_t i = 0; i < destinations.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      FRIT_REQUIRE(!Overlap(destinations[i].buffer, destinations[j].buffer), "the buffers of the outputs '",
                   graph.output_names()[j], "' and '", graph.output_names()[i], "' overlap");
    }
  }
  return OkStatus();
}

bool WritesOverInputs(Span<const Destination> destinations, Span<const Datum> inputs) {
  return std::ranges::any_of(destinations, [&](const Destination& to) { return Overlap(to.buffer, inputs); });
}

}  // namespace frit
