#include <map>

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/run.h"

struct OrtIoBinding {
  // As in ONNX Runtime, it is the run that checks the name.
  void BindOutput(const frit::ort::Fetch& fetch) {
    const size_t index = std::ranges::find(outputs, fetch.name, &frit::ort::Fetch::name) - outputs.begin();
    for (auto* fetches : {&outputs, &results}) {
      fetches->resize(std::max(fetches->size(), index + 1));
      (*fetches)[index] = fetch;
    }
  }

  OrtSession session;
  std::map<std::string, OrtValue> inputs;
  std::vector<frit::ort::Fetch> outputs;
  // The outputs as the last run left them. One that was bound to a device is new in each, so its shape may change.
  mutable std::vector<frit::ort::Fetch> results;
};

namespace frit::ort {
namespace {

void ListNames(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths, size_t& count) {
  std::string joined;
  Allocated<size_t> sizes = Allocate<size_t>(allocator, binding.outputs.size());
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    joined += binding.outputs[i].name;
    sizes.get()[i] = binding.outputs[i].name.size();
  }
  text = binding.outputs.empty() ? nullptr : CopyText(allocator, joined).release();
  lengths = sizes.release();
  count = binding.outputs.size();
}

void ListValues(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  copies.reserve(binding.results.size());
  for (const Fetch& fetch : binding.results) copies.push_back(std::make_unique<OrtValue>(fetch.value));
  values = Allocate<OrtValue*>(allocator, copies.size()).release();
  std::ranges::transform(copies, values, [](auto& copy) { return copy.release(); });
  count = copies.size();
}

}  // namespace

void AddIoBinding(OrtApi& api) {
  using Self = OrtIoBinding;
  Serve(api.CreateIoBinding, [](const OrtSession& session, Self*& out) { out = new Self{session}; });
  ServeRelease(api.ReleaseIoBinding);
  Serve(api.BindInput, [](Self& self, const std::string& name, const OrtValue& value) {
    const auto has = [&](const std::vector<Port>& ports) { return std::ranges::count(ports, name, &Port::name) > 0; };
    if (!has(self.session.inputs) && !has(self.session.initializers))
      Refuse("the model has no input '" + name + "'", ORT_FAIL);
    self.inputs[name] = value;
  });
  Serve(api.BindOutput,
        [](Self& self, const std::string& name, const OrtValue& value) { self.BindOutput({name, value}); });
  Serve(api.BindOutputToDevice, [](Self& self, const std::string& name, const OrtMemoryInfo& memory) {
    self.BindOutput({.name = name, .device = memory.device()});
  });
  api.ClearBoundInputs = [](Self* self) noexcept { self->inputs.clear(); };
  api.ClearBoundOutputs = [](Self* self) noexcept {
    self->outputs.clear();
    self->results.clear();
  };

  Serve(api.RunWithBinding, [](const OrtSession& session, const OrtRunOptions* options, const Self& self) {
    Inputs inputs;
    for (const auto& [name, value] : self.inputs) inputs.emplace(name, value.ToFrit());
    std::vector<Fetch> fetches = self.outputs;
    Run(session, options, inputs, fetches);
    self.results = std::move(fetches);
  });
  Serve(api.GetBoundOutputNames, [](auto... arguments) { ListNames(arguments...); });
  Serve(api.GetBoundOutputValues, [](auto... arguments) { ListValues(arguments...); });
  Serve(api.SynchronizeBoundInputs, [](const Self& self) { self.session.session.Synchronize(); });
  Serve(api.SynchronizeBoundOutputs, [](const Self& self) { self.session.session.Synchronize(); });
}

}  // namespace frit::ort
