#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "providers/plugin/instance.h"
#include "providers/plugin/kernel_registry.h"

namespace frit::plugin {

// A region as calls into its plugin, with the copies between them: one call for a region that was compiled, or one
// for each node. A device's addresses may be mere handles, so there is no arena. Each value is an allocation of the
// plugin's, which is freed after its last reader.
class Sequence final : public RegionKernel {
 public:
  using Compute = std::function<OrtStatus*(OrtKernelContext*)>;

  Sequence(std::shared_ptr<Instance> instance, const ImportedValues& inputs);
  ~Sequence() override;

  // `def` says which of the node's values are on the host. `constants` is by input, in the memory where it is
  // read. One that has no tensor there is not passed.
  void AddCall(const ImportedNode& node, const OrtKernelDef& def, const std::vector<OrtValue>& constants,
               Compute compute);
  // Gives the copies that a run makes.
  std::vector<CompiledRegion::Copy> Finish(const ImportedValues& outputs);

  StatusOr<std::vector<Tensor>> Run(Span<const Tensor> inputs, ThreadPool& pool) const override;

 private:
  static constexpr int kAbsent = -1;

  // A value in one memory.
  struct Slot {
    frit_dtype dtype;
    bool on_host;
  };

  struct Step {
    std::string where;
    Compute compute;  // Null for a copy.
    std::vector<int> inputs, outputs;
    std::map<size_t, size_t> aliases;
    std::vector<int> dead;
  };

  class Context;

  int Define(const ImportedValue& value, bool on_host);
  int Read(const ImportedValue& value, bool on_host);
  void Execute(const Step& step, std::vector<OrtValue>& values, ThreadPool& pool) const;

  std::shared_ptr<Instance> instance_;
  std::vector<Slot> slots_;
  std::vector<OrtValue> constants_;  // By slot.
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  // Until Finish.
  std::map<std::pair<const ImportedValue*, bool>, int> places_;
  std::vector<CompiledRegion::Copy> copies_;
};

}  // namespace frit::plugin
