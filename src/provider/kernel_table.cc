#include "src/provider/kernel_table.h"

#include <algorithm>

namespace frit {
namespace {

class PreparedKernel final : public Kernel {
 public:
  explicit PreparedKernel(KernelTable::PrepareFunction prepare) : prepare_(std::move(prepare)) {}
  StatusOr<Step> Prepare(PrepareContext& context) const override { return prepare_(context); }

 private:
  KernelTable::PrepareFunction prepare_;
};

class SelfSizedKernel final : public Kernel {
 public:
  SelfSizedKernel(const Node& node, KernelTable::ComputeFunction compute) : node_(node), compute_(std::move(compute)) {}
  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& pool) const override {
    return compute_(node_, inputs, pool);
  }

 private:
  const Node& node_;
  KernelTable::ComputeFunction compute_;
};

}  // namespace

StatusOr<Step> Kernel::Prepare(PrepareContext& /*context*/) const {
  return absl::InternalError("the kernel sizes its own results, but its operator does not say so");
}

StatusOr<std::vector<Datum>> Kernel::Compute(Span<const Datum> /*inputs*/, ThreadPool& /*pool*/) const {
  return absl::InternalError("the operator sizes its own results, but its kernel does not");
}

KernelTable::Entry& KernelTable::Add(std::string_view op, TypeSet types, PrepareFunction prepare) {
  return AddFactory(op, types, [prepare = std::move(prepare)](const Node& /*node*/) {
    return std::make_unique<PreparedKernel>(prepare);
  });
}

KernelTable::Entry& KernelTable::AddSelfSized(std::string_view op, TypeSet types, ComputeFunction compute) {
  return AddFactory(op, types, [compute = std::move(compute)](const Node& node) {
    return std::make_unique<SelfSizedKernel>(node, compute);
  });
}

KernelTable::Entry& KernelTable::AddFactory(std::string_view op, TypeSet types, Factory factory) {
  return AddFactory(
      op, types, [factory = std::move(factory)](const Node& node, WeightStore& /*weights*/) { return factory(node); });
}

KernelTable::Entry& KernelTable::AddFactory(std::string_view op, TypeSet types, PackingFactory factory) {
  return entries_[std::string(op)] = {types, std::move(factory)};
}

const KernelTable::Entry* KernelTable::Find(std::string_view op) const {
  const auto found = entries_.find(op);
  return found == entries_.end() ? nullptr : &found->second;
}

bool KernelTable::Supports(const Node& node) const {
  const Entry* entry = Find(node.op());
  return entry != nullptr && (entry->types == kAllTypes || entry->types.contains(KernelType(node))) &&
         (entry->accepts == nullptr || entry->accepts(node));
}

StatusOr<std::unique_ptr<Kernel>> KernelTable::Compile(const Node& node, WeightStore& weights) const {
  if (!Supports(node)) return Unsupported("no kernel for ", node.op(), " on ", KernelType(node));
  return Find(node.op())->factory(node, weights);
}

DataType KernelType(const Node& node) {
  const Value* value = node.input(0) != nullptr ? node.input(0) : node.output(0);
  return value == nullptr ? kUndefined : value->dtype();
}

}  // namespace frit
