#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "src/provider/kernel.h"

namespace frit {

class WeightStore;

// A provider's kernels, one per operator.
class KernelTable {
 public:
  // Most kernels are one function.
  using PrepareFunction = std::function<StatusOr<Step>(PrepareContext&)>;
  using ComputeFunction = std::function<StatusOr<std::vector<Datum>>(const Node&, Span<const Datum>, ThreadPool&)>;
  // A kernel that keeps anything is a class.
  using Factory = std::function<StatusOr<std::unique_ptr<Kernel>>(const Node&)>;
  using PackingFactory = std::function<StatusOr<std::unique_ptr<Kernel>>(const Node&, WeightStore&)>;

  struct Entry {
    TypeSet types;  // Of the node's first input, or of its result if it has no input.
    PackingFactory factory;
    bool (*accepts)(const Node&) = nullptr;  // Narrows the entry further, if set.
  };

  Entry& Add(std::string_view op, TypeSet types, PrepareFunction prepare);
  Entry& AddSelfSized(std::string_view op, TypeSet types, ComputeFunction compute);
  Entry& AddFactory(std::string_view op, TypeSet types, Factory factory);
  Entry& AddFactory(std::string_view op, TypeSet types, PackingFactory factory);

  const Entry* Find(std::string_view op) const;
  bool Supports(const Node& node) const;
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const;

 private:
  std::map<std::string, Entry, std::less<>> entries_;
};

// The type that Entry::types is held against.
DataType KernelType(const Node& node);

}  // namespace frit
