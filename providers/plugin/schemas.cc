#include "providers/plugin/schemas.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace frit::plugin {
namespace {

#include "ort_schemas.inc"

// The last parameter stands for all positions from its own on.
const ImportedValue* FindIn(std::string_view parameters, const ImportedValues& values, std::string_view wanted) {
  const std::vector<std::string_view> list = absl::StrSplit(parameters, ' ');
  for (size_t i = 0; i < values.size(); ++i) {
    const std::pair<std::string_view, std::string_view> parameter =
        absl::StrSplit(list[std::min(i, list.size() - 1)], ':');
    if (values[i] != nullptr && (parameter.first == wanted || parameter.second == wanted)) return values[i];
  }
  return nullptr;
}

Attribute ParseDefault(char type, std::string_view text) {
  if (type == 's') return std::string(text);
  std::vector<std::string> items = absl::StrSplit(text, ',');
  if (type == 'S') return items;
  Shape ints(items.size());
  std::vector<float> floats(items.size());
  for (size_t i = 0; i < items.size(); ++i)
    std::ignore =
        type == 'i' || type == 'I' ? absl::SimpleAtoi(items[i], &ints[i]) : absl::SimpleAtof(items[i], &floats[i]);
  if (type == 'i') return ints[0];
  if (type == 'f') return floats[0];
  return type == 'I' ? Attribute(ints) : Attribute(floats);
}

}  // namespace

const ImportedValue* Schema::Find(const ImportedNode& node, std::string_view parameter) const {
  const ImportedValue* input = FindIn(inputs, node.inputs, parameter);
  return input != nullptr ? input : FindIn(outputs, node.outputs, parameter);
}

Attributes Schema::Defaults() const {
  Attributes attributes;
  for (const std::string_view entry : absl::StrSplit(defaults, ' ', absl::SkipEmpty())) {
    const size_t equals = entry.find('=');
    attributes.Set(entry.substr(0, equals), ParseDefault(entry[equals + 1], entry.substr(equals + 2)));
  }
  return attributes;
}

const Schema* FindSchema(const ImportedNode& node) {
  using Key = std::tuple<std::string_view, std::string_view, int>;
  const auto key = [](const Schema& schema) { return Key(schema.domain, schema.op, schema.since_version); };
  const Schema* later = std::ranges::upper_bound(kSchemas, Key(node.domain, node.op, node.version), {}, key);
  return later != kSchemas && later[-1].domain == node.domain && later[-1].op == node.op ? later - 1 : nullptr;
}

int SinceVersion(const ImportedNode& node) {
  const Schema* schema = FindSchema(node);
  if (schema == nullptr) return node.domain.empty() && node.version <= kNewestListedOpset ? 1 : node.version;
  // Any operator may have changed in an opset that is newer than the list.
  return node.domain.empty() && node.version > kNewestListedOpset ? node.version : schema->since_version;
}

}  // namespace frit::plugin
