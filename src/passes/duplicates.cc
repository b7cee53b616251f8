#include "src/passes/duplicates.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "src/ops/op_def.h"

namespace frit::passes {
namespace {

constexpr size_t kMaxSharedBytes = 8 << 10;

Values CanonicalInputs(const Node& node) {
  Values inputs = node.inputs();
  if (node.def().is(Trait::kCommutative) && inputs.size() == 2) std::ranges::sort(inputs);
  return inputs;
}

size_t Hash(const Tensor& tensor) {
  const size_t bytes = tensor.dtype() == kString ? 0 : std::min(tensor.bytes(), kMaxSharedBytes);
  return absl::HashOf(tensor.dtype(), tensor.shape(), std::string_view(tensor.data<char>(), bytes));
}

template <class T>
size_t Hash(const T& value) {
  return absl::HashOf(value);
}

size_t HashAttributes(const Attributes& attributes) {
  size_t hash = 0;
  for (const auto& [name, attribute] : attributes.entries()) {
    hash = absl::HashOf(hash, std::visit([](const auto& value) { return Hash(value); }, attribute.value()));
  }
  return hash;
}

bool Repeats(const Node& node, const Node& earlier) {
  const auto is_provided = [](const Value* wanted, const Value* had) { return wanted == nullptr || had != nullptr; };
  return !earlier.erased() && &node.def() == &earlier.def() && CanonicalInputs(node) == CanonicalInputs(earlier) &&
         node.attributes == earlier.attributes && std::ranges::equal(node.outputs(), earlier.outputs(), is_provided);
}

}  // namespace

void Duplicates::ShareConstants(Graph& graph, Node& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Tensor* tensor = node.input(i) == nullptr ? nullptr : node.input(i)->constant();
    if (tensor == nullptr || tensor->dtype() == kString || tensor->bytes() > kMaxSharedBytes) continue;
    const size_t hash = Hash(*tensor);
    Value* first = nullptr;
    for (auto [entry, end] = constants_.equal_range(hash); entry != end && first == nullptr;) {
      if (entry->second->constant() == nullptr) {
        entry = constants_.erase(entry);
      } else if (Value* candidate = (entry++)->second; *candidate->constant() == *tensor) {
        first = candidate;
      }
    }
    if (first == nullptr) {
      constants_.emplace(hash, node.input(i));
    } else {
      graph.SetInput(&node, i, first);
    }
  }
}

const Node* Duplicates::FindOrAdd(const Node& node) {
  if (node.def().is(Trait::kRandom)) return nullptr;
  const size_t hash = absl::HashOf(&node.def(), CanonicalInputs(node), HashAttributes(node.attributes));
  for (auto [entry, end] = nodes_.equal_range(hash); entry != end;) {
    if (Repeats(node, *entry->second)) return entry->second;
    entry = entry->second->erased() ? nodes_.erase(entry) : std::next(entry);
  }
  nodes_.emplace(hash, &node);
  return nullptr;
}

}  // namespace frit::passes
