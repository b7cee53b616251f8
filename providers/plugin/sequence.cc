#include "providers/plugin/sequence.h"

#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "ort_api/operators/kernel_context.h"
#include "ort_api/table.h"
#include "providers/plugin/errors.h"
#include "providers/plugin/values.h"
#include "src/base/thread_pool.h"

namespace frit::plugin {

class Sequence::Context final : public OrtKernelContext {
 public:
  Context(const Sequence& sequence, const Step& step, ThreadPool& pool)
      : slots_(sequence.slots_), instance_(*sequence.instance_), step_(step), pool_(pool) {
    outputs.resize(step.outputs.size());
    logger = &instance_.logger();
    stream = instance_.stream();
    if (stream != nullptr) native_stream = stream->impl->GetHandle(stream->impl);
  }

  OrtValue MakeOutput(size_t index, std::span<const int64_t> shape) override try {
    if (step_.outputs[index] == kAbsent) return {};
    const Slot& slot = slots_[step_.outputs[index]];
    if (slot.on_host) return AllocateOnHost(slot.dtype, shape);
    const OrtValue alias = Alias(index, shape);
    return alias.tensor != nullptr ? alias : instance_.AllocateOnDevice(slot.dtype, shape);
  } catch (const Error&) {
    own_failure = std::current_exception();
    throw;
  }

  void ParallelFor(size_t count, const std::function<void(size_t)>& task) const override {
    pool_.ForEach(static_cast<int64_t>(count), [&](int64_t index, int /*worker*/) { task(index); });
  }

  OrtAllocator& AllocatorFor(const OrtMemoryInfo& memory) const override { return instance_.AllocatorFor(memory); }

  // A limit that is met here would lose its code on the way through the plugin.
  std::exception_ptr own_failure;

 private:
  // A view such as Reshape so copies nothing. Has no tensor if the output needs memory of its own.
  OrtValue Alias(size_t index, std::span<const int64_t> shape) const {
    const auto input = step_.aliases.find(index);
    const ort::Tensor* source =
        input != step_.aliases.end() && input->second < inputs.size() ? inputs[input->second].tensor.get() : nullptr;
    if (source == nullptr || source->memory.is_host()) return {};
    const auto view = std::make_shared<ort::Tensor>(slots_[step_.outputs[index]].dtype, shape, source->memory);
    view->data = source->data;
    view->owner = source->owner;
    return view->bytes == source->bytes ? OrtValue::Of(view) : OrtValue();
  }

  const std::vector<Slot>& slots_;
  Instance& instance_;
  const Step& step_;
  ThreadPool& pool_;
};

Sequence::Sequence(std::shared_ptr<Instance> instance, const ImportedValues& inputs) : instance_(std::move(instance)) {
  for (const ImportedValue* input : inputs) Define(*input, true);
}

Sequence::~Sequence() {
  const auto lock = instance_->Lock();
  steps_.clear();
  constants_.clear();
}

int Sequence::Define(const ImportedValue& value, bool on_host) {
  slots_.push_back({static_cast<frit_dtype>(value.fact.dtype), on_host});
  constants_.emplace_back();
  return places_[{&value, on_host}] = static_cast<int>(slots_.size()) - 1;
}

int Sequence::Read(const ImportedValue& value, bool on_host) {
  if (const auto place = places_.find({&value, on_host}); place != places_.end()) return place->second;
  const int source = places_.at({&value, !on_host});
  steps_.push_back({"copying '" + value.name + "'", nullptr, {source}, {Define(value, on_host)}});
  copies_.push_back({value.name, !on_host});
  return steps_.back().outputs[0];
}

void Sequence::AddCall(const ImportedNode& node, const OrtKernelDef& def, const std::vector<OrtValue>& constants,
                       Compute compute) {
  const bool is_host = !instance_->has_own_memory();
  Step step = {.where = node.domain == instance_->name() ? node.domain : StrCat(node.op, " node '", node.name, "'"),
               .compute = std::move(compute),
               .aliases = def.aliases};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ImportedValue* input = node.inputs[i];
    const bool on_host = is_host || def.ReadsOnHost(i);
    const bool is_constant = input != nullptr && input->is_constant();
    step.inputs.push_back(input == nullptr ? kAbsent : is_constant ? Define(*input, on_host) : Read(*input, on_host));
    if (is_constant) constants_.back() = constants[i];
  }
  for (size_t i = 0; i < node.outputs.size(); ++i)
    step.outputs.push_back(node.outputs[i] == nullptr ? kAbsent
                                                      : Define(*node.outputs[i], is_host || def.WritesOnHost(i)));
  steps_.push_back(std::move(step));
}

std::vector<CompiledRegion::Copy> Sequence::Finish(const ImportedValues& outputs) {
  for (const ImportedValue* output : outputs) outputs_.push_back(Read(*output, true));
  std::vector<bool> is_read_later(slots_.size());
  for (const int slot : outputs_) is_read_later[slot] = true;
  for (Step& step : std::views::reverse(steps_)) {
    for (const int slot : step.outputs) {
      if (slot != kAbsent && !is_read_later[slot]) step.dead.push_back(slot);
    }
    for (const int slot : step.inputs) {
      if (slot == kAbsent || is_read_later[slot]) continue;
      is_read_later[slot] = true;
      // Work that is still queued may read the host's memory.
      if (!slots_[slot].on_host || instance_->stream() == nullptr) step.dead.push_back(slot);
    }
  }
  places_.clear();
  return std::move(copies_);
}

void Sequence::Execute(const Step& step, std::vector<OrtValue>& values, ThreadPool& pool) const {
  if (step.compute == nullptr) {
    const OrtValue& source = values[step.inputs[0]];
    values[step.outputs[0]] = slots_[step.outputs[0]].on_host ? instance_->Download(source) : instance_->Upload(source);
  } else {
    Context context(*this, step, pool);
    for (const int slot : step.inputs) context.inputs.push_back(slot == kAbsent ? OrtValue() : values[slot]);
    OrtStatus* status = step.compute(&context);
    if (context.own_failure != nullptr) {
      ort::Api().ReleaseStatus(status);
      std::rethrow_exception(context.own_failure);
    }
    ort::Check(status);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] == kAbsent || std::ranges::count(step.dead, step.outputs[i]) > 0) continue;
      if (context.outputs[i].tensor == nullptr) ort::Refuse(StrCat("it did not write output ", i), ORT_FAIL);
      values[step.outputs[i]] = std::move(context.outputs[i]);
    }
  }
  for (const int slot : step.dead) values[slot] = {};
}

StatusOr<std::vector<Tensor>> Sequence::Run(Span<const Tensor> inputs, ThreadPool& pool) const {
  return Catch(absl::StatusCode::kInvalidArgument, [&] {
    // The host's memory outlasts the work that is queued. The device's is freed within the run.
    std::vector<OrtValue> values = constants_;
    for (size_t i = 0; i < inputs.size(); ++i) values[i] = Lend(inputs[i]);
    instance_->Run([&] {
      const absl::Cleanup free_device_memory = [&] {
        for (size_t slot = 0; slot < values.size(); ++slot) {
          if (!slots_[slot].on_host) values[slot] = {};
        }
      };
      for (const Step& step : steps_) Within(step.where, [&] { Execute(step, values, pool); });
    });
    std::vector<Tensor> outputs;
    outputs.reserve(outputs_.size());
    for (const int slot : outputs_) outputs.push_back(Adopt(values[slot]));
    return outputs;
  });
}

}  // namespace frit::plugin
